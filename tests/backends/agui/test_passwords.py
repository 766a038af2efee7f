"""The server and the tool get a password. Nothing that is shown or stored does."""

import json
import pickle
import re

import pytest
from pydantic import BaseModel, SecretStr

from niu_jupyter import Chat, ServiceError
from niu_jupyter.backends import tapes
from tests.support.agui import DONE, call, event, pause, reopened, say
from tests.support.scripted import START, action, completed, delta, shown
from tests.support.waiting import TIMEOUT, finished, next_action

SECRET = {"type": "string", "format": "password"}
PASSWORDS = ["open-sesame-42", "hunter2", 'a"b\\ñ c', "4711"]


class Login(BaseModel):
    user: str
    word: SecretStr


class Nested(BaseModel):
    one: Login | None = None
    many: list[Login] = []
    by_name: dict[str, SecretStr] = {}
    pair: tuple[str, SecretStr] | None = None


@pytest.fixture
def path(tmp_path):
    tapes.recent.clear()
    return tmp_path / "j.niu.jsonl"


def assert_nowhere(password, turn, path):
    seen = [shown(turn), shown(turn, "text/html"), repr(list(turn.events(TIMEOUT)))]
    seen += [path.read_text(), pickle.dumps(turn).decode("utf-8", "ignore")]
    seen += [turn.chat.to_markdown(), *map(str, tapes.recent.shown())]
    spellings = {password, json.dumps(password)[1:-1], repr(password)[1:-1]}
    # A short one may be part of an id by chance.
    found = (re.search(rf"(?<![0-9a-f.-]){re.escape(s)}", each) for each in seen for s in spellings)
    assert not any(found)


@pytest.mark.parametrize(
    "answer",
    [
        {"one": {"user": "ann", "word": "z9!"}},
        {"many": [{"user": "ann", "word": "z9!"}]},
        {"by_name": {"ann": "z9!"}},
        {"pair": ["ann", "z9!"]},
    ],
)
def test_at_any_depth_of_a_form(agent, sent, path, answer):
    agent(pause({"id": "i", "reason": "x", "responseSchema": Nested.model_json_schema()}))
    turn = reopened(path).ask("Go", on_action=lambda card: card.submit(answer))
    assert (answer.items() <= sent()[1]["resume"][0]["payload"].items(), "ann" in shown(turn)) == (
        True,
        True,
    )
    assert_nowhere("z9!", turn, path)
    next_action(finished(reopened(path).ask("Go", wait=False))).submit(answer)  # as it was recorded


@pytest.mark.parametrize("password", PASSWORDS)
def test_quoted_back_in_the_state_the_text_a_step_and_an_error(agent, sent, path, password):
    asks = pause({"id": "i", "reason": "x", "responseSchema": {"properties": {"pin": SECRET}}})
    quotes = event("STATE_SNAPSHOT", snapshot={"pin": password}) + call("login", pin=password)
    quotes += b"".join(map(say, f"It is {password}."))
    agent(asks, quotes + event("RUN_ERROR", message=f"{password} is wrong"))
    turn = reopened(path).ask("Go", on_action=lambda card: card.submit({"pin": password}))
    assert (turn.text, turn.error.message) == ("It is [key hidden].", "[key hidden] is wrong.")
    assert_nowhere(password, turn, path)
    assert_nowhere(password, turn.chat.ask("On"), path)
    assert sent()[2]["state"] == {"pin": password}


@pytest.mark.parametrize("password", PASSWORDS)
def test_a_refusal_quotes_it_and_a_reply_in_doubt_is_sent_again_whole(
    server, connect, path, password
):
    asked = action("elicitation", {"requestedSchema": {"properties": {"pin": SECRET}}})
    server.streams(
        START, asked, server.awaits("elicitation", 3), delta(password), completed(password)
    )
    server.on(
        "POST .*elicitation",
        lambda request: request.reply({"message": f"bad: {request.json}"}, 422),
        lambda request: request.cut(),
        lambda request: request.reply({}),
    )
    connect()
    card = next_action(Chat(journal=path).ask("Go", wait=False))
    with pytest.raises(ServiceError, match=r"'pin': .\[key hidden\]"):
        card.submit({"pin": password})
    with pytest.raises(ServiceError, match="cut"):
        card.submit({"pin": password})
    card._send(card._asking.reply)  # as a click on its card does
    assert server.posts("elicitation")[2].json["content"] == {"pin": password}
    assert_nowhere(password, finished(card.turn), path)


@pytest.mark.parametrize("password", [*PASSWORDS, "z9!"])
def test_a_tools_secret_argument(agent, path, password):
    got = []

    def log_in(login: Login):
        got.append(login.word.get_secret_value())
        raise ValueError(f"{got[0]!r} is wrong")

    agent(call("log_in", login={"user": "ann", "word": password}) + DONE)
    turn = reopened(path).ask("Go", tools=[log_in], allow="log_in")
    assert (got, turn.tool_calls[0].input["login"]["user"]) == ([password], "ann")
    assert not turn.actions[0]._asking.ask.editable
    assert_nowhere(password, turn, path)
