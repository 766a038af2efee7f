"""What each thing that a user does to a notebook sends, and what it does not."""

import re

import pytest

from niu_jupyter import Chat, ConfigError, UsageError, ask_many
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from niu_jupyter.sandbox import Sandbox
from niu_jupyter.view import progress
from tests.support import agui
from tests.support.scripted import START, USAGE, action, completed, shown, sse
from tests.support.waiting import finished, next_action

MAIL = "Where is order 8842? Tell the customer."
ALLOW = "--allow gmail_send"
CELLS = {
    "a": ("Where is order 8840?",),
    "b": (MAIL, ALLOW),
    "c": ("When did it ship?",),
    "d": ("What is the return policy?", "--new"),
    "e": ("Count to 3",),
}


def run_all(notebook, cells=CELLS):
    return notebook.run_all(cells)


def asked(turns):
    return "".join(cell for cell, turn in turns.items() if not turn.recorded)


def facts(turn):
    decisions = [(a.payload, a.approved, a.by, a.at) for a in turn.actions]
    ids = turn.chat_id, turn.message_id, turn.key
    return turn.text, turn.steps, turn.sources, turn.usage, decisions, ids, shown(turn)


def restart():
    forget_journals()
    connection.close_all()


@pytest.mark.parametrize("restarts", [True, False])
def test_running_all_again_gives_the_same_turns_and_needs_no_server(
    notebook, sandbox, path, restarts
):
    live, written = run_all(notebook), path.read_bytes()
    sandbox.close()
    if restarts:
        notebook.restart()
    again = run_all(notebook)
    assert (asked(live), asked(again), path.read_bytes()) == ("abcde", "", written)
    assert list(map(facts, again.values())) == list(map(facts, live.values()))
    assert ["recorded</b>" in shown(t["b"], "text/html") for t in (live, again)] == [False, True]
    assert not re.search(r"\d s\b|[0-9a-f]{8}-", shown(live["b"]))


def test_cells_that_are_run_again_in_any_order_are_recorded(notebook):
    run_all(notebook)
    assert all(notebook.run(cell, *CELLS[cell]).recorded for cell in "caebdeac")


@pytest.mark.parametrize("restarts", [True, False])
def test_an_edit_asks_its_own_chat_from_there_on_and_undoing_it_asks_nothing(notebook, restarts):
    edited = {**CELLS, "b": ("Where is order 8843?",)}
    for cells, expected in ((CELLS, "abcde"), (edited, "bc"), (CELLS, ""), (edited, "")):
        if restarts:
            notebook.restart()
        turns = run_all(notebook, cells)
        assert asked(turns) == expected
        assert ("8843" if cells is edited else "8842") in turns["c"].text


def test_a_cell_at_the_end_goes_on_in_the_recorded_chat(notebook):
    first = notebook.run("a", *CELLS["a"])
    notebook.restart()
    turns = run_all(notebook, {cell: CELLS[cell] for cell in "ac"})
    assert (asked(turns), turns["c"].chat_id, "8840" in turns["c"].text) == (
        "c",
        first.chat_id,
        True,
    )


def test_the_built_in_sandbox_gets_its_chats_back(path):
    first = Chat(journal=path).ask("Where is order 8840?")
    restart()
    chat = Chat(journal=path)
    assert chat.ask("Where is order 8840?").recorded
    assert ("8840" in chat.ask("When did it ship?").text, chat.id) == (True, first.chat_id)


@pytest.mark.parametrize(
    ("kept", "expected"), [("acde", "c"), ("bc", "bc"), ("abde", ""), ("de", "")]
)
def test_deleting_a_cell_asks_its_own_chat_from_there_on(notebook, kept, expected):
    run_all(notebook)
    assert asked(run_all(notebook, {cell: CELLS[cell] for cell in kept})) == expected


def test_the_same_words_keep_their_own_answers_in_order(sandbox, path):
    def ids(**options):
        restart()
        server = {"base_url": sandbox.url, "api_key": sandbox.token, "journal": path}
        chat = Chat(**server)
        turns = [chat.ask("Count to 1", **options) for _ in range(3)]
        turns += [Chat(**server).ask("Count to 2", **options) for _ in range(5)]
        turns += ask_many(["Count to 3"] * 70, **server, **options)
        return [turn.message_id for turn in turns], {turn.recorded for turn in turns}

    for options in ({}, {"fresh": True}):
        live, recorded = ids(**options), ids()
        assert (len(set(live[0])), live[1], recorded) == (78, {False}, (live[0], {True}))


def test_fresh_asks_again_and_takes_the_old_answers_place(notebook):
    run_all(notebook)
    fresh = run_all(notebook, {**CELLS, "d": (CELLS["d"][0], "--new --fresh")})
    notebook.restart()
    again = run_all(notebook)
    assert (asked(fresh), asked(again), again["d"].message_id) == ("de", "", fresh["d"].message_id)


def test_a_failure_with_effects_ends_as_it_did_until_it_is_mended(notebook, sandbox):
    cell = ("a", f"Simulate persistence_failed: {MAIL}", ALLOW)
    live = notebook.run(*cell)
    notebook.restart()
    again = notebook.run(*cell)
    assert (again.recorded, again.error, shown(again)) == (True, live.error, shown(live))
    assert "--fresh" in shown(again)
    assert again.replay().status == "completed"
    notebook.restart()
    mended = notebook.run(*cell)
    assert (mended.recorded, mended.status, len(sandbox.outbox)) == (True, "completed", 1)
    assert mended.replay().recorded


def test_a_stopped_turn_stays_stopped(sandbox, path):
    def ask(**options):
        restart()
        return Chat(base_url=sandbox.url, api_key=sandbox.token, journal=path).ask(MAIL, **options)

    next_action(turn := ask(wait=False))
    turn.cancel()
    again = ask(allow="gmail_send")
    assert (again.recorded, again.status, sandbox.outbox) == (True, "cancelled", [])
    assert "fresh=True" in shown(again)


@pytest.mark.parametrize(
    "failure",
    [lambda r: r.reply({}, 429), lambda r: r.stream(START, sse("error", code="x", retryable=True))],
)
def test_a_failure_that_did_nothing_is_asked_again(server, connect, path, failure):
    server.on("POST .*/stream", failure, lambda request: request.stream(START, completed("Hi")))
    connect()
    seen = []
    for _ in range(3):
        restart()
        turn = Chat(journal=path).ask("Go")
        seen.append((turn.status, turn.recorded))
    assert seen == [("failed", False), ("completed", False), ("completed", True)]


@pytest.mark.parametrize(
    "later", [{"allow": "gmail_send"}, {"allow_unattended": "gmail_send"}, {"on_action": bool}]
)
def test_a_rejection_for_want_of_a_person_is_not_final(path, later):
    def ask(**options):
        restart()
        turn = Chat(journal=path).ask(MAIL, **options)
        return turn.recorded, turn.actions[0].approved

    assert [ask(), ask(), ask(allow="other")] == [(False, False), (True, False), (True, False)]
    assert [ask(**later), ask(**later), ask()] == [(False, True), (True, True), (True, True)]


def test_with_a_person_there_it_is_asked_again_and_their_no_is_final(kernel, path, sandbox):
    kernel.run(f"%niu journal '{path}'")
    cell = f"%%niuchat -o turn --new\n{MAIL}"
    kernel.run(cell, attended=False)
    kernel.run(f"%reload_ext niu_jupyter\n%niu journal '{path}'")
    running = kernel.start_from_page(cell, "a")
    kernel.click("Reject")
    kernel.finish(running)
    kernel.finish(kernel.start_from_page(cell.replace("--new", f"--new {ALLOW}"), "a"))
    assert kernel.value("turn.recorded, turn.actions[0].by") == (True, "click")
    assert not sandbox.outbox


def test_a_background_cell_that_is_run_again_waits_for_its_own_turn(kernel, path, sandbox):
    kernel.run(f"%niu journal '{path}'")
    cell = f"%%niuchat -o turn --new --background\n{MAIL}"
    kernel.finish(kernel.start_from_page(cell, "a"))
    kernel.find("Approve")
    kernel.finish(kernel.start_from_page(cell, "a"))
    kernel.click("Approve")
    assert (kernel.value("turn.wait().recorded"), len(sandbox.outbox)) == (True, 1)


@pytest.mark.parametrize("cell_ids", [True, False])
@pytest.mark.parametrize(
    "cells",
    [
        [("a", f"{MAIL} Please.", ALLOW)],
        [("a", MAIL, f"{ALLOW} --fresh")],
        [("a", MAIL, "--allow-unattended gmail_send --fresh")],
        [("a", MAIL, ALLOW), ("b", "Tell the customer.", ALLOW)],
        [("new", "Count to 1"), ("a", MAIL, ALLOW)],
    ],
    ids=["edited", "fresh", "unattended", "later in its chat", "below a new cell"],
)
def test_no_rule_approves_an_effect_again(notebook, sandbox, cells, cell_ids):
    notebook.run("a" if cell_ids else None, MAIL, ALLOW)
    notebook.restart()
    *_, last = (notebook.run(cell if cell_ids else None, *source) for cell, *source in cells)
    assert (last.recorded, last.actions[0].by, len(sandbox.outbox)) == (False, "nobody", 1)
    assert "only a person can approve it again" in shown(last)


def test_nor_in_a_cell_that_was_cut_and_pasted_below_another(notebook, sandbox):
    notebook.run("a", "Count to 1")
    notebook.run("b", MAIL, f"{ALLOW} --new")
    notebook.restart()
    notebook.run("a", "Count to 1")
    assert notebook.run("pasted", MAIL, ALLOW).actions[0].by == "nobody"
    assert len(sandbox.outbox) == 1


def test_an_entry_answers_one_call_in_a_pass(notebook):
    chats = {cell: notebook.run(cell, "Count to 1", "--new").chat_id for cell in "ab"}
    notebook.restart()
    again = [notebook.run(cell, "Count to 1", "--new").chat_id for cell in ("b", None)]
    assert again == [chats["b"], chats["a"]]


def test_nor_on_another_server(sandbox, path):
    with Sandbox(pace=0) as other:
        for box in (sandbox, other):
            restart()
            Chat(base_url=box.url, api_key=box.token, journal=path).ask(MAIL, allow="gmail_send")
        assert (len(sandbox.outbox), other.outbox) == (1, [])


def test_nor_does_on_action_but_another_chat_may_make_the_same_call(sandbox, path):
    def ask(**options):
        chat = Chat(base_url=sandbox.url, api_key=sandbox.token, journal=path)
        return chat.ask(MAIL, on_action=lambda _: True, **options).actions[0].by

    assert [ask(), ask(), ask(fresh=True)] == ["on_action", "on_action", "nobody"]
    assert len(sandbox.outbox) == 2


def test_code_approves_a_repeat_only_if_it_says_so(sandbox, path):
    def ask(**options):
        restart()
        chat = Chat(base_url=sandbox.url, api_key=sandbox.token, journal=path)
        return chat.ask(MAIL, fresh=True, **options)

    first = ask(allow="gmail_send").actions[0]
    again = next_action(ask(wait=False))
    with pytest.raises(UsageError, match="repeat=True"):
        again.approve()
    assert (first.repeats, again.repeats, again.open) == (None, first.at, True)
    assert len(sandbox.outbox) == 1
    again.approve(repeat=True)
    finished(again.turn)
    deciders = [lambda action: action.approve(), lambda action: action.approve(repeat=True)]
    assert [ask(on_action=each).actions[0].by for each in deciders] == ["nobody", "on_action"]
    assert len(sandbox.outbox) == 3


def test_an_approval_that_never_arrived_is_none(server, connect, path):
    server.on("POST .*/approve-tool", lambda r: r.reply({}, 403), lambda r: r.reply({}))
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    connect()
    assert Chat(journal=path).ask("Go", allow="gmail_send").error.code == "decision_failed"
    server.streams(START, action(), server.awaits("approve-tool", 2), completed("Sent"))
    restart()
    assert Chat(journal=path).ask("Go", allow="gmail_send", fresh=True).actions[0].approved


def test_a_program_that_decides_in_its_loop_can_be_run_again(path):
    def run(decide):
        restart()
        turn = Chat(journal=path).ask(MAIL, wait=False)
        for event in turn:
            if event.type == "action":
                getattr(event, decide)()
        return turn.recorded

    assert [run("approve"), run("approve")] == [False, True]
    with pytest.raises(UsageError, match="fresh=True"):
        run("reject")


@pytest.mark.parametrize("config", [None, "", "key_env = 'UNSET_KEY'"])
def test_a_colleague_with_no_server_sees_what_is_recorded_and_no_sandbox(
    notebook, monkeypatch, configure, sandbox, config
):
    head = f"[profiles.work]\nbase_url = '{sandbox.url}'\n"
    configure(head + "key_env = 'NIU_API_KEY'")
    flag = "" if config is None else "--profile work"
    notebook.run("a", "Count to 2", flag)
    for name in ("NIU_BASE_URL", "NIU_API_KEY"):
        monkeypatch.delenv(name)
    configure(head + config if config else "")
    notebook.restart()
    first, missing = notebook.run("a", "Count to 2", flag), notebook.run("b", "Count to 3", flag)
    assert (first.recorded, first.text, "sandbox ·" in shown(first)) == (True, "1, 2.", True)
    assert (missing.error.code, missing.text) == ("not_recorded", "")
    assert notebook.run("c", "Count to 3", "--profile sandbox").text == "1, 2, 3."


def test_without_a_real_servers_turns_a_missing_profile_is_the_usual_error(path):
    with pytest.raises(ConfigError, match="No profile"):
        Chat(profile="work", journal=path)


def test_another_server_agent_or_chat_matches_nothing(sandbox, path):
    def ask(box=sandbox, **more):
        restart()
        return Chat(base_url=box.url, api_key=box.token, journal=path, **more).ask("Count to 1")

    chat_id = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Count to 2").chat_id
    with Sandbox(pace=0) as other:
        settings = [{}, {"box": other}, {"id": chat_id}]
        settings += [{"protocol": "ndjson", "agent": name} for name in "ab"]
        assert [ask(**each).recorded for each in settings * 2] == [False] * 5 + [True] * 5


def test_another_permission_mode_is_asked_anew(server, connect, path):
    def is_recorded(mode):
        restart()
        return Chat(journal=path).ask("Go", permission_mode=mode).recorded

    server.streams(START, completed("Hi"))
    connect()
    modes = [None, "auto", "plan", "manual", "auto"]
    assert list(map(is_recorded, modes)) == [False, False, False, True, True]


def test_offline_contacts_no_server(server, connect, path, monkeypatch):
    server.streams(START, completed("Hi"))
    connect()
    Chat(journal=path).ask("Go")
    requests, written = len(server.requests), path.read_bytes()
    restart()
    monkeypatch.setenv("NIU_OFFLINE", "1")
    chat = Chat(journal=path)
    assert chat.ask("Go").recorded
    others = chat.ask("More"), Chat(journal=path).ask("Go", fresh=True), Chat().ask("Go")
    assert [turn.error.code for turn in others] == ["not_recorded"] * 3
    assert (len(server.requests), path.read_bytes()) == (requests, written)


def test_a_dry_run_uses_no_entry_and_the_commands_say_what_there_is(notebook, capsys):
    turns = run_all(notebook)
    notebook.restart()
    with pytest.raises(KeyError):  # it binds no turn
        notebook.run(None, *CELLS["a"], "--dry-run")
    assert notebook.run(None, *CELLS["a"]).recorded
    notebook.magic("journal")
    said = capsys.readouterr().out
    assert ("5 turns in 2 chats" in said, "1 recorded, 0 asked, 4 not used" in said) == (True, True)
    rows = notebook.magic("chats -o rows")["rows"]
    assert [(row["id"], row["prompt"]) for row in rows] == [
        (turns[cell].chat_id, CELLS[cell][0]) for cell in "ad"
    ]


def test_which_mails_went_out_and_who_said_yes(path):
    def audit():
        restart()
        chat = Chat(journal=path)
        turns = [chat.ask(MAIL, allow="gmail_send"), chat.ask("Order 8841: tell them.", wait=False)]
        next_action(turns[1]).reject()
        assert all(
            action.turn is finished(t) and action.at.tzinfo for t in turns for action in t.actions
        )
        calls = [call for turn in turns for call in turn.tool_calls if call.name == "gmail_send"]
        return [(c.input["subject"], c.ran, c.action.approved, c.action.by) for c in calls]

    expected = [("Your order 8842", True, True, "allow"), ("Your order 8841", False, False, "code")]
    assert [audit(), audit()] == [expected, expected]


def test_an_approved_call_with_no_word_of_its_end_is_unknown(server, connect):
    server.streams(START, action(), server.awaits("approve-tool"), sse("error", code="x"))
    assert [call.ran for call in connect().ask("Go", allow="gmail_send").tool_calls] == [None]


def test_the_built_in_sandbox_has_the_history_of_a_recorded_chat(path):
    Chat(journal=path).ask("Count to 2")
    connection.close_all()
    forget_journals()
    turn = Chat(journal=path).ask("Count to 2")
    assert turn.recorded
    assert [row["content"] for row in turn.chat.history()] == ["Count to 2", "1, 2."]


def test_an_order_that_means_nothing_does_not_change_a_match(server, connect, path):
    def weigh(): ...
    def count(): ...

    server.on("POST /", lambda request: request.stream(agui.say("Hi"), agui.DONE))
    connect(protocol="'ag-ui'")
    first = agui.reopened(path).ask("Go", tools=[weigh, count])
    assert (first.text, agui.reopened(path).ask("Go", tools=[count, weigh]).recorded) == (
        "Hi",
        True,
    )


def test_a_set_is_written_in_one_order(notebook):
    prompts = set()
    for names in ([8, 16, 24], [24, 16, 8]):
        notebook.variables["names"] = set(names)
        prompts.add(notebook.run("a", "Count {{ names }}").prompt)
    assert len(prompts) == 1


def test_a_large_state_is_stored_as_its_changes(server, connect, path):
    def answer(request):
        state = {"rows": ["x" * 100] * 2000, "turns": len(server.requests)}
        request.stream(agui.event("STATE_SNAPSHOT", snapshot=state), agui.say("Hi"), agui.DONE)

    server.on("POST /", answer)
    connect(protocol="'ag-ui'")
    for turns in (10, 11):
        chat = agui.reopened(path)
        for number in range(turns):
            chat.ask(f"Turn {number}")
    assert server.requests[-1].json["state"] == {"rows": ["x" * 100] * 2000, "turns": 10}
    assert (len(server.requests), path.stat().st_size < 250_000) == (11, True)


def test_the_built_in_sandbox_gets_back_its_mails_failures_and_usage(path):
    def history():
        restart()
        chat = Chat(journal=path)
        chat.ask(MAIL, allow="gmail_send")
        chat.ask(
            "Simulate upstream_error after the mail: Order 8841: tell them.", allow="gmail_send"
        )
        statuses = [row["status"] for row in chat.history()]
        return statuses, chat.usage()[0], chat.to_markdown().count("gmail_send")

    live = history()
    assert (history(), bool(live[2])) == (live, True)


def test_a_batch_counts_its_failed_tries_and_its_recorded_rows(server, connect, path):
    failure = sse("error", code="x", retryable=True, usage=USAGE)
    server.on(
        "POST .*/stream",
        lambda r: r.stream(START, failure),
        lambda r: r.stream(START, completed("Hi")),
    )
    connect()
    runs = []
    for _ in range(3):
        restart()
        runs.append(ask_many(["Go"], journal=path))
    assert runs[2].usage == runs[1].usage
    assert "1 recorded" in repr(runs[2])


def test_a_mistyped_chat_is_not_retried_and_not_kept(notebook):
    first = notebook.run("a", "Count to 1")
    assert "%niu retry" not in shown(notebook.run("b", "Count to 2", "--chat typo"))
    assert notebook.run("c", "Count to 3").chat_id == first.chat_id


def test_a_colleague_with_no_server_has_the_history(notebook, monkeypatch):
    notebook.run("a", "Count to 2")
    for name in ("NIU_BASE_URL", "NIU_API_KEY"):
        monkeypatch.delenv(name)
    notebook.restart()
    notebook.run("a", "Count to 2")
    assert [row["content"] for row in notebook.magic("history -o rows")["rows"]] == [
        "Count to 2",
        "1, 2.",
    ]


def test_a_resumed_batch_says_what_was_paid_now(model, path):
    where = {"model": "m", "base_url": model.url, "journal": path}
    ask_many(["One", "Two"], **where)
    restart()
    results = ask_many(["One", "Two", "Three"], **where)
    assert (
        "2 were recorded · paid now: 12 tokens"
        in progress.summary(results._setup.batch)["text/plain"]
    )
