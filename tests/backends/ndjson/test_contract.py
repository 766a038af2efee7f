"""What the NDJSON contract asks of a client."""

import pytest

from niu_jupyter import Chat, UsageError
from tests.support.scripted import CUT, line, shown

CHAT = line("chat", chat={"id": "c7", "agent": "a"})
CALL = line("tool_call", id="t1", name="search", input={"q": "x"})


def done(*contents):
    answers = [{"id": f"m{n}", "role": "assistant", "content": c} for n, c in enumerate(contents)]
    return line("done", messages=[{"id": "u", "role": "user", "content": "Hello"}, *answers])


@pytest.fixture
def agent(connect):
    return connect(protocol="'ndjson'", agent="'help desk'", image_hosts="['CDN.example.com']")


def test_later_turns_go_on_in_the_chat_that_the_first_line_names(server, agent):
    server.lines(CHAT, line("message", message={"role": "user", "content": "Hello"}), done("Hi"))
    turn = agent.ask("Hello")
    agent.ask("More")
    assert (turn.text, turn.chat_id, turn.message_id) == ("Hi", "c7", "m0")
    assert [post.json for post in server.posts("/agents/help%20desk/messages")] == [
        {"content": "Hello", "stream": True},
        {"content": "More", "chat_id": "c7", "stream": True},
    ]


def test_several_messages_with_thinking_and_a_tool_between_them(server, agent):
    start, end = line("message_start"), line("message_end")
    server.lines(
        *(CHAT, line("thinking", text="Let me "), line("thinking", text="see.")),
        *(start, line("delta", text="Looking."), end, CALL, line("tool", id="t1", result={})),
        *(line("new_kind"), start, line("delta", text="Found."), end, done("Looking.", "Found.")),
    )
    turn = agent.ask("Hello")
    streamed = "".join(event.text for event in turn if event.type == "delta")
    assert turn.text == streamed == "Looking.\n\nFound."
    thinking, tool = turn.steps
    assert (thinking.text, thinking.status, tool.status) == (
        "Let me see.",
        "completed",
        "completed",
    )
    assert (tool.tool_calls[0].input, tool.tool_calls[0].withheld) == ({"q": "x"}, True)
    assert "result withheld" in shown(turn)
    assert "Let me see." in shown(turn, "text/html")


def test_only_lf_ends_a_line(server, agent):
    words = line("delta", text="a\u2028b\u0085c").replace(b"\n", b"\r\n\n")
    server.lines(b"\xef\xbb\xbf" + CHAT, words, line("done").strip())
    turn = agent.ask("Hello")
    assert (turn.status, turn.text, turn.chat_id) == ("completed", "a\u2028b\u0085c", "c7")


@pytest.mark.parametrize(
    ("url", "is_picture"),
    [
        ("data:image/png;base64,AAAA", True),
        ("{own}/a.png", True),
        ("/files/a.png", True),
        ("https://cdn.example.com/a.png", True),
        ("https://other.example.com/a.png", False),
        ("https://cdn.example.com@other.example.com/a.png", False),
        ("https://other.example.com\\@cdn.example.com/", False),
        ("//other.example.com/a.png", False),
        ("javascript:alert(1)", False),
    ],
)
def test_an_image_is_loaded_only_from_a_trusted_place(server, agent, url, is_picture):
    server.lines(CHAT, line("image", url=url.format(own=server.url)), done(""))
    html = shown(agent.ask("Hello"), "text/html")
    assert ("<img" in html, "image_hosts" in html) == (is_picture, not is_picture)


@pytest.mark.parametrize("ending", [line("error", message="Overloaded"), CUT, b"", b'{"ty'])
def test_no_answer_fails_and_can_be_retried_in_the_same_chat(server, agent, ending):
    server.lines(CHAT, line("delta", text="Part"), ending)
    turn = agent.ask("Hello")
    assert (turn.status, turn.error.code, turn.text) == ("failed", "no_answer", "Part")
    assert "No answer arrived" in shown(turn)
    was_cut = ending is CUT or b"error" not in ending
    assert ("%niu retry asks again" in shown(turn), turn.error.retryable) == (not was_cut,) * 2
    server.lines(done("Whole"))
    assert turn.retry(force=was_cut).text == "Whole"
    assert server.requests[-1].json["chat_id"] == "c7"


@pytest.mark.parametrize("call", [CALL, CALL[:25]])
def test_after_a_tool_call_a_retry_must_be_forced(server, agent, call):
    server.lines(CHAT, call, CUT)
    turn = agent.ask("Hello")
    assert "Go on with my request (Hello)" in shown(turn)
    assert "--force" not in shown(turn)
    with pytest.raises(UsageError, match=r"a retry (would|could) repeat"):
        turn.retry()


def test_an_empty_answer_completes(server, agent):
    server.lines(CHAT, done(""))
    turn = agent.ask("Hello")
    assert turn.status == "completed"
    assert "empty answer" in shown(turn)


def test_without_streaming_the_ids_are_marked_and_the_history_has_the_real_ones():
    chat = Chat(protocol="ndjson")
    turn = chat.ask("Count to 2", stream=False)
    assert (turn.text, turn.synthetic_ids) == ("1, 2.", True)
    assert "synthetic ids" in shown(turn)
    assert chat.history()[1]["id"] == 2 != turn.message_id


@pytest.mark.parametrize(
    "option",
    [
        {"allow": "x"},
        {"allow_unattended": "x"},
        {"key": "k"},
        {"metadata": {"a": 1}},
        {"permission_mode": "auto"},
    ],
)
def test_what_the_dialect_cannot_honour_is_an_error(server, agent, option):
    with pytest.raises(UsageError, match="NDJSON has no"):
        agent.ask("Hello", **option)
    assert not server.requests


def test_there_is_no_replay(server, agent):
    server.lines(CHAT, done("Hi"))
    with pytest.raises(UsageError, match="no replay"):
        agent.ask("Hello").replay()


def test_a_server_that_answers_whole_although_asked_to_stream(server, agent):
    reply = {"chat": {"id": "c7"}, "messages": [{"role": "assistant", "content": "Hi"}]}
    server.on("POST .*", lambda request: request.reply(reply))
    turn = agent.ask("Hello")
    assert (turn.text, turn.chat_id, turn.synthetic_ids) == ("Hi", "c7", True)


def test_lines_of_no_known_type_are_not_an_invitation_to_retry(server, agent):
    server.lines(b'{"event": "tool_call"}\n{"event": "done"}\n')
    error = agent.ask("Hello").error
    assert (error.code, error.retryable, "read.type" in error.advice) == ("bad_reply", False, True)


def test_a_history_under_another_name_leaves_the_done_line_alone(server, connect):
    rows = [{"id": "m", "role": "assistant", "content": "Hi"}]
    server.lines(line("chat", chat={"id": "c1"}), line("done", messages=rows))
    server.on("GET /chats/.*/messages", lambda request: request.reply({"items": rows}))
    chat = connect('read.messages = "items"', protocol="'ndjson'", agent="'a'")
    assert (chat.ask("Go").text, len(chat.history())) == ("Hi", 1)
