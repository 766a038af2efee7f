"""A new pickle holds a version and JSON. tests/released has those of earlier releases."""

import io
import pickle
from collections.abc import Sequence

import pytest

from niu_jupyter import UsageError, ask_many
from niu_jupyter.api import pickling
from tests.support.scripted import KEY, START, completed, shown

ORDER = "Where is order 8842? Tell the customer."


class NameRecorder(pickle.Unpickler):
    """Notes each name of ours that a pickle asks for."""

    def __init__(self, stored):
        super().__init__(io.BytesIO(stored))
        self.names = set()

    def find_class(self, module, name):
        if module.partition(".")[0] == "niu_jupyter":
            self.names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.fixture(params=["turn", "failed turn", "results", "typed results"])
def value(request, chat, sandbox, server, connect):
    where = {"base_url": sandbox.url, "api_key": sandbox.token}
    match request.param:
        case "turn":
            return chat.ask(ORDER, allow="gmail_send")
        case "failed turn":
            server.on("POST /chats", lambda request: request.reply({}, 401))
            return connect().ask("Go")
        case "results":
            return ask_many(["Count to 2", ORDER], allow="gmail_send", **where)
        case "typed results":
            server.streams(START, completed("[1, 2]"))
            where = {"base_url": server.url, "api_key": KEY}
            results = ask_many(["Go"], schema=list[int], **where)
            assert results[0].value == [1, 2]
            return results


def facts(value):
    turns = value if isinstance(value, Sequence) else [value]
    each = [(t.prompt, t.status, t.text, t.chat_id, t.usage, shown(t)) for t in turns]
    return type(value), repr(value), each


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_a_pickle_names_only_one_function_of_ours(value, protocol):
    recorder = NameRecorder(pickle.dumps(value, protocol))
    recorder.load()
    assert recorder.names == {"niu_jupyter._unpickled"}


def test_a_pickle_gives_the_same_again(value):
    loaded = pickle.loads(pickle.dumps(value))
    assert facts(loaded) == facts(value)
    assert facts(pickle.loads(pickle.dumps(loaded))) == facts(value)


def test_a_newer_format_is_refused_by_name(value, monkeypatch):
    newer = pickling.FORMAT + 1
    with monkeypatch.context() as later_release:
        later_release.setattr(pickling, "FORMAT", newer)
        stored = pickle.dumps(value)
    with pytest.raises(UsageError, match=f"has format {newer}.*Upgrade niu_jupyter"):
        pickle.loads(stored)
