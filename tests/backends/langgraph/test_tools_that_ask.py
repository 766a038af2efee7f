"""A tool that asks with `interrupt()` acts once, and only on its own confirmation."""

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from niu_jupyter import Chat, Journal
from niu_jupyter.core.turn import go_on
from tests.backends.in_kernel.test_agents import restart
from tests.support.providers import plan
from tests.support.scripted import shown

YES = {"on_action": lambda card: True}


def asking_for(*calls):
    return plan({"calls": [[name, {"number": n}] for name, n in calls]}, {"say": "Done."})


@pytest.fixture
def ran():
    return []


@pytest.fixture
def build(providers, ran):
    def confirms(message):
        return interrupt({"reason": "confirmation", "message": message})

    @tool
    def refund(number: int) -> str:
        """Refund it."""
        if confirms(f"Refund {number}?") and (number < 100 or confirms("So much?")):
            ran.append(number)
        return "over"

    @tool
    def mail(number: int) -> str:
        """Mail it."""
        ran.append(f"mail {number}")
        return "sent"

    tools = {"refund": refund, "mail": mail}
    model = ChatOpenAI(model="gpt-6.1-sol", use_responses_api=False)

    def ask(state):
        return {"messages": [model.bind_tools([refund, mail]).invoke(state["messages"])]}

    def in_a_loop(state):
        return {"messages": [tools[c["name"]].invoke(c) for c in state["messages"][-1].tool_calls]}

    def build(kind, checkpointer=None):
        if kind == "create_agent":
            return create_agent(model, [refund, mail], checkpointer=checkpointer)
        node = ToolNode([refund, mail]) if kind == "ToolNode" else in_a_loop
        graph = StateGraph(MessagesState).add_node(ask).add_node("tools", node)
        graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition)
        return graph.add_edge("tools", "ask").compile(checkpointer)

    return build


@pytest.mark.parametrize("kind", ["ToolNode", "a loop"])
@pytest.mark.parametrize("first", ["refund", "mail"])
def test_a_question_among_a_nodes_calls_is_refused(build, ran, kind, first):
    prompt = asking_for((first, 1), ("refund", 2), ("refund", 3))
    turn = Chat(agent=build(kind)).ask(prompt, **YES)
    assert (turn.error.code, "create_agent" in shown(turn)) == ("conflict", True)
    turn.chat.ask(go_on.prompt_for(prompt), **YES)
    assert ran in ([], ["mail 1"])


def test_create_agent_confirms_each_call_by_itself(build, ran):
    prompt = asking_for(("mail", 1), ("refund", 2), ("refund", 3))
    Chat(agent=build("create_agent")).ask(prompt, on_action=lambda c: "3" in c.payload["message"])
    assert ran == ["mail 1", 3]


@pytest.mark.parametrize("kind", ["create_agent", "ToolNode", "a loop"])
@pytest.mark.parametrize("number", [1, 100], ids=["one question", "two questions"])
def test_a_confirmed_call_is_a_repeat_under_another_agent(build, ran, tmp_path, kind, number):
    for version in "12":
        restart()
        chat = Chat(agent=build(kind), journal=tmp_path / "j.niu.jsonl", agent_version=version)
        turn = chat.ask(asking_for(("refund", number)), **YES)
    assert (ran, "only a person" in shown(turn)) == ([number], True)
    assert list(Journal(tmp_path / "j.niu.jsonl").calls().approved) == [True, False]


def test_a_deferred_confirmation_counts_as_the_approval_too(build, ran, tmp_path):
    saver = MemorySaver()
    for version, rules in (("1", {"defer": True}), ("1", YES), ("2", YES)):
        restart()
        graph = build("create_agent", saver)
        chat = Chat(agent=graph, journal=tmp_path / "j.niu.jsonl", agent_version=version)
        chat.ask(asking_for(("refund", 1)), **rules)
    assert ran == [1]
