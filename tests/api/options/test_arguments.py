"""Every argument of the public API, with values of every wrong kind."""

from contextlib import suppress
from inspect import signature

import numpy as np
import pytest

from niu_jupyter import Chat, ConfigError, UsageError, ask_many
from tests.support.scripted import START, sse

ODD = [5, -1, 2.5, float("nan"), 10**400, "a", "\ud83d", b"a", None, True, object(), len]
ODD += [[5], ["a"], {"a": object()}, {5}, np.array(1), np.array([1, 2])]


@pytest.fixture
def calls(server, connect, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # some values name a journal
    server.streams(START, sse("error", code="busy", retryable=True))
    chat = connect()
    turn = chat.ask("Go")
    return {
        "Chat": (Chat, {}),
        "ask": (chat.ask, {"prompt": "Go"}),
        "ask_many": (ask_many, {"prompts": ["Go"]}),
        **{name: (getattr(turn, name), {}) for name in ("wait", "events", "replay", "retry")},
    }


@pytest.mark.parametrize("name", ["Chat", "ask", "ask_many", "wait", "events", "replay", "retry"])
def test_no_value_gives_a_raw_error_and_a_refusal_names_its_argument(server, calls, name):
    call, needed = calls[name]
    for argument in signature(call).parameters:
        for value in ODD:
            before = len(server.requests)
            try:
                with suppress(ConfigError):  # text that names no profile, address or protocol
                    result = call(**{**needed, argument: value})
                    ended = result.wait() if hasattr(result, "wait") else None
                    for turn in ended if isinstance(ended, list) else filter(None, [ended]):
                        assert "client_error" not in str(turn.error), (argument, value)
            except UsageError as error:
                assert argument in str(error), value
                assert len(server.requests) == before


@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("ask", "allow", 5),
        ("ask", "metadata", 3),
        ("ask", "stream", "no"),
        ("ask", "permission_mode", True),
        ("ask_many", "prompts", None),
        ("Chat", "base_url", 5),
        ("Chat", "api_key", b"sk-in-bytes"),
        ("Chat", "id", ["c1"]),
        ("wait", "timeout", "a"),
        ("events", "timeout", "a"),
        ("retry", "force", "no"),
    ],
)
def test_what_is_refused(calls, name, argument, value):
    call, needed = calls[name]
    with pytest.raises(UsageError, match=argument) as refusal:
        call(**{**needed, argument: value})
    assert "sk-in" not in str(refusal.value)


def test_odd_names_of_files(tmp_path):
    with pytest.raises(UsageError, match="Cannot attach"):
        Chat().ask("Go", files="~$report.xlsx")
    with pytest.raises(ConfigError, match="too long"):
        Chat(journal=tmp_path / f"{'x' * 300}.niu.jsonl")
