"""A key is known before anything is planned, and goes only where it belongs."""

import gc
import json
import weakref
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import Agent
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from niu_jupyter import Chat, UsageError, ask_many
from niu_jupyter.core import secrets
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import Scripted, shown


@pytest.fixture
def key():
    """One that this process has never met."""
    return f"sk-{uuid4().hex}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "j.niu.jsonl"


def restart(monkeypatch):
    connection.close_all()
    forget_journals()
    monkeypatch.setattr(secrets, "_known", ())
    monkeypatch.setattr(secrets, "_known_bare", ())


@pytest.mark.parametrize("is_batch", [False, True])
def test_a_first_prompt_is_masked_and_stays_recorded(model, path, key, monkeypatch, is_batch):
    monkeypatch.setenv("SHOP_API_KEY", key)
    where = {"model": "m", "base_url": model.url, "journal": path}
    for _ in range(2):
        restart(monkeypatch)
        prompt = f"Is {key} valid?"
        turn = ask_many([prompt], **where)[0] if is_batch else Chat(**where).ask(prompt)
        assert "The prompt holds a key" in shown(turn)
    (request,) = model.requests
    assert key not in json.dumps(request.json) + path.read_text()


@pytest.mark.parametrize("is_known_first", [True, False])
def test_a_match_does_not_depend_on_the_keys_met_before(
    model, path, key, monkeypatch, is_known_first
):
    for is_known in (is_known_first, not is_known_first):
        restart(monkeypatch)
        if is_known:
            Chat(model="other", base_url=model.url, api_key=key)
        turn = Chat(model="m", base_url=model.url, journal=path).ask(f"Is {key} valid?")
    assert (turn.recorded, len(model.requests)) == (True, 1)


@pytest.mark.parametrize("placeholder", ["anything", "not-needed", "12345678", "PLACEHOLDER"])
def test_an_ordinary_key_is_masked_only_in_its_own_errors(model, placeholder):
    own = Chat(model="m", base_url=model.url, api_key=placeholder)
    for chat in (own, Chat(model="other", base_url=model.url)):
        assert chat.ask(f"say Is {placeholder} late?").text == f"Is {placeholder} late?"
    assert placeholder not in str(own.ask(f"fail 401 Bad key {placeholder}").error)


def openai_model(url, key="none", **more):
    return OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key=key), **more)


def own_graph(url, key):
    chat_model = ChatOpenAI(model="m", base_url=url, api_key=key)

    async def answer(state):
        return {"messages": [await chat_model.ainvoke(state["messages"])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


AGENTS = {
    "headers": lambda url, key: Agent(
        openai_model(url), model_settings={"extra_headers": {"X-Api-Key": key}}
    ),
    "model's headers": lambda url, key: Agent(
        openai_model(url, settings={"extra_headers": {"Authorization": f"Bearer {key}"}})
    ),
    "a gateway's header": lambda url, key: Agent(
        openai_model(url), model_settings={"extra_headers": {"Helicone-Auth": f"Bearer {key}"}}
    ),
    "fallback": lambda url, key: Agent(FallbackModel(openai_model(url), openai_model(url, key))),
    "create_agent": lambda url, key: create_agent(ChatOpenAI(model="m", base_url=url, api_key=key)),
    "graph's headers": lambda url, key: create_agent(
        ChatOpenAI(model="m", base_url=url, api_key="none", default_headers={"api-key": key})
    ),
    "own graph": own_graph,
}


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("status", [200, 401])
def test_an_agents_key_is_never_stored(model, server, path, key, kind, status):
    def echo(request):
        request.json["messages"][-1]["content"] = f"{'say' if status == 200 else 'fail 401'} {key}"
        model.complete(request)

    server.on("POST /v1/chat/completions", echo)
    turn = Chat(agent=AGENTS[kind](model.url, key), agent_version="1", journal=path).ask("Hi")
    assert secrets.MASK in turn.text + str(turn.error)
    assert key not in path.read_text() + shown(turn)


@pytest.mark.parametrize("name", ["m", "openai-chat:m", "anthropic:m"])
def test_a_model_on_this_machine_is_not_reached_through_the_proxy(model, monkeypatch, name):
    with Scripted() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        monkeypatch.setenv("http_proxy", proxy.url)
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(variable, raising=False)
        chat = Chat(model=name, base_url=None if ":" in name else model.url)
        assert (chat.ask("say Hi").text, proxy.requests) == ("Hi", [])


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("temprature", "temperature"),
        ("maxTokens", "max_tokens"),
        ("openai_reasoning_efort", "openai_reasoning_effort"),
        ("reasoning_effort", "extra_body"),
    ],
)
def test_an_unknown_setting_is_refused(model, wrong, right):
    with pytest.raises(UsageError, match=right):
        Chat(model="m", base_url=model.url, settings={wrong: 0})
    Chat(model="m", base_url=model.url, settings={"openai_reasoning_effort": "low", "seed": 1})


@pytest.mark.parametrize("has_journal", [False, True])
def test_deps_go_with_their_chat(model, path, has_journal):
    class Row: ...

    agent = Agent(openai_model(model.url))
    rows = weakref.WeakSet()
    for number in range(12):
        rows.add(row := Row())
        Chat(agent=agent, deps=row, journal=path if has_journal else None).ask(f"say {number}")
    del row
    gc.collect()
    assert max(len(rows), len(connection.open_connections())) <= 1  # the last may still be ending


def test_a_key_in_the_instructions_is_masked(model, key, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key)
    Chat(model="m", base_url=model.url, instructions=f"The key is {key}").ask("Hi")
    assert f"The key is {secrets.MASK}" in json.dumps(model.requests[0].json)
