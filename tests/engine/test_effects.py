"""No effect happens that was not approved, and none happens twice."""

import pytest

from niu_jupyter import Chat, ServiceError, UsageError, ask_many
from niu_jupyter.engine import connection
from tests.support.scripted import (
    CUT,
    KEY,
    MAIL,
    START,
    USAGE,
    action,
    answer,
    completed,
    delta,
    line,
    shown,
    sse,
)
from tests.support.waiting import finished, next_action, until

ORDER = "Order 8842: tell the customer."
SENT = sse("step", steps=[{"key": "mail", "status": "completed", "tool_calls": [MAIL]}])


def keys(server):
    return [post.headers["idempotency-key"] for post in server.posts("stream")]


@pytest.mark.parametrize("option", ["allow", "allow_unattended"])
@pytest.mark.parametrize("names", [{"gmail_send": False}, True, [("gmail_send", False)], b"x"])
def test_allow_takes_only_names(chat, option, names):
    with pytest.raises(UsageError, match="only tool names"):
        chat.ask(ORDER, **{option: names})
    assert chat.id is None


@pytest.mark.parametrize(("name", "mails"), [("gmail/gmail_send", 1), ("other/gmail_send", 0)])
@pytest.mark.parametrize("option", ["allow", "allow_unattended"])
def test_a_name_with_a_server_matches_the_server_too(chat, sandbox, option, name, mails):
    chat.ask(ORDER, **{option: name})
    assert len(sandbox.outbox) == mails


def test_allow_unattended_waits_while_someone_could_decide(chat, sandbox):
    turn = chat.ask(ORDER, allow_unattended="gmail_send", wait=False)
    asked = next_action(turn)
    chat.history()
    asked.reject()
    assert (finished(turn).status, sandbox.outbox) == ("completed", [])


def test_a_replay_applies_no_allow_even_where_nothing_shows_a_new_turn(server, connect):
    server.streams(START, sse("error", code="persistence_failed"))
    failed = connect().ask("Go", allow="gmail_send")
    server.streams(START, action(), server.awaits("actions"), completed("Done"))
    failed.replay()
    assert [post.json["approved"] for post in server.posts("actions")] == [False]


def test_stop_retires_open_actions_before_the_server_agrees(server, connect):
    seen = []
    script = (START, action(), server.awaits("cancel"), action(action_id="late"))

    def look():
        until(lambda: len(turn.actions) == 2)
        seen.extend(each.open for each in turn.actions)

    server.streams(*script, look, sse("cancelled"))
    turn = connect(cancel_timeout=20).ask("Go", wait=False)
    next_action(turn)
    turn.cancel()
    assert seen == [False, False]


def test_recovery_takes_only_the_answer_with_its_own_key(server, connect):
    def store_and_cut(request):
        other = {"idempotency_key": "other"}
        server.rows.append(answer("Before", id=3, metadata=other))
        server.rows.append(answer("Mine", metadata=request.json["metadata"]))
        server.rows.append(answer("After", id=11, metadata=other))
        request.cut()

    server.on("POST .*/stream", store_and_cut)
    assert connect().ask("Go").text == "Mine"


def test_a_retry_of_a_chosen_key_gets_a_new_one(server, connect):
    server.streams(START, sse("error", code="busy", retryable=True))
    connect().ask("Go", key="k").retry().retry()
    assert len(set(keys(server))) == 3


def test_a_key_that_never_left_still_guards_the_retry(server, connect):
    stored = [answer("Stored", metadata={"idempotency_key": "k"})]
    server.on("GET .*", lambda r: r.reply({}, 500), lambda r: r.reply(stored))
    assert connect(id="c1").ask("Go", key="k").retry().text == "Stored"
    assert not server.posts("")


@pytest.mark.parametrize("metadata", [{}, {"idempotency_key": "mine"}])
def test_a_key_shows_the_retry_that_completed(chat, metadata):
    def run_cell(prompt="Simulate turn_timeout: count to 6"):
        return chat.ask(prompt, key="k", metadata=metadata)

    retried = run_cell().retry(force=True)
    assert retried.metadata == metadata
    retried.retry(force=True)
    again = run_cell()
    assert (again.status, again.message_id) == ("completed", retried.message_id)
    assert (again.metadata, again.replay().message_id) == (metadata, retried.message_id)
    assert len(chat.history()) == 6


def test_a_key_stays_with_its_own_prompt(chat):
    first = "Simulate turn_timeout: count to 6"
    chat.ask(first, key="k")
    other = chat.ask("Count to 2", key="k")
    with pytest.raises(UsageError, match="another key") as refusal:
        other.retry()
    assert "--force" not in shown(other) + str(refusal.value)
    assert other.retry(force=True).text == "1, 2."
    assert chat.ask(first, key="k").error.code == "turn_timeout"


def test_going_on_with_one_request_does_not_complete_another_that_begins_alike(chat):
    prompts = [f"Simulate turn_timeout: count to 6, {'slowly ' * 9}{end}" for end in "ab"]
    failed = [chat.ask(prompt, key=prompt[-1]) for prompt in prompts]
    chat.ask(shown(failed[1]).split('"')[1])
    assert [chat.ask(p, key=p[-1]).status for p in prompts] == ["failed", "completed"]


@pytest.mark.parametrize("key", [None, "k"])
def test_the_users_own_idempotency_key_comes_back_and_finds_nothing(chat, key):
    own = {"idempotency_key": "mine"}
    turn = chat.ask("Simulate a cut: count to 6", metadata=own, key=key)
    assert (turn.status, turn.metadata) == ("completed", own)
    assert chat.ask(turn.prompt, key=turn.key).message_id == turn.message_id
    assert chat.ask("Count to 1", key="mine").text == "1."


@pytest.mark.parametrize(
    "running",
    [
        {"usage": dict.fromkeys(USAGE, 0)},
        {"usage": {"prompt_tokens": 7}},
        {"usage": {"prompt_tokens": 7, "completion_tokens": 0, "total_tokens": 7}},
        {"status": "running"},
        {"status": "generating"},
    ],
)
def test_a_row_that_still_runs_is_no_answer(server, connect, running):
    server.streams(START, delta("Partial"), CUT)
    server.rows.append(answer("", **running))
    turn = connect(recovery_timeout=0.01).ask("Go")
    assert (turn.error.code, turn.text, turn.chat.usage()) == ("turn_lost", "Partial", [])


@pytest.mark.parametrize("usage", [None, dict.fromkeys(USAGE, 0)])
@pytest.mark.parametrize("status", ["completed", "cancelled", "failed"])
def test_a_row_that_has_ended_needs_no_tokens(server, connect, status, usage):
    server.streams(START, CUT)
    server.rows.append(answer("Stored", status=status, usage=usage))
    turn = connect().ask("Go")
    assert (turn.status, turn.text) == (status, "Stored")


@pytest.mark.parametrize(("status", "retryable"), [(503, True), (400, False), (429, False)])
def test_an_http_error_says_whether_it_is_retryable(server, connect, status, retryable):
    body = {"meta": {"error_details": {"retryable": retryable}}}
    server.on("POST .*/stream", lambda request: request.reply(body, status, retry_after=0))
    turn = connect().ask("Go")
    assert (turn.error.retryable, len(keys(server))) == (retryable, 1)
    advice = "asks again, as a new turn" if retryable else "asks again once the cause is fixed"
    assert f"%niu retry {advice}" in shown(turn)
    turn.retry()
    ask_many(["Go"]).retry()  # by the same rule, and a row is tried five times where that may help
    assert len(keys(server)) == (12 if retryable else 4)


def test_a_retryable_failure_of_a_replay_says_nothing_of_the_turn(server, connect):
    server.streams(START, sse("error", code="outcome_unknown"))
    failed = connect().ask("Go")
    body = {"meta": {"error_details": {"retryable": True}}}
    server.on("POST .*/stream", lambda request: request.reply(body, 503))
    with pytest.raises(UsageError, match="%niu replay"):
        failed.replay().retry()


def test_effects_outweigh_retryable_and_are_remembered_across_tries(server, connect):
    server.streams(START, SENT, sse("error", code="busy", retryable=True))
    turn = connect().ask("Go")
    server.streams(START, sse("error", code="busy", retryable=True))
    for each in (turn, turn.retry(force=True)):
        with pytest.raises(UsageError, match="already ran: gmail_send"):
            each.retry()


def test_an_error_line_after_a_tool_call_needs_force(server, connect):
    server.lines(line("chat", chat={"id": "c"}), line("tool_call", name="x"), line("error"))
    turn = connect(protocol="'ndjson'", agent="'a'").ask("Go")
    assert not turn.error.retryable
    assert "may have run: x" in shown(turn)


@pytest.mark.parametrize("approved", [True, False])
def test_advice_names_an_approved_tool_that_no_step_shows(server, connect, approved):
    server.streams(START, action(), server.awaits("actions"), sse("error", code="turn_timeout"))
    turn = connect().ask("Go", on_action=lambda _: approved)
    assert ("may have run: gmail_send" in shown(turn)) == approved


def test_advice_holds_no_markup_or_placeholder(server, connect):
    step = {"key": "k", "status": "completed", "tool_calls": [{"name": "<img src=x>"}]}
    server.streams(START, sse("step", steps=[step]), sse("error", code="turn_timeout"))
    turn = connect().ask('Say "<b>" --new {{ secret }}')
    assert "(Say … --new … secret …)" in shown(turn)
    assert "<img" not in shown(turn, "text/html")


def test_a_cut_before_an_approval_says_at_once_what_to_do(chat, sandbox):
    turn = chat.ask(f"Simulate a cut: {ORDER}", wait=False)
    until(lambda: "cannot reach you. Stop the turn" in shown(turn))
    turn.cancel()
    with pytest.raises(UsageError, match="Go on with my request") as refusal:
        turn.retry()
    assert ("--force" in str(refusal.value), sandbox.outbox) == (False, [])


def test_what_the_server_asked_cannot_be_changed(chat):
    def meddle(asked):
        asked.tools[0].input["to"] = "other@example.com"
        asked.payload["tools"][0]["input"]["to"] = "other@example.com"
        return True

    turn = chat.ask(ORDER, on_action=meddle)
    reported = [step for event in turn for step in getattr(event, "steps", ())]
    for step in [*reported, *turn.steps]:
        step.tool_calls[0].input["to"] = "other@example.com"
    (asked,) = turn.actions
    record = [asked.tools, asked.payload, turn.steps, list(turn), shown(turn, "text/html")]
    assert "other@" not in repr(record)
    assert type(asked.tools[0].input) is dict


@pytest.mark.parametrize("feedback", [object(), b"x", float("nan"), set()])
def test_feedback_that_is_not_json_leaves_the_action_open(chat, feedback):
    turn = chat.ask("Make a plan", wait=False)
    asked = next_action(turn)
    with pytest.raises(UsageError, match="text or JSON"):
        asked.reject(feedback)
    asked.reject("Later")
    assert "Noted: Later" in finished(turn).text


def test_a_bug_in_sending_leaves_the_action_open(chat, monkeypatch):
    turn = chat.ask(ORDER, wait=False)
    asked = next_action(turn)
    with monkeypatch.context() as patch:
        patch.setattr("httpx.Request", None)
        with pytest.raises(ServiceError, match="client_error"):
            asked.reject()
    asked.reject()
    assert finished(turn).status == "completed"


def test_every_ask_is_kept_and_says_whether_it_was_approved_before(chat, sandbox):
    def warned(chat, prompt=ORDER, approve=False):
        turn = chat.ask(prompt, wait=False)
        until(lambda: turn._run.needs_person)
        turn.actions[0].approve() if approve else turn.actions[0].reject()
        (ask,) = finished(turn)._state.asks
        return ask.approved_before

    def join(id):
        return Chat(id, base_url=sandbox.url, api_key=sandbox.token)

    other_order = "Order 8841: tell the customer."
    assert [warned(chat), warned(chat, approve=True), warned(chat)] == [False, False, True]
    assert [warned(chat, other_order), warned(join(None))] == [False, False]
    connection.close_all()
    assert [warned(join(chat.id)), warned(join(chat.id), other_order)] == [True, False]


@pytest.mark.parametrize("sign", [delta("On"), SENT, action("plan_approval", {}, "next")])
def test_a_connector_card_closes_when_the_turn_goes_on(server, connect, sign):
    server.streams(START, action("auth_required", {}), sign, server.silence)
    turn = connect().ask("Go", wait=False)
    until(lambda: not next_action(turn).open)
    until(lambda: turn.status == ("waiting" if b"plan" in sign else "running"))
    assert not server.posts("actions")
    turn.cancel()


@pytest.mark.parametrize(
    "script",
    [
        (action(), delta("On"), SENT),
        (SENT, action("auth_required", {}), SENT, action("auth_required", {}), delta("")),
    ],
)
def test_other_cards_stay_open_and_so_does_a_connectors_without_progress(server, connect, script):
    server.streams(START, *script, sse("step", steps=[{"key": "z", "status": "waiting"}]), CUT)
    turn = connect().ask("Go", wait=False)
    until(lambda: any(step.key == "z" for step in turn.steps))
    assert (turn.actions[0].open, turn.status) == (True, "waiting")
    turn.cancel()


def test_a_key_in_the_prompt_is_never_sent(server, connect):
    server.streams(START, completed("Hi"))
    connect().ask(f"My key is {KEY}")
    assert KEY not in server.posts("stream")[0].json["content"]
