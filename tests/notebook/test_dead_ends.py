"""Does only what each message says, and sees that the problem is gone."""

import re

import pytest

from niu_jupyter import Chat, ConfigError, Journal, ask_many
from niu_jupyter.doctor import Doctor
from niu_jupyter.engine.connection import close_all
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import KEY, START, answer, completed, delta, shown, sse

PROFILE = "default = 'a'\n[profiles.a]\nbase_url = 'https://example.com'\n"
PLAN = "Plan an apology to the customers with late orders."


@pytest.mark.parametrize(
    ("table", "added"),
    [
        ("headers", 'headers.auth_scheme = ""'),
        ("headers", "[profiles.a.headers]"),
        ("extra_headers", 'extra_headers . X-Team = "b"'),
    ],
)
def test_a_line_below_a_table_in_braces(configure, table, added):
    configure(f'{PROFILE}{table} = {{ auth = "X-Key" }}\n{added}\n')
    with pytest.raises(ConfigError, match=f"Put this setting inside {table} = "):
        Chat()


@pytest.mark.parametrize("name", ["url", "URL", "endpoint", "api-base"])
def test_another_word_for_the_address(configure, name):
    configure(f"[profiles.a]\n{name} = 'https://example.com'")
    with pytest.raises(ConfigError, match=r"Did you mean base_url\?$"):
        Chat()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_advises_only_what_can_work(server, status):
    server.on("POST /.*", lambda request: request.reply({}, status, Location="/agent/"))
    turn = Chat(base_url=server.url, protocol="ag-ui").ask("Hi")
    assert "/agent/" in shown(turn)
    assert not re.search("Go on|may have had effects", shown(turn))
    assert turn.error.retryable == (status not in (302, 303))


def test_a_403_says_how_the_key_went(server, connect):
    server.on("POST /chats", lambda request: request.reply({}, 403))
    assert "set headers.auth and headers.auth_scheme" in shown(connect().ask("Hi"))


def test_a_forgotten_chat(kernel, server):
    server.on(
        "POST .*/stream",
        lambda request: request.stream(START, completed("One")),
        lambda request: request.reply({}, 404),
        lambda request: request.stream(START, completed("Two")),
    )
    kernel.use(server.url)
    kernel.run("%niuchat Hi")
    said = kernel.run("%niuchat Again").text
    assert ("--new" in said, "%niu retry" in said) == (True, False)
    assert "Two" in kernel.run("%niuchat --new Again").text


def test_the_doctors_profile_sends_the_key(kernel, server, tmp_path):
    server.on("POST /chats", lambda request: request.reply({"conversation": {"uuid": "c1"}}))
    server.streams(START, completed("Hi"))
    kernel.use(server.url)
    profile = re.search(r"(?s)\[profiles.mine\].*?\n\n", kernel.run("%niu doctor").text)[0]
    (path := tmp_path / "config.toml").write_text(profile)
    kernel.run(f"os.environ['NIU_CONFIG'] = {str(path)!r}")
    assert kernel.run("%niuchat --profile mine Hi").status == "ok"
    assert server.requests[-1].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("old", "new", "setting", "value"),
    [
        (b"message.delta", b"token", "values.event_delta", "token"),
        (b"message.completed", b"end", "values.event_completed", "end"),
        (b'"text"', b'"piece"', "read.delta", "piece"),
        (b'"content"', b'"body"', "read.content", "body"),
    ],
)
def test_an_event_or_a_field_with_another_name(server, connect, old, new, setting, value):
    script = (START, delta("Hi"), sse("completed", **answer("Hi there")))
    server.streams(*(each.replace(old, new) for each in script))
    if setting != "read.content":  # with no content, the streamed text is the answer
        found = {each.check: each for each in Doctor(connect()._inner.connection, "").examine()}
        assert setting in found["streaming"].detail
        assert "paths.stream" not in found["streaming"].detail
    turn = connect(f"{setting} = '{value}'").ask("Hi")
    assert (turn.text, [e.text for e in turn if e.type == "delta"][:1]) == ("Hi there", ["Hi"])


@pytest.mark.parametrize("magic", ["%%niuchat\n", "%niuchat "])
def test_explain_passes_over_a_stop(kernel, magic):
    kernel.run("{}['desk']")
    cell = kernel.start(f"{magic}Count to 9000")
    kernel.click("Stop")
    kernel.finish(cell)
    assert "KeyError: 'desk'" in kernel.run("%niu explain --dry-run").text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("class M(BaseModel):\n n: int = Field(ge=1, description='units')", ["n: int", "units"]),
        ("@dataclass\nclass M:\n n: int = 3\n def twice(self): return 2", ["n: int = 3", "twice"]),
        ("class M(Enum):\n RED = 'r'", ["M(Enum)", "RED = 'r'"]),
        ("class M(NamedTuple):\n n: float = 0.5", ["n: float = 0.5"]),
        ("class M:\n 'Old.'\nOld = M\nclass M:\n 'New.'\nM = Old", ["Old."]),
    ],
)
def test_a_class_that_a_cell_defines(kernel, source, expected):
    kernel.run(
        "from dataclasses import dataclass; from enum import Enum; from typing import NamedTuple\n"
        f"from pydantic import BaseModel, Field\n{source}"
    )
    sent = kernel.run("%niuchat --dry-run Read {{ M }}").text
    assert [each for each in expected if each not in sent] == []


@pytest.mark.parametrize("suffix", ["md", "ipynb", "py"])
def test_history_and_export_keep_the_cards(kernel, tmp_path, suffix):
    kernel.run("def decide(action): action.reject('Too formal')")
    kernel.run(f"%%niuchat --on-action decide\n{PLAN}")
    kernel.run(f"%niu export {(file := tmp_path / f'chat.{suffix}')}")
    shown_history = kernel.run("%niu history").outputs[0]
    for text in (file.read_text(), shown_history["text/plain"], shown_history["text/html"]):
        assert ("Rejected the plan" in text, "Too formal" in text) == (True, True)


def test_a_recorded_turn_has_its_own_cards_in_a_new_sandbox(tmp_path):
    for _ in range(2):
        chat = Chat(profile="sandbox", journal=tmp_path / "j.niu.jsonl")
        Chat(profile="sandbox").ask("Count to 2")
        chat.ask("Count to 3")
        turn = chat.ask(PLAN, on_action=lambda action: action.reject("Too formal"))
        first, second = chat.to_markdown().split("## Agent")[1:]
        assert ("Too formal" in first, "Too formal" in second) == (False, True)
        close_all()
        forget_journals()
    assert turn.recorded


def test_the_advice_to_force_a_batch_can_be_typed(sandbox):
    prompt = "Simulate upstream_error after the mail: Where is order 8842? Tell the customer."
    results = ask_many([prompt], allow="gmail_send", base_url=sandbox.url, api_key=sandbox.token)
    assert "results.retry(force=True)" in repr(results)


def test_pruning_says_that_nothing_in_use_is_lost(sandbox, tmp_path):
    where = {"base_url": sandbox.url, "api_key": sandbox.token, "journal": tmp_path / "j.niu.jsonl"}
    for fresh in (False, True):
        Chat(**where).ask("Count to 3", fresh=fresh)
        forget_journals()
    journal = Journal(where["journal"])
    assert "is lost" not in repr(journal.prune(before="2999-01-01", dry_run=True))
    assert "no answer in use is lost" in repr(journal.prune())


def test_a_lost_kernel_with_no_journal_warns_of_earlier_cells(kernel):
    cell = kernel.start("%%niuchat\nWhere is order 8842? Tell the customer.")
    kernel.shows("mails and all")
    kernel.click("Reject")
    kernel.finish(cell)
