"""Events that are not as documented, odd line ends, and streams that stop at an odd place."""

import pytest

from niu_jupyter.core.turn.log import REWRITES_KEPT
from tests.support.scripted import CUT, KEY, START, action, completed, delta, line, shown, sse

NDJSON = {"protocol": "'ndjson'", "agent": "'a'"}


def raw(name, data):
    return f"event: message.{name}\ndata: {data}\n\n".encode()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *(("completed", data) for data in ("[]", "{}", "null", "", '{"id": 9, "content": [1]}')),
        *(("delta", data) for data in ('{"content": "b"}', '{"text": 5}', '"b"')),
        ("delta", '{"text": "b", "replace": "true"}'),
        *((name, "[]") for name in ("start", "step", "action_required", "cancelled", "error")),
    ],
)
def test_a_known_event_of_the_wrong_shape_fails_by_name(server, connect, name, data):
    server.streams(START, delta("Kept"), raw(name, data), completed("Whole"))
    turn = connect().ask("Go")
    assert (turn.error.code, turn.text) == ("bad_reply", "Kept")
    assert f"message.{name}" in turn.error.message


def test_an_end_with_no_content_needs_text_before_it(server, connect):
    end = sse("completed", id=9, answer="Under another name")
    server.streams(START, end)
    assert connect().ask("Go").error.code == "bad_reply"
    server.streams(START, delta("Streamed"), end)
    assert connect().ask("Go").raise_for_status().text == "Streamed"


def test_what_is_only_for_show_is_named_and_costs_no_answer(server, connect):
    server.streams(START, sse("step", step={}), completed("Hi"))
    assert "message.step" in shown(connect().ask("Go").raise_for_status())
    server.lines(line("thinking"), line("image"), line("delta", text="Hi"), line("done"))
    said = shown(connect(**NDJSON).ask("Go").raise_for_status())
    assert ("read.thinking" in said, "read.image" in said) == (True, True)


@pytest.mark.parametrize(("end", "kept"), [(KEY[:10], "[key hidden]"), ("\ud83d", "\ufffd")])
def test_what_was_held_back_at_the_end_leaves_a_mark(server, connect, end, kept):
    server.streams(START, delta(f"It is {end}"), sse("error", code="upstream_error"))
    assert connect().ask("Go").text == f"It is {kept}"
    words = b'{"type": "delta", "text": "It is %s"}\n' % end.encode("unicode-escape")
    for ending in (line("done"), CUT):
        server.lines(words, ending)
        assert connect(**NDJSON).ask("Go").text == f"It is {kept}"


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_a_card_shows_with_no_more_bytes_whatever_ends_a_line(server, connect, line_end):
    first, last = ((part.replace(b"\n", line_end)) for part in (START + action(), completed("Hi")))
    server.streams(first, server.awaits("approve-tool"), last)
    assert connect().ask("Go", allow="gmail_send", wait=False).wait(10).text == "Hi"


def kept_text(turn):
    return sum(len(event.text) for event in turn if event.type == "delta")


def test_a_key_that_is_split_again_and_again_keeps_the_log_linear(server, connect):
    server.streams(START, (delta(f"Is {KEY[:5]}") + delta(f"{KEY[5:]}? ")) * 999, sse("cancelled"))
    turn = connect().ask("Go")
    assert turn.text == "Is [key hidden]? " * 999
    assert kept_text(turn) < 6 * len(turn.text)


def test_old_rewrites_leave_the_log_and_its_deltas_still_add_up(server, connect):
    rewrites = [delta("x" * 50_000 + str(n), replace=True) + delta("!") for n in range(100)]
    server.streams(START, *rewrites, sse("cancelled"))
    turn, text = connect().ask("Go"), ""
    for event in turn:
        if event.type == "delta":
            text = event.text if event.replace else text + event.text
    assert text == turn.text == "x" * 50_000 + "99!"
    assert kept_text(turn) < REWRITES_KEPT + 100_000


def test_many_decisions_are_counted_in_the_footer(server, connect):
    asks = [action(action_id=number) for number in range(30)]
    server.streams(START, *asks, server.awaits("approve-tool", 30), completed("Done"))
    assert "approved gmail_send (--allow): 30" in shown(connect().ask("Go", allow="gmail_send"))
