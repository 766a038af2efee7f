"""A plain model, on scripted OpenAI and Anthropic servers."""

import asyncio
import sys
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel

from niu_jupyter import Chat, ConfigError, ask_many
from niu_jupyter.backends.in_kernel import backend
from tests.support.scripted import shown
from tests.support.waiting import TIMEOUT, until

CLAUDE = "anthropic:claude-sonnet-4-6"
MAIL = 'call [["mail", {"to": "ann"}]]'


class Total(BaseModel):
    amount: Decimal


def mail(to: str):
    return f"sent to {to}"


@pytest.fixture
def chat(model):
    return Chat(model="qwen3:8b", base_url=model.url)


def test_only_the_users_words_go_to_the_model(model):
    chat = Chat(
        model="qwen3:8b", base_url=model.url, instructions="Be brief", settings={"temperature": 0}
    )
    assert [chat.ask(each).text for each in ("One", "Two")] == ["Prompts: 1", "Prompts: 2"]
    body = model.requests[-1].json
    assert [each["content"] for each in body["messages"]] == [
        "Be brief",
        "One",
        "Prompts: 1",
        "Two",
    ]
    assert (body["model"], body["temperature"], "tools" in body) == ("qwen3:8b", 0, False)


@pytest.mark.parametrize("key", [None, "sk-own-0123456789"])
def test_a_key_goes_only_to_its_own_host(model, monkeypatch, key):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-openai")
    Chat(model="gpt-4o", base_url=model.url, api_key=key).ask("Hi").raise_for_status()
    headers = model.requests[0].headers
    assert (headers["authorization"], "-openai" in "".join(headers.values())) == (
        f"Bearer {key or 'none'}",
        False,
    )


@pytest.mark.parametrize("name", [CLAUDE, "openai-chat:gpt-4o"])
def test_a_named_model_calls_a_function_and_has_a_price(model, name):
    turn = Chat(model=name).ask(MAIL, tools=[mail], allow="mail")
    assert (turn.text, turn.usage["cost"] > 0, "$0.0" in shown(turn)) == (
        "Results: sent to ann",
        True,
        True,
    )


def test_a_price_that_is_unknown_is_not_0(model):
    options = {"model": "gpt-4o", "base_url": model.url, "concurrency": 1}
    results = ask_many(["One", "Two"], max_cost=1, **options)
    assert ("cost" in results.usage, "no known price" in results[1].error.message) == (False, True)


def test_max_cost_is_a_brake(model):
    results = ask_many(["Hi"] * 4, model=CLAUDE, concurrency=1, max_cost=0.015)
    assert (len(results.failed), len(model.requests), "$0.0192" in repr(results)) == (2, 2, True)


@pytest.mark.parametrize(
    ("schema", "said", "value"),
    [(Total, '{"amount": "4.10"}', Total(amount="4.10")), (list[int], '{"response": [1]}', [1])],
)
def test_a_typed_answer_uses_the_models_own_structured_output(model, chat, schema, said, value):
    assert chat.ask(f"say {said}", schema=schema).value == value
    body = model.requests[0].json
    assert body["response_format"]["type"] == "json_schema"
    assert body["messages"][-1]["content"] == f"say {said}"


@pytest.mark.parametrize(
    ("prompt", "code", "fix"),
    [
        ("fail 401", "unauthorized", "Check the key"),
        ("fail 404", "unknown_model", "the model's name"),
        ("fail 413", "too_large", "--new"),
        ("fail 400 The maximum context length is 8", "context_full", "--new"),
        ("fail 400", "model_error", "the settings"),
    ],
)
def test_a_failure_names_its_cause_and_needs_no_force(model, chat, prompt, code, fix):
    turn = chat.ask(prompt)
    assert (turn.error.code, fix in shown(turn), len(model.requests)) == (code, True, 1)
    assert turn.retry().error.code == code
    assert chat.ask("Next").text == "Prompts: 1"


def test_a_missing_key_or_provider_is_named_and_a_retry_takes_the_fix(model, monkeypatch):
    assert "PROVIDER:MODEL" in shown(Chat(model="qwen3:8b").ask("Hi"))
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    assert "ANTHROPIC_API_KEY is not set" in shown(turn := Chat(model=CLAUDE).ask("Hi"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-anthropic-0123456789")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url.removesuffix("/v1"))
    assert turn.retry().text == "Prompts: 1"


def test_a_key_that_the_provider_echoes_is_hidden(model, server):
    echo = {"error": {"message": "Bad key sk-anthropic-0123456789"}}
    server.on("POST /v1/messages", lambda request: request.reply(echo, 401))
    assert "sk-anthropic" not in shown(Chat(model=CLAUDE).ask("Hi"))


def test_a_batch_sends_a_row_again_after_a_429(model, server):
    def refuse(request):
        request.reply({"error": {"message": "Slow"}}, 429, retry_after="0")

    server.on("POST /v1/chat/completions", refuse, model.complete)
    assert not ask_many(["One", "Two"], model="m", base_url=model.url).failed
    assert len(model.requests) == 3


def test_stop_cancels_the_models_request(server, chat):
    closed = threading.Event()

    def wait_for_the_close(request):
        request.connection.settimeout(TIMEOUT)
        request.rfile.read(1)
        closed.set()

    server.on("POST /v1/chat/completions", wait_for_the_close)
    turn = chat.ask("Hi", wait=False)
    until(lambda: server.requests)
    turn.cancel()
    assert (turn.status, closed.wait(TIMEOUT)) == ("cancelled", True)


def test_offline_contacts_no_model(model, chat, monkeypatch):
    monkeypatch.setenv("NIU_OFFLINE", "1")
    assert (chat.ask("Hi").error.code, model.requests) == ("not_recorded", [])


def test_a_model_from_the_environment_or_a_profile(model, monkeypatch, configure):
    configure(f"[profiles.mine]\nmodel = 'm'\nbase_url = '{model.url}'\ninstructions = 'Be brief'")
    monkeypatch.setenv("NIU_MODEL", CLAUDE)
    for chat in (Chat(), Chat(profile="mine")):
        chat.ask("Hi").raise_for_status()
    assert [each.json["model"] for each in model.requests] == ["claude-sonnet-4-6", "m"]
    assert "sandbox" in repr(Chat(profile="sandbox"))


def test_what_cannot_work_is_refused_by_name(monkeypatch):
    with pytest.raises(ConfigError, match="a server has its own"):
        Chat(instructions="Be brief")
    with pytest.raises(ConfigError, match="must be a Pydantic AI Agent"):
        Chat(agent=sys)
    monkeypatch.setattr(backend, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r'pip install "niu-jupyter\[models\]"'):
        Chat(model=CLAUDE)


def test_async_for_and_an_async_on_action(chat):
    async def approve(_):
        await asyncio.sleep(0)
        return True

    async def follow():
        turn = chat.ask(MAIL, tools=[mail], on_action=approve, wait=False)
        return [event.type async for event in turn][-1], turn.text

    assert asyncio.run(follow()) == ("end", "Results: sent to ann")


def test_the_magics_in_a_kernel(kernel, model, server):
    environment = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": "none"}
    kernel.run(f"import os; os.environ.update({environment})\ndef mail(to: str): return 'sent'")
    kernel.run(
        f'%niu use qwen3:8b {model.url} --instructions "Be brief" --tools mail --read-only mail'
    )
    try:
        assert "Results: sent" in kernel.run(f"%%niuchat\n{MAIL}").text
        assert "claude" in kernel.run(f"%%niuchat --model {CLAUDE}\nHi").text
        assert "Prompts: 2" in kernel.run("%niuchat And now?").text
        assert "Be brief" in str(model.requests[-2].json["system"])
        assert "Unknown flag --allow" in kernel.run(f"%niu use {CLAUDE} --allow mail").error
        assert "no variable 'suport'" in kernel.run("%niu use suport").error
        assert "the model qwen3:8b at" in kernel.run("%niu status").printed
    finally:
        kernel.run("%niu connect sandbox\n%reload_ext niu_jupyter")
