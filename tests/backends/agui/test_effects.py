"""Over AG-UI: a no is only ever a no, and the agent is told what really ran."""

import json

import pytest

from niu_jupyter import UsageError
from tests.support.agui import APPROVAL, DONE, call, event, held_call, pause, reopened, results
from tests.support.scripted import shown
from tests.support.waiting import finished, next_action, until

CREW = {"id": "i", "reason": "crewai:human_feedback"}
BOOLEAN = {"type": "boolean"}


def form(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def borrowed(interrupt):
    return event("CUSTOM", name="on_interrupt", value=interrupt) + DONE


def from_langgraph(value):
    return event("CUSTOM", name="on_interrupt", value=value, rawEvent={"id": "i"}) + DONE


@pytest.mark.parametrize("ask", [pause, borrowed])
@pytest.mark.parametrize(
    ("reason", "schema", "no"),
    [
        ("crewai:human_feedback", {"type": "string", "enum": ["approved", "rejected"]}, "rejected"),
        ("novel", {"enum": ["Deny", "Allow"]}, "Deny"),
        ("novel", BOOLEAN, False),
        ("novel", form(approved=BOOLEAN), {"approved": False}),
        ("novel", form(verdict={"enum": ["approve", "reject"]}), {"verdict": "reject"}),
        ("tool_call", {"type": ["string", "boolean"]}, False),
        ("confirmation", form(confirmed=BOOLEAN), {"confirmed": False}),
    ],
)
def test_a_no_goes_where_the_schema_has_a_place_for_it(agent, sent, ask, reason, schema, no):
    agent(ask({"id": "i", "reason": reason, "responseSchema": schema})).ask("Go")
    assert sent()[1]["resume"] == [{"interruptId": "i", "status": "resolved", "payload": no}]


@pytest.mark.parametrize("decider", [None, lambda _: False], ids=["nobody", "declined"])
@pytest.mark.parametrize(
    "asks",
    [
        pause(CREW),
        borrowed(CREW),
        pause(CREW | {"responseSchema": {"enum": ["send", "hold"]}}),
        pause(CREW | {"responseSchema": {"enum": ["ship", "cancel", "no"]}}),
        pause(CREW | {"responseSchema": {"enum": ["reject", "deny"]}}),
        pause(CREW | {"responseSchema": form(keep_backup=BOOLEAN)}),
        pause(CREW | {"responseSchema": form(approved=BOOLEAN, why={"type": "string"})}),
        pause(APPROVAL | {"responseSchema": form(blocked=BOOLEAN)}),
        from_langgraph({"reason": "input_required", "responseSchema": {"enum": ["a", "b"]}}),
    ],
)
def test_with_no_known_way_to_say_no_nothing_is_sent(agent, sent, asks, decider):
    turn = agent(call("mail") + asks).ask("Go", on_action=decider)
    assert (turn.status, len(sent())) == ("cancelled", 1)
    assert "nothing was sent, and the turn was stopped" in shown(turn)
    assert (turn.chat.ask("On").text, "resume" in sent()[1]) == ("Next", False)


def test_nor_does_anything_run_that_was_approved_beside_it(agent, sent, stock, ran):
    asks = call("stock", "s", item="desk") + call("mail") + pause(APPROVAL, CREW | {"id": "j"})
    turn = agent(asks).ask("Go", tools=[stock], allow=["stock", "mail"])
    assert (ran, len(sent()), [each.ran for each in turn.tool_calls]) == ([], 1, [False, False])


def test_under_a_journal_it_is_asked_again_once_someone_can_answer(agent, sent, tmp_path):
    agent(pause(CREW), pause(CREW))
    path = tmp_path / "j.niu.jsonl"
    assert [reopened(path).ask("Go").recorded for _ in range(2)] == [False, True]
    assert reopened(path).ask("Go", on_action=lambda a: a.submit("Fine")).status == "completed"


def inputs(body):
    calls = [each for message in body["messages"] for each in message.get("toolCalls", [])]
    return [json.loads(each["function"]["arguments"]) for each in calls]


def to_chair(action):
    action.approve(input={"item": "chair"})


EDITABLE = APPROVAL | {"responseSchema": {"properties": {"editedArgs": {}}}}


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_history_and_the_export_hold_the_edited_call(agent, sent, stock, tmp_path, is_ours):
    agent(call("stock", item="desk") + (DONE if is_ours else pause(EDITABLE)))
    for prompts in (["Go", "On"], ["Go", "On", "More"]):
        chat = reopened(tmp_path / "j.niu.jsonl")
        for prompt in prompts:
            chat.ask(prompt, tools=[stock] * is_ours, on_action=to_chair)
        ran, _, decided = chat.to_markdown().partition("Asked and decided")
    assert ("chair" in ran, "desk" in ran, "desk" in decided) == (True, False, True)
    assert list(map(inputs, sent()[1:])) == [[{"item": "chair"}]] * 3


def test_a_server_with_its_own_copy_of_the_call_is_told_in_the_result(agent, sent, stock):
    def run(request):
        messages = [*request.json["messages"], held_call("stock", item="desk")]
        request.stream(event("MESSAGES_SNAPSHOT", messages=messages), DONE)

    agent(run).ask("Go", tools=[stock], on_action=to_chair)
    assert '{"item": "chair"} instead' in results(sent()[1])["c"]


@pytest.mark.parametrize("as_released", [False, True], ids=["", "with no messages written"])
@pytest.mark.parametrize(
    ("decide", "item", "said"),
    [
        (lambda action: action.approve(), "desk", "may or may not have run"),
        (to_chair, "chair", "may or may not have run"),
        (lambda action: action.reject(), "desk", "rejected"),
        (lambda action: None, "desk", "was not run"),
    ],
)
def test_after_a_kill_the_agent_is_told_of_the_call(
    agent, sent, server, tmp_path, decide, item, said, as_released
):
    agent(call("order", item="desk") + pause(EDITABLE), lambda r: r.stream(server.silence))
    turn = reopened(path := tmp_path / "j.niu.jsonl").ask("Go", wait=False)
    decide(action := next_action(turn))
    until(lambda: '"asked"' in path.read_text() if action.open else len(sent()) == 2)
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    turn.cancel()
    for line in lines[1:] if as_released else ():
        line["events"] = [each for each in line["events"] if each["event"] != "held"]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    agent()
    chat = reopened(path)
    assert (chat.ask("Go").error.code, chat.ask("Go on").text) == ("interrupted", "Next")
    assert (inputs(sent()[0]), said in results(sent()[0])["c"]) == ([{"item": item}], True)


def test_an_edit_cannot_turn_a_call_into_a_repeat(agent, stock, ran, tmp_path):
    agent(call("stock", item="chair") + DONE, DONE, call("stock", "d", item="desk") + DONE)
    chat = reopened(tmp_path / "j.niu.jsonl")
    chat.ask("Go", tools=[stock], allow="stock")
    action = next_action(chat.ask("On", tools=[stock], wait=False))
    with pytest.raises(UsageError, match="repeat=True"):
        to_chair(action)
    action.approve()
    assert (finished(action.turn).status, ran) == ("completed", ["chair", "desk"])


@pytest.mark.parametrize("rule", ["allow", "allow_unattended"])
def test_the_second_of_two_same_calls_in_one_run_is_a_repeat(agent, stock, ran, tmp_path, rule):
    agent(call("stock", item="desk") + call("stock", "d", item="desk") + DONE)
    turn = reopened(tmp_path / "j.niu.jsonl").ask(
        "Go", tools=[stock], wait=False, **{rule: "stock"}
    )
    until(lambda: len(turn.actions) == 2)
    assert ([action.by for action in turn.wait().actions], ran) == ([rule, "nobody"], ["desk"])


@pytest.mark.parametrize("typed", ["no", "No!", " stop, please", "don't"])
def test_a_typed_no_never_reaches_a_graph_as_a_true_value(agent, sent, typed):
    turn = agent(from_langgraph("Go ahead?")).ask("Go", wait=False)
    until(lambda: turn.actions)
    with pytest.raises(UsageError, match="any text as yes"):
        turn.actions[0].submit(typed)
    assert len(sent()) == 1
    turn.actions[0].submit(f'"{typed}"')
    until(lambda: turn.status == "completed")
    assert typed in map(str, sent()[1]["resume"][0].values())
