"""Remembers what this kernel has run under one journal, and gives each turn its position.

A kernel cannot see the notebook, so the order of the cells is learnt:

- Cells that were queued together, as by Run All, stand in that order.
- A cell that is run alone keeps the place that this kernel or the journal knows for it.
- A new cell that is run alone stands below the one that ran last.
- Naming the journal again starts from the top.

Where there are no cell ids, as in a script, all turns belong to one endless cell.
"""

import os
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ...core.turn.request import Request
from ...journal.opened import OpenJournal
from ...journal.planning.values import Position
from ...journal.store.entries import Entries
from ..turn.options import CellRun
from .links import Links


@dataclass(eq=False)
class CellTurns:
    """The turns of one execution of a cell."""

    cell: str = ""
    execution: str = ""
    is_in_page_order: bool = False  # it was queued right behind the cell above
    used: dict[str, str] = field(default_factory=dict)  # each entry, and the execution that used it
    last_by_chat: WeakKeyDictionary[object, str] = field(default_factory=WeakKeyDictionary)
    # For each chat in a variable: the cell whose turn came before this cell's first.
    follows: WeakKeyDictionary[object, str | None] = field(default_factory=WeakKeyDictionary)
    magic_chats: dict[object, Any] = field(default_factory=dict)  # by server
    recorded_last: str = ""  # for a cell that only the journal knows: its last entry
    cursors: dict[object, int] = field(default_factory=dict)
    above: list["CellTurns"] = field(default_factory=list)  # nearest first


class NotebookPass:
    """One way through a notebook or a script, in which each entry answers once."""

    def __init__(self) -> None:
        self.links = Links()
        self.runs: dict[str, Any] = {}  # the run that is writing each entry
        self.requests: dict[str, Request] = {}  # by entry, where the journal cannot rebuild them
        self.earlier_chats: dict[object, Any] = {}  # by server: begun before the journal was named
        self.played: set[str] = set()  # the entries that have answered a turn
        self.asked = 0
        self._cells: list[CellTurns] = []  # from the top down
        self._last: CellTurns | None = None  # the cell that ran last
        self._latest: WeakKeyDictionary[object, tuple[str, str]] = WeakKeyDictionary()
        self._last_by_server: dict[object, str] = {}
        self._burst: object = None
        self._has_a_top = False  # a known cell names the journal, and Run All would include it
        self._trusts_journal = True
        self._was_named = False
        self._start_without_ids()

    def start_from(self, cell: CellRun | None) -> None:
        """Restart from the top of the notebook, because this cell has named the journal."""
        if not (cell and cell.burst == self._burst):
            if self._was_named:
                self._cells.clear()
                self._trusts_journal = False
                self._start_without_ids()
            self._last = None
        self._was_named = True
        self._has_a_top = bool(cell and cell.id)
        self._burst = cell and cell.burst

    def enter(
        self, cell: CellRun | None, batch: object = None, entries: Entries | None = None
    ) -> CellTurns:
        """Return the turns of the running cell, and place the cell if this execution is new.

        The module's docstring has the rules. `entries` may know the place of a cell that this
        kernel has not run.
        """
        if not (cell and cell.id):
            self._burst = cell and cell.burst
            return self._batch_without_ids(batch) if batch else self._without_ids
        known = self._find(cell.id)
        if known and known.execution == cell.execution:
            return known
        own = CellTurns(cell.id, cell.execution, cell.burst == self._burst)
        below = self._last
        if own.is_in_page_order:
            pass
        elif not self._has_a_top and cell.is_one_of_many():
            own.is_in_page_order = True
            below = None
        elif known and not known.recorded_last:
            own.follows = known.follows
            below = known
        elif entries and self._trusts_journal and cell.id in entries.newest_of_cell:
            below = self._above_in_journal(cell.id, entries)
        self._cells.insert(self._cells.index(below) + 1 if below in self._cells else 0, own)
        if known:
            self._cells.remove(known)
            known.above = []  # or each execution would keep all earlier ones alive
        own.above = self._cells[: self._cells.index(own)][::-1]
        self._last = own
        self._burst = cell.burst
        return own

    def magic_chat(self, here: CellTurns, server: object) -> Any:
        """Return the chat of the nearest magic at or above this cell, or None."""
        held = (each.magic_chats.get(server) for each in (here, *here.above))
        return next(filter(None, held), self.earlier_chats.get(server))

    def knows(self, chat: object) -> bool:
        """Return whether the chat has had a turn in this pass."""
        return chat in self._latest

    def turn_above(self, here: CellTurns, chat: object, is_magic: bool) -> str:
        """Return the entry of the turn above this cell's next one in the chat, or "".

        A magic's chat goes by its place on the page. A chat in a variable goes on where it was.
        """
        if own := here.last_by_chat.get(chat):
            return own
        latest_cell, latest = self._latest.get(chat, (None, ""))
        if not here.cell:
            return latest
        if is_magic or here.is_in_page_order:
            holders = (
                each
                for each in here.above
                if chat in each.last_by_chat or (is_magic and each.recorded_last)
            )
            holder = next(holders, None)
            here.follows[chat] = holder.cell if holder else None
        else:
            cell = here.follows.setdefault(chat, None if latest_cell == here.cell else latest_cell)
            if cell is not None and cell == latest_cell:
                return latest
            holder = self._find(cell or "")
        return holder.last_by_chat.get(chat, holder.recorded_last) if holder else ""

    def position(self, here: CellTurns, execution: str, above: str, running: Any) -> Position:
        """Return the planner's `Position` for a turn of this cell that follows entry `above`."""
        return Position(
            cell=here.cell,
            execution=execution,
            above=above,
            used_above=ChainMap(*(each.used for each in here.above)),
            used_here=here.used,
            replaceable=() if here.cell else self._replaceable,
            running=running,
            cursors=here.cursors,
        )

    def ran_last(self, server: object) -> str:
        """Return the entry of the last turn on that server."""
        return self._last_by_server.get(server, "")

    def add(
        self, here: CellTurns, chat: object, server: object, entry: str, is_replaceable: bool
    ) -> None:
        """Make this entry the last turn of its cell, its chat and its server."""
        self._latest[chat] = here.cell, entry
        self._last_by_server[server] = entry
        if here.cell:
            here.last_by_chat[chat] = entry
        elif is_replaceable:
            self._replaceable.add(entry)

    def used(self) -> Iterator[str]:
        """Yield the entries that answer the cells as they stand."""
        for each in (self._without_ids, *self._without_ids.above, *self._cells):
            yield from each.used

    def _find(self, cell: str) -> CellTurns | None:
        return next((each for each in self._cells if each.cell == cell), None)

    def _start_without_ids(self) -> None:
        self._without_ids = CellTurns()
        self._batch: object = None
        self._replaceable: set[str] = set()

    def _batch_without_ids(self, batch: object) -> CellTurns:
        """Return a batch's turns. The next execution's batch may use the same entries again."""
        others = self._without_ids
        if batch != self._batch:
            self._batch = batch
            others.above = [CellTurns(above=[others])]
            others.cursors.clear()
        return others.above[0]

    def _above_in_journal(self, cell: str, entries: Entries) -> CellTurns | None:
        """Return the cell that the journal shows above this one, and add it if it is unknown."""
        chain = list(entries.upwards(entries.newest_of_cell[cell]))
        above = next((entry for entry in chain if entry.cell != cell), None)
        if not above or any(entry.is_stub for entry in chain):
            return None
        if not (known := self._find(name := above.cell or above.id)):
            used = dict.fromkeys((entry.id for entry in entries.upwards(above)), "")
            self._cells.insert(0, known := CellTurns(name, used=used, recorded_last=above.id))
        return known


_passes: WeakKeyDictionary[OpenJournal, NotebookPass] = WeakKeyDictionary()


def pass_through(journal: OpenJournal) -> NotebookPass:
    """Return this process's pass through the journal. Use it under the journal's lock."""
    return _passes.get(journal) or _passes.setdefault(journal, NotebookPass())


def _leave_the_parents_runs() -> None:
    """Forget the parent's runs in a forked child, where they do not go on."""
    for each in _passes.values():
        each.runs.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_runs)
