"""However bytes arrive and whatever they are, a turn ends well or with one of our errors."""

import json
from dataclasses import replace

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niu_jupyter import Chat
from niu_jupyter.core import limits
from tests.support.scripted import MAIL, START, completed, delta, line, shown, sse

STREAMS = {
    "sse": b"\xef\xbb\xbf"
    + START.replace(b"\n", b"\r\n")
    + sse("step", steps=[{"key": "k", "tool_calls": [MAIL]}])
    + 'event: message.delta\ndata: {"text": "é€😀\u2028"}\n\n: hi\n\n'.encode()
    + delta("\ud83d")
    + delta("\ude00")
    + sse("cancelled", content="", usage={"total_tokens": 1}),
    "ndjson": b"\xef\xbb\xbf"
    + line("chat", chat={"id": "c1"})
    + line("thinking", text="hm")
    + line("tool_call", id="1", name="find")
    + line("tool", id="1", result={})
    + line("delta", text="é€😀\u2028")
    + b'{"type":"delta","text":"\\ud83d"}\r\n{"type":"delta","text":"\\ude00"}\n'
    + line("done"),
}
FIELDS = (
    "text replace steps key label status duration tool_calls tool_use_id name server input kind "
    "action_id payload tools plan message requestedSchema properties url id content usage model "
    "total_tokens sources score title metadata code details retryable chat messages role result"
)
KINDS = {
    "sse": "start delta step action_required completed cancelled error",
    "ndjson": "chat message_start delta thinking tool_call tool image done error",
}
WORDS = st.sampled_from(
    ["tool_approval", "plan_approval", "elicitation", "auth_required", "\ud83d"]
)
OBJECTS = st.dictionaries(
    st.sampled_from(FIELDS.split()),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | WORDS,
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
        max_leaves=8,
    ),
    max_size=12,
)

protocols = pytest.mark.parametrize("protocol", STREAMS)


def turn_from(protocol, chunks):
    async def body():
        for chunk in chunks:
            yield chunk

    def respond(request):
        if request.url.path.endswith(("/stream", "/agents/a/messages")):
            return httpx.Response(
                200, headers={"content-type": "text/event-stream"}, content=body()
            )
        return httpx.Response(200, json=[])

    agent = "a" if protocol == "ndjson" else None
    chat = Chat("c1", base_url="http://127.0.0.1:1", protocol=protocol, agent=agent)
    connection = chat._inner.connection
    connection.backend.http.transport = httpx.MockTransport(respond)
    connection.profile = replace(connection.profile, recovery_timeout=0, cancel_timeout=0.01)
    return chat.ask("Go", wait=False).wait(30)


def facts(turn):
    steps = [replace(step, duration=None) for step in turn.steps]
    return turn.status, turn.text, turn.message_id, turn.usage, steps


def assert_ends_as_ours(turn):
    assert not turn.error or turn.error.code != "client_error", turn.error
    assert (shown(turn) + shown(turn, "text/html") + repr(turn)).encode()


@protocols
@given(data=st.data())
def test_any_chunking_gives_the_same_turn(protocol, data):
    stream = STREAMS[protocol]
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream) - 1), max_size=200)))
    chunks = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    whole = turn_from(protocol, [stream])
    assert whole.text == "é€😀\u2028😀"
    assert facts(turn_from(protocol, chunks)) == facts(whole)


@protocols
def test_one_byte_at_a_time(protocol):
    single = [bytes([byte]) for byte in STREAMS[protocol]]
    assert facts(turn_from(protocol, single)) == facts(turn_from(protocol, [STREAMS[protocol]]))


@protocols
@given(junk=st.binary(max_size=60), at=st.integers(0, 500), length=st.integers(0, 500))
def test_arbitrary_bytes(protocol, junk, at, length):
    stream = STREAMS[protocol]
    assert_ends_as_ours(turn_from(protocol, [stream[:at], junk, stream[at + length :]]))


@protocols
@settings(max_examples=150)
@given(data=st.data())
def test_events_of_arbitrary_shape(protocol, data):
    events = data.draw(
        st.lists(st.tuples(st.sampled_from(KINDS[protocol].split()), OBJECTS), max_size=4)
    )
    form = "event: message.{0}\ndata: {1}\n\n" if protocol == "sse" else "{1}\n"
    chunks = [form.format(kind, json.dumps({**o, "type": kind})).encode() for kind, o in events]
    assert_ends_as_ours(turn_from(protocol, chunks))


@protocols
def test_an_endless_event_is_refused_at_the_limit(protocol):
    taken = []

    def endless():
        while True:
            taken.append(1)
            yield b"x" * 65_536

    assert "16,000,000 bytes" in turn_from(protocol, endless()).error.message
    assert len(taken) <= limits.EVENT_BYTES / 65_536 + 3


@protocols
def test_an_endless_answer_is_refused_and_kept_up_to_the_limit(protocol):
    chunk = delta("x" * 1_000_000) if protocol == "sse" else line("delta", text="x" * 1_000_000)
    turn = turn_from(protocol, iter(lambda: chunk, None))
    assert (turn.error.code, len(turn.text)) == ("too_large", limits.ANSWER_CHARACTERS)


@pytest.mark.parametrize("depth", [limits.JSON_DEPTH + 1, 100_000])
def test_deep_json_is_refused(depth):
    deep = b"event: message.step\ndata: " + b'{"a":' * depth + b"1" + b"}" * depth + b"\n\n"
    assert "64 levels" in turn_from("sse", [deep, completed("")]).error.message
