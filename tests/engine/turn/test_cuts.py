"""A turn cut at and inside every event, over real sockets, against a server that is not ours."""

from itertools import accumulate

import pytest

from niu_jupyter import UsageError
from tests.support.scripted import CUT, MAIL, START, action, answer, completed, delta, line, sse

WHOLE = "Looking. Sent ✓"
SSE = [
    START,
    sse("step", steps=[{"key": "mail", "status": "running", "tool_calls": [MAIL]}]),
    delta("Looking. "),
    action(),
    delta("Sent ✓"),
    completed(WHOLE),
]
NDJSON = [
    line("chat", chat={"id": "c1"}),
    line("delta", text="Looking. "),
    line("tool_call", id="t1", name="gmail_send", input={}),
    line("tool", id="t1", result={}),
    line("delta", text="Sent ✓"),
    line("done", messages=[answer(WHOLE)]),
]


def cuts(events):
    ends = list(accumulate(map(len, events)))
    inside = [
        end - back for end, e in zip(ends, events, strict=True) for back in (len(e) // 2, 4, 1)
    ]
    return [0, *sorted(ends + inside)]


def arrived(events, offset):
    return sum(end <= offset for end in accumulate(map(len, events)))


@pytest.mark.parametrize("ending", [CUT, b""], ids=["reset", "closed"])
@pytest.mark.parametrize("offset", cuts(SSE))
def test_sse(server, connect, offset, ending):
    sent, asked_at = b"".join(SSE)[:offset], sum(map(len, SSE[:4]))

    def stream(request):
        server.rows.append(answer("", usage=None, metadata=request.json["metadata"]))
        decided = server.awaits("approve-tool") if offset > asked_at else b""
        request.stream(sent[:asked_at], decided, sent[asked_at:], ending)

    def approve(request):
        server.rows[0] |= answer(WHOLE)
        request.reply({})

    server.on("POST .*/stream", stream)
    server.on("POST .*/approve-tool", approve)
    asked = arrived(SSE, offset) >= 4
    turn = connect(recovery_timeout=20 if asked else 0.01).ask("Go", allow="gmail_send")
    if asked:
        assert (turn.status, turn.text) == ("completed", WHOLE)
    else:
        assert turn.error.code == "turn_lost"
        assert turn.text == "Looking. " * (arrived(SSE, offset) == 3)
    assert (len(server.posts("stream")), len(server.posts("actions"))) == (1, asked)


@pytest.mark.parametrize("ending", [CUT, b""], ids=["reset", "closed"])
@pytest.mark.parametrize("offset", cuts(NDJSON))
def test_ndjson(server, connect, offset, ending):
    server.lines(b"".join(NDJSON)[:offset], ending)
    turn = connect(protocol="'ndjson'", agent="'a'").ask("Go")
    lines = arrived(NDJSON, offset + (ending is not CUT))  # a last line needs no LF
    assert turn.text == "Looking. " * (lines >= 2) + "Sent ✓" * (lines >= 5)
    if lines == len(NDJSON):
        assert turn.status == "completed"
    else:
        assert turn.error.code == "no_answer"
        with pytest.raises(UsageError, match=r"a retry (would|could) repeat"):
            turn.retry()
    assert len(server.requests) == 1
