"""Tracks which entry now stands for a turn that was planned earlier.

A turn is planned with the entry above it, possibly before that turn has settled. The turn above may
yet be retried, be answered by another process, get a repair, or never be sent.
"""


class Links:
    """What has become of the entries that this kernel's turns were planned with."""

    def __init__(self) -> None:
        self._successors: dict[str, str] = {}
        self._repairs: dict[str, str] = {}
        self._unsent: dict[str, str] = {}  # each with the turn above it
        self._given_up: set[str] = set()

    def begin(self, entry: str, above: str, is_sent: bool) -> None:
        """Note that a turn has been planned with this entry."""
        self._successors.pop(entry, None)
        self._repairs.pop(entry, None)
        self._given_up.discard(entry)
        if is_sent:
            self._unsent.pop(entry, None)
        else:
            self._unsent[entry] = above

    def replace(self, old: str, new: str) -> None:
        """Note that entry `new` has taken the place of entry `old`."""
        if old != new:
            self._successors[old] = new

    def add_repair(self, entry: str, repair: str) -> None:
        self._repairs[entry] = repair

    def end(self, entry: str, is_sent: bool) -> None:
        """Note that a turn has ended. If it was never sent, later turns skip over it."""
        if is_sent:
            self._unsent.pop(entry, None)
        elif entry in self._unsent:
            self._given_up.add(entry)

    def last_seen(self, entry: str) -> str:
        """Return the last entry that the agent has seen, or will have, after this turn."""
        while entry:
            entry = self._newest(entry)
            for each in (self._newest(self._repairs.get(entry, "")), entry):
                if each and each not in self._given_up:
                    return each
            entry = self._unsent[entry]
        return ""

    def _newest(self, entry: str) -> str:
        while entry in self._successors:
            entry = self._successors[entry]
        return entry
