"""What the record says of each call, and the history that goes back."""

import json

import pytest

from niu_jupyter import ask_many
from tests.support.agui import APPROVAL, ASKS, DONE, RESULT, call, event, pause, results, say
from tests.support.scripted import shown


def result(content, id="c", message="r"):
    return event("TOOL_CALL_RESULT", messageId=message, toolCallId=id, content=content)


def audit(turn):
    return [(each.input, each.ran) for each in turn.tool_calls]


@pytest.mark.parametrize("second", ["a", "z"])
@pytest.mark.parametrize("is_parallel", [False, True])
def test_a_reused_id_is_a_new_call(agent, sent, second, is_parallel):
    one, two = call("mail", to="a"), call("mail", to=second)
    run = one + two + RESULT if is_parallel else one + RESULT + two
    turn = agent(run + result("ok", message="r2") + say("Sent") + DONE).ask("Go")
    assert audit(turn) == [({"to": "a"}, True), ({"to": second}, True)]
    turn.chat.ask("On")
    assert [m["role"] for m in sent()[1]["messages"]].count("tool") == 2


def test_our_function_runs_for_each_use_of_an_id(agent, stock, ran):
    chat = agent(call("stock", item="desk") + DONE, call("stock", item="lamp") + DONE)
    turn = chat.ask("Go", tools=[stock], allow="stock")
    assert (turn.status, ran, len(turn.actions)) == ("completed", ["desk", "lamp"], 2)


def test_an_approval_for_an_id_that_two_open_calls_have_is_refused(agent, sent):
    turn = agent(call("mail", to="z") + ASKS).ask("Go", allow="mail")
    assert ("two different calls" in turn.error.message, len(sent())) == (True, 1)


def test_results_directly_follow_their_calls(agent, sent, stock):
    chat = agent(call("stock", item="desk") + say("One moment", "later") + DONE)
    chat.ask("Go", tools=[stock], allow="stock")
    assert [m["role"] for m in sent()[1]["messages"]] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize("rule", [{"allow": "mail"}, {}])
def test_a_run_that_ends_on_a_call_is_a_question(agent, sent, rule):
    turn = agent(call("mail", to="a") + DONE).ask("Go", **rule)
    assert json.loads(results(sent()[1])["c"]) == {"accepted": bool(rule)}
    assert audit(turn) == [({"to": "a"}, None if rule else False)]  # no result has come


def test_a_call_with_an_answer_after_it_is_no_question(agent, sent):
    turn = agent(call("show_map") + say("Here") + DONE).ask("Go")
    assert (turn.actions, len(sent()), "No result came" in shown(turn)) == ([], 1, True)


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        ({"type": "boolean"}, True),
        ({"enum": ["approve", "deny"]}, "approve"),
        ({"properties": {"confirmed": {"type": "boolean"}}}, {"confirmed": True}),
    ],
)
def test_an_approval_has_the_shape_that_the_schema_asks_for(agent, sent, schema, payload):
    agent(call("mail") + pause(APPROVAL | {"responseSchema": schema})).ask("Go", allow="mail")
    assert sent()[1]["resume"][0]["payload"] == payload


def test_with_no_known_way_to_say_yes_no_rule_approves(agent, sent):
    asks = pause(APPROVAL | {"responseSchema": {"enum": ["left", "right"]}})
    turn = agent(call("mail") + asks).ask("Go", allow="mail")
    assert (turn.actions[0].kind, len(sent())) == ("elicitation", 1)


def test_a_placeholder_is_no_run(agent):
    turn = agent(call("mail", to="a") + result("Waiting") + pause(APPROVAL)).ask("Go")
    assert (audit(turn), turn.tool_calls[0].result) == ([({"to": "a"}, False)], None)


@pytest.mark.parametrize("patch", [[{"op": "add", "path": "/a/b", "value": 1}], "x", [3]])
def test_a_patch_that_does_not_apply_is_a_notice(agent, patch):
    turn = agent(event("STATE_DELTA", delta=patch) + say("Hi") + DONE).ask("Go")
    assert (turn.status, turn.text, "did not apply" in shown(turn)) == ("completed", "Hi", True)


def test_a_typed_output_is_the_answer(agent):
    run = call("final_result", total=4) + result("Final result processed.") + DONE
    assert agent(run).ask("Go").json() == {"total": 4}
    assert agent(run).ask("Go", schema=dict[str, int]).value == {"total": 4}
    assert agent(call("mail", to="a") + RESULT + DONE).ask("Go").text == ""


def test_usage_that_was_not_reported_is_unknown(agent):
    assert agent(event("RUN_FINISHED", usage=[{"inputTokens": 3}])).ask("Go").usage == {
        "prompt_tokens": 3
    }
    assert ask_many(["Go"]).usage == {"total_tokens": None}


def test_an_expiry_that_is_no_date_has_not_passed(agent):
    asks = call("mail") + pause(APPROVAL | {"expiresAt": "soon"})
    assert agent(asks).ask("Go", allow="mail").status == "completed"


def test_a_resume_that_was_turned_away_by_a_429_is_sent_again(agent, sent):
    chat = agent(ASKS, lambda request: request.reply({}, 429, retry_after="0"))
    assert chat.ask("Go", allow="mail").text == "Next"
    assert ["resume" in body for body in sent()] == [False, True, True]


def test_a_failure_that_owes_nothing_keeps_the_thread(agent, sent):
    chat = agent(ASKS, RESULT + event("RUN_ERROR", message="No"))
    chat.ask("Go", allow="mail")
    assert "new thread" not in shown(chat.ask("On"))
    assert len({body["threadId"] for body in sent()}) == 1


def test_nested_sub_agents_wait_while_they_are_suspended(agent):
    def both(kind, **more):
        inner = event(kind, subagentRunId="in", name="clerk", parentSubagentRunId="out", **more)
        return event(kind, subagentRunId="out", name="boss", **more) + inner

    suspended = both("SUBAGENT_STARTED") + both("SUBAGENT_FINISHED", outcome={"type": "suspended"})
    asks = suspended + pause({"id": "i", "reason": "confirmation"})
    seen = []

    def decide(action):
        seen.extend((step.label, step.status) for step in action.turn.steps)
        return True

    turn = agent(asks, both("SUBAGENT_STARTED") + both("SUBAGENT_FINISHED") + DONE).ask(
        "Go", on_action=decide
    )
    assert seen == [("boss", "waiting"), ("boss / clerk", "waiting")]
    assert [step.status for step in turn.steps] == ["completed"] * 2
