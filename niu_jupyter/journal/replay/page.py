"""Learns which cell stands above which, since a kernel cannot see the notebook.

- Cells that were queued together, as by Run All, stand in that order.
- A cell that is run alone keeps the place that this kernel or the journal knows for it.
- A new cell that is run alone stands below the one that ran last.
- Naming the journal again starts from the top.

Where there are no cell ids, as in a script, all turns belong to one endless visit.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ...core.turn.request import Request
from ..store.entries import Entries, Entry, RequestKey


@dataclass(frozen=True)
class CellRun:
    id: str  # "" where the front end sends none
    execution: str
    burst: object  # the same for cells that were queued together
    is_one_of_many: Callable[[], bool] = bool  # whether its burst has any other cell


@dataclass(eq=False)
class Slot:
    """One turn's place in a chat. A retry, or another process's entry, may take it over."""

    entry: Entry
    above: "Slot | None" = None
    repair: "Slot | None" = None  # the turn that the client added right below it
    is_over: bool = False
    is_off_chain: bool = False  # it is shown only because nothing could be asked


@dataclass(eq=False)
class Visit:
    """One execution of a cell, and the turns that it has had."""

    cell: str = ""
    execution: str = ""
    parent: str | None = None  # the cell above
    above: list["Visit"] = field(default_factory=list)  # nearest first
    in_page_order: bool = False
    used: dict[str, str] = field(default_factory=dict)  # each entry, and the execution that used it
    tips: WeakKeyDictionary[object, Slot] = field(default_factory=WeakKeyDictionary)  # by chat
    # For each chat, the cell whose turn came before this cell's first.
    follows: WeakKeyDictionary[object, str | None] = field(default_factory=WeakKeyDictionary)
    magic_chats: dict[object, Any] = field(default_factory=dict)  # by server
    seed: Slot | None = None  # for a cell that only the journal knows: its last turn
    free: dict[object, tuple[deque[Entry], int]] = field(default_factory=dict)  # see matching

    def has_used(self, entry: Entry) -> bool:
        return entry.id in self.used or any(entry.id in visit.used for visit in self.above)


class Page:
    def __init__(self) -> None:
        self.requests: dict[str, Request] = {}  # by entry, where the journal cannot rebuild them
        self.last_shown: dict[object, str] = {}  # an entry, by server
        self.earlier_chats: dict[object, Any] = {}  # by server: begun before the journal was named
        self._cells: dict[str, Visit] = {}
        self._latest: WeakKeyDictionary[object, tuple[str, Slot]] = WeakKeyDictionary()  # by chat
        self._last: str | None = None  # the cell that ran last
        self._burst: object = None
        self._has_a_top = False  # a known cell names the journal, and Run All would include it
        self._trusts_journal = True
        self._was_named = False
        self._batch_token: object = None
        self._start_loose()

    def start_from(self, cell: CellRun | None) -> None:
        """This cell has named the journal."""
        if not (cell and cell.burst == self._burst):
            if self._was_named:
                self._cells.clear()
                self._trusts_journal = False
                self._start_loose()
            self._last = None
        self._was_named = True
        self._has_a_top = bool(cell and cell.id)
        self._burst = cell and cell.burst

    def enter(self, cell: CellRun | None, entries: Entries | None = None) -> Visit:
        """Return the visit of the running cell. `entries` may know its place."""
        if not (cell and cell.id):
            self._burst = cell and cell.burst
            return self._loose
        known = self._cells.get(cell.id)
        if known and known.execution == cell.execution:
            return known
        visit = Visit(cell.id, cell.execution, in_page_order=cell.burst == self._burst)
        if visit.in_page_order:
            visit.parent = self._last
        elif not self._has_a_top and cell.is_one_of_many():
            visit.in_page_order = True
        elif known and not known.seed:
            visit.parent = known.parent
            visit.follows = known.follows
        elif entries and self._trusts_journal and cell.id in entries.newest_of_cell:
            visit.parent = self._parent_in_journal(cell.id, entries)
        else:
            visit.parent = self._last
        self._put(visit)
        self._last = cell.id
        self._burst = cell.burst
        return visit

    def enter_batch(self, visit: Visit, token: object) -> Visit:
        """With no cell ids, the next execution's batch may use the last one's entries again."""
        if visit is not self._loose:
            return visit
        if token != self._batch_token:
            self._batch_token = token
            visit.above = [Visit(above=[visit])]
            visit.free.clear()
        return visit.above[0]

    def magic_chat(self, visit: Visit, server: object) -> Any:
        """Return the chat of the nearest magic at or above this cell, or None."""
        held = (each.magic_chats.get(server) for each in (visit, *visit.above))
        return next(filter(None, held), self.earlier_chats.get(server))

    def knows(self, chat: object) -> bool:
        return chat in self._latest

    def tip(self, visit: Visit, chat: object, by_place: bool) -> Slot | None:
        """Return the turn above this cell's next one in the chat.

        A magic's chat goes `by_place` on the page. A chat in a variable goes on where it was.
        """
        if slot := visit.tips.get(chat):
            return slot
        latest_cell, latest = self._latest.get(chat, (None, None))
        if not visit.cell:
            return latest
        if by_place or visit.in_page_order:
            holder = next((v for v in visit.above if chat in v.tips or (by_place and v.seed)), None)
            visit.follows[chat] = holder.cell if holder else None
        else:
            cell = visit.follows.setdefault(
                chat, None if latest_cell == visit.cell else latest_cell
            )
            if cell is not None and cell == latest_cell:
                return latest
            holder = self._cells.get(cell or "")
        return holder.tips.get(chat, holder.seed) if holder else None

    def add(self, visit: Visit, chat: object, slot: Slot) -> None:
        self._latest[chat] = visit.cell, slot
        if visit.cell:
            visit.tips[chat] = slot

    def visits(self) -> Iterator[Visit]:
        yield from (self._loose, *self._loose.above, *self._cells.values())

    def _start_loose(self) -> None:
        self._loose = Visit()
        self._batch_token = None
        # With no cell ids: the entries that a call with fresh=True would take the place of.
        self.stale: defaultdict[tuple[object, RequestKey], deque[Entry]] = defaultdict(deque)

    def _put(self, visit: Visit) -> None:
        if (known := self._cells.get(visit.cell)) and known.parent != visit.parent:
            for other in self._cells.values():  # it has moved, and those below it have not
                if other.parent == visit.cell:
                    other.parent = known.parent
        seen = {visit.cell}
        cell = visit.parent
        while cell in self._cells and cell not in seen:
            seen.add(cell)
            visit.above.append(self._cells[cell])
            cell = self._cells[cell].parent
        if known:
            known.above = []  # or each execution would keep all earlier ones alive
        self._cells[visit.cell] = visit

    def _parent_in_journal(self, cell: str, entries: Entries) -> str | None:
        chain = list(entries.upwards(entries.newest_of_cell[cell]))
        if any(entry.is_stub for entry in chain):
            return None
        if not (above := next((entry for entry in chain if entry.cell != cell), None)):
            return None
        parent = above.cell or above.id
        if parent not in self._cells:
            used = dict.fromkeys((entry.id for entry in entries.upwards(above)), "")
            self._cells[parent] = Visit(parent, used=used, seed=Slot(above, is_over=True))
        return parent
