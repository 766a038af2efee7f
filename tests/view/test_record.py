import pytest

from niu_jupyter.core.calls.actions import Ask, Reply
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.secrets import Secret
from niu_jupyter.core.turn.events import Ended
from niu_jupyter.core.turn.state import TurnState
from niu_jupyter.view import parts, plain, saved
from niu_jupyter.view.words import advice
from tests.support.kernel import text_of
from tests.support.scripted import KEY
from tests.support.states import deciding, folded

MAIL = ToolCall("1", "gmail_send", "gmail", {"body": "word " * 30 + "the end"})
TOOL = Ask("t", "tool_approval", tools=(MAIL,))
PLAN = Ask("p", "plan_approval", plan="1. Mail everyone")
FIELDS = {"why": {"title": "Reason"}, "tags": {"type": "array"}, "pin": {"format": "password"}}
FORM = Ask("f", "elicitation", message="Some details?", schema={"properties": FIELDS})


def turn(ask, reply, *steps):
    state = folded(deciding(ask, reply))
    state.apply(Ended("completed", text="Done", steps=steps))
    return state


def halves(bundle):
    return text_of(bundle["text/html"]), bundle["text/plain"]


@pytest.mark.parametrize("output", [saved.bundle, saved.decisions])
@pytest.mark.parametrize(
    ("ask", "reply", "kept"),
    [
        (PLAN, Reply(False, "Only Ana"), ["Rejected the plan", "Mail everyone", "Only Ana"]),
        (PLAN, None, ["Not decided: the plan", "Mail everyone"]),
        (FORM, Reply(True, content={"why": "torn", "tags": []}), ["details?", "torn", "[]", "out"]),
        (FORM, Reply(False), ["Declined the question", "Some details?", "Reason, tags"]),
        (Ask("q", "elicitation", message="Which?"), Reply(True, content="88"), ["Which?", "88"]),
        (Ask("u", "elicitation", url="https://h/pay"), Reply(True), ["https://h/pay"]),
        (TOOL, Reply(True), ["Approved gmail_send", "the end"]),
        (Ask("c", "auth_required", connector="drive"), None, ["Not decided: connecting drive"]),
        (Ask(None, "new_kind", rest={"a": "odd"}), None, ["Not decided: new_kind", "odd"]),
    ],
)
def test_a_finished_turn_shows_what_was_asked_and_decided(output, ask, reply, kept):
    for half in halves(output(turn(ask, reply))):
        assert [words for words in kept if words not in half] == []


def test_a_tool_is_recorded_only_where_no_step_shows_its_input():
    state = turn(TOOL, Reply(True), Step("k", tool_calls=(MAIL,)))
    assert not any("Approved" in half for half in halves(saved.bundle(state)))
    html, text = halves(saved.decisions(state))
    assert ("the end" in html, text) == (True, "approved gmail_send")
    other = ToolCall("1", "gmail_send", "gmail", {"body": "something else"})
    state = turn(TOOL, Reply(True), Step("k", tool_calls=(other,)))
    assert all("the end" in half for half in halves(saved.bundle(state)))


def test_an_open_card_is_not_shown_twice():
    assert "Mail everyone" not in parts.closing(folded(deciding(PLAN)))


def test_a_password_or_a_key_that_the_user_typed_is_not_saved():
    Secret(KEY)
    bundle = saved.bundle(turn(FORM, Reply(True, content={"why": KEY, "pin": "hunter2"})))
    assert KEY not in repr(bundle)
    assert "hunter2" not in repr(bundle)


@pytest.mark.parametrize("draw", [parts.ask, plain.ask])
def test_a_card_warns_of_a_call_that_was_approved_before(draw):
    again = Ask("t", "tool_approval", tools=(MAIL,), approved_before=True)
    assert "already approved in this chat" in draw(again)
    assert "already approved" not in draw(TOOL)


def test_next_steps_show_without_an_error(monkeypatch):
    monkeypatch.setattr(advice, "next_steps", lambda _: [("%niu history", "shows it")])
    state = TurnState(status="cancelled")
    assert all("%niu history shows it" in half for half in halves(saved.bundle(state)))
