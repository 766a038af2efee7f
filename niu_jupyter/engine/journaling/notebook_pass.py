"""Remembers what this kernel has run under one journal, and gives each turn its position.

The order of the cells is read from the page. Where there is none, it is the order in which they
ran: naming the journal starts from the top, a cell that has run since keeps its place, and any
other stands below the one that ran last. Where there are no cell ids, as in a script, all turns
belong to one endless cell.
"""

import os
from collections import ChainMap
from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ...core.chat.cells import CellRun, PageCell
from ...core.digests import digest_of
from ...core.turn.request import REPAIR_MARK, Request
from ...journal.opened import OpenJournal
from ...journal.planning.values import CellAbove, Position
from ...journal.store.entries import Entries
from .links import Links


@dataclass(eq=False)
class CellTurns:
    """The turns that stand in one cell: those of its last execution, or else the one it shows."""

    cell: str = ""
    execution: str = ""  # "" if this kernel has not run it
    on_page: PageCell | None = None
    source_then: str = ""  # a digest of its source when its turn was asked
    used: dict[str, str] = field(default_factory=dict)  # each entry, and the execution that used it
    batches: dict[str, set[str]] = field(default_factory=dict)  # by row: all entries of its batch
    last_by_chat: WeakKeyDictionary[object, str] = field(default_factory=WeakKeyDictionary)
    # The chat of the cell's magic, as the engine and the user hold it. A lane names a server.
    magic_chats: dict[str, object] = field(default_factory=dict)
    magic_handles: dict[str, Any] = field(default_factory=dict)
    shown: str = ""  # the entry that its output names
    cursors: dict[object, int] = field(default_factory=dict)
    above: list["CellTurns"] = field(default_factory=list)  # nearest first
    others: dict[str, int] = field(default_factory=dict)  # how many turns other cells have
    page: Collection[str] = ()  # the ids of all cells, if the page could be read

    def is_below(self, cells: Collection[str]) -> bool:
        """Say whether it stands below all these cells. With no page, any other cell does."""
        above = {each.cell for each in self.above}
        return above.issuperset(cells) if self.on_page else self.cell not in cells

    def shows_a_turn_of(self, lane: str) -> bool:
        return bool(self.shown and self.on_page and lane in ("", self.on_page.lane))


class NotebookPass:
    """One way through a notebook or a script, in which each entry answers once."""

    def __init__(self) -> None:
        self.links = Links()
        self.runs: dict[str, Any] = {}  # the run that is writing each entry
        self.requests: dict[str, Request] = {}  # by entry, where the journal cannot rebuild them
        self.played: set[str] = set()  # the entries that have answered a turn
        self.ever_used: set[str] = set()  # those too that were asked, or have been replaced since
        self.asked = 0
        self._ran: dict[str, CellTurns] = {}  # by cell
        self._order: list[str] = []  # of the cells, from the top down
        self._last = ""  # the cell that ran last
        self._latest: WeakKeyDictionary[object, tuple[str, str]] = WeakKeyDictionary()  # by chat
        self.start_from_the_top()

    def start_from_the_top(self) -> None:
        """Forget the order of the cells, since the journal has been named."""
        self.earlier_chats: dict[str, Any] = {}  # by lane: begun before the journal was named
        self.unrestored: set[str] = set()  # the variables that played turns had changed
        self._order = []
        self._last = ""
        self._without_ids = CellTurns()
        self._batch: object = None
        self._replaceable: set[str] = set()

    def enter(
        self, cell: CellRun | None, entries: Entries, batch: object = None, chat: object = None
    ) -> CellTurns:
        """Return the turns of the running cell. `chat` is the one that its next turn goes to."""
        if not (cell and cell.id):
            return self._batch_without_ids(batch) if batch else self._without_ids
        known = self._ran.get(cell.id)
        if known and known.execution == cell.execution:
            return known
        if known:
            known.above = []  # or each execution would keep all earlier ones alive
        page = {each.id: each for each in cell.page or ()}
        if page:
            self._order = list(page)
        else:
            self._place_without_the_page(cell.id, known, chat)
        own = self._ran[cell.id] = CellTurns(cell.id, cell.execution, page.get(cell.id))
        own.page = set(page)
        own.source_then = digest_of(own.on_page.source) if own.on_page else ""
        standing = {
            name: self._standing_in(name, cell, page.get(name), entries) for name in self._order
        }
        own.above = [standing[name] for name in self._order[: self._order.index(cell.id)]][::-1]
        own.others = {
            name: len(each.used) for name, each in standing.items() if each.used and each is not own
        }
        self._last = cell.id
        return own

    def magic_chat(self, here: CellTurns, lane: str) -> Any:
        """Return the chat of the nearest magic at or above this cell, if this kernel has run it."""
        for each in (here, *here.above):
            if lane in each.magic_handles or each.shows_a_turn_of(lane):
                return each.magic_handles.get(lane)
        return self.earlier_chats.get(lane)

    def knows(self, chat: object) -> bool:
        """Say whether the chat has had a turn in this pass."""
        return chat in self._latest

    def turn_above(self, here: CellTurns, chat: object, lane: str | None) -> str:
        """Return the entry of the turn above this cell's next one in the chat, or "".

        With a `lane`, it is a magic's, which goes on from the nearest magic on that server.
        """
        if own := here.last_by_chat.get(chat):
            return own
        latest_cell, latest = self._latest.get(chat, ("", ""))
        if lane is None and not latest:
            return ""
        if lane is not None and not here.cell and latest not in here.used:
            return ""  # the journal has been named again since
        if not here.cell or (lane is None and not latest_cell):  # as after a turn in a chat box
            return latest
        return next((last for _, last in reversed(self._lasts(here, chat, lane)) if last), "")

    def cells_above(self, here: CellTurns, chat: object, lane: str | None) -> tuple[CellAbove, ...]:
        """Describe the cells above, for comparing the chat with the page. Empty with no page."""
        if not here.on_page or chat in here.last_by_chat or (lane is None and not self.knows(chat)):
            return ()
        cells = []
        for each, last in self._lasts(here, chat, lane):
            shown = each.on_page or PageCell(each.cell)
            is_a_magic = lane is not None and shown.asks
            source_then = each.source_then or shown.source_then
            cells.append(
                CellAbove(
                    id=each.cell,
                    turns=each.used,
                    last=self.links.last_seen(last),
                    words=shown.source.partition("\n")[2] or shown.source,
                    starts_a_chat=is_a_magic
                    and shown.starts_a_chat
                    and bool(last or not each.used),
                    lacks_its_turn=is_a_magic and not each.used,
                    is_edited=is_a_magic and bool(last) and source_then != digest_of(shown.source),
                    is_unknown=not (each.execution or shown.asks),
                )
            )
        return tuple(cells)

    def position(
        self, here: CellTurns, execution: str, above: str, running: Container[str]
    ) -> Position:
        """Return, as a value, where a turn of this cell stands below that entry."""
        return Position(
            cell=here.cell,
            execution=execution,
            above=above,
            used_above=ChainMap(*(each.used for each in here.above if each.used or not each.cell)),
            used_here=here.used,
            unrestored=self.unrestored,
            ever_used=self.ever_used,
            batches=here.batches,
            others=here.others,
            page=here.page,
            replaceable=() if here.cell else self._replaceable,
            running=running,
            cursors=here.cursors,
        )

    def add(
        self, here: CellTurns, chat: object, entry: str, lane: str | None, is_replaceable: bool
    ) -> None:
        """Make this entry the last turn of its cell and of its chat. A magic's has a `lane`."""
        self._latest[chat] = here.cell, entry
        if here.cell:
            here.last_by_chat[chat] = entry
            here.magic_chats |= {} if lane is None else {lane: chat}
        elif is_replaceable:
            self._replaceable.add(entry)

    def used(self) -> Iterator[str]:
        """Yield the entries that answer the cells as they stand."""
        cells = (self._ran[name] for name in self._order if name in self._ran)
        for each in (self._without_ids, *self._without_ids.above, *cells):
            yield from each.used

    def _lasts(
        self, here: CellTurns, chat: object, lane: str | None
    ) -> list[tuple[CellTurns, str]]:
        """Return the cells above from the top, each with its last turn in the chat, or ""."""
        lasts = []
        current = chat if lane is None else None
        for each in reversed(here.above):
            if lane is not None and each.shows_a_turn_of(lane):
                current = None
                lasts.append((each, each.shown))
                continue
            if lane is not None:
                own = each.magic_chats
                current = own.get(lane) or (not lane and next(iter(own.values()), None)) or current
            lasts.append((each, each.last_by_chat.get(current, "") if current else ""))
        return lasts

    def _place_without_the_page(self, cell: str, known: CellTurns | None, chat: object) -> None:
        order = self._order
        if cell not in order:
            order.insert(order.index(self._last) + 1 if self._last in order else 0, cell)
        # A chat that is new to this cell has come by way of its last turn, wherever that stood.
        latest_cell = self._latest.get(chat, ("", ""))[0] if chat else ""
        is_new_here = not (known and chat and chat in known.last_by_chat)
        if is_new_here and latest_cell in order[order.index(cell) + 1 :]:
            order.remove(cell)
            order.insert(order.index(latest_cell) + 1, cell)

    def _standing_in(
        self, cell: str, running: CellRun, on_page: PageCell | None, entries: Entries
    ) -> CellTurns:
        """Return what this kernel ran in a cell, or else the turn that its output names."""
        ran = self._ran.get(cell)
        last_execution = running.executions.get(cell)
        if ran and last_execution in (None, ran.execution):
            ran.on_page = on_page
            return ran
        standing = CellTurns(cell, last_execution or "", on_page)
        if on_page and not last_execution and (entry := entries.by_id.get(on_page.turn)):
            tries = entries.tries_from(entry)
            standing.shown = tries[-1].id
            repaired = [entry.above] if REPAIR_MARK in entry.key else []
            standing.used = dict.fromkeys([*repaired, *(each.id for each in tries)], "")
        return standing

    def _batch_without_ids(self, batch: object) -> CellTurns:
        """Return a batch's turns. The next execution's batch may use the same entries again."""
        others = self._without_ids
        if batch != self._batch:
            self._batch = batch
            others.above = [CellTurns(above=[others])]
            others.cursors.clear()
        return others.above[0]


_passes: WeakKeyDictionary[OpenJournal, NotebookPass] = WeakKeyDictionary()


def pass_through(journal: OpenJournal) -> NotebookPass:
    """Return this process's pass through the journal. Use it under the journal's lock."""
    return _passes.get(journal) or _passes.setdefault(journal, NotebookPass())


def _leave_the_parents_runs() -> None:
    for each in _passes.values():
        each.runs.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_runs)
