"""A call is known as a repeat, though the model words its input in another way each time."""

import json
from datetime import datetime
from decimal import Decimal
from itertools import count

import pytest

from niu_jupyter import Chat, Journal, ask_many
from niu_jupyter.core.calls import likeness
from niu_jupyter.core.digests import digest_of_meaning
from niu_jupyter.core.turn import go_on
from tests.support.scripted import shown

PROMPT = "Refund order 1"


@pytest.fixture
def shop(notebook, model, monkeypatch):
    """A model that never gives one reason twice, and may also change its mind on the amount."""
    numbers, paid = count(), []

    def answer(messages, prompts):
        if messages[-1]["role"] == "tool":
            return {"role": "assistant", "content": f"Told: {messages[-1]['content']}"}
        order = int(next(word for word in prompts[-1].split() if word.isdigit()))
        wanted = {"order": order, "reason": f"Damaged goods {next(numbers)}", **shop.more}
        return {
            "role": "assistant",
            "content": None,
            "tool_calls": [model._call(0, "refund", wanted)],
        }

    def refund(order: int, reason: str, amount: int = 30):
        paid.append(order)
        return "Receipt 77"

    def shop(prompt=PROMPT, cell="a", rows=None, instructions="Be kind", restarts=True, **options):
        if restarts:
            notebook.restart()
        where = {"model": "m", "base_url": model.url, "instructions": instructions}
        options = {"tools": [refund], "allow": "refund", **options}
        notebook.variables["go"] = lambda: (
            ask_many(prompt, rows=rows, **where, **options)
            if rows
            else Chat(**where).ask(prompt, **options)
        )
        return notebook.python(cell, "go()")

    monkeypatch.setattr(model, "_answer", answer)
    shop.paid, shop.more, shop.refund = paid, {}, refund
    return shop


@pytest.mark.parametrize(
    "again",
    [
        {"instructions": "Be brief"},
        {"prompt": f"{PROMPT} please"},
        {"prompt": f"{PROMPT} please", "cell": "the upper half"},
        {"fresh": True},
    ],
    ids=json.dumps,
)
def test_no_rule_pays_a_reworded_call_again(shop, again):
    shop()
    turn = shop(**again)
    assert (shop.paid, turn.actions[0].by) == ([1], "nobody")
    assert "only a person can approve it again" in shown(turn)


@pytest.mark.parametrize(
    ("name", "first", "second", "is_held"),
    [
        ("reason", "Damaged", "Broken", True),
        ("refund_note", "Damaged", None, True),
        ("why", "商品损坏", "货物已损坏", True),
        ("customer", "Ann", "Bob", False),
        ("customer", "张三", "李四", False),
    ],
)
def test_prose_may_be_one_word_or_have_no_spaces(name, first, second, is_held):
    inputs = [{"order": 1, name: each} for each in (first, second)]
    assert likeness.is_alike(*inputs) == is_held
    assert (likeness.without_prose(inputs[0]) == likeness.without_prose(inputs[1])) == is_held


@pytest.mark.parametrize(
    ("first", "second", "is_held"),
    [
        ("2026-03-01", "2026-03-01T00:00:00Z", True),
        ("2026-03-01", "3/1/2026", True),
        ("2026-03-01T09:30", "2026-03-01T09:30:00+01:00", True),
        (1200, "$1,200.00", True),
        (8842, "#8842", True),
        (30.5, "30.50", True),
        (True, "true", True),
        (["a@x.org", "b@x.org"], ["B@x.org", "a@x.org"], True),
        ("a@x.org", ["a@x.org"], True),
        ([], None, True),
        ("2026-03-25", "25/3/2026", True),
        ("2026-03-01", "1.3.2026", True),
        ("2026-03-04", "2026-04-03", False),
        ("1.2.3", "1.3.2", False),
        ("2026-03-01T09:30", "2026-03-01T10:30", False),
        (1200, 12, False),
        (30, -30, False),
        (10**40, 10**40 + 1, False),
        (["a@x.org"], ["b@x.org"], False),
    ],
)
def test_a_respelled_value_is_the_same_value(first, second, is_held):
    inputs = [{"order": 1, "value": each} for each in (first, second)]
    assert likeness.is_alike(*inputs) == is_held
    assert (likeness.without_prose(inputs[0]) == likeness.without_prose(inputs[1])) == is_held


def test_no_rule_pays_again_for_a_date_in_another_spelling(shop):
    def refund(order: int, reason: str, on: str):
        shop.paid.append(order)

    for prompt, day in ((PROMPT, "2026-03-01"), (f"{PROMPT} please", "03/01/2026")):
        shop.more = {"on": day}
        turn = shop(prompt, tools=[refund])
    assert (shop.paid, turn.actions[0].by) == ([1], "nobody")


def test_a_call_may_leave_out_an_argument_but_not_swap_it_for_another():
    assert likeness.is_alike({"order": 1}, {"order": 1, "currency": "USD"})
    assert likeness.is_alike({"order": 1, "currency": "USD"}, {"order": 1})
    assert not likeness.is_alike({"order": 1}, {"order": 2, "currency": "USD"})
    assert not likeness.is_alike({"order": 1}, {"invoice": 7})
    assert not likeness.is_alike({"order": 1, "dry_run": True}, {"order": 1})


def test_a_turn_that_broke_off_is_not_paid_again_by_the_next(shop, notebook, model, monkeypatch):
    answer = model._answer

    def breaks_off(messages, prompts):
        is_first_result = messages[-1]["role"] == "tool" and len(prompts) == 1
        return (
            {"role": "assistant", "content": None} if is_first_result else answer(messages, prompts)
        )

    monkeypatch.setattr(model, "_answer", breaks_off)
    notebook.restart()
    notebook.variables["refund"] = shop.refund
    notebook.magic(f"use m {model.url} --tools refund")
    assert notebook.run("a", PROMPT, "--allow refund").status == "failed"
    turn = notebook.run("b", "Try order 1 again", "--allow refund")
    assert (shop.paid, turn.actions[0].by) == ([1], "nobody")


@pytest.mark.parametrize("forgets", [False, True])
def test_the_same_job_is_a_repeat_with_any_input(shop, path, forgets):
    shop()
    shop.more = {"amount": 31}
    if forgets:
        Journal(path).forget("Damaged")
    assert not shop(instructions="Be kind" if forgets else "Be brief").recorded
    assert shop.paid == [1]


def test_another_order_is_no_repeat(shop):
    shop()
    shop("Refund order 2")
    assert shop.paid == [1, 2]


def test_a_batch_with_a_reworded_template_pays_only_its_new_rows(shop):
    shop("Refund order {{ n }}", rows=[{"n": 1}, {"n": 2}])
    shop.more = {"amount": 31}
    shop("Please refund order {{ n }}", rows=[{"n": 1}, {"n": 2}, {"n": 3}])
    assert sorted(shop.paid) == [1, 2, 3]


WITH_X, WHOLE = "Refund order {{ n }} of {{ x }}", "Refund order 1 of {{ row }}"


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [
        (WITH_X, {"x": 5}, {"x": 5.0}),
        (WITH_X, {"x": 5.5}, {"x": Decimal("5.50")}),
        (WITH_X, {"x": "2026-01-02"}, {"x": datetime(2026, 1, 2)}),
        (WITH_X, {"x": " Ann  LEE"}, {"x": "Ann Lee"}),
        (WHOLE, {"x": 5}, {"x": "5.0"}),
        (WHOLE, {"x": 5}, {"amount": 5}),
        (WHOLE, {"x": 5}, {"x": 5, "checked": True}),
        (WHOLE, {"x": 5, "checked": True}, {"x": 5}),
        (WHOLE, {"x": 5, "old": 1}, {"amount": 5, "new": 2, "more": 3}),
    ],
    ids=str,
)
def test_a_row_that_is_only_written_in_another_way_is_not_paid_again(shop, template, before, after):
    shop(template, rows=[{"n": 1, **before}])
    results = shop(template, rows=[{"n": 1, **after}])
    assert (shop.paid, results[0].recorded) == ([1], False)


@pytest.mark.parametrize(
    ("template", "row"),
    [
        ("Refund order {{ n }} of {{ price }}", {"n": 1, "x": 5, "y": 6, "price": "$5"}),
        ("Refund order 1 of {{ y }}", {"y": 6, "x": 5, "n": 1}),
    ],
)
def test_a_row_is_not_paid_again_under_a_template_with_other_columns(shop, template, row):
    shop(WITH_X, rows=[{"n": 1, "x": 5, "y": 6}])
    shop(template, rows=[row])
    assert shop.paid == [1]


@pytest.mark.parametrize("other", [50, 5.01, -5])
def test_a_row_with_another_value_is_a_new_job(shop, other):
    shop(WITH_X, rows=[{"n": 1, "x": 5}])
    shop(WITH_X, rows=[{"n": 1, "x": other}])
    assert shop.paid == [1, 1]


def test_a_column_that_no_prompt_has_leaves_no_digest_of_its_own(shop, path):
    shop("Refund order {{ n }}", rows=[{"n": 1, "diagnosis": "flu"}])
    assert digest_of_meaning("1") in path.read_text()
    assert digest_of_meaning("flu") not in path.read_text()


@pytest.mark.parametrize(("first", "paid"), [([1], [1, 2]), ([1, 2], [1, 1, 2, 2])])
def test_a_pilot_is_not_paid_again_but_a_second_step_on_all_rows_is_its_own(shop, first, paid):
    shop("Refund order {{ n }}", rows=[{"n": n} for n in first])
    shop("Please refund order {{ n }}", "below", rows=[{"n": 1}, {"n": 2}], restarts=False)
    assert sorted(shop.paid) == paid


@pytest.mark.parametrize("then", ["Refund order {{ n }}", "Please refund order {{ n }}"])
def test_a_pilot_in_the_same_cell_is_not_paid_again(shop, notebook, model, then):
    notebook.variables["batch"] = lambda template, *orders: ask_many(
        template,
        rows=[{"n": n} for n in orders],
        model="m",
        base_url=model.url,
        tools=[shop.refund],
        allow="refund",
    )
    notebook.python("a", f"batch('Refund order {{{{ n }}}}', 1), batch({then!r}, 1, 2, 2)")
    assert sorted(shop.paid) == [1, 2, 2]  # two equal rows of one batch are each their own


@pytest.mark.parametrize(
    "first",
    [
        "ask_many(['Refund order 1', 'Refund order 2'], **where, **how)",
        "[Chat(**where).ask(f'Refund order {n}', **how) for n in (1, 2)]",
        "ask_many('Refund order {{ n }}', rows=[{'n': 1}, {'n': 2}], **where, **how)",
    ],
)
def test_a_list_of_prompts_that_takes_a_jobs_place_pays_only_what_is_new(
    shop, notebook, model, first
):
    where, how = {"model": "m", "base_url": model.url}, {"tools": [shop.refund], "allow": "refund"}
    notebook.variables.update(where=where, how=how, Chat=Chat, ask_many=ask_many)
    notebook.python("a", first)
    notebook.python("a", "ask_many([f'Please refund {n}' for n in (1, 2, 3)], **where, **how)")
    assert sorted(shop.paid) == [1, 2, 3]


def test_in_a_script_a_second_list_is_its_own_but_a_reworded_one_is_not(shop, notebook, model):
    how = {"model": "m", "base_url": model.url, "tools": [shop.refund], "allow": "refund"}
    notebook.variables["batch"] = lambda prompt: ask_many([prompt], **how)
    notebook.python(None, "batch('Refund order 1')")
    notebook.python(None, "batch('And once more order 1')")
    assert shop.paid == [1, 1]
    notebook.restart()
    notebook.python(None, "batch('Please refund order 1')")
    assert shop.paid == [1, 1]


@pytest.mark.parametrize(("stays", "paid"), [(False, [1]), (True, [1, 1])])
def test_a_cell_that_was_moved_and_edited_at_once_is_known_by_the_page(
    shop, notebook, model, stays, paid
):
    notebook.variables["refund"] = shop.refund
    notebook.magic(f"use m {model.url} --tools refund")
    notebook.show({"a": (PROMPT,)})
    notebook.run("a", PROMPT, "--allow refund")
    cells = {"new": ("Refund order 5", "--new"), "pasted": ("Do refund order 1", "--allow refund")}
    notebook.show({"a": (PROMPT,)} | cells if stays else cells)
    for cell, source in cells.items():
        notebook.run(cell, *source)
    assert shop.paid == paid


def test_a_list_for_other_people_is_no_repeat_though_their_names_are_several_words(
    shop, notebook, model
):
    def refund(order: int, reason: str, customer: str):
        shop.paid.append(customer)

    how = {"model": "m", "base_url": model.url, "tools": [refund], "allow": "refund"}
    notebook.variables["batch"] = lambda prompt: ask_many([prompt], **how)
    for words, customer in (("Refund", "Ana Ruiz"), ("Refund", "Bo Li"), ("Do refund", "Bo Li")):
        shop.more = {"customer": customer}
        notebook.python("a", f"batch('{words} 1 order of {customer}')")
    assert shop.paid == ["Ana Ruiz", "Bo Li"]


def test_a_removed_turn_is_known_by_its_prompt_and_with_one_more_argument(
    shop, notebook, model, path
):
    def refund(order: int, reason: str, urgent: bool | None = None):
        shop.paid.append(order)

    shop(tools=[refund])
    Journal(path).forget("Damaged")
    shop.more = {"urgent": False}
    shop("Now refund order 1", tools=[refund])
    assert shop.paid == [1]
    notebook.restart()
    notebook.variables["chat"] = chat = Chat(model="m", base_url=model.url)
    notebook.python("new", "chat.ask('Hello order 5')")
    notebook.variables["go"] = lambda: chat.ask(PROMPT, tools=[refund], allow="refund")
    notebook.python("pasted", "go()")
    assert shop.paid == [1]


def test_a_batch_says_that_what_nobody_approved_were_repeats(shop, capsys):
    shop("Refund order {{ n }}", rows=[{"n": 1}])
    shop("Do refund order {{ n }}", rows=[{"n": 1}])
    said = capsys.readouterr().out
    assert ("1 call was rejected as a repeat" in said, "allow_unattended" in said) == (True, False)


def test_a_rejected_repeat_tells_the_agent_that_it_was_done_and_how_it_went(shop):
    shop()
    told = shop(instructions="Be brief", allow=(), on_action=lambda action: action.reject()).text
    assert ("already" in told, "Receipt 77" in told) == (True, True)


def test_a_repeat_of_a_call_that_was_edited_tells_what_ran(shop):
    shop.more = {"reason": "late", "amount": 10}
    edited = {"order": 1, "reason": "late", "amount": 5}
    shop(allow=(), on_action=lambda action: action.approve(input=edited))
    told = shop("Now order 1", "b", restarts=False).text
    assert (": 5}" in told, "Receipt 77" in told) == (True, True)


def test_code_that_says_so_approves_a_repeat(shop):
    shop()
    shop(fresh=True, allow=(), on_action=lambda action: action.approve(repeat=True))
    assert shop.paid == [1, 1]


@pytest.mark.parametrize(
    "how", ["allowed in the chat", "by the notebook's rule", "flag", "journaled"]
)
def test_going_on_does_not_pay_a_reworded_call_again(shop, notebook, model, monkeypatch, how):
    answer = model._answer

    def breaks_off(messages, prompts):
        if messages[-1]["role"] == "tool" and len(prompts) == 1:
            return {"role": "assistant", "content": None}
        return answer(messages, [PROMPT])

    monkeypatch.setattr(model, "_answer", breaks_off)
    notebook.restart(names_the_journal=how == "journaled")
    notebook.variables["refund"] = shop.refund
    notebook.variables["yes"] = lambda action: action.approve(always="chat" in how)
    notebook.magic(f"use m {model.url} --tools refund {'--on-action yes' * ('rule' in how)}")
    assert notebook.run("a", PROMPT, "--on-action yes").status == "failed"
    flags = "--allow refund" * (how in ("flag", "journaled"))
    for cell in "bc":
        if how == "journaled":  # after a restart, only the journal knows
            notebook.restart()
            notebook.magic(f"use m {model.url} --tools refund")
            notebook.run("a", PROMPT)
            assert cell == "b" or notebook.run("b", go_on.prompt_for(PROMPT), flags).recorded
        turn = notebook.run(cell, go_on.prompt_for(PROMPT), flags)
        assert (shop.paid, turn.actions[0].by) == ([1], "nobody")


@pytest.mark.parametrize(("order", "paid"), [(1, [1]), (2, [1, 1])])
def test_a_draft_in_other_words_is_the_same_job_unless_its_data_changed(
    shop, notebook, model, monkeypatch, order, paid
):
    answer, wordings = model._answer, count()

    def drafts(messages, prompts):
        if prompts[-1].startswith("Draft"):
            return {"role": "assistant", "content": f"Sorry, in wording {next(wordings)}"}
        return answer(messages, prompts)

    monkeypatch.setattr(model, "_answer", drafts)
    for instructions, number in (("Kind", 1), ("Brief", order)):
        notebook.restart()
        notebook.variables.update(refund=shop.refund, n=number)
        notebook.magic(f"use m {model.url} --tools refund --instructions {instructions}")
        notebook.variables["draft"] = notebook.run("a", "Draft a note on {{ n }}")
        notebook.run("b", f"{PROMPT} with {{{{ draft.text }}}}", "--allow refund")
    assert shop.paid == paid


def test_naming_the_journal_starts_from_the_top_in_a_chat_from_before_it(shop, notebook, model):
    notebook.restart(names_the_journal=False)
    notebook.variables["refund"] = shop.refund
    notebook.magic(f"use m {model.url} --tools refund")
    notebook.run(None, "Refund order 9")
    for _ in range(2):
        notebook.name_journal()
        turn = notebook.run(None, PROMPT, "--allow refund")
    assert (shop.paid, turn.recorded) == ([1], True)
