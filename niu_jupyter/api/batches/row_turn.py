"""The public face of a batch's row."""

from ...core.turn.record import TurnRecord
from ...engine.batches.row import Row
from ...engine.conversation import Attempt
from ..chat import Chat
from ..handles import chat_of
from ..options.destination import Destination
from ..turn import Turn


class RowTurn(Turn):
    """A turn that follows its row from try to try, and makes its `Chat` when asked for it."""

    def __init__(self, row: Row, destination: Destination) -> None:
        self._row = row
        self._destination = destination
        self._chat = None
        self._is_typed = bool(row.planned.options.shape)

    @property
    def _inner(self) -> Attempt:  # type: ignore[override]
        return self._row.attempt

    @property
    def _record(self) -> TurnRecord:
        return self._row.planned.record

    @property
    def chat(self) -> Chat:
        self._chat = self._chat or chat_of(Chat, self._destination, self._row.conversation)
        return self._chat


def row_of(turn: Turn) -> Row | None:
    """Return the row behind a turn, or None if it is from a pickle."""
    row: Row | None = getattr(turn, "_row", None)
    return row
