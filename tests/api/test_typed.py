"""Answers of a stated shape, from one turn or from each row of a frame."""

import copy
import datetime
import enum
import json
import pickle
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel, Field, TypeAdapter, field_validator

from niu_jupyter import Chat, TurnError, UsageError, ask_many
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import KEY, START, action, completed, shown, sse
from tests.support.waiting import finished


class Ticket(BaseModel):
    status: Literal["bug", "spam"]
    priority: int


GOOD = '{"status": "bug", "priority": 2}'
BAD = '{"status": "other"}'
TOKENS = {"total_tokens": 10, "prompt_tokens": 4, "model": "m"}


@pytest.fixture
def agent(server, connect):
    """Says what stands after "say" in a prompt. To a repair it says the next part after "|"."""
    chats, scripts = count(), {}
    server.on("POST /chats", lambda request: request.reply({"id": f"c{next(chats)}"}))

    def stream(request):
        if said := re.match(r"say (.*)", request.json["content"]):
            scripts[request.path] = said[1].split("|")
        text = server.instead or scripts[request.path].pop(0)
        if text == "down":
            return request.stream(START, sse("error", code="upstream_error", retryable=True))
        return request.stream(START, completed(text, usage=TOKENS))

    server.on("POST .*/stream", stream)
    server.instead = ""
    server.prompts = lambda: [request.json["content"] for request in server.posts("stream")]
    connect()
    return server


def each(*scripts, **options):
    rows = [{"script": script} for script in scripts]
    return ask_many("say {{ script }}", rows=rows, **{"schema": Ticket, **options})


def test_the_prompt_states_the_shape_and_the_answer_is_an_object(agent):
    turn = Chat().ask(f"say Here it is: {GOOD}", schema=Ticket)
    assert turn.value == Ticket(status="bug", priority=2)
    assert json.dumps(Ticket.model_json_schema()) in turn.prompt
    assert agent.prompts() == [turn.prompt]


def test_a_misfit_gets_one_repair_in_its_chat_with_the_errors(agent):
    turn = Chat().ask(f"say {BAD}|{GOOD}", schema=Ticket, permission_mode="auto")
    first, repair = agent.posts("stream")
    assert (turn.value.priority, turn.text, first.path) == (2, GOOD, repair.path)
    assert "priority: Field required" in repair.json["content"]
    assert [each.json["permission_mode"] for each in (first, repair)] == ["auto", "manual"]
    assert (turn.usage["total_tokens"], turn.usage["model"]) == (20, "m")
    assert "this is a correction" in shown(turn)


@pytest.mark.parametrize(("second", "text"), [("No.", "No."), ("down", BAD)])
def test_a_second_misfit_fails_by_name_and_keeps_its_text(agent, second, text):
    turn = Chat().ask(f"say {BAD}|{second}|{GOOD}", schema=Ticket)
    assert (turn.status, turn.error.code, turn.text) == ("failed", "bad_shape", text)
    assert len(agent.prompts()) == 2
    with pytest.raises(TurnError, match="bad_shape"):
        _ = turn.value
    agent.instead = GOOD
    assert turn.retry().value.priority == 2


def test_nothing_is_approved_in_a_repair_and_the_first_effect_is_remembered(server, connect):
    server.on(
        "POST .*/stream",
        lambda r: r.stream(START, action(), server.awaits("approve-tool"), completed(BAD)),
        lambda r: r.stream(START, action(), server.awaits("approve-tool", 2), completed(BAD)),
    )
    turn = connect().ask("Go", schema=Ticket, allow="gmail_send", on_action=lambda _: True)
    assert [post.json["approved"] for post in server.posts("approve-tool")] == [True, False]
    assert "nothing is approved during a correction" in shown(turn)
    with pytest.raises(UsageError, match="may have had effects"):
        turn.retry()


def test_a_repair_goes_before_a_queued_turn_and_can_be_stopped(server, connect):
    server.on(
        "POST .*/stream",
        lambda r: r.stream(START, completed(BAD)),
        lambda r: r.stream(sse("start", message_id=7), server.awaits("cancel"), sse("cancelled")),
        lambda r: r.stream(START, completed("Hi")),
    )
    chat = connect()
    turn, later = chat.ask("Go", schema=Ticket, wait=False), chat.ask("Later", wait=False)
    server.awaits("stream", 2)()
    turn.cancel()
    assert (turn.status, turn.text, finished(later).text) == ("cancelled", BAD, "Hi")
    assert [post.json["message_id"] for post in server.posts("cancel")] == [7]


class AllDefaults(BaseModel):
    label: str = "none"


class Broken(BaseModel):
    priority: int

    @field_validator("priority")
    def look_up(cls, value):
        return {}[value]


@pytest.mark.parametrize(
    ("schema", "code", "turns"), [(AllDefaults, "bad_shape", 2), (Broken, "schema_error", 1)]
)
def test_defaults_hide_no_misfit_and_a_validators_bug_gets_no_repair(agent, schema, code, turns):
    assert Chat().ask(f"say {GOOD}|{GOOD}", schema=schema).error.code == code
    assert len(agent.prompts()) == turns


class Clash(BaseModel):
    niu_status: str


@pytest.mark.parametrize("schema", [Clash, {"type": "object"}, "Ticket", 3, Chat, print])
def test_a_schema_that_cannot_serve_sends_nothing(agent, schema):
    with pytest.raises(UsageError):
        each(GOOD, schema=schema)
    assert not agent.requests


def test_without_a_schema_there_is_no_value_and_the_frame_holds_the_text(agent):
    results = ask_many(pd.Series(["say a", "say b"], index=[5, 3]))
    assert results.to_frame()["niu_text"].to_dict() == {5: "a", 3: "b"}
    with pytest.raises(UsageError, match="no schema"):
        _ = results[0].value


SCRIPTS = [GOOD, f"{BAD}|{BAD}", f'{BAD}|{{"status": "spam", "priority": {2**60 + 1}}}']
COLUMNS = {
    "status": ["bug", None, "spam"],
    "priority": [2, None, 2**60 + 1],
    "niu_status": ["completed", "failed", "completed"],
    "niu_tokens": [10, 20, 20],
}


def as_lists(frame):
    if isinstance(frame, pl.DataFrame):
        return frame.to_dict(as_series=False)
    return {name: [None if v is pd.NA else v for v in frame[name].tolist()] for name in frame}


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"script": SCRIPTS}, index=pd.Index(["b", "a", "b"], name="id")),
        pd.DataFrame({"script": SCRIPTS}, index=pd.MultiIndex.from_arrays([[1, 1, 0], [2, 2, 2]])),
        pl.DataFrame({"script": SCRIPTS}),
    ],
    ids=["repeated index", "two levels", "polars"],
)
def test_the_frame_has_the_library_order_and_index_of_the_rows(agent, rows):
    results = ask_many("say {{ script }}", rows=rows, schema=Ticket)
    for frame in (results.to_frame(), pickle.loads(pickle.dumps(results)).to_frame()):
        columns = as_lists(frame)
        assert (type(frame), columns.pop("niu_error")[1][:9]) == (type(rows), "bad_shape")
        assert (columns, str(frame["priority"].dtype)) == (COLUMNS, "Int64")
        if isinstance(rows, pd.DataFrame):
            pd.testing.assert_index_equal(frame.index, rows.index)
    assert results.usage == {"total_tokens": 50, "prompt_tokens": 20}
    assert results.failed == [results[1]]
    assert repr(results) == "<Results: 2 of 3 completed, 1 failed, 50 tokens>"


class Colour(enum.Enum):
    RED = "red"


class Mixed(BaseModel):
    colour: Colour = Field(alias="Colour")
    day: datetime.date
    price: Decimal
    big: int
    either: int | str
    more: dict[str, int]
    flag: bool | None = None


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_no_value_changes_on_its_way_into_a_frame(agent, library):
    same = {"Colour": "red", "day": "2026-01-31", "price": "0.10"}
    answers = [
        {**same, "big": 1, "either": 1, "more": {"a": 1}},
        {**same, "big": 10**40, "either": "1", "more": {"b": 2}, "flag": False},
    ]
    columns = as_lists(each(*map(json.dumps, answers), schema=Mixed).to_frame(library))
    if library == "pandas":
        columns["day"] = [each.date() for each in columns["day"]]
    assert {name: columns[name] for name in Mixed.model_fields} == {
        "colour": ["red"] * 2,
        "day": [datetime.date(2026, 1, 31)] * 2,
        "price": [Decimal("0.10")] * 2,
        "big": [1, 10**40],
        "either": [1, "1"],
        "more": [{"a": 1}, {"b": 2}],
        "flag": [None, False],
    }


@dataclass
class Point:
    x: float


@pytest.mark.parametrize(
    ("schema", "answer", "column", "cell"),
    [
        (int, "42", "value", 42),
        (list[str], '["a"]', "value", ["a"]),
        (Literal["bug"], '"bug"', "value", "bug"),
        (Point, '{"x": 1}', "x", 1.0),
        (Point | None, "null", "x", None),
    ],
)
def test_any_type_that_pydantic_takes_is_a_schema(agent, schema, answer, column, cell):
    columns = as_lists(each(answer, schema=schema).to_frame())
    assert (columns[column], columns["niu_status"]) == ([cell], ["completed"])


def test_no_rows_and_no_answers_give_the_same_columns_and_types(agent):
    kinds = [each(*scripts).to_frame().dtypes.to_dict() for scripts in ([], ["down"], [GOOD])]
    assert kinds[0] == kinds[1] == kinds[2]


def test_a_sorted_list_refuses_to_be_lined_up_with_the_rows(agent):
    results = each("down", GOOD)
    copy.copy(results).reverse()
    results.to_frame()
    results.reverse()
    with pytest.raises(UsageError, match="no longer match"):
        results.to_frame()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, list])
def test_a_template_names_any_column_and_reads_no_braces_in_a_row(agent, make):
    rows = make([{"Ticket text": "{{ n }}", "n": 3, "class": 0.5, "unused": None}])
    template = "say {{ Ticket text }} {{ n + 1 }} {{class}} {{ row['n'] }} {{ row }}"
    whole = '{"Ticket text": "{{ n }}", "n": 3, "class": 0.5, "unused": null}'
    assert ask_many(template, rows=rows)[0].prompt == f"say {{{{ n }}}} 4 0.5 3 {whole}"


def test_values_go_as_the_frame_shows_them_and_a_cut_is_said(agent):
    rows = pd.DataFrame({"x": np.float32([0.1]), "n": [2**60 + 1], "long": ["a" * 30_000]})
    assert ask_many("say {{ x }} {{ n }}", rows=rows)[0].prompt == f"say 0.1 {2**60 + 1}"
    assert "the first 20,000 of 30,000" in shown(ask_many("say {{ long }}", rows=rows)[0])


@pytest.mark.parametrize(
    ("template", "rows", "says"),
    [
        ("{{ txet }}", [{"text": "a"}], "Did you mean text"),
        ("{{ text }}", [{"text": "a"}, {"other": "b"}], "row 1"),
        ("Go {{ text }}", pd.DataFrame({"text": ["a", None]}, index=[8, 9]), "missing.*row 9"),
        ("Go {{ n > 1 }}", pl.DataFrame({"n": [1.0, float("nan")]}), "missing.*row 1"),
        ("Go {{ row['a b'] }}", [{"a b": pd.NaT}], "missing"),
        ("{{ text }}", [{"text": " "}], "row 0 gives an empty prompt"),
        ("{{ text.upper() }}", [{"text": "a"}], "holds a call"),
        ("Go {text}", [{"text": "a"}], "names no column"),
        ("{{ a }}", pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        ("{{ a }}", pl.LazyFrame({"a": [1]}), "collect"),
        ("{{ a }}", {"a": [1]}, "a dict for each"),
        (["{{ a }}"], [{"a": 1}], "one template"),
    ],
)
def test_a_row_that_gives_no_prompt_stops_all_before_anything_is_sent(agent, template, rows, says):
    with pytest.raises(UsageError, match=says):
        ask_many(template, rows=rows)
    assert not agent.requests


@pytest.mark.parametrize(
    ("script", "brake", "sent"),
    [
        ("down", {"max_failures": 2}, 3),
        ("down", {"max_failures": 0}, 1),
        (GOOD, {"max_tokens": 20}, 2),
    ],
)
def test_past_a_brake_nothing_is_sent_and_the_rows_say_so(agent, script, brake, sent):
    frame = each(*[script] * 50, concurrency=1, **brake).to_frame()
    assert (len(agent.requests), list(frame["niu_status"][sent:])) == (
        2 * sent,
        ["not_sent"] * (50 - sent),
    )
    assert next(iter(brake)) in frame["niu_error"].iloc[-1]


def test_a_brake_holds_back_a_repair_and_a_resend(server, connect):
    def stream(request):
        if request.json["content"].startswith("down"):
            return request.stream(START, server.awaits("stream", 3), sse("error", code="x"))
        server.awaits("never", timeout=0.3)()
        if request.json["content"].startswith("busy"):
            return request.reply({}, 429, retry_after=0.01)
        return request.stream(START, completed(BAD))

    server.on("POST /chats", lambda request: request.reply({"id": len(server.requests)}))
    server.on("POST .*/stream", stream)
    connect()
    results = ask_many(["down", "busy", "bad"], schema=Ticket, max_failures=0)
    assert [turn.error.code for turn in results] == ["x", "not_sent", "bad_shape"]
    assert len(server.posts("stream")) == 3


def test_a_server_that_counts_no_tokens_cannot_pass_a_token_brake(server, connect):
    server.streams(START, completed("Hi", usage={}))
    connect()
    results = ask_many(["Go"] * 5, concurrency=1, max_tokens=1e6)
    assert (len(server.posts("stream")), "no count" in results[1].error.message) == (1, True)


def test_retry_asks_only_what_failed_and_counts_what_was_spent(agent):
    results = each(GOOD, f"{BAD}|{BAD}", GOOD, concurrency=1, max_failures=0)
    first, agent.instead = results[0], GOOD
    assert results.retry() is results
    assert (results.failed, results[0], len(agent.prompts())) == ([], first, 5)
    assert list(results.to_frame()["niu_tokens"]) == [10, 30, 10]
    assert (results.retry().usage["total_tokens"], len(agent.prompts())) == (50, 5)


def test_retry_leaves_a_row_that_had_an_effect_unless_forced(server, connect):
    failure = sse("error", code="upstream_error", retryable=True)
    server.streams(START, action(), server.awaits("approve-tool"), failure)
    connect()
    results = ask_many(["Go"], allow="gmail_send").retry()
    assert (len(server.posts("stream")), "force=True" in repr(results)) == (1, True)
    server.streams(START, completed("Hi"))
    assert results.retry(force=True)[0].text == "Hi"


def test_a_pickle_holds_no_key_and_can_send_nothing(agent):
    stored = pickle.dumps(each(f"{GOOD} {KEY}", "down"))
    assert KEY.encode() not in stored
    results = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert (results[0].wait().value.priority, results[1].error.code) == (2, "upstream_error")
    assert [event.type for event in results[0]] == ["start", "delta", "end"]
    for send in (results.retry, results[1].retry, results[0].replay, lambda: results[0].chat):
        with pytest.raises(UsageError, match="from a pickle"):
            send()


def test_a_pickle_keeps_decisions_but_no_forms_password(server, connect):
    form = {"type": "object", "properties": {"pin": {"type": "string", "format": "password"}}}
    asks = action("elicitation", {"message": "PIN?", "requestedSchema": form})
    server.streams(START, asks, server.awaits("elicit"), completed("Hi"))
    stored = pickle.dumps(connect().ask("Go", on_action=lambda a: a.submit({"pin": "hunter2"})))
    assert (b"hunter2" in stored, pickle.loads(stored).actions[0].approved) == (False, True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.niu.jsonl"


@pytest.mark.parametrize(
    "restart", [forget_journals, lambda: None], ids=["restart", "same process"]
)
def test_with_a_journal_new_rows_cost_only_themselves_repairs_included(agent, path, restart):
    scripts = [f"{BAD}|{GOOD.replace('2', str(n))}" for n in range(12)] + [f"{BAD}|{BAD}"]
    before = as_lists(each(*scripts, journal=path).to_frame())
    restart()
    results = each(GOOD, *reversed(scripts), journal=path)
    assert [turn.recorded for turn in results] == [False] + [True] * 13
    assert {name: cells[:0:-1] for name, cells in as_lists(results.to_frame()).items()} == before
    assert len(agent.prompts()) == 27


def test_repeated_prompts_keep_their_own_answers(server, connect, path):
    answers = count()
    server.on("POST /chats", lambda request: request.reply({"id": f"c{next(answers)}"}))
    server.on("POST .*/stream", lambda r: r.stream(START, completed(str(next(answers)))))
    connect()
    first, again = (ask_many(["Go"] * n, schema=int, journal=path) for n in (20, 21))
    assert [turn.value for turn in again[:20]] == [turn.value for turn in first]
    assert (len({turn.value for turn in again}), len(server.posts("stream"))) == (21, 21)


def test_recorded_rows_pass_the_brake_and_do_not_count_toward_it(agent, path):
    scripts = [GOOD.replace("2", str(n)) for n in range(5)]
    each(scripts[0], scripts[4], journal=path)
    frame = each(*scripts, journal=path, concurrency=1, max_tokens=10).to_frame()
    assert [status[0] for status in frame["niu_status"]] == list("ccnnc")


def test_what_a_retry_brought_is_recorded(agent, path):
    results = each(f"{BAD}|{BAD}", "down", GOOD, journal=path, concurrency=1, max_failures=1)
    agent.instead = GOOD
    results.retry()
    forget_journals()
    again = each(f"{BAD}|{BAD}", "down", GOOD, journal=path)
    assert ([turn.recorded for turn in again], again.failed) == ([True] * 3, [])


def test_a_recorded_row_of_a_batch_that_was_stopped_is_not_sent_by_retry(agent, path, monkeypatch):
    each(GOOD, journal=path)
    with monkeypatch.context() as patch:
        patch.setattr("niu_jupyter.engine.batches.batch.Batch.start", lambda batch: batch.stop())
        results = each(GOOD, journal=path)
    assert list(results.to_frame()["niu_status"]) == ["completed"]
    assert (results.retry()[0].recorded, len(agent.prompts())) == (True, 1)


def effect(to: str) -> str:
    raise AssertionError("The answer has called it.")


@pytest.mark.parametrize(
    "schema", [effect, partial(effect), list[effect], TypeAdapter(effect), lambda to: effect(to)]
)
def test_a_function_is_no_schema(server, connect, schema):
    with pytest.raises(UsageError, match="holds a function"):
        connect().ask("Go", schema=schema)
    assert not server.requests


def test_a_named_tuple_is_one(server, connect):
    server.streams(START, completed("[1, 2]"))
    point = NamedTuple("point", [("x", int), ("y", int)])  # noqa: UP014
    assert connect().ask("Go", schema=point).value.y == 2


def test_the_python_advice_keeps_the_schema(server, connect):
    class Total(BaseModel):
        amount: int

    server.streams(START, sse("error", code="x"))
    turn = connect().ask("Go", schema=list[Total])
    server.streams(START, completed('[{"amount": 4}]'))
    advised = re.search("turn.chat.ask.*", shown(turn))[0]
    assert eval(advised, {"turn": turn, "Total": Total}).value == [Total(amount=4)]
