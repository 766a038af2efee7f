"""A graph has the same states, and does the same work, as under bare LangGraph."""

import json
import operator
import random
import re
import sqlite3
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pandas
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel, create_model

from niu_jupyter import Chat
from niu_jupyter.core.turn import go_on
from niu_jupyter.engine.turn import resending
from tests.backends.in_kernel.test_agents import restart
from tests.backends.pydantic_ai.test_like_the_library import as_lines, conversation, is_approved
from tests.support.providers import plan
from tests.support.scripted import shown
from tests.support.waiting import finished, next_action, until

DONE = {"say": "Done."}
THREAD = {"configurable": {"thread_id": "bare"}}


class State(TypedDict):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]


def graph_of(*nodes, checkpointer=None, **options):
    graph = StateGraph(State, **options).add_sequence(nodes)
    return graph.add_edge(START, nodes[0].__name__).compile(checkpointer)


def sqlite(tmp_path):
    return SqliteSaver(sqlite3.connect(tmp_path / "checkpoints", check_same_thread=False))


@pytest.mark.parametrize("how", ["live", "restarted", "restarted with its checkpoints"])
def test_a_reducer_sees_each_update_once(tmp_path, how):
    def note(state):
        return {"notes": ["a"], "messages": [("ai", str(len(state["notes"])))]}

    for upto in [5] if how == "live" else range(1, 6):
        restart()
        graph = graph_of(note, checkpointer=sqlite(tmp_path) if "checkpoints" in how else None)
        chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1")
        turns = [chat.ask(f"Turn {number}") for number in range(upto)]
    assert ([turn.text for turn in turns], turns[-1].state) == (list("01234"), {"notes": ["a"] * 5})


def test_an_edited_turn_starts_from_the_checkpoint_above_it(tmp_path):
    def note(state):
        return {"notes": [state["messages"][-1].text]}

    for prompts in ("ab", "ac", "abd"):
        restart()
        graph = graph_of(note, checkpointer=sqlite(tmp_path))
        chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1")
        assert [chat.ask(each) for each in prompts][-1].state == {"notes": list(prompts)}


def shop(ran, checkpointer, uses_responses):
    def look_up(number: int) -> str:
        """Look it up."""
        ran.append(number)
        return "found"

    def mail(number: int) -> str:
        """Mail it."""
        ran.append(number)
        return "sent"

    model = ChatOpenAI(model="gpt-6.1-sol", streaming=True, use_responses_api=uses_responses)
    asks = HumanInTheLoopMiddleware({"mail": True})
    return create_agent(model, [look_up, mail], middleware=[asks], checkpointer=checkpointer)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
@pytest.mark.parametrize("how", ["live", "restarted", "deferred"])
@pytest.mark.parametrize("uses_responses", [False, True])
def test_the_provider_gets_the_same_requests(providers, tmp_path, uses_responses, how, seed):
    prompts = conversation(random.Random(seed))
    ran_bare, ran = [], []
    graph = shop(ran_bare, MemorySaver(), uses_responses)
    for prompt in prompts:
        state = graph.invoke({"messages": [("user", prompt)]}, THREAD)
        while paused := state.get("__interrupt__"):
            approved = (is_approved(each["args"]) for each in paused[0].value["action_requests"])
            decisions = [{"type": "approve" if each else "reject"} for each in approved]
            state = graph.invoke(Command(resume={"decisions": decisions}), THREAD)
    expected = providers.start_over()
    rule = {"on_action": lambda card: is_approved(card.tools[0].input)}
    for upto in [3] if how == "live" else [1, 2, 3]:
        for last in [{"defer": True}, rule] if how == "deferred" else [rule]:
            restart()
            graph = shop(ran, sqlite(tmp_path) if how == "deferred" else None, uses_responses)
            chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1")
            for prompt in prompts[: upto - 1]:
                chat.ask(prompt, **rule)
            turn = chat.ask(prompts[upto - 1], **last)
        turn.raise_for_status()
    assert as_lines(providers.bodies) == as_lines(expected)
    assert sorted(ran) == sorted(ran_bare)


def test_an_answer_in_several_blocks_is_whole(providers):
    agent = create_agent(ChatOpenAI(model="gpt-6.1-sol", use_responses_api=True), [])
    assert Chat(agent=agent).ask(plan({"say": ["The total ", "is 12."]})).text == "The total is 12."


def test_many_rounds_keep_to_the_graphs_own_limit(providers):
    ran = []
    prompt = plan(*({"calls": [["look_up", {"number": n}]]} for n in range(14)), DONE)
    assert (Chat(agent=shop(ran, None, False)).ask(prompt).text, len(ran)) == ("Done.", 14)


@pytest.mark.parametrize("uses_responses", [False, True])
def test_a_cut_stream_is_no_answer_and_runs_no_call(providers, uses_responses):
    ran = []
    prompt = plan({"calls": [["look_up", {"number": 1}]], "cut": True}, DONE)
    turn = Chat(agent=shop(ran, None, uses_responses)).ask(prompt)
    assert (turn.error.code, ran) == ("model_error", [])


@pytest.mark.parametrize("uses_responses", [False, True])
@pytest.mark.parametrize("arguments", ['{"number": 12', "twelve"])
def test_arguments_that_are_no_json_run_no_call(providers, monkeypatch, uses_responses, arguments):
    monkeypatch.setattr(resending, "delay_after", lambda *_: None)
    ran = []
    prompt = plan({"calls": [["look_up", arguments]]}, DONE)
    turn = Chat(agent=shop(ran, None, uses_responses)).ask(prompt)
    assert ("no JSON" in str(turn.error), ran) == (True, [])


def test_a_refusal_is_no_answer(providers, server):
    def refuses(request):
        choices = [{"delta": {"role": "assistant", "refusal": "No."}}, {"finish_reason": "stop"}]
        chunks = ({"id": "a", "choices": [{"index": 0, "delta": {}, **each}]} for each in choices)
        request.stream(*(f"data: {json.dumps(each)}\n\n".encode() for each in chunks))

    server.on("POST /v1/chat/completions", refuses)
    assert "refused" in Chat(agent=shop([], None, False)).ask("Hi").error.message


def test_a_state_may_hold_what_only_pickle_can_store():
    def load(state):
        return {"notes": [pandas.DataFrame({"n": [1, 2]})]}

    def count(state):
        return {"messages": [("ai", str(len(state["notes"][0])))]}

    assert Chat(agent=graph_of(load, count)).ask("Hi").text == "2"


@pytest.mark.parametrize("how", ["go on", "retry", "go on after a restart", "lost"])
def test_no_finished_node_runs_again(tmp_path, how):
    ran = []

    def book(state):
        ran.append("book")

    def answer(state):
        ran.append("answer")
        if ran.count("answer") == 1:
            raise ValueError("once")
        return {"messages": [("ai", "Booked")]}

    def ask():
        graph = graph_of(book, answer, checkpointer=None if how == "lost" else sqlite(tmp_path))
        return Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1").ask("Book")

    failed = ask()
    if how in ("go on after a restart", "lost"):
        restart()
        failed = ask()
    turn = failed.retry(force=True) if how == "retry" else failed.chat.ask(go_on.prompt_for("Book"))
    assert ran.count("book") == 1
    assert turn.error.code == "expired" if how == "lost" else turn.text == "Booked"


@pytest.mark.parametrize("how", ["go on", "go on after a restart", "retry"])
def test_only_a_forced_retry_runs_a_tool_again_that_broke_off(providers, tmp_path, how):
    ran = []

    def mail(number: int) -> str:
        """Mail it."""
        ran.append(number)
        if number == 2 and ran.count(2) == 1:
            until(lambda: 1 in ran)
            raise ValueError("after sending")
        return "sent"

    def ask():
        model = ChatOpenAI(model="gpt-6.1-sol", use_responses_api=False)
        asks = HumanInTheLoopMiddleware({"mail": True})
        graph = create_agent(model, [mail], middleware=[asks], checkpointer=sqlite(tmp_path))
        chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1")
        return chat.ask(prompt, allow="mail")

    prompt = plan({"calls": [["mail", {"number": 1}], ["mail", {"number": 2}]]}, DONE)
    failed = ask()
    if "restart" in how:
        restart()
        failed = ask()
    turn = failed.retry(force=True) if how == "retry" else failed.chat.ask(go_on.prompt_for(prompt))
    results = [each for each in providers.bodies[-1]["messages"] if each["role"] == "tool"]
    assert (turn.text, len(results), ran.count(2)) == ("Done.", 2, 2 if how == "retry" else 1)
    if how == "retry":
        assert {"number": 2} in [call.input for call in turn.tool_calls]
    else:
        assert (ran.count(1), "may or may not have run" in str(results)) == (1, True)


@pytest.mark.parametrize("person", [None, "reject", "approve"])
@pytest.mark.parametrize("layout", ["one node", "two nodes", "a subgraph", "restarted"])
def test_a_node_that_broke_off_after_an_approval_runs_again_only_for_a_person(
    tmp_path, person, layout
):
    paid = []

    def ask(state):
        interrupt("Go ahead?")

    def pay(state):
        paid.append(1)
        if len(paid) == 1:
            raise ValueError("after paying")

    def both(state):
        ask(state)
        pay(state)

    inner = StateGraph(State).add_node("inner", graph_of(ask, pay)).add_edge(START, "inner")
    for _ in range(2 if layout == "restarted" else 1):
        restart()
        graphs = {"one node": graph_of(both), "a subgraph": inner.compile()}
        graph = graphs.get(layout) or graph_of(ask, pay, checkpointer=sqlite(tmp_path))
        chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version="1")
        chat.ask("Pay", on_action=lambda card: card.submit("yes"))
    turn = chat.ask(go_on.prompt_for("Pay"), on_action=lambda _: True, wait=not person)
    if person:
        getattr(next_action(turn), person)()
    wanted = ("completed", 2) if person == "approve" else ("failed", 1)
    assert (finished(turn).status, len(paid)) == wanted


@pytest.mark.parametrize("schema", [None, list[int]])
def test_going_on_never_starts_over(schema):
    ran = []

    def pay(state):
        ran.append("pay")

    def report(state):
        ran.append("report")
        if ran.count("report") == 1:
            raise ValueError("once")
        return {"messages": [("ai", "[1]")]}

    chat = Chat(agent=graph_of(pay, report))
    (advised,) = re.findall(
        r"Go on with.*done\.", shown(chat.ask("Pay", schema=schema), "text/plain")
    )
    first, second = (chat.ask(advised, schema=schema) for _ in range(2))
    assert (first.text, second.error.code, ran.count("pay")) == ("[1]", "expired", 1)
    assert "JSON" not in advised
    assert "retry" not in shown(second, "text/plain")


def test_a_tools_open_question_comes_back_when_its_turn_goes_on(providers):
    def mail(number: int) -> str:
        """Mail it."""
        return interrupt("Go ahead?")

    chat = Chat(agent=create_agent(ChatOpenAI(model="gpt-6.1-sol"), [mail]))
    prompt = plan({"calls": [["mail", {"number": 1}]]}, DONE)
    stopped = chat.ask(prompt, wait=False)
    next_action(stopped)
    stopped.cancel()
    asked = []
    chat.ask(go_on.prompt_for(prompt), on_action=lambda card: asked.append(card.submit("yes")))
    assert len(asked) == 1


def test_a_node_with_fallbacks_runs():
    def note(state: State, runtime: "NotImported" = None):  # noqa: F821
        return {"notes": ["a"]}

    node = RunnableLambda(note).with_fallbacks([RunnableLambda(note)])
    graph = StateGraph(State).add_node("note", node).add_edge(START, "note").compile()
    assert Chat(agent=graph).ask("Hi").state == {"notes": ["a"]}


def test_a_call_that_uses_an_earlier_id_does_not_get_its_result():
    def calling(number):
        return AIMessage("", tool_calls=[{"name": "mail", "args": {"number": number}, "id": "0"}])

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

    def mail(number: int) -> str:
        """Mail it."""
        return "sent"

    model = Model(messages=iter([calling(1), calling(2), "Done."]), disable_streaming=True)
    graph = create_agent(model, [mail], middleware=[HumanInTheLoopMiddleware({"mail": True})])
    turn = Chat(agent=graph).ask("Hi", on_action=lambda card: card.tools[0].input["number"] == 1)
    assert [(c.ran, c.result == "sent") for c in turn.tool_calls] == [(True, True), (False, False)]


NOES = [
    "no",
    "No, thanks.",
    "Don\u2019t",
    "please don't",
    "decline",
    "aborted",
    "wait, wrong order",
    "I said no",
    "yes, but not now",
    "later",
    "0",
    "nein",
    "n, thanks",
    "don`t",
    "ok, wait",
    "yeah no",
]


@pytest.mark.parametrize(
    ("typed", "goes_ahead"),
    [
        *((each, False) for each in NOES),
        ("yes", True),
        ("yes, no problem", True),
        ("north", True),
        ("Stopfield", True),
    ],
)
def test_a_typed_no_is_false_and_still_its_text(typed, goes_ahead):
    def ask(state):
        answer = interrupt("Go ahead?")
        return {"notes": [bool(answer), answer == typed]}

    turn = Chat(agent=graph_of(ask)).ask("Hi", on_action=lambda card: card.submit(typed))
    assert turn.state == {"notes": [goes_ahead, True]}


def test_deps_are_the_graphs_context():
    @dataclass
    class Customer:
        state: str

    def where(state, runtime: Runtime[Customer]):
        return {"messages": [("ai", runtime.context.state)]}

    graph = graph_of(where, context_schema=Customer)
    assert Chat(agent=graph, deps=Customer("Texas")).ask("Where?").text == "Texas"


class Ticket(BaseModel):
    kind: str


def test_a_response_format_fills_the_value(providers, tmp_path):
    for is_recorded in (False, True):
        restart()
        agent = create_agent(ChatOpenAI(model="gpt-4o"), [], response_format=ToolStrategy(Ticket))
        chat = Chat(agent=agent, journal=tmp_path / "j.niu.jsonl", agent_version="1")
        turn = chat.ask(plan({"calls": [["Ticket", {"kind": "bug"}]]}))
        assert (turn.value, turn.recorded, turn.tool_calls) == (Ticket(kind="bug"), is_recorded, [])


def test_a_response_format_may_be_made_in_a_function(providers):
    kind = create_model("Ticket", kind=str)
    agent = create_agent(ChatOpenAI(model="gpt-4o"), [], response_format=ToolStrategy(kind))
    turn = Chat(agent=agent).ask(plan({"calls": [["Ticket", {"kind": "bug"}]]}))
    assert turn.value == kind(kind="bug")


def test_a_misfit_does_not_run_the_graph_again():
    ran = []

    def book(state):
        ran.append("book")
        return {"messages": [("ai", "Booked")]}

    assert (Chat(agent=graph_of(book)).ask("Go", schema=Ticket).error.code, ran) == (
        "bad_shape",
        ["book"],
    )


def test_a_tools_result_keeps_to_the_budget(providers):
    def dump() -> str:
        """Dump it."""
        return "x" * 1_000_000

    Chat(agent=create_agent(ChatOpenAI(model="gpt-4o"), [dump])).ask(
        plan({"calls": [["dump", {}]]}, DONE)
    )
    assert len(str(providers.bodies[1])) < 25_000


def test_a_graph_with_a_tools_channel_can_call_the_users_function(providers):
    class WithTools(State):
        tools: list

    def answer(state):
        model = ChatOpenAI(model="gpt-4o").bind_tools(state["tools"])
        return {"messages": [model.invoke(state["messages"])]}

    def stock(item: str):
        return 4

    graph = StateGraph(WithTools).add_node(answer).add_edge(START, "answer").compile()
    prompt = plan({"calls": [["stock", {"item": "desk"}]]}, DONE)
    turn = Chat(agent=graph).ask(prompt, tools=[stock], allow="stock")
    assert (turn.text, turn.tool_calls[0].ran, providers.bodies[1]["messages"][-1]["content"]) == (
        "Done.",
        True,
        "4",
    )
