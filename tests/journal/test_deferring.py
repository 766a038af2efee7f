"""Draft now and decide later, with effects and model requests counted."""

import json
import os
import subprocess
import sys
import threading

import pandas as pd
import pytest
from pydantic import SecretStr

from niu_jupyter import Chat, Journal, UsageError, ask_many
from niu_jupyter.engine import connection
from niu_jupyter.engine.batches.batch import Batch
from niu_jupyter.engine.batches.brake import Brake
from niu_jupyter.journal.opened import forget_journals
from tests.support import agui
from tests.support.scripted import shown
from tests.support.waiting import TIMEOUT, finished, next_action, until

PROGRAM = """
import sys
from niu_jupyter import ask_many

def refund(order: int):
    with open("refunds", "a") as file:
        print(order, file=file)

rule = {"on_action": lambda card: card.tools[0].input["order"] != 2} if sys.argv[2:] else {}
prompts = ['call [["refund", {"order": %d}]]' % order for order in range(5)]
where = {"model": "m", "base_url": sys.argv[1], "journal": "j.niu.jsonl"}
print({turn.status for turn in ask_many(prompts, tools=[refund], defer=True, **where, **rule)})
"""
SLOW_REFUND = """
import threading
from niu_jupyter import ask_many

paid, may_pay = [], threading.Event()

def refund(order: int):
    paid.append(order)
    open(marker, "w").close()
    may_pay.wait(30)
"""


def refunding(*orders):
    return f"call {json.dumps([['refund', {'order': each}] for each in orders])}"


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def options(model, path, refunds):
    def refund(order: int):
        refunds.append(order)

    def after_a_restart(**more):
        connection.close_all()
        forget_journals()
        return {"model": "m", "base_url": model.url, "journal": path} | more, [refund]

    return after_a_restart


@pytest.fixture
def ask(options):
    def ask(prompt=None, where=None, **rules):
        chat, tools = options(**where or {})
        return Chat(**chat).ask(prompt or refunding(1), tools=tools, **rules)

    return ask


@pytest.mark.slow
def test_a_draft_two_reviewers_and_an_audit(model, tmp_path):
    def start(*arguments):
        env = {**os.environ, "JUPYTERHUB_USER": "ana"}
        command = [sys.executable, *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    def outputs(*processes):
        return [each.communicate(timeout=TIMEOUT * 3)[0].strip() for each in processes]

    assert outputs(start("-c", PROGRAM, model.url)) == ["{'deferred'}"]
    assert (len(model.requests), (tmp_path / "refunds").exists()) == (5, False)
    reviewers = [start("-c", PROGRAM, model.url, "review") for _ in range(2)]
    assert outputs(*reviewers) == ["{'completed'}"] * 2
    assert (len(model.requests), sorted((tmp_path / "refunds").read_text().split())) == (
        10,
        list("0134"),
    )
    audit = outputs(
        start("-c", "from niu_jupyter.cli import main; main()", "journal", "calls", "j.niu.jsonl")
    )[0]
    assert (audit.count("True,on_action,ana,True"), audit.count("False,on_action,ana,False")) == (
        4,
        1,
    )


def test_the_same_proposal_comes_back_and_nobody_rejects_it(ask, model, path, refunds):
    assert (ask(defer=True).status, ask().status, ask().tool_calls[0].ran) == (
        "deferred",
        "deferred",
        False,
    )
    assert (ask(on_action=lambda card: card.defer()).status, len(model.requests)) == ("deferred", 1)
    done = ask(allow="refund")
    assert (done.status, done.usage["total_tokens"], len(model.requests)) == ("completed", 24, 2)
    assert (ask(allow="refund").recorded, refunds) == (True, [1])
    assert list(Journal(path).turns().status) == ["completed"]


def test_a_call_that_was_approved_beside_a_deferred_one_is_no_repeat(ask, refunds):
    card = next_action(turn := ask(refunding(1, 2), wait=False))
    until(lambda: len(turn.actions) == 2)
    card.approve()
    turn.actions[1].defer()
    assert (finished(turn).status, refunds) == ("deferred", [])
    assert (ask(refunding(1, 2), allow="refund").status, refunds) == ("completed", [1, 2])


def test_a_late_reviewer_gets_what_the_first_one_decided(ask, refunds):
    late = ask(defer=True)
    ask(allow="refund")
    again = late.retry()
    assert (again.status, again.recorded, refunds) == ("completed", True, [1])


def test_a_stop_at_the_card_keeps_the_proposal(ask, model, refunds):
    ask(defer=True)
    next_action(turn := ask(on_action=lambda _: None, wait=False))
    turn.cancel()
    assert (ask(allow="refund").status, len(model.requests), refunds) == ("completed", 2, [1])


def test_its_chat_goes_on_meanwhile_and_afterwards(options, refunds):
    for rule, seen in (({"defer": True}, []), ({"allow": "refund"}, [1])):
        where, tools = options()
        chat = Chat(**where)
        chat.ask("One")
        chat.ask(refunding(1), tools=tools, **rule)
        last = chat.ask("Three")
        assert (last.text, last.recorded, refunds) == ("Prompts: 3", False, seen)


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_a_repeat_stays_one_however_often_it_is_put_off(options, refunds, hops):
    where, tools = options()
    ask_many([refunding(1)], tools=tools, allow="refund", **where)
    where, tools = options()
    results = ask_many([refunding(1)], tools=tools, allow="refund", fresh=True, defer=True, **where)
    for _ in range(hops):
        results.review()
    assert (results[0].status, refunds) == ("deferred", [1])


def test_a_review_does_not_write_back_what_was_forgotten(options, model, path):
    where, tools = options()
    results = ask_many([refunding(7001)], tools=tools, defer=True, **where)
    Journal(path).forget("7001")
    assert "no longer holds" in results.review()[0].error.message
    assert (len(model.requests), '"order' in path.read_text().replace("\\", "")) == (1, False)


def test_a_review_finds_what_was_decided_and_pruned_meanwhile(options, ask, model, path, refunds):
    where, tools = options()
    results = ask_many([refunding(1)], tools=tools, defer=True, **where)
    ask(allow="refund")
    Journal(path).prune()
    assert (results.review()[0].status, len(model.requests), refunds) == ("completed", 2, [1])


def test_a_batch_says_that_it_asks_anew_for_a_changed_tool(options, capsys):
    where, (refund,) = options()
    ask_many([refunding(1)], tools=[refund], defer=True, **where)
    refund.__doc__ = "Pay it back."
    ask_many([refunding(1)], tools=[refund], defer=True, **options()[0])
    assert "That call is not run" in "".join(capsys.readouterr())


def test_a_changed_agent_does_not_run_it(ask, refunds):
    ask(defer=True)
    turn = ask(where={"instructions": "Be kind"}, defer=True)
    assert ("another server or version" in shown(turn), refunds) == (True, [])


def test_on_a_server_it_resumes_its_own_thread_unless_it_has_expired(
    server, connect, path, monkeypatch
):
    asks = agui.call("mail", to="a") + agui.pause(agui.APPROVAL | {"expiresAt": "2999-01-01"})
    server.on("POST /", lambda r: r.stream(asks), lambda r: r.stream(agui.DONE))
    connect(protocol="'ag-ui'")
    agui.reopened(path).ask("Go", defer=True)
    path.write_text((kept := path.read_text()).replace("2999", "2001"))
    assert agui.reopened(path).ask("Go", allow="mail").error.code == "expired"
    path.write_text(kept)
    assert "may have forgotten" in shown(agui.reopened(path).ask("Go", allow="mail"))
    first, second = (each.json for each in server.requests)
    assert (second["threadId"], second["resume"][0]["interruptId"]) == (first["threadId"], "i")


def test_where_it_cannot_work_it_is_an_error(model, path):
    for chat in (Chat(journal=path), Chat(model="m", base_url=model.url)):
        with pytest.raises(UsageError, match="must be a journal"):
            chat.ask("Hi", defer=True)


def test_waiting_cards_hold_no_slot_and_an_interrupt_defers_them(kernel, model, path):
    kernel.run("from niu_jupyter import ask_many\ndef refund(order: int): ...")
    kernel.run(f"prompts = {[refunding(n) for n in range(4)]}")
    where = f"model='m', base_url={model.url!r}, journal={str(path)!r}"
    cell = kernel.start(f"results = ask_many(prompts, tools=[refund], concurrency=1, {where})")
    kernel.shows("4 waiting for you")
    kernel.interrupt()
    kernel.finish(cell)
    assert kernel.value("[turn.status for turn in results]") == ["deferred"] * 4


def draft_in(kernel, model, path, rows, more=""):
    kernel.run(f"{SLOW_REFUND}\nmarker = {str(path.with_name('paying'))!r}")
    kernel.run(f"prompts = {[refunding(n) for n in range(rows)]}")
    where = f"model='m', base_url={model.url!r}, journal={str(path)!r}, concurrency=1, {more}"
    kernel.run(f"where = dict({where})")
    kernel.run("results = ask_many(prompts, tools=[refund], defer=True, **where)")


@pytest.mark.parametrize("by_a_rule", [False, True])
def test_an_interrupt_keeps_approved_calls_that_had_not_begun(kernel, model, path, by_a_rule):
    draft_in(kernel, model, path, 3)
    cell = kernel.start("results.review()")
    kernel.click("Tick all 3")
    kernel.click("Approve 3")
    until(lambda: path.read_text().count('"delivered"') == 3 and path.with_name("paying").exists())
    kernel.interrupt()
    assert "approved refund: 1" in kernel.finish(cell).text
    kernel.run("may_pay.set()")
    statuses = kernel.value("sorted(turn.status for turn in results)")
    assert statuses == ["cancelled", "deferred", "deferred"]
    if by_a_rule:
        kernel.run("ask_many(prompts, tools=[refund], allow='refund', **where)", attended=False)
    else:
        cell = kernel.start("results.review()")
        kernel.click("Tick all 2")
        kernel.click("Approve 2")
        kernel.finish(cell)
    assert (kernel.value("sorted(paid)"), len(model.requests)) == ([0, 1, 2], 5)


def test_a_resumed_row_pays_now_only_for_its_rest(kernel, model, path):
    draft_in(kernel, model, path, 1)
    kernel.run("may_pay.set(); ask_many(['Hi'], tools=[refund], **where)")
    code = "ask_many(['Hi', *prompts], tools=[refund], allow='refund', **where)"
    assert "paid now: 12 tokens" in kernel.run(code).text


def test_the_brake_keeps_the_rest_of_a_review_deferred(kernel, model, path):
    draft_in(kernel, model, path, 3, "max_tokens=40")  # a finished row has used 24
    cell = kernel.start("may_pay.set(); results.review()")
    kernel.click("Tick all 3")
    kernel.click("Approve 3")
    assert "(max_tokens)" in kernel.finish(cell).text
    assert kernel.value("len(paid), sum(t.status == 'deferred' for t in results)") == (2, 1)


@pytest.mark.parametrize("way", ["stop", "defer"])
def test_rows_that_a_review_had_not_read_yet_stay_deferred(options, monkeypatch, model, way):
    where, tools = options()
    results = ask_many([refunding(n) for n in range(3)], tools=tools, defer=True, **where)
    start = Batch.start
    monkeypatch.setattr(Batch, "start", lambda batch: (getattr(batch, way)(), start(batch)))
    results.review()
    assert [(turn.status, turn.recorded) for turn in results] == [("deferred", True)] * 3
    assert (results.usage["total_tokens"], len(results.calls()), len(model.requests)) == (36, 3, 3)


def test_a_batchs_calls_have_its_index(options, capsys):
    where, tools = options()
    rows = pd.DataFrame({"text": [refunding(1, 2), "Hi", refunding(3)]}, index=list("abc"))
    results = ask_many(
        "{{ text }}",
        rows=rows,
        tools=tools,
        on_action=lambda card: card.tools[0].input["order"] > 1,
        **where,
    )
    assert list(results.calls().approved.items()) == [("a", False), ("a", True), ("c", True)]
    results.retry()
    assert "no row has failed" in capsys.readouterr().out


def test_retry_takes_rows(options, model):
    results = ask_many(["fail 400"] * 3, **options()[0])
    results.retry(rows=[1])
    assert len(model.requests) == 4
    with pytest.raises(UsageError, match="labels"):
        results.retry(rows=[True, False, False])


@pytest.mark.parametrize("journal", [{}, {"journal": None}], ids=["journal", "none"])
def test_a_retry_pays_only_for_the_repair_that_was_held_back(
    options, model, server, monkeypatch, journal
):
    has_braked = threading.Event()
    count = Brake.count

    def count_and_tell(*arguments):
        has_braked.set()
        return count(*arguments)

    def answer_after_the_failure(request):
        if "say" in str(request.json["messages"]):
            has_braked.wait(TIMEOUT)
        model.complete(request)

    monkeypatch.setattr(Brake, "count", count_and_tell)
    server.on("POST /v1/chat/completions", answer_after_the_failure)
    prompts = ['say {"response": ["x"]}', "fail 400"]
    results = ask_many(prompts, schema=list[int], max_failures=0, **options(**journal)[0])
    assert "held back" in results[0].error.message
    results.retry(rows=0)
    asked = [each.json["messages"][-1]["content"] for each in model.requests]
    assert (asked.count(prompts[0]), "does not fit" in asked[2]) == (1, True)


def test_after_each_the_commands_mean_the_batch(notebook, capsys):
    notebook.run("a", "Count to 1")
    notebook.variables["rows"] = [{"text": "Simulate turn_timeout: Count to 9"}, {"text": "Hi"}]
    results = notebook.run("b", "{{ text }}", "--each rows")
    assert notebook.magic("last -o last")["last"] is results
    notebook.magic("retry --force")
    assert (results.failed, len(notebook.magic("usage -o used")["used"])) == ([], 2)


def test_a_call_is_deferred_beside_a_tool_that_takes_a_password(options, refunds):
    def log_in(password: SecretStr): ...

    def ask(**rule):
        chat, tools = options()
        return Chat(**chat).ask(refunding(1), tools=[*tools, log_in], **rule).status

    assert (ask(defer=True), ask(allow="refund"), refunds) == ("deferred", "completed", [1])


def test_a_deferred_call_never_gets_the_mask_as_its_password(options, path):
    given = []

    def log_in(password: SecretStr):
        given.append(password)

    def ask(**rule):
        prompt = 'call [["log_in", {"password": "hunter\\u0032-long"}]]'
        return Chat(**options()[0]).ask(prompt, tools=[log_in], **rule)

    assert ask(defer=True).status == "deferred"
    (call,) = ask(allow="log_in").tool_calls
    assert (given, call.ran, "never saved" in call.result) == ([], False, True)
    assert "hunter2-long" not in path.read_text()


def test_a_refused_deferral_leaves_no_trace_in_the_chain(sandbox, path):
    where = {"base_url": sandbox.url, "api_key": sandbox.token, "journal": path}
    chat = Chat(**where)
    with pytest.raises(UsageError, match="To defer"):
        chat.ask("Count to 1", defer=True)
    chat.ask("Count to 2")
    forget_journals()
    assert Chat(**where).ask("Count to 2").recorded
