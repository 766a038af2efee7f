"""What is particular to a graph: nodes whose effects we cannot see, and a checkpoint of its own."""

from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph, add_messages

from niu_jupyter import Chat, ConfigError, UsageError, ask_many
from tests.support.scripted import shown

COMPLETIONS = "POST /v1/chat/completions"


class State(TypedDict):
    messages: Annotated[list, add_messages]


@pytest.fixture
def llm(model):
    return ChatOpenAI(model="gpt-4o", max_retries=0, api_key="only-the-graph-knows-1234")


def refusing(status):
    def refuse(request):
        request.reply({"error": {"message": f"No: {request.headers['authorization']}"}}, status)

    return refuse


def test_a_failure_after_a_node_has_finished_is_not_retried_unforced(llm):
    mails = []

    def mail(state):
        mails.append("ann")

    def answer(state):
        return {"messages": [llm.invoke(state["messages"])]}

    graph = StateGraph(State).add_sequence([mail, answer]).add_edge(START, "mail").compile()
    turn = Chat(agent=graph).ask("fail 500")
    with pytest.raises(UsageError, match="may have had effects"):
        turn.retry()
    assert (turn.error.code, mails) == ("model_error", ["ann"])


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
