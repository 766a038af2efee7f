"""A call is known as a repeat, though the model words its input in another way each time."""

import json
from itertools import count

import pytest

from niu_jupyter import Chat, Journal, ask_many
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

    def shop(prompt=PROMPT, cell="a", rows=None, instructions="Be kind", **options):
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
    shop.paid, shop.more = paid, {}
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


def test_a_rejected_repeat_tells_the_agent_that_it_was_done_and_how_it_went(shop):
    shop()
    told = shop(instructions="Be brief", allow=(), on_action=lambda action: action.reject()).text
    assert ("already" in told, "Receipt 77" in told) == (True, True)


def test_code_that_says_so_approves_a_repeat(shop):
    shop()
    shop(fresh=True, allow=(), on_action=lambda action: action.approve(repeat=True))
    assert shop.paid == [1, 1]
