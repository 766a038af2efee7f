"""The planner as a function of values, with no engine, chat or server."""

import copy
from dataclasses import astuple, replace

import pytest

from niu_jupyter.core.chat.identity import AgentIdentity
from niu_jupyter.core.turn import codec
from niu_jupyter.core.turn.events import Ended
from niu_jupyter.journal.planning.planner import plan
from niu_jupyter.journal.planning.values import NextTry, Placement, Position, Wanted
from niu_jupyter.journal.store.entries import Entry, RequestKey
from niu_jupyter.journal.store.store import Store

AGENT = AgentIdentity("https://agent.example", "sse", "", "")
HELLO = RequestKey("Hello", "manual", "", True, "")
WANTED = Wanted((HELLO,), AGENT)
# The status of the one entry "a", where the turn stands, what it wants, and the action.
CASES = [
    ("completed", Position(), WANTED, "play"),
    ("", Position(running={"a"}), WANTED, "wait"),
    ("", Position(), WANTED, "look_up"),
    ("deferred", Position(), replace(WANTED, attended=True), "resume"),
    ("deferred", Position(), WANTED, "play"),
    ("completed", Position(), replace(WANTED, fresh=True), "ask"),
    ("completed", Position(above="a"), WANTED, "ask"),
    ("completed", Position(), Wanted((HELLO._replace(prompt="Bye"),), AGENT), "ask"),
    ("completed", Position(), Wanted((HELLO,), AGENT._replace(agent="other")), "ask"),
]


@pytest.fixture
def journal(path):
    """Writes a sent "Hello" for each id and status, each in a chat of its own."""

    def write(**statuses):
        store = Store(path)
        with store.file.locked() as append:
            for name, status in statuses.items():
                entry = Entry(name, "2026-01-02T03:04:05+00:00", AGENT, HELLO, name, chat=name)
                end = [codec.encode(Ended(status))] if status else []
                append(entry.first_line())
                append({"turn": name, "events": [{"event": "sent"}, *end]})
        return Store(path).read()

    return write


@pytest.mark.parametrize(("status", "position", "wanted", "action"), CASES)
def test_each_action(journal, status, position, wanted, action):
    planned = plan(journal(a=status), position, wanted)
    assert (planned.action, planned.entry.id) == (action, "" if planned.is_new else "a")


def test_a_resumed_turn_replaces_the_deferred_one_in_its_chat(journal):
    planned = plan(journal(a="deferred"), Position(), replace(WANTED, attended=True))
    assert (planned.entry.replaces, planned.placement) == ("a", Placement("a"))


def test_an_entry_answers_once(journal):
    entries = journal(a="completed", b="completed")
    plans = [plan(entries, Position(used_above=used), WANTED) for used in ([], ["a"], ["a", "b"])]
    assert [(each.action, each.entry.id) for each in plans] == [
        ("play", "a"),
        ("play", "b"),
        ("ask", ""),
    ]


def test_under_the_lock_a_quicker_process_wins(journal):
    claiming = replace(WANTED, next_try=NextTry(may_match=True), is_claiming=True)
    assert plan(journal(a=""), Position(running={"a"}), claiming).action == "wait"


@pytest.mark.parametrize(("status", "position", "wanted", "action"), CASES)
def test_planning_changes_nothing(journal, path, status, position, wanted, action):
    entries = journal(a=status)

    def everything():
        files = {file.name: file.read_bytes() for file in path.parent.iterdir() if file.is_file()}
        indexes = [entries.by_place, entries.chats, entries.followers, entries.successors]
        ids = [{key: [each.id for each in index[key]] for key in index} for index in indexes]
        return files, ids, list(map(astuple, entries.in_order)), copy.deepcopy(position)

    before = everything()
    first, second = (plan(entries, position, wanted) for _ in range(2))
    assert astuple(first.entry) == astuple(second.entry)  # entries compare by identity
    assert first == replace(second, entry=first.entry)
    assert everything() == before
