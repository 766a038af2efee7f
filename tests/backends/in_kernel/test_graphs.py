"""What is particular to a graph: nodes whose effects we cannot see, and a checkpoint of its own."""

from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt

from niu_jupyter import Chat, ConfigError, UsageError, ask_many
from tests.backends.in_kernel.test_agents import restart
from tests.support.scripted import shown
from tests.support.waiting import next_action

COMPLETIONS = "POST /v1/chat/completions"
MAIL = {"name": "mail", "args": {"to": "ann"}}
REVIEW = {"action_name": "mail", "allowed_decisions": ["approve", "reject"]}


class State(TypedDict):
    messages: Annotated[list, add_messages]


@pytest.fixture
def llm(model):
    return ChatOpenAI(model="gpt-4o", max_retries=0, api_key="only-the-graph-knows-1234")


def refusing(status):
    def refuse(request):
        request.reply({"error": {"message": f"No: {request.headers['authorization']}"}}, status)

    return refuse


@pytest.fixture
def bookings():
    return []


@pytest.fixture
def booking_first(llm, bookings):
    """Its first node has an effect, under a name that a stock agent has too."""

    def build(asks=False, checkpointer=None):
        def book(state):
            bookings.append("room")

        def answer(state):
            if asks:
                interrupt({"action_requests": [MAIL], "review_configs": [REVIEW]})
            return {"messages": [llm.invoke(state["messages"])]}

        graph = StateGraph(State).add_sequence([("agent", book), ("model", answer)])
        return graph.add_edge(START, "agent").compile(checkpointer)

    return build


@pytest.mark.parametrize("status", [429, 500])
def test_a_failure_after_a_node_has_finished_is_not_retried(booking_first, bookings, status):
    results = ask_many([f"fail {status}"], agent=booking_first()).retry()
    assert ("nodes have finished: agent" in shown(results[0]), bookings) == (True, ["room"])


def test_a_node_of_the_users_own_is_not_run_again_by_a_429(llm, bookings):
    def agent(state):
        bookings.append("room")
        llm.invoke(state["messages"])

    graph = StateGraph(State).add_node(agent).add_edge(START, "agent").compile()
    assert (ask_many(["fail 429"], agent=graph)[0].status, bookings) == ("failed", ["room"])


def test_a_stop_at_a_card_after_a_node_is_not_retried(booking_first, bookings, tmp_path):
    where = {"agent": booking_first(True), "journal": tmp_path / "j", "agent_version": "1"}
    next_action(turn := Chat(**where).ask("Hi", wait=False))
    turn.cancel()
    with pytest.raises(UsageError, match=r"a retry (would|could) repeat"):
        turn.retry()
    restart()
    assert (Chat(**where).ask("Hi").recorded, bookings) == (True, ["room"])


def test_a_call_that_its_checkpointer_has_lost_fails(booking_first, bookings, tmp_path):
    for rule in ({"defer": True}, {"allow": "mail"}):
        restart()
        graph = booking_first(True, MemorySaver())
        turn = Chat(agent=graph, journal=tmp_path / "j", agent_version="1").ask("Hi", **rule)
    assert (turn.error.code, bookings) == ("expired", ["room"])


def test_a_refusal_hides_the_key_and_a_retry_sends_the_prompt_once(server, model, llm):
    server.on(COMPLETIONS, refusing(401), model.complete)
    turn = Chat(agent=create_agent(llm, [])).ask("Hi")
    assert ("No: Bearer [key hidden]" in shown(turn), "knows-1234" in shown(turn)) == (True, False)
    assert turn.retry().text == "Prompts: 1"


def test_a_batch_sends_a_row_again_after_a_429(server, model, llm):
    server.on(COMPLETIONS, refusing(429), model.complete)
    assert ask_many(["Hi"], agent=create_agent(llm, []))[0].text == "Prompts: 1"


def test_the_chat_goes_on_after_one_of_two_tools_has_raised(llm):
    def pay(order: int):
        """Pay."""
        return 1 / order

    chat = Chat(agent=create_agent(llm, [pay]))
    assert chat.ask('call [["pay", {"order": 1}], ["pay", {"order": 0}]]').status == "failed"
    assert chat.ask("Go on").text == "Prompts: 2"


def test_a_static_breakpoint_is_refused(llm):
    with pytest.raises(ConfigError, match="interrupt_before"):
        Chat(agent=create_agent(llm, [], interrupt_before=["model"]))
