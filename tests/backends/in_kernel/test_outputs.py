"""A turn's answer is what the agent itself would give, or a failure."""

import json
from decimal import Decimal
from itertools import count
from typing import Literal

import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, Field, field_validator
from pydantic_ai import Agent

from niu_jupyter import Chat, ask_many
from tests.backends.in_kernel.test_agents import MODEL, restart


class Refund(BaseModel):
    order: int


class Cancel(BaseModel):
    order: int


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


class Numbered(BaseModel):
    number: int = Field(default_factory=count().__next__)
    note: str = ""


class Hidden(BaseModel):
    aliased: int = Field(0, validation_alias="A")
    excluded: str = Field("none", exclude=True)


class NumberedPrice(Price, Numbered):
    pass


def cancel(order: int) -> Cancel:
    return Cancel(order=order + 1)


def giving(arguments, suffix=""):
    return f"call {json.dumps([[f'final_result{suffix}', arguments]])}"


@pytest.mark.parametrize(
    ("output", "prompt", "value"),
    [
        (Refund | Cancel, giving({"order": 7}, "_Cancel"), Cancel(order=7)),
        (Price, giving({"cents": 5}), Price(cents=5)),
        (Hidden, giving({"A": 5, "excluded": "real"}), Hidden(A=5, excluded="real")),
        (Literal["a", "b"], giving({"response": "a"}), "a"),
        ([Refund, str], giving({"order": 7}), Refund(order=7)),
        ([Refund, cancel], giving({"order": 7}, "_cancel"), Cancel(order=8)),
        ([Refund, str], "say No.", "No."),
    ],
)
def test_the_value_is_the_agents_own_also_when_recorded(model, tmp_path, output, prompt, value):
    for is_recorded in (False, True):
        restart()
        chat = Chat(agent=Agent(MODEL, output_type=output), journal=tmp_path / "j.niu.jsonl")
        turn = chat.ask(prompt)
        assert (turn.value, turn.recorded, len(model.requests)) == (value, is_recorded, 1)


def test_a_value_that_cannot_be_read_back_fails_by_name(model):
    assert Chat(agent=Agent(MODEL, output_type=Numbered)).ask(giving({"note": "a"})).value.note
    turn = Chat(agent=Agent(MODEL, output_type=NumberedPrice)).ask(giving({"cents": 5}))
    assert (turn.error.code, len(model.requests)) == ("schema_error", 2)


def test_an_output_that_json_cannot_hold_is_not_given_as_its_repr(model):
    def rows(count: int):
        return pd.DataFrame({"n": range(count)})

    turn = Chat(agent=Agent(MODEL, output_type=rows)).ask(giving({"count": 100}))
    assert "DataFrame cannot be written" in turn.error.message


def test_an_output_validator_has_the_last_word(model):
    agent = Agent(MODEL)
    agent.output_validator(lambda text: text.replace("4111", "XXXX"))
    assert Chat(agent=agent).ask("say card 4111").text == "card XXXX"


def test_a_decimal_in_a_list_keeps_its_digits(model):
    turn = Chat(model=MODEL).ask('say {"response": [4.100000000000000275]}', schema=list[Decimal])
    assert turn.value == [Decimal("4.100000000000000275")]


@pytest.mark.parametrize("reason", ["length", "content_filter"])
@pytest.mark.parametrize("is_graph", [False, True])
def test_an_answer_that_was_cut_is_a_failure(model, reason, is_graph):
    model.finish_reason = reason
    agent = create_agent(ChatOpenAI(model="gpt-4o"), []) if is_graph else Agent(MODEL)
    turn = Chat(agent=agent).ask("say The total is 12")
    assert (turn.error.code, turn.text) == ("model_error", "The total is 12")


def test_a_key_in_the_settings_headers_is_hidden(model):
    chat = Chat(model=MODEL, settings={"extra_headers": {"X-Api-Key": "gateway-7c1e9b3a"}})
    chat.ask("Hi")
    assert chat.ask("say gateway-7c1e9b3a").text == "[key hidden]"


def test_a_failed_row_counts_for_the_brake(model):
    results = ask_many(["say x"] * 3, model=MODEL, schema=Refund, concurrency=1, max_cost=1e-6)
    assert [turn.error.code for turn in results] == ["bad_shape", "not_sent", "not_sent"]
    assert results.usage["total_tokens"] == 12 * len(model.requests)
