"""Pydantic AI agents and LangGraph graphs that live in this process."""

import threading
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from pydantic import AfterValidator, BaseModel
from pydantic_ai import Agent, FunctionToolset, NativeOutput, RunContext

from niu_jupyter import Chat, UsageError, ask_many
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.notebook import Notebook
from tests.support.scripted import shown
from tests.support.waiting import TIMEOUT, until

MODEL = "openai-chat:gpt-4o"
MAIL = 'call [["mail", {"to": "ann"}]]'


class Ticket(BaseModel):
    kind: str


@pytest.fixture
def mails():
    return []


@pytest.fixture
def build(model, mails):
    def mail(to: str) -> str:
        """Send a mail."""
        if to == "nobody":
            raise ValueError("no such address")
        mails.append(to)
        return "sent"

    def build(kind="pydantic", **options):
        if kind == "graph":
            asks = HumanInTheLoopMiddleware({"mail": True})
            return create_agent(ChatOpenAI(model="gpt-4o"), [mail], middleware=[asks])
        agent = Agent(options.pop("model", MODEL), **options)
        agent.tool_plain(requires_approval=True)(mail)
        if kind == "validated":
            agent.output_validator(lambda text: text)
        return agent

    return build


def restart():
    connection.close_all()
    forget_journals()


@pytest.mark.parametrize("kind", ["pydantic", "validated", "graph"])
def test_an_agent_needs_no_preparing_and_is_not_changed(build, mails, kind):
    agent = build(kind)
    before = getattr(agent, "checkpointer", None), getattr(agent, "output_type", None), agent.name
    chat = Chat(agent=agent)
    turns = [chat.ask(MAIL), chat.ask(MAIL, allow="mail"), chat.ask("And?")]
    assert ([each.tool_calls[0].ran for each in turns[:2]], mails) == ([False, True], ["ann"])
    assert turns[2].text == "Prompts: 3"
    assert (
        getattr(agent, "checkpointer", None),
        getattr(agent, "output_type", None),
        agent.name,
    ) == before


@pytest.mark.parametrize("kind", ["pydantic", "graph"])
def test_an_exception_fails_the_turn_and_keeps_its_traceback(build, kind, capfd):
    turn = Chat(agent=build(kind)).ask(MAIL.replace("ann", "nobody"), allow="mail")
    assert (turn.error.code, turn.error.message) == ("agent_error", "ValueError: no such address.")
    assert 'raise ValueError("no such address")' in shown(turn)
    with pytest.raises(UsageError, match="may have had effects"):
        turn.retry()


def test_a_tool_that_blocks_the_users_loop_cannot_hold_up_stop(model):
    began, release = threading.Event(), threading.Event()

    async def mail(to: str):
        began.set()
        release.wait(TIMEOUT)

    turn = Chat(agent=Agent(MODEL, tools=[mail])).ask(MAIL, wait=False)
    until(began.is_set)
    turn.cancel()
    assert (turn.status, release.is_set()) == ("cancelled", False)
    release.set()


def test_deps_reach_a_tool(model):
    def mail(context: RunContext[str], to: str):
        return context.deps

    assert Chat(agent=Agent(MODEL, tools=[mail]), deps="db").ask(MAIL).text == "Results: db"


@pytest.mark.parametrize(
    ("output", "prompt"),
    [
        (Ticket, 'call [["final_result", {"kind": "bug"}]]'),
        (NativeOutput(Ticket), 'say {"kind": "bug"}'),
    ],
)
def test_an_output_type_fills_the_value_and_the_columns(model, tmp_path, output, prompt):
    for is_recorded in (False, True):
        restart()
        agent = Agent(MODEL, output_type=output)
        results = ask_many([prompt], agent=agent, journal=tmp_path / "j.niu.jsonl")
        assert (results[0].value, results[0].recorded) == (Ticket(kind="bug"), is_recorded)
        assert list(results.to_frame()["kind"]) == ["bug"]


def test_the_journal_knows_an_agent_by_what_it_is(build, tmp_path):
    def rate():
        return 1

    def saying(words):
        return lambda: words

    def twice(number):
        return number * 2

    first = rate

    def rate():
        return 2

    changes = [{}, {"model": "openai-chat:gpt-4.1"}, {"instructions": "Be brief"}]
    changes += [{"model_settings": {"temperature": 0}}, {"system_prompt": "Be brief"}]
    changes += [{"instructions": saying("Be brief")}, {"instructions": saying("Be kind")}]
    changes += [{"toolsets": [FunctionToolset(instructions=each)]} for each in "AB"]
    changes += [{"output_type": [str, Annotated[int, AfterValidator(f)]]} for f in (abs, twice)]
    changes += [{"tools": [first]}, {"tools": [rate]}, {"output_type": [str, Ticket]}]

    def is_recorded(options):
        restart()
        chat = Chat(agent=build(**options), journal=tmp_path / "j.niu.jsonl")
        return chat.ask("Hi").raise_for_status().recorded

    assert [is_recorded(each) for each in changes * 2] == [False] * 14 + [True] * 14


def test_an_agent_is_the_same_after_its_tools_have_changed_a_variable(model, tmp_path):
    balance = 10

    def mail(to: str):
        nonlocal balance
        balance -= 1

    def left():
        return balance

    for _ in range(2):
        restart()
        Chat(agent=Agent(MODEL, tools=[mail, left]), journal=tmp_path / "j.niu.jsonl").ask(MAIL)
    assert balance == 9


def test_an_agent_that_was_edited_does_not_mail_again(build, mails, tmp_path):
    for instructions in ("Be brief", "Be kind"):
        restart()
        chat = Chat(agent=build(instructions=instructions), journal=tmp_path / "j.niu.jsonl")
        turn = chat.ask(MAIL, allow="mail")
    assert (turn.recorded, mails) == (False, ["ann"])


def test_a_graph_or_a_server_has_a_version(build, sandbox, tmp_path):
    journal = tmp_path / "j.niu.jsonl"
    with pytest.raises(UsageError, match="agent_version"):
        Chat(agent=build("graph"), journal=journal).ask("Hi")
    for where in ({"agent": build("graph")}, {"base_url": sandbox.url, "api_key": sandbox.token}):
        seen = []
        for version in "121":
            restart()
            seen.append(Chat(journal=journal, agent_version=version, **where).ask("Hi").recorded)
        assert seen == [False, False, True]


def test_a_variable_is_looked_up_at_each_turn(build, model, tmp_path, monkeypatch):
    notebook = Notebook(tmp_path / "j.niu.jsonl", monkeypatch)
    try:
        notebook.variables["support"] = build(instructions="Old")
        notebook.magic("use support")
        notebook.run("a", "One")
        notebook.variables["support"] = build(instructions="New")
        assert notebook.run("b", "Two").text == "Prompts: 2"
        assert model.requests[-1].json["messages"][0]["content"] == "New"
        turns = notebook.run_all({"a": ("One",), "b": ("Two",)})
        assert [turn.recorded for turn in turns.values()] == [False, False]
    finally:
        notebook.close()
