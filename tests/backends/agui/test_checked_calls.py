"""A card, a rule and the user's function all see one value."""

import decimal
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from niu_jupyter.core.calls.actions import TOOL, Ask
from niu_jupyter.core.calls.steps import LOCAL, ToolCall
from niu_jupyter.core.turn import replies
from niu_jupyter.data.schema import Schema
from tests.support.agui import DONE, RESULT, call, event, held_call, results, say
from tests.support.scripted import shown

LONG = "12345678901234567.891"
Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Address(BaseModel):
    zip_code: int | None = Field(None, alias="zipCode")
    note: str = Field("", exclude=True)


@dataclass
class Line:
    price: Decimal


def paying(written):
    """The arguments go as they are written, so no digit is lost on the way."""
    start = event("TOOL_CALL_START", toolCallId="c", toolCallName="pay")
    arguments = event("TOOL_CALL_ARGS", toolCallId="c", delta=written)
    return start + arguments + event("TOOL_CALL_END", toolCallId="c") + DONE


@pytest.mark.parametrize(
    ("kind", "written", "on_the_card", "received"),
    [
        (float, '"30"', 30.0, 30.0),
        (float, "30", 30, 30.0),
        (int, '"7"', 7, 7),
        (bool, '"no"', False, False),
        (bool, "1", True, True),
        (date, "1767225600", "2026-01-01", date(2026, 1, 1)),
        (Decimal, '"2.50"', 2.5, Decimal("2.50")),
        (Decimal, LONG, LONG, Decimal(LONG)),
        (Line, f'{{"price": {LONG}}}', {"price": LONG}, Line(Decimal(LONG))),
        (set[int], '["2", 1, 2]', [1, 2], {1, 2}),
        (Iterable[int], '["2"]', [2], [2]),
        (Cents, "3", 300, 300),
        (Annotated[int, Field(alias="amount")], '"3"', 3, 3),
        (
            Address,
            '{"zip_code": "8001", "note": "x", "unread": 1}',
            {"zipCode": 8001, "note": "x"},
            Address(zipCode=8001, note="x"),
        ),
    ],
)
def test_the_rule_sees_what_the_function_gets(agent, ran, kind, written, on_the_card, received):
    def pay(amount: kind):
        ran.append(amount)

    def rule(action):
        ran.append(json.dumps(action.tools[0].input))
        return True

    turn = agent(paying(f'{{"amount": {written}}}')).ask("Go", tools=[pay], on_action=rule)
    assert ran == [json.dumps({"amount": on_the_card}), received]
    assert turn.tool_calls[0].input == {"amount": on_the_card}


def test_a_parameter_is_shown_under_its_alias(agent, ran):
    def pay(sender: int = Field(alias="from")):
        ran.append(sender)

    turn = agent(paying('{"from": "3"}')).ask("Go", tools=[pay], allow="pay")
    assert (turn.actions[0].tools[0].input, ran) == ({"from": 3}, [3])


def test_the_value_that_was_shown_is_not_made_again(agent, ran):
    numbers = itertools.count()

    def pay(amount: Annotated[int, AfterValidator(lambda _: next(numbers))]):
        ran.append({"amount": amount})

    turn = agent(paying('{"amount": 9}')).ask("Go", tools=[pay], allow="pay")
    assert ran == [turn.actions[0].tools[0].input]


def test_an_edit_does_not_convert_the_other_arguments_again(agent, ran):
    def pay(amount: Cents, to: str):
        ran.append((amount, to))

    def edit(action):
        action.approve(input=action.tools[0].input | {"to": "bob"})

    agent(paying('{"amount": 3, "to": "ann"}')).ask("Go", tools=[pay], on_action=edit)
    assert ran == [(300, "bob")]


def test_a_typed_edit_keeps_all_its_digits():
    ask = Ask("c", TOOL, tools=(ToolCall("c", "pay", LOCAL, {"amount": 1}),), editable=True)
    assert replies.edited_as_json(ask, f'{{"amount": {LONG}}}').content == {"amount": LONG}


def test_an_answer_may_give_a_field_by_its_name():
    assert Schema(list[Address]).read('[{"zip_code": 1}, {"zipCode": 2}]') == [
        Address(zipCode=1),
        Address(zipCode=2),
    ]


@pytest.mark.parametrize("kind", ["plain", "async", "python"])
def test_code_runs_with_the_callers_context_variables(agent, sent, kind):
    def pay():
        return str(Decimal("2.665").quantize(Decimal("0.01")))

    async def later():
        return pay()

    later.__name__ = "pay"
    offer = {"tools": [later if kind == "async" else pay], "python": {"pay": pay}}
    run = call("python", code="pay()") if kind == "python" else call("pay")
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        agent(run + DONE).ask("Go", allow=["pay", "python"], **offer)
    assert results(sent()[1]) == {"c": "2.67"}


SNAPSHOT = event(
    "MESSAGES_SNAPSHOT",
    messages=[
        {"id": "u", "role": "user", "content": "Go"},
        held_call("stock", item="desk"),
        {"id": "r", "role": "tool", "toolCallId": "c", "content": "ok"},
    ],
)


@pytest.mark.parametrize("placeholder", [RESULT, SNAPSHOT])
@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_placeholder_for_our_function_is_decided_and_replaced(
    agent, sent, stock, ran, placeholder, is_allowed
):
    chat = agent(call("stock", item="desk") + placeholder + DONE)
    turn = chat.ask("Go", tools=[stock], on_action=lambda _: is_allowed)
    assert (turn.tool_calls[0].ran, ran) == (is_allowed, ["desk"] * is_allowed)
    (result,) = [m["content"] for m in sent()[1]["messages"] if m["role"] == "tool"]
    assert (result == "4") == is_allowed
    assert result != "ok"


def test_a_function_that_the_server_has_answered_for_and_gone_on_is_not_run(agent, stock, ran):
    chat = agent(call("stock", item="desk") + RESULT + say("Done") + DONE)
    turn = chat.ask("Go", tools=[stock], allow="stock")
    assert (turn.tool_calls[0].ran, ran, "did not run" in shown(turn)) == (False, [], True)


def test_results_go_back_in_the_order_of_their_calls(agent, sent, stock):
    calls = call("stock", "a", item="desk") + call("stock", "b") + call("stock", "c", item="bed")
    agent(calls + DONE).ask("Go", tools=[stock], allow="stock")
    assert list(results(sent()[1])) == ["a", "b", "c"]
