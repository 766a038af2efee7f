"""Real Pydantic AI and LangGraph servers, on scripted models. `sent` is what their tools did."""

import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI, Request
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter

from tests.support.waiting import until


def is_ours(part):
    """False for the notes that Pydantic AI adds to a conversation."""
    is_note = str(getattr(part, "content", "")).startswith("<system")
    return part.part_kind in ("user-prompt", "tool-return", "retry-prompt") and not is_note


async def scripted_model(messages, _):
    """A prompt such as `call [["mail", {"to": "a"}]]` makes those calls. Any other is described."""
    parts = [part for part in messages[-1].parts if is_ours(part)]
    every = [part for message in messages for part in message.parts if is_ours(part)]
    prompts = [part.content for part in every if part.part_kind == "user-prompt"]
    if parts[-1].part_kind != "user-prompt":
        yield "Results: " + "; ".join(str(part.content) for part in parts)
    elif not isinstance(prompts[-1], str):
        yield "I see " + ", ".join(each.media_type for each in prompts[-1][1:])
    elif prompts[-1].startswith("call "):
        for at, (name, arguments) in enumerate(json.loads(prompts[-1][5:])):
            yield {at: DeltaToolCall(name, json.dumps(arguments))}
    else:
        yield "Prompts: "
        yield str(len(prompts))


def pydantic_ai(app, sent):
    model = FunctionModel(stream_function=scripted_model)
    agent = Agent(model, output_type=[str, DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    def mail(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    @app.post("/pydantic")
    async def run(request: Request):
        return await AGUIAdapter.dispatch_request(request, agent=agent)


class Trip(MessagesState):
    city: str


def langgraph(app, sent):
    def node(state):
        prompts = [each.content for each in state["messages"] if each.type == "human"]
        if prompts[-1] == "book" and (city := interrupt("Which city?")):
            sent.append(city)
            return {"messages": [AIMessage(f"Booked {city}")], "city": city}
        return {"messages": [AIMessage(f"Prompts: {len(prompts)}")]}

    for path, both_forms in (("/langgraph", False), ("/langgraph-outcome", True)):
        graph = StateGraph(Trip).add_node("plan", node).add_edge(START, "plan")
        compiled = graph.compile(checkpointer=MemorySaver())
        agent = LangGraphAgent(name="trip", graph=compiled, emit_interrupt_outcome=both_forms)
        add_langgraph_fastapi_endpoint(app, agent, path)


@contextmanager
def serving():
    app, sent = FastAPI(), []
    pydantic_ai(app, sent)
    langgraph(app, sent)
    with socket.create_server(("127.0.0.1", 0)) as listening:
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=[[listening]], daemon=True)
        thread.start()
        until(lambda: server.started)
        yield f"http://127.0.0.1:{listening.getsockname()[1]}", sent
        server.should_exit = True
        thread.join(10)
