"""What goes into the planner, and what comes out."""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ...core.chat.identity import AgentIdentity
from ...core.turn.events import Notice
from ..store.entries import Entry, RequestKey

# How far the entries with one request and one chain are known to be used. Thousands of rows may
# share a prompt, and each would otherwise pass all the earlier ones again.
Cursors = Mapping[object, int]


@dataclass(frozen=True)
class CellAbove:
    """A cell that the page shows above a turn."""

    id: str
    turns: Container[str]  # all the entries that stand in it
    last: str  # its last one in the turn's chat, or ""
    words: str  # by which the user knows it
    starts_a_chat: bool = False
    lacks_its_turn: bool = False  # it is a chat cell that shows none
    is_edited: bool = False  # since its turn was asked
    is_unknown: bool = False  # it is Python that this kernel has not run, and may have had turns


@dataclass(frozen=True)
class Position:
    """Where a turn stands in its notebook or script. Entries are named by their ids."""

    cell: str = ""  # empty where there are no cell ids
    execution: str = ""  # of that cell
    above: str = ""  # the entry that it follows in its chat
    used_above: Container[str] = ()  # the entries that have answered the cells above
    used_here: Mapping[str, str] = field(default_factory=dict)  # each with its execution
    unrestored: Container[str] = ()  # the variables that played turns had changed
    ever_used: Container[str] = ()  # the entries that any turn of this process has used
    # For each row in this cell, the entries of its batch.
    batches: Mapping[str, Collection[str]] = field(default_factory=dict)
    replaceable: Container[str] = ()  # with no cell ids: those whose place `fresh` may take
    running: Container[str] = ()  # those that a live process is at work on
    cursors: Cursors = field(default_factory=dict)
    others: Mapping[str, int] = field(default_factory=dict)  # how many turns other cells have
    page: Collection[str] = ()  # the ids of all cells, where the page could be read
    cells_above: tuple[CellAbove, ...] = ()  # from the top, where the page could be read
    is_a_guess: bool = False  # it is a magic's, and the page could not be read

    def has_used(self, entry: Entry) -> bool:
        """Return whether the entry has answered a turn in this pass. Each answers only one."""
        return entry.id in self.used_here or entry.id in self.used_above


@dataclass(frozen=True)
class NextTry:
    """What is already settled about a turn that has to be asked."""

    replaces: str = ""  # the entry whose place it takes
    resumes: bool = False  # that entry was deferred, and this turn resumes it
    may_match: bool = False  # another process's answer will do, should one come first
    replays: Entry | None = None  # it is sent under that entry's key, so to the same chat


@dataclass(frozen=True)
class Wanted:
    """A request, with all else that decides which entry can answer it."""

    keys: tuple[RequestKey, ...]  # the first is the one to store
    server: AgentIdentity
    typed: str = field(default="", repr=False)  # the prompt, with only its own keys masked
    profile: str = ""
    chat: str = ""  # the chat that its conversation is in now
    is_pinned: bool = False  # the user chose that chat
    fresh: bool = False
    reads: Mapping[str, str] = field(default_factory=dict)  # each readable thing's digest now
    values: Mapping[str, str] = field(default_factory=dict)
    row: tuple[str, ...] = ()
    can_ask: bool = True
    # With no server set, any real one's entry answers, if it has this agent and profile.
    any_server: tuple[str, str] | None = None
    has_approvals: bool = True  # the agent asks before it runs a tool
    holds_history: bool = False  # the client does, so a chain is never quoted
    attended: bool = False  # a person is there to decide
    has_callback: bool = False
    allowed: frozenset[str] = frozenset()  # the tools that a rule approves
    read_only: frozenset[str] = frozenset()
    has_no_effects: bool = False
    is_unique: bool = False  # an answer will do that another turn of this pass has used
    # An earlier plan may have settled one of these two.
    chosen: Entry | None = None
    next_try: NextTry | None = None
    is_claiming: bool = False  # the file is locked, and a plan to ask will be carried out now


@dataclass(frozen=True)
class Placement:
    """The chat that a new turn goes into."""

    chat: str | None  # None starts a new one
    carries_chain: bool = False  # the new chat has to be given the turns above
    notice: Notice | None = None


@dataclass(frozen=True)
class Plan:
    """What should happen to a turn.

    - play: `entry` has ended, and is the answer.
    - wait: a live process is asking `entry`. Plan again once it is done.
    - look_up: `entry` was cut off, so its server may hold its end.
    - resume: resume the deferred entry that `entry` replaces.
    - ask: send the turn.

    For the last two, `entry` is a draft with no id, time or key, and `placement` is its chat.
    """

    action: Literal["play", "wait", "look_up", "resume", "ask"]
    entry: Entry
    above: str = ""  # the entry that it follows, which is not always the position's
    notices: tuple[Notice, ...] = ()
    placement: Placement = Placement(None)
    cursors: Cursors = field(default_factory=dict)  # to add to the next position's

    @property
    def is_new(self) -> bool:
        """Whether the plan writes a new entry, as opposed to reading one that exists."""
        return self.action in ("resume", "ask")
