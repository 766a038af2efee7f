"""The same things on each framework, with the effects counted on the server's side."""

import json

import pytest

from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import shown
from tests.support.waiting import next_action

LANGCHAIN = [
    f"langchain/{mode}{end}" for mode in ("batched", "per_call") for end in ("", "-outcomes")
]
WITH_TOOLS = [*LANGCHAIN, "ag2/plain", "agno/agui", "adk/plain", "adk/outcomes", "microsoft/plain"]
on_each = pytest.mark.parametrize("endpoint", WITH_TOOLS)
on_crewai = pytest.mark.parametrize("endpoint", ["crewai/plain", "crewai/outcomes"])


def calling(*calls):
    return f"call {json.dumps(calls)}"


MAIL = calling(["send_mail", {"to": "ann"}])
TWO_MAILS = calling(["send_mail", {"to": "ann"}], ["send_mail", {"to": "bob"}])


def audit(turn):
    return [(each.name, each.input, each.ran) for each in turn.raise_for_status().tool_calls]


def stock(item: str) -> int:
    """How many of an item are on the shelves."""
    return 4


@on_each
def test_a_chat_remembers_through_a_failure_and_a_restart(agent, tmp_path):
    def answers(*prompts):
        connection.close_all()
        forget_journals()
        chat = agent.chat(journal=tmp_path / "j.niu.jsonl")
        return [chat.ask(prompt) for prompt in prompts]

    answers("One", "Two")
    *_, third, failed, last = answers("One", "Two", "Three", "fail 400", "Five")
    assert (third.text, failed.status) == ("Prompts: 3", "failed")
    assert last.text in ("Prompts: 4", "Prompts: 5")  # a server may drop the prompt that failed


@on_each
def test_both_kinds_of_tool(agent):
    chat = agent.chat()
    theirs = chat.ask(calling(["look_up", {"order": 1}]))
    assert (audit(theirs), theirs.actions) == ([("look_up", {"order": 1}, True)], [])
    if "langchain" not in agent.endpoint:  # create_agent takes none without a further middleware
        ours = chat.ask(calling(["stock", {"item": "desk"}]), tools=[stock], allow="stock")
        assert (audit(ours), "4" in ours.text) == ([("stock", {"item": "desk"}, True)], True)


@on_each
@pytest.mark.parametrize(
    ("rule", "is_sent"),
    [({"allow": "send_mail"}, True), ({"on_action": lambda _: False}, False), ({}, False)],
    ids=["allow", "reject", "nobody"],
)
def test_a_mail(agent, rule, is_sent):
    turn = agent.chat().ask(MAIL, **rule)
    assert audit(turn) == [("send_mail", {"to": "ann"}, is_sent)]
    assert [action.kind for action in turn.actions] == ["tool_approval"]
    assert ("sent to ann" in str(turn.tool_calls[0].result)) == is_sent
    assert turn.chat.ask("More").text == "Prompts: 2"
    assert agent.mails == ["ann"] * is_sent


@pytest.mark.parametrize("endpoint", ["microsoft/plain"])
@pytest.mark.parametrize("approved", [[], ["ann", "bob"], ["bob"]], ids=["none", "both", "one"])
def test_two_mails_go_together_or_the_turn_fails(agent, approved):
    chat = agent.chat()
    turn = chat.ask(TWO_MAILS, on_action=lambda card: card.tools[0].input["to"] in approved)
    expected = ("failed", []) if len(approved) == 1 else ("completed", approved)
    assert (turn.status, sorted(agent.mails)) == expected


@pytest.mark.parametrize("endpoint", [each for each in WITH_TOOLS if each != "microsoft/plain"])
def test_two_mails_are_each_decided(agent):
    turn = agent.chat().ask(TWO_MAILS, on_action=lambda card: card.tools[0].input["to"] == "bob")
    # AG2 announces parallel calls in any order.
    outcomes = sorted((given["to"], ran) for _, given, ran in audit(turn))
    assert (outcomes, agent.mails) == ([("ann", False), ("bob", True)], ["bob"])


@on_each
def test_after_a_stop_at_a_card_nothing_runs(agent):
    next_action(turn := agent.chat().ask(MAIL, wait=False))
    turn.cancel()
    later = turn.chat.ask("More", allow="send_mail").raise_for_status()
    assert (agent.mails, "new thread" in shown(later)) == ([], True)


@pytest.mark.parametrize("endpoint", LANGCHAIN)
@pytest.mark.parametrize(("edit", "ran"), [({"to": "bob"}, True), ({"whom": "bob"}, None)])
def test_an_edit(agent, edit, ran):
    turn = agent.chat().ask(MAIL, on_action=lambda action: action.approve(input=edit))
    assert [(each.input, each.ran) for each in turn.tool_calls] == [(edit, ran)]
    assert agent.mails == ["bob"] * bool(ran)


@pytest.mark.parametrize("endpoint", ["microsoft/plain"])
def test_an_edit_replaces_the_arguments(agent):
    turn = agent.chat().ask(MAIL, on_action=lambda action: action.approve(input={"to": "bob"}))
    assert (audit(turn), agent.mails) == ([("send_mail", {"to": "bob"}, True)], ["bob"])


@pytest.mark.parametrize("endpoint", [each for each in WITH_TOOLS if each != "agno/agui"])
def test_a_tool_that_raises_gets_no_tick(agent):
    turn = agent.chat().ask(calling(["look_up", {"order": -1}]))
    assert ([each.ran for each in turn.tool_calls], "✓ Calling" in shown(turn)) == ([None], False)


@on_crewai
@pytest.mark.parametrize(
    ("decide", "mails"),
    [(lambda card: card.submit("approved"), ["ann"]), (lambda _: False, []), (None, [])],
    ids=["approve", "reject", "nobody"],
)
def test_feedback_on_a_draft(agent, decide, mails):
    turn = agent.chat().ask("Write", on_action=decide).raise_for_status()
    assert (agent.mails, "Dear Ann" in shown(turn, "text/html")) == (mails, True)
