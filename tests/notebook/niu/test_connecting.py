"""From an address and a key to a working server, in a real kernel."""

import re

import pytest

from tests.support.differing import TOOL_PROMPT, Nested, Tenanted, Wordy, serve_other_lines
from tests.support.scripted import KEY, START, completed

READING = r"read\.(new_chat_id|messages|id|role|content|usage|status|metadata|type|delta|chat_id)"


@pytest.fixture
def file(kernel, configure):
    path = configure("")
    kernel.run("del os.environ['NIU_BASE_URL'], os.environ['NIU_API_KEY']")
    kernel.run(f"os.environ.update(NIU_CONFIG={str(path)!r}, WORK_KEY={KEY!r})")
    return path


def connect(kernel, target, key=KEY):
    cell = kernel.start(f"%niu connect {target}")
    kernel.type_in(key)
    assert kernel.finish(cell).status == "ok", cell.error


def write_profile(file, url, *more):
    head = ["default = 'work'", "[profiles.work]", f"base_url = '{url}'", "key_env = 'WORK_KEY'"]
    file.write_text("\n".join([*head, *more]))


def follow_the_doctor(kernel, file, url, by_hand=()):
    for _ in range(5):
        printed = kernel.run("%niu doctor").printed
        if "FAILED" not in printed:
            return printed
        assert "The server said: " in printed
        if pasted := re.search(r"(?s)Paste into [^\n]*\n\n(.*?)\n\n", printed):
            lines = pasted[1].splitlines()
            for name in re.findall(r"(?m)^(\w+\.\w+) =", pasted[1]):
                assert re.fullmatch(rf"{READING}|values\.(user|history_order)", name)
        else:
            assert by_hand, printed
            lines, by_hand = ["[profiles.mine]", f"base_url = '{url}'", *by_hand], ()
        is_new = not file.read_text()
        file.write_text("\n".join([file.read_text(), *lines]))
        if is_new:
            connect(kernel, "mine")
    raise AssertionError(printed)


@pytest.mark.parametrize("kind", [Nested, Wordy, Tenanted])
def test_a_differing_server_approves_and_rejects(kernel, server, file, kind):
    other = kind(server)
    connect(kernel, server.url)
    follow_the_doctor(kernel, file, server.url, other.by_hand)
    assert "confirmed = true is safe" in kernel.run(f"%niu doctor {TOOL_PROMPT}").printed
    for button, mails in ("Reject", 0), ("Approve", 1):
        cell = kernel.start(f"%%niuchat --new\n{TOOL_PROMPT}")
        kernel.click(button)
        assert (kernel.finish(cell).status, len(other.sent)) == ("ok", mails)
    assert other.decisions == [False, False, True]


def test_differing_lines(kernel, server, file):
    serve_other_lines(server)
    connect(kernel, f"--protocol ndjson --agent a {server.url}")
    assert "is safe to set" in follow_the_doctor(kernel, file, server.url)
    kernel.run("%%niuchat -o turn\nCount")
    assert kernel.value("turn.text, turn.chat_id") == ("1 2 3", "c1")


@pytest.mark.parametrize("journal", [False, True])
def test_retry_takes_up_the_key_and_then_the_profile(kernel, server, file, journal, tmp_path):
    Wordy(server)
    write_profile(file, server.url)
    kernel.run("os.environ['WORK_KEY'] = 'a-mistyped-key'")
    if journal:
        kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    kernel.run("%%niuchat -o turn\nHello")
    assert "← 401" in kernel.run("%niu wire").printed
    kernel.run(f"os.environ['WORK_KEY'] = {KEY!r}\n%niu retry")
    assert kernel.value("turn.error.status") == 422
    write_profile(file, server.url, Wordy.by_hand[0], "read.new_chat_id = 'threadId'")
    kernel.run("%niu retry")
    assert kernel.value("turn.text") == "Done"
    if journal:
        kernel.run(f"%reload_ext niu_jupyter\n%niu journal {tmp_path / 'j.niu.jsonl'}")
        kernel.run("%%niuchat -o turn\nHello")
        assert kernel.value("turn.recorded, turn.text") == (True, "Done")
    assert len(server.posts("stream")) == 1


def test_retry_carries_nothing_to_or_from_another_address(kernel, server, file):
    server.on("POST /chats", lambda request: request.reply({}, 401))
    write_profile(file, server.url)
    kernel.run("%%niuchat\nHello")
    write_profile(file, f"{server.url}/other")
    cell = kernel.run("os.environ['WORK_KEY'] = 'key-of-the-other'\n%niu retry")
    assert "another server" in cell.printed
    sent = [(request.path, request.headers["authorization"]) for request in server.requests]
    assert sent == [("/chats", f"Bearer {KEY}")] * 2


def test_an_empty_key_keeps_that_of_the_same_address_only(kernel, server, file):
    server.on("POST .*", lambda request: request.reply({}, 401))
    connect(kernel, server.url)
    for url, sent in (server.url, f"Bearer {KEY}"), (f"{server.url}/other", None):
        connect(kernel, url, "")
        kernel.run("%%niuchat\nHello")
        assert server.requests[-1].headers["authorization"] == sent


def test_an_edit_keeps_the_chat_or_says_so(kernel, server, file):
    server.streams(START, completed("Hi"))
    server.on("POST /other/chats", lambda request: request.reply({"id": "c2"}))
    for more in "", "extra_headers.X-Tenant = 'acme'":
        write_profile(file, server.url, more)
        assert "new chat" not in kernel.run("%%niuchat\nHello").text
    assert [r.headers["x-tenant"] for r in server.requests] == [None, None, "acme"]
    write_profile(file, f"{server.url}/other")
    assert "this is a new chat" in kernel.run("%%niuchat\nHello").text


def test_the_wire_and_the_doctor_print_hostile_text_as_text(kernel, server):
    said = f"<script>x</script>\x1b[2J\u202e {KEY}\nread.id = 1".encode()
    server.on("POST /chats", lambda request: request.reply(said))
    kernel.use(server.url)
    for command in "doctor", "wire 1":
        cell = kernel.run(f"%niu {command}")
        assert "<script>x</script>" in cell.printed
        assert not cell.outputs
        assert not re.search(f"\x1b|\u202e|{KEY}|\nread", cell.printed)
    for count in "0", "21", "all":
        cell = kernel.run(f"%niu wire {count}")
        assert "from 1 to 20" in cell.printed + cell.error
