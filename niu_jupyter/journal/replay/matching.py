"""Which entry answers a call.

An entry matches when its question is the same, and every turn that now stands above the call in its
chat was already in the entry's chat when that was recorded. An entry is used once in a pass.
Running a cell again first takes its turns, and those after them in their chats, out of the pass.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ...core.turn.identity import AgentIdentity
from ..store.entries import Entries, Entry, RequestKey

# Past this many entries with one question, the first good match is taken in place of the best.
MOST_COMPARED = 64


@dataclass(frozen=True)
class CellRun:
    id: str
    execution: str


Chain = list[tuple[Entry, CellRun | None]]  # the turns that stand in one chat, from the top


class Pass:
    """The turns that stand in this process's run of the notebook."""

    def __init__(self) -> None:
        self.standing: dict[str, Entry] = {}
        self.passing: list[Chain] = []
        self._execution: object = None  # the one that those belong to
        self._chains: WeakKeyDictionary[object, Chain] = WeakKeyDictionary()
        self._cells: dict[str, tuple[CellRun, dict[int, Chain]]] = {}  # where each cell's turns are
        self._asked: defaultdict[RequestKey, dict[str, Entry]] = defaultdict(dict)
        self._being_replaced: set[str] = set()
        self._free: defaultdict[tuple[AgentIdentity, RequestKey], dict[str, Entry]] = defaultdict(
            dict
        )
        self._by_place: defaultdict[tuple[AgentIdentity, RequestKey, str, int], list[Entry]]
        self._by_place = defaultdict(list)
        self._entries: Entries | None = None
        self._known = 0

    def chain(self, chat: object) -> Chain:
        return self._chains.setdefault(chat, [])

    def knows(self, chat: object) -> bool:
        return chat in self._chains

    def standing_for(self, question: RequestKey) -> Collection[Entry]:
        return self._asked[question].values()

    def enter(self, cell: CellRun | None) -> None:
        """Called before each of the cell's turns."""
        if cell is None or (cell.id in self._cells and self._cells[cell.id][0] == cell):
            return
        _, chains = self._cells.get(cell.id, (cell, {}))
        self._cells[cell.id] = cell, {}
        for chain in chains.values():
            own = (at for at, (_, home) in enumerate(chain) if home and home.id == cell.id)
            first = next(own, len(chain))
            while len(chain) > first:
                self._release(chain.pop()[0])

    def release_batch_entries(self, execution: object) -> None:
        """Their chats keep them, since whoever holds such a chat can still go on in it."""
        earlier = self._execution
        self._execution = execution
        while self.passing and earlier != execution:
            for entry, _ in self.passing.pop():
                self._release(entry)

    def stand(self, entry: Entry, chain: Chain, cell: CellRun | None) -> None:
        chain.append((entry, cell))
        if cell:
            self._cells[cell.id][1][id(chain)] = chain
        self._claim(entry)

    def swap(self, old: Entry, new: Entry, chain: Chain) -> None:
        """A retry stands where its turn stood."""
        for at, (entry, cell) in enumerate(chain):
            if entry.id == old.id:
                chain[at] = new, cell
                self._release(old)
                self._claim(new)

    def find(
        self,
        entries: Entries,
        servers: Iterable[AgentIdentity],
        question: RequestKey,
        chain: Chain,
        cell: CellRun | None,
        accepts: Callable[[Entry], bool],
    ) -> Entry | None:
        """Its own cell's first; then the one that stood in this place, the closest, the newest."""
        self._catch_up(entries)
        above = chain[-1][0].id if chain else ""
        nth = len(self._asked[question])
        keys = [(server, question) for server in servers if self._free.get((server, question))]

        def usable(entry: Entry) -> bool:
            taken = entry.id in self.standing or entry.id in self._being_replaced
            return not taken and entries.counts(entry) and accepts(entry)

        def is_foreign(entry: Entry) -> bool:
            return cell is not None and entry.cell != cell.id

        in_place = [e for key in keys for e in self._by_place.get((*key, above, nth), ())]
        in_place = sorted(filter(usable, reversed(in_place)), key=is_foreign)
        many = sum(len(self._free[key]) for key in keys) > MOST_COMPARED
        if in_place and (many or not is_foreign(in_place[0])):
            return in_place[0]
        if above and keys:
            others = [e for e in entries.after(above) if (e.server, e.question) in keys]
        else:
            free = [entry for key in keys for entry in self._free[key].values()]
            others = sorted(free, key=lambda entry: entry.at, reverse=True)
        return min(
            filter(usable, others),
            key=lambda entry: (is_foreign(entry), entry.above != above, entry.nth != nth),
            default=None,
        )

    def _catch_up(self, entries: Entries) -> None:
        if entries is not self._entries:
            self._entries = entries
            self._known = 0
            self._free.clear()
            self._by_place.clear()
        for entry in entries.in_order[self._known :]:
            self._by_place[entry.server, entry.question, entry.above, entry.nth].append(entry)
            if entry.id not in self.standing:
                self._free[entry.server, entry.question][entry.id] = entry
        self._known = len(entries.in_order)

    def _claim(self, entry: Entry) -> None:
        self.standing[entry.id] = entry
        self._asked[entry.question][entry.id] = entry
        self._being_replaced.add(entry.replaces)
        self._free.get((entry.server, entry.question), {}).pop(entry.id, None)

    def _release(self, entry: Entry) -> None:
        self.standing.pop(entry.id, None)
        self._asked[entry.question].pop(entry.id, None)
        self._being_replaced.discard(entry.replaces)
        if self._entries and (stored := self._entries.by_id.get(entry.id)):
            self._free[stored.server, stored.question][stored.id] = stored
