"""`forget` takes all that holds a text, nothing else, and says what it left."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest

from niu_jupyter import Chat, ConfigError, Journal, UsageError
from niu_jupyter.cli import main
from niu_jupyter.journal.store import file as journal_file
from niu_jupyter.journal.store.claims import Claims
from niu_jupyter.journal.store.words import Sought
from tests.support import agui
from tests.support.waiting import TIMEOUT, finished, next_action


@pytest.fixture
def ask(server, connect, path):
    """Records one turn of a new chat, in which the agent sends these events."""
    connect(protocol="'ag-ui'")

    def ask(prompt="Hello", *events, **options):
        runs = [b"".join(events) + agui.DONE, agui.say("Done", "n") + agui.DONE]
        server.on("POST /", *(lambda request, run=run: request.stream(run) for run in runs))
        return Chat(journal=path).ask(prompt, **options)

    return ask


@pytest.mark.parametrize(
    ("sought", "text", "counts"),
    [
        ("Ann", "Hannah and Anna", (0, 2)),
        ("Ann", "ANN's, ann@x.org and ann_oz.pdf", (3, 0)),
        ("Ken", "broken", (0, 1)),
        ("Jose", "Jose\u0301", (0, 0)),
        ("8842", "88420 and #8842.", (1, 1)),
        ("Ann", json.dumps(json.dumps("Dear\nAnn")), (1, 0)),
        ('Ann "A" Oz', '7,"Ann ""A"" Oz"', (1, 0)),
        ("Ann Oz", "Ann\u00a0Oz, Ann\r\nOz, Ann%20Oz", (3, 0)),
        ("O'Neil-Oz", "O\u2019Neil\u2011Oz", (1, 0)),
        ("O\u2019Neil", "O'Neil", (1, 0)),
        ("O'Neil", "O&#39;Neil and O\\'Neil", (2, 0)),
        ("Zo\u00eb", json.dumps("Zo\u00eb"), (1, 0)),
        ("\u738b\u82b3", "\u8bf7\u738b\u82b3\u6765", (1, 0)),
        ("Ann", "\u8bf7Ann\u6765", (1, 0)),
        ("\u0930\u093e\u092e", "\u0930\u093e\u092e\u093e", (0, 1)),
    ],
)
def test_whole_and_partial_matches(sought, text, counts):
    assert Sought(sought).count([text]) == counts


def test_the_report_says_where_and_what_is_left_but_not_the_text(ask, path):
    ask("Write to Ann")
    ask("Who?", agui.call("find") + agui.RESULT.replace(b'"ok"', b'"ANN"'))
    ask("Write to Hannah")
    assert repr(Journal(path).forget("Ann")).splitlines() == [
        "Removed 2 turns.",
        "  Write to [forgotten]",
        "    found in the prompt",
        "  Who?",
        "    found in a call's result",
        "Left: 1 turn with it inside a longer word.",
    ]
    assert list(Journal(path).turns().prompt) == ["Write to Hannah"]


def test_our_own_words_and_the_reviewer_are_not_matched(ask, path, monkeypatch):
    def book(room: int): ...

    monkeypatch.setenv("JUPYTERHUB_USER", "maria")
    ask("Go", agui.call("book", room=1), tools=[book], allow="book")
    before = path.read_bytes()
    for word in ("Book", "allow", "Calling", "local", "notebook", "assistant", "tool", "True"):
        assert Journal(path).forget(word).prompts == [], word
    assert "Left: 1 turn with it as who decided." in repr(Journal(path).forget("maria"))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "line",
    [
        b'{"niu":1,"turn":"x","events":[{"event":"end","text":"Ann O',
        b'{"niu":1,"turn":"x","events":[{"event":"end","status":"completed","text":"Ann Oz"}]}\n',
        b'{"niu":1,"turn":"ID","events":[{"event":"end","status":"completed","text":"Ann Oz"}]}\n',
        b'{"niu":1,"turn":"ID","request":{"prompt":"Ann Oz"}}\n',
    ],
    ids=["torn", "no first line", "after the end", "a second first line"],
)
def test_a_line_that_readers_pass_over_goes_too(ask, path, line):
    ask()
    turn_id = json.loads(path.read_text().splitlines()[0])["turn"]
    path.write_bytes(path.read_bytes() + line.replace(b"ID", turn_id.encode()))
    assert "Removed 1 torn or unused line too." in repr(Journal(path).forget("Ann Oz"))
    assert ("Ann" in path.read_text(), len(Journal(path).turns())) == (False, 1)


def test_a_file_that_cannot_be_searched_does_not_pass_as_clean(ask, path, capsys):
    (scan := path.with_name("scan.pdf")).write_bytes(b"%PDF-1.4 x")
    ask("Read it", files=scan)
    ask("Hello")
    with pytest.raises(SystemExit, match="1"):
        main(["journal", "forget", str(path), "Ann"])
    assert "Not known to be clean: 1 turn" in capsys.readouterr().out
    main(["journal", "forget", str(path), "Ann", "--unsearchable"])
    assert list(Journal(path).turns().prompt) == ["Hello"]


def test_a_process_with_another_temporary_folder_sees_a_running_turn(ask, path, stock, tmp_path):
    turn = ask("Ann", agui.call("stock", item="x"), tools=[stock], wait=False)
    action = next_action(turn)
    (other := tmp_path / "other").mkdir()
    command = [sys.executable, "-c", "from niu_jupyter.cli import main; main()"]
    ended = subprocess.run(
        [*command, "journal", "forget", path, "Ann"],
        env={**os.environ, "TMPDIR": str(other)},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    assert "is running" in ended.stderr
    action.reject()
    finished(turn)
    assert not list(path.parent.glob(".*.claims"))


def test_a_turn_that_was_forgotten_while_it_ran_writes_no_more(ask, path, stock, monkeypatch):
    turn = ask("Go", agui.call("stock", item="Ann"), tools=[stock], wait=False)
    action = next_action(turn)
    with pytest.raises(UsageError, match="is running"):
        Journal(path).forget("Ann")
    monkeypatch.setattr(Claims, "is_claimed", lambda *_: False)  # as from another machine
    Journal(path).forget("Ann")
    action.approve()
    assert (finished(turn).status, "Ann" in path.read_text()) == ("completed", False)


@pytest.fixture
def stock():
    def stock(item: str):
        return 4

    return stock


def test_a_rewrite_keeps_the_owner_the_group_and_the_mode(ask, path):
    ask("Ann")
    owner, group = (4321, 4322) if os.getuid() == 0 else (os.getuid(), max(os.getgroups() or [-1]))
    os.chown(path, owner, group)
    path.chmod(0o660)
    before = path.stat()
    Journal(path).forget("Ann")
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (owner, before.st_gid, before.st_mode)


def test_a_rewrite_that_would_lock_the_group_out_is_refused(ask, path, monkeypatch):
    ask("Ann")
    groups = [4322] if os.getuid() == 0 else set(os.getgroups()) - {os.getgid()}
    if not groups:
        pytest.skip("this user has only one group")
    os.chown(path, -1, max(groups))
    path.chmod(0o660)
    monkeypatch.setattr(journal_file, "share_like", lambda *_: None)  # as for a user outside it
    with pytest.raises(ConfigError, match="would lose access"):
        Journal(path).forget("Ann")
    assert len(Journal(path).turns()) == 1


@pytest.mark.parametrize(("result", "cell"), [("-12.5", "-12.5"), ("-1+2", "'-1+2")])
def test_calls_writes_a_number_as_a_number_and_can_mark_its_encoding(
    ask, path, capfdbinary, result, cell
):
    ask("Zo\u00eb", agui.call("find") + agui.RESULT.replace(b"ok", result.encode()))
    command = [sys.executable, "-c", "from niu_jupyter.cli import main; main()"]
    capfdbinary.readouterr()
    subprocess.run([*command, "journal", "calls", path, "--bom"], timeout=TIMEOUT, check=True)
    written = capfdbinary.readouterr().out
    (row,) = csv.DictReader(io.StringIO(written.decode("utf-8-sig")))
    assert (written[:3], row["prompt"], row["result"]) == (b"\xef\xbb\xbf", "Zo\u00eb", cell)
