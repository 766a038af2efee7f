"""Names the things that a turn can read from the notebook, and watches a call read them."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

GONE = "gone"  # in place of the digest of what no longer exists, or is not offered to this turn
# A kind of read: one variable of the instructions. It counts where they cannot be compared whole.
PART = "part"
ANY_TURN = "(any turn)"  # the reader that stands for validators and routers
INSIDE = "\t"  # joins a reader and one of its variables, into the reader of the code inside that


class ReadName(NamedTuple):
    """What was read: a function's code, a variable's data or shape, or the instructions."""

    kind: str
    reader: str  # the tool or the node, or "deps"
    # The one that was read and those that hold its reader, or all that the instructions name.
    variables: tuple[str, ...] = ()

    @property
    def first_reader(self) -> str:
        """The reader itself, or the one through whose variables it was reached."""
        return self.reader.partition(INSIDE)[0]

    def __str__(self) -> str:
        return "|".join([self.kind, self.reader, *self.variables])


def parts_of(name: str) -> ReadName:
    """Return the parts of a name that a journal holds."""
    kind, reader, *variables = [*name.split("|"), *[""] * ("|" not in name)]
    return ReadName(kind, reader, tuple(variables))


class Reading(Protocol):
    """Notes what a turn's calls read. Any thread may use it."""

    def of_call(self, name: str, code: str | None = None) -> AbstractContextManager[None]:
        """Watch one call of the tool or node with this name. `code` is an agent's own."""
