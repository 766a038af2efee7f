"""Each message is followed to the letter, and that has to end the problem."""

import logging
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import BaseModel

from niu_jupyter import Chat, ConfigError, UsageError
from niu_jupyter.config import choice
from niu_jupyter.core.secrets import Secret
from niu_jupyter.doctor import Doctor, examination
from niu_jupyter.engine import connection
from niu_jupyter.sandbox import Sandbox
from tests.support import agui
from tests.support.notebook import Notebook
from tests.support.scripted import KEY, START, action, completed, delta, line, shown, sse
from tests.support.waiting import finished, next_action


def examined(**where):
    doctor = Doctor(connection.connect(choice.resolve(**where)), "")
    return " ".join(finding.detail for finding in doctor.examine()), doctor.lines


@pytest.fixture
def notebook(tmp_path, sandbox, monkeypatch):
    monkeypatch.setenv("NIU_BASE_URL", sandbox.url)
    monkeypatch.setenv("NIU_API_KEY", sandbox.token)
    yield (running := Notebook(tmp_path / "j.niu.jsonl", monkeypatch))
    running.close()


def test_a_key_in_a_header_of_its_own(server, connect):
    server.on(
        "POST /chats",
        lambda r: r.reply({"id": "c1"}, 200 if r.headers["x-api-key"] == KEY else 401),
    )
    server.streams(START, completed("Hi"))
    first = 'headers.auth = "X-Api-Key"'
    turn = connect(first).ask("Go")
    assert turn.exchanges[0].request_headers["x-api-key"] == "Bearer [key hidden]"
    assert (
        connect(first, re.search('headers.auth_scheme = ""', shown(turn))[0]).ask("Go").text == "Hi"
    )


def test_the_doctor_finds_the_protocol(server, sandbox):
    server.on("POST /agent", lambda request: request.stream(agui.say("1"), agui.DONE))
    assert "%niu doctor finds" in shown(Chat(base_url=f"{server.url}/agent").ask("Go"))
    assert examined(base_url=f"{server.url}/agent")[1] == ['protocol = "ag-ui"']
    key = Secret(sandbox.token)
    assert examined(base_url=sandbox.url, api_key=key, protocol="ag-ui")[1] == ['protocol = "sse"']


def test_a_redirect_names_its_target(server):
    server.on("POST /agent", lambda r: r.reply({}, 307, location=f"{server.url}/agent/?token=t"))
    server.on("POST /agent/", lambda request: request.stream(agui.say("Hi"), agui.DONE))
    said = examined(base_url=f"{server.url}/agent", protocol="ag-ui")[0]
    assert Chat(base_url=re.search(r"to (\S+),", said)[1], protocol="ag-ui").ask("Go").text == "Hi"


def test_https_for_a_plain_server(sandbox, configure):
    configure(
        f"[profiles.a]\nbase_url = '{sandbox.url.replace('http', 'https')}'\nconnect_timeout = 0.3"
    )
    said = shown(Chat(profile="a").ask("Go"))
    assert ("http" in said, "VPN" in said) == (True, False)


def test_a_history_under_another_name_leaves_the_done_line_alone(server, connect):
    rows = [{"id": "m", "role": "assistant", "content": "Hi"}]
    server.lines(line("chat", chat={"id": "c1"}), line("done", messages=rows))
    server.on("GET /chats/.*/messages", lambda request: request.reply({"items": rows}))
    chat = connect('read.messages = "items"', protocol="'ndjson'", agent="'a'")
    assert (chat.ask("Go").text, len(chat.history())) == ("Hi", 1)


@pytest.mark.parametrize("order", [1, -1])
def test_enter_keeps_the_key_that_was_typed_for_that_address(server, configure, order):
    configure(f"[profiles.mine]\nbase_url = '{server.url}/'")
    first, second = [server.url, "mine"][::order]
    choice.connect_to(first, Secret(KEY), None, None)
    assert choice.connect_to(second, None, None, None).key.value == KEY


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[work]\nbase_url = 'https://a.example'", r"Write \[profiles.work\]"),
        ("[profile.work]\nbase_url = 'https://a.example'", r"Write \[profiles.work\]"),
        ("default = 'zzz'\n[profiles.work]", "'zzz' names no profile. Choose from: work, sandbox"),
    ],
)
def test_a_config_file_gets_an_example_or_the_choices(configure, text, says):
    configure(text)
    with pytest.raises(ConfigError, match=says):
        Chat()


def test_a_mistyped_chat_is_not_retried_and_not_kept(notebook):
    first = notebook.run("a", "Count to 1")
    assert "%niu retry" not in shown(notebook.run("b", "Count to 2", "--chat typo"))
    assert notebook.run("c", "Count to 3").chat_id == first.chat_id


def test_the_sandboxs_model_fails_before_any_tool(model, server):
    server.on("POST /v1/chat/completions", lambda request: request.reply({}, 500), model.complete)
    with Sandbox(model_url=model.url, model="m") as sandbox:
        turn = Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Hi")
        assert ("may have had effects" in shown(turn), turn.retry().text) == (False, "Prompts: 1")


def test_a_stop_at_the_only_mail_needs_no_force(server, connect):
    server.streams(START, action(), server.awaits("cancel"), sse("cancelled"))
    next_action(turn := connect().ask("Go", wait=False))
    turn.cancel()
    server.streams(START, completed("Hi"))
    assert ("effects" in shown(finished(turn)), turn.retry().text) == (False, "Hi")


def test_a_413_is_about_size(server, connect):
    server.on("POST /", lambda request: request.reply(b"<html>", 413))
    said = shown(connect(protocol="'ag-ui'").ask("Go"))
    assert ("smaller files" in said, "send table" in said) == (True, False)


def test_the_sandbox_asks_not_to_be_buffered_and_the_doctor_spots_it(sandbox, server, monkeypatch):
    assert httpx.get(sandbox.url).headers["x-accel-buffering"] == "no"
    monkeypatch.setattr(examination, "LONG_WAIT", 0)
    monkeypatch.setattr(examination, "AT_ONCE", 60)
    server.streams(START + delta("1") + completed("1"))
    assert "proxy_buffering off" in examined(base_url=server.url)[0]


def test_where_no_protocol_answers_the_doctor_names_the_other_ways_in(server):
    server.on("POST .*", lambda request: request.reply({}, 404))
    assert "--protocol ndjson --agent NAME" in examined(base_url=server.url)[0]


def test_documents_that_the_library_cannot_read_are_named(tmp_path, caplog):
    for name in ("a.pdf", "b.PDF", "c.csv", "d.md"):
        (tmp_path / name).write_text("Text")
    with caplog.at_level(logging.WARNING), Sandbox(pace=0, library=tmp_path) as sandbox:
        Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Text?")
    assert "2 of the kind .pdf" in caplog.text


def test_odd_names_of_files(tmp_path):
    with pytest.raises(UsageError, match="Cannot attach"):
        Chat().ask("Go", files="~$report.xlsx")
    with pytest.raises(ConfigError, match="too long"):
        Chat(journal=tmp_path / f"{'x' * 300}.niu.jsonl")


def test_a_colleague_with_no_server_has_the_history(notebook, monkeypatch):
    notebook.run("a", "Count to 2")
    for name in ("NIU_BASE_URL", "NIU_API_KEY"):
        monkeypatch.delenv(name)
    notebook.restart()
    notebook.run("a", "Count to 2")
    assert [row["content"] for row in notebook.magic("history -o rows")["rows"]] == [
        "Count to 2",
        "1, 2.",
    ]


def test_the_python_advice_keeps_the_schema(server, connect):
    class Total(BaseModel):
        amount: int

    server.streams(START, sse("error", code="x"))
    turn = connect().ask("Go", schema=list[Total])
    server.streams(START, completed('[{"amount": 4}]'))
    advised = re.search("turn.chat.ask.*", shown(turn))[0]
    assert eval(advised, {"turn": turn, "Total": Total}).value == [Total(amount=4)]


def test_retry_after_in_asctime_form(server, connect):
    later = (datetime.now(UTC) + timedelta(hours=1)).ctime()
    server.on("POST /chats", lambda request: request.reply({}, 429, retry_after=later))
    assert connect().ask("Go").error.retry_after > 3000
