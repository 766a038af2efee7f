"""What a batch costs is known early, and equal prompts need be paid for only once."""

import pickle

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import WebSearch

from niu_jupyter import Chat, UsageError, ask_many
from niu_jupyter.view import progress
from tests.support.notebook import Notebook
from tests.support.scripted import shown
from tests.support.waiting import until

PRICE = (1_000, 2_000)  # a row has 7 tokens in and 5 out, so it costs 1.7 cents
PROMPTS = [f"say {row}" for row in range(6)]


def summary(results):
    return progress.summary(results._setup.batch)["text/plain"]


def test_a_price_gives_a_cost_to_the_footer_and_the_brake(ask, model):
    assert "$0.017" in shown(Chat(model="m", base_url=model.url, price=PRICE).ask("Hi"))
    results = ask(PROMPTS, price=PRICE, max_cost=0.03, concurrency=1)
    assert (len(results.failed), results.usage["cost"]) == (4, pytest.approx(0.034))


def test_a_price_holds_for_recorded_rows_and_asks_nothing_anew(ask, model, tmp_path):
    ask(PROMPTS, journal=tmp_path / "j")
    again = ask(PROMPTS, journal=tmp_path / "j", price=PRICE)
    assert (again.usage["cost"], len(model.requests)) == (pytest.approx(0.102), 6)


@pytest.mark.parametrize("price", [3, (1,), (1, -1), "1,2", (1, float("nan"))])
def test_a_price_is_two_amounts(ask, price):
    with pytest.raises(UsageError, match="price must be"):
        ask(PROMPTS, price=price)


def test_an_estimate_scales_a_pilot(ask):
    pilot = ask(PROMPTS, price=PRICE)
    whole = pilot.estimate(20_000, rpm=10)
    assert (whole.tokens, whole.cost, whole.seconds) == (240_000, pytest.approx(340), 120_000)
    assert pilot.estimate(range(800)).seconds == pytest.approx(pilot.estimate(8).seconds * 100)
    assert "cost unknown" in repr(ask(PROMPTS).estimate(10))


def test_rows_that_fail_their_schema_count_for_the_estimate_and_the_brake(ask, model):
    pilot = ask(['say {"n": 1}', "say no JSON"], schema=dict[str, int], price=PRICE)
    assert (len(pilot.failed), len(model.requests)) == (1, 3)  # it has had one repair
    assert pilot.estimate(2).cost == pytest.approx(pilot.usage["cost"])
    unpriced = ask(["say no JSON"] * 5, schema=dict[str, int], max_cost=1, concurrency=1)
    assert [turn.error.code for turn in unpriced[1:]] == ["not_sent"] * 4


def test_the_progress_line_has_what_the_whole_will_cost(ask):
    results = ask(PROMPTS, price=PRICE, rpm=1, wait=False)
    results[0].wait()
    running = results._setup.batch
    until(lambda: running.totals.asked)
    assert "$0.017 of about $0.10" in progress.in_a_line(running)
    results.cancel()


def test_unique_asks_equal_prompts_once(ask, model):
    prompts = ["say a", "say b", "say a", "fail 400", "fail 400"]
    assert "2 prompts were equal" in summary(ask(prompts))
    results = ask(prompts, unique=True)
    assert (len(model.requests), "3 of 5 completed" in summary(results)) == (8, True)
    for each in (results, results.retry(), pickle.loads(pickle.dumps(results))):
        frame = each.to_frame()
        assert list(frame.niu_text[:3]) == ["a", "b", "a"]
        assert (frame.niu_tokens.sum(), each.usage["total_tokens"]) == (24, 24)
    assert len(model.requests) == 9


def test_unique_takes_what_the_journal_holds_for_another_cell(model, tmp_path, monkeypatch):
    notebook = Notebook(tmp_path / "j.niu.jsonl", monkeypatch)
    try:
        notebook.magic(f"use m {model.url} --price 1000,2000")
        notebook.variables["rows"] = [{"n": 1}, {"n": 2}, {"n": 1}, {"n": 3}]
        notebook.run("pilot", "say {{ n }}", "--each rows[:2]")
        whole = notebook.run("whole", "say {{ n }}", "--each rows --unique")
    finally:
        notebook.close()
    assert ([turn.text for turn in whole], len(model.requests)) == (["1", "2", "1", "3"], 3)
    assert whole.usage["cost"] == pytest.approx(0.051)


def send(to: str) -> str:
    return to


@pytest.mark.parametrize(
    "where",
    [
        lambda: {"model": "openai-chat:m", "tools": [send]},
        lambda: {"model": "openai-chat:m", "python": {}, "read_only": "send"},
        lambda: {"agent": Agent("openai-chat:m", tools=[send])},
        lambda: {"agent": Agent("openai-chat:m", output_type=send)},
        lambda: {"agent": Agent("openai-chat:m", capabilities=[WebSearch()])},
        dict,
    ],
)
def test_unique_is_refused_where_a_row_may_have_an_effect(model, where):
    with pytest.raises(UsageError, match="may have an effect"):
        ask_many(PROMPTS, unique=True, **where())
    assert not model.requests


def test_unique_takes_an_agent_whose_tools_are_read_only(model):
    agent = Agent("openai-chat:m", tools=[send])
    ask_many(["Hi", "Hi"], agent=agent, read_only="send", unique=True)
    assert len(model.requests) == 1


def test_rows_past_those_kept_whole_can_still_be_read_retried_and_followed_up(ask, monkeypatch):
    for module in ("engine.batches.batch", "api.batches.asking", "api.results"):
        monkeypatch.setattr(f"niu_jupyter.{module}.KEPT_WHOLE", 1)
    results = ask(PROMPTS, max_tokens=40, concurrency=1).retry()
    assert [turn.text for turn in results] == list("012345")
    assert [bool(turn.exchanges) for turn in results[:2]] == [True, False]
    assert results[2].chat.ask("And?").text == results[5].chat.ask("And?").text == "Prompts: 2"
