"""The journal's file as disks, editors, git and other processes leave it."""

import errno
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import portalocker
import pytest

from niu_jupyter import Chat, ConfigError, NiuError
from niu_jupyter.core import limits
from niu_jupyter.journal import writer
from niu_jupyter.journal.opened import OpenJournal, forget_journals
from tests.support.scripted import KEY, START, action, completed, delta, line, shown
from tests.support.waiting import TIMEOUT, finished, next_action

resource = pytest.importorskip("resource")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "n.niu.jsonl"


@pytest.fixture
def ask(server, path):
    """Asks in a new chat, after a restart. The server answers with the prompt."""
    server.on("POST .*/stream", lambda r: r.stream(START, completed(f"{r.json['content']} ✓")))

    def ask(prompt, restart=True, **options):
        if restart:
            forget_journals()
        return Chat(base_url=server.url, api_key=KEY, journal=path).ask(prompt, **options)

    return ask


def assert_recorded(ask, *prompts):
    assert [(t.recorded, t.text) for t in map(ask, prompts)] == [(True, f"{p} ✓") for p in prompts]


@contextmanager
def room_for(size):
    """No file of this process can grow past this, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def read_only(path, monkeypatch):
    def make():
        path.parent.chmod(0o555)
        if path.exists():
            path.chmod(0o444)
        if os.geteuid() == 0:  # whom permissions do not bind
            monkeypatch.setattr(Path, "open", refusing)

    def refusing(self, mode="r", *arguments, real=Path.open, **options):
        if self == path and mode != "rb":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(self, mode, *arguments, **options)

    yield make
    path.parent.chmod(0o755)


def test_four_processes_append_at_once_and_lose_nothing(server, ask, path):
    def prompts(name):
        return [f"{name} {n} {'x' * 20_000}" for n in range(20)]

    code = (
        "import sys, niu_jupyter\n"
        "for prompt in sys.stdin.read().splitlines():\n"
        "    niu_jupyter.Chat(journal=sys.argv[1]).ask(prompt).raise_for_status()"
    )
    env = {**os.environ, "NIU_BASE_URL": server.url, "NIU_API_KEY": KEY}
    command = [sys.executable, "-c", code, path]
    others = [subprocess.Popen(command, env=env, stdin=subprocess.PIPE, text=True) for _ in "abcd"]
    for name, other in zip("abcd", others, strict=True):
        other.stdin.write("\n".join(prompts(name)))
    for other in others:
        other.stdin.close()
    assert [other.wait(TIMEOUT) for other in others] == [0] * 4
    assert len({json.loads(each)["turn"] for each in path.read_bytes().splitlines()}) == 80
    turns = [ask(prompt, restart=False) for name in "abcd" for prompt in prompts(name)]
    assert all(turn.recorded and turn.text == f"{turn.prompt} ✓" for turn in turns)


def test_a_line_that_is_completed_while_it_is_read_is_no_damage(ask, path):
    ask("One")
    whole = path.read_bytes()
    path.write_bytes(whole[:-20])
    journal = OpenJournal(path)
    parse = journal.file._parse

    def parse_as_the_rest_arrives(text, number):
        if number == 4:
            path.write_bytes(whole)
        return parse(text, number)

    journal.file._parse = parse_as_the_rest_arrives
    assert [journal.read().in_order[0].ended for _ in range(2)] == [False, True]


@pytest.mark.parametrize("room", [0, 30])
def test_a_full_disk_sends_nothing_and_then_a_retry_works(server, ask, path, room):
    ask("One")
    server.requests.clear()
    with room_for(path.stat().st_size + room):
        turn = ask("Two")
    assert (turn.error.code, server.requests) == ("journal_unwritable", [])
    assert "Make room" in shown(turn)
    assert turn.retry().text == "Two ✓"
    assert_recorded(ask, "One", "Two")


def test_a_turn_is_not_sent_unless_that_intent_is_written(server, ask, path):
    ask("One")
    first_line = len(path.read_bytes().splitlines()[0])
    with room_for(path.stat().st_size + first_line + 20):
        assert ask("Two").error.code == "journal_unwritable"
    assert len(server.posts("/stream")) == 1
    assert not ask("Two").recorded
    assert_recorded(ask, "One", "Two")


def test_a_decision_that_cannot_be_written_is_not_sent(server, ask, path):
    server.streams(START, action(), server.awaits("approve-tool"), completed("Mail ✓"))
    turn = ask("Mail", wait=False)
    card = next_action(turn)
    with room_for(path.stat().st_size + 20), pytest.raises(NiuError, match="cannot be written"):
        card.approve()
    assert not server.posts("approve-tool")
    card.reject()
    finished(turn).wait(TIMEOUT)
    assert [post.json["approved"] for post in server.posts("approve-tool")] == [False]
    assert [each.approved for each in ask("Mail").actions] == [False]
    assert not any(OpenJournal(path).read().approvals.values())


def test_a_read_only_folder_sends_nothing(server, ask, read_only):
    read_only()
    assert "cannot be written: Permission denied" in ask("One").error.message
    assert not server.requests


def test_a_read_only_journal_plays(ask, read_only):
    ask("One")
    read_only()
    assert_recorded(ask, "One")


def test_a_run_that_only_reads_leaves_the_file_as_it_was(ask, path):
    ask("One")
    path.write_bytes(before := path.read_bytes() + b'{"niu":1,"tu')
    moment = path.stat().st_mtime_ns
    assert_recorded(ask, "One")
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (before, moment)


@pytest.mark.parametrize("editor_adds", [b"", b"\r\n\n"])
def test_a_line_torn_at_any_byte_is_ignored_and_can_be_appended_to(ask, path, editor_adds):
    ask('One "\x01\\ 😀')
    lines = path.read_bytes().splitlines(keepends=True)
    later = {**json.loads(lines[0]), "turn": "later"}
    for whole, last in enumerate(lines):
        for cut in range(len(last) - 1):
            path.write_bytes(b"".join(lines[:whole]) + last[:cut] + editor_adds)
            journal = OpenJournal(path)
            assert sum(1 + len(entry.lines) for entry in journal.read().in_order) == whole
            with journal.file.locked() as append:
                append(later)
            for reader in (journal, OpenJournal(path)):
                assert sum(1 + len(entry.lines) for entry in reader.read().in_order) == whole + 1


@pytest.mark.parametrize("at", [1, 4], ids=["inside", "last"])
@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (b"<<<<<<< HEAD", "conflict marker"),
        (b"=======", "conflict marker"),
        (b"name,total", "not one JSON record"),
        (b'{"niu":1,"turn":"\xff"}', "not one JSON record"),
        (b'{"niu":1,"turn":a","events":[]}', "not one JSON record"),
        (b'{"niu":1}{"niu":1}', "not one JSON record"),
        (b'{"niu":1,"a":' + b"[" * 100_000, "not one JSON record"),
        (b"[1]", "not a journal's line"),
        (b'{"niu":1,"events":[]}', "not a whole record"),
        (b'{"niu":3}', "format 3.*Upgrade niu_jupyter"),
    ],
    ids=lambda value: value[:30],
)
def test_damage_names_its_line_and_removing_it_mends_it(server, ask, path, at, damage, says):
    ask("One")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(damaged := b"".join([*lines[:at], damage + b"\n", *lines[at:]]))
    for restart in (True, False):
        with pytest.raises(ConfigError, match=f"line {at + 1}: .*{says}"):
            ask("Two", restart)
    assert (path.read_bytes(), len(server.posts("/stream"))) == (damaged, 1)
    path.write_bytes(b"".join(lines))
    assert ask("One", restart=False).recorded


def test_a_line_cut_short_inside_the_file_is_damage(ask, path):
    ask("One")
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([lines[0], lines[1][:30], *lines[2:]]))
    with pytest.raises(ConfigError, match="line 2: It is cut short"):
        ask("One")


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
        lambda data: data.rstrip(),
        lambda data: data + data,
    ],
    ids=["crlf", "bom", "blank lines", "no final newline", "twice"],
)
def test_what_editors_leave_reads_as_clean_and_can_be_appended_to(ask, path, saved):
    ask("One")
    path.write_bytes(saved(path.read_bytes()))
    assert not ask("Two").recorded
    assert_recorded(ask, "One", "Two")
    assert len(OpenJournal(path).read().in_order) == 2


@pytest.fixture
def git(path):
    def git(*arguments, check=True):
        who = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *who, *arguments]
        subprocess.run(command, cwd=path.parent, env=env, check=check, timeout=TIMEOUT)

    git("init", "-b", "main")
    return git


@pytest.mark.parametrize("union", [False, True])
def test_both_sides_of_a_merge_are_recorded(ask, path, git, union):
    if union:
        path.with_name(".gitattributes").write_text("*.niu.jsonl merge=union\n")
    ask("Base")
    git("add", ".")
    git("commit", "-m", "Base")
    for side in ("theirs", "ours"):
        git("checkout", "-b", side, "main")
        ask(side)
        git("commit", "-am", side)
    git("merge", "--no-edit", "theirs", check=union)
    if not union:
        with pytest.raises(ConfigError, match="line 5: It is a conflict marker"):
            ask("Base")
        lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join(each for each in lines if each.startswith(b"{")))
    assert_recorded(ask, "Base", "ours", "theirs")


def test_a_change_of_the_same_length_far_from_the_end_is_seen(ask, path):
    ask("One")
    ask("Two")
    path.write_bytes(path.read_bytes().replace(b"One", b"Uno"))
    os.utime(path, ns=(0, 0))
    turn = ask("Uno", restart=False)
    assert (turn.recorded, turn.text) == (True, "Uno ✓")


@pytest.mark.parametrize("committed", ["before", "during", "never"])
def test_git_may_replace_the_file_under_a_running_turn(server, ask, path, git, committed):
    def commit():
        git("add", ".")
        git("commit", "-m", "So far")

    ask("One")
    if committed == "before":
        commit()
    elif committed == "during":
        server.on("POST /chats", lambda request: (commit(), request.reply({"id": "c1"})))
    server.streams(START, action(), server.awaits("approve-tool"), completed("Mail ✓"))
    turn = ask("Mail", wait=False)
    card = next_action(turn)
    git(*(("clean", "-f") if committed == "never" else ("checkout", ".")))
    card.approve()
    finished(turn).wait(TIMEOUT)
    assert_recorded(ask, "Mail")
    assert [each.approved for each in ask("Mail").actions] == [True]


def test_a_conflict_that_comes_mid_turn_holds_back_the_decision(server, ask, path):
    server.streams(START, action(), server.awaits("approve-tool"), completed("Mail ✓"))
    turn = ask("Mail", wait=False)
    card, clean = next_action(turn), path.read_bytes()
    path.write_bytes(clean + b"=======\n")
    with pytest.raises(NiuError, match="conflict marker"):
        card.approve()
    assert not server.posts("approve-tool")
    path.write_bytes(clean)
    card.approve()
    finished(turn).wait(TIMEOUT)
    assert_recorded(ask, "Mail")


@pytest.mark.parametrize("limit", ["JOURNAL_LINE_BYTES", "JOURNAL_BYTES"])
def test_past_a_limit_nothing_is_sent_written_or_read(server, ask, path, monkeypatch, limit):
    ask("x" * 3000)
    before, requests = path.read_bytes(), len(server.requests)
    monkeypatch.setattr(limits, limit, 10_000)
    assert ask("y" * 10_000).error.code == "journal_unwritable"
    monkeypatch.setattr(limits, limit, 2_000)
    with pytest.raises(ConfigError, match="past the limit of 2,000 bytes"):
        ask("One")
    assert (path.read_bytes(), len(server.requests)) == (before, requests)


def test_a_decision_is_on_the_disk_before_it_is_sent(server, ask, path, monkeypatch):
    flushed, on_disk_at_arrival, fsync = [b""], [], os.fsync

    def noting_fsync(descriptor):
        fsync(descriptor)
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            flushed.append(path.read_bytes())

    def take_decision(request):
        on_disk_at_arrival.append(flushed[-1])
        request.reply({})

    monkeypatch.setattr(os, "fsync", noting_fsync)
    server.on("POST .*/approve-tool", take_decision)
    server.streams(START, action(), server.awaits("approve-tool"), completed("Sent"))
    ask("Go", allow="gmail_send")
    assert [b'"event":"decided"' in each for each in on_disk_at_arrival] == [True]


def test_no_key_and_no_password_reaches_the_file(server, ask, path):
    fields = {"user": {"type": "string"}, "pin": {"type": "string", "format": "password"}}
    form = action(
        "elicitation", {"message": KEY, "requestedSchema": {"type": "object", "properties": fields}}
    )
    server.streams(START, form, server.awaits("/actions/"), delta(KEY), completed(KEY))
    options = {"metadata": {KEY: KEY}, "key": KEY}
    answer = {"user": f"ann {KEY}", "pin": "hunter2"}
    turn = ask(f"Use {KEY}", on_action=lambda card: card.submit(answer), **options)
    assert "pin: (not saved)" in shown(turn)
    assert "hunter2" in str(server.posts("/actions/")[0].json)
    assert "ann " in path.read_text()
    assert KEY not in path.read_text()
    assert "hunter2" not in path.read_text()
    assert ask(f"Use {KEY}", **options).recorded


def test_a_recorded_picture_has_the_text_of_the_live_one(server, path):
    server.lines(line("chat", chat={"id": "c1"}), line("image", url="/a.png"), line("done"))
    outputs = []
    for _ in range(2):
        forget_journals()
        chat = Chat(base_url=server.url, api_key=KEY, protocol="ndjson", agent="a", journal=path)
        outputs.append(shown(chat.ask("Draw")))
    assert outputs[0] == outputs[1]


def test_a_lock_holds_up_only_its_own_journal_and_not_for_ever(server, ask, path, monkeypatch):
    ask("One")
    with path.open("ab") as held:
        portalocker.lock(held, portalocker.LOCK_EX)
        waiting = ask("Two", wait=False)
        assert Chat(base_url=server.url, api_key=KEY).ask("Free").text == "Free ✓"
        assert ask("One", restart=False).status != "failed"
    assert finished(waiting).text == "Two ✓"
    monkeypatch.setattr(writer, "LOCK_SECONDS", 0)
    with path.open("ab") as held:
        portalocker.lock(held, portalocker.LOCK_EX)
        assert "locked by another process" in ask("Three").error.message
    assert "Three" not in str([post.json for post in server.posts("/stream")])


def test_a_line_whose_turn_has_no_first_line_is_passed_over(ask, path):
    ask("One")
    ask("Two")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[1:]))
    assert_recorded(ask, "Two")


def test_an_end_that_met_a_full_disk_is_written_once_there_is_room(server, ask, path):
    server.streams(START, action(), server.awaits("go-on"), completed("Mail ✓"))
    server.on("POST .*/approve-tool", lambda request: request.reply({}))
    next_action(turn := ask("Mail", wait=False)).approve()
    with room_for(path.stat().st_size):
        httpx.post(f"{server.url}/go-on")
        assert finished(turn).text == "Mail ✓"
    assert_recorded(ask, "Mail")


def test_damage_just_before_a_repair_is_named(server, ask, path):
    def damage():
        path.write_bytes(path.read_bytes() + b"=======\n")

    server.streams(START, damage, completed("no JSON"))
    turn = ask("One", schema=list[int])
    assert (turn.error.code, "conflict marker" in turn.error.message) == ("journal_damaged", True)


def test_an_address_with_the_key_in_its_path_matches(server, path):
    server.on("POST .*/chats", lambda request: request.reply({"id": "c1"}))
    server.streams(START, completed("Hi"))
    seen = []
    for _ in range(2):
        forget_journals()
        chat = Chat(base_url=f"{server.url}/{KEY}", api_key=KEY, journal=path)
        seen.append(chat.ask("Go").recorded)
    assert (seen, KEY in path.read_text()) == ([False, True], False)
