"""Cuts a turn into the blocks that stand below each other, live and saved alike."""

from dataclasses import dataclass, field

from ...core.calls.actions import TOOL
from ...core.turn.order import Place
from ...core.turn.state import Asking, TurnState


@dataclass(frozen=True)
class Text:
    """A stretch of the answer that something follows."""

    start: int
    end: int


@dataclass(eq=False)
class Work:
    """Steps and asks with no text between them. A plan or a question is the last of its block."""

    steps: list[int] = field(default_factory=list)
    askings: list[Asking] = field(default_factory=list)

    @property
    def is_closed(self) -> bool:
        return bool(self.askings) and self.askings[-1].ask.kind != TOOL


Block = Text | Work | Place  # a place stands for its code or its picture


class Blocks:
    """The blocks of one turn so far. The rest of the answer, from `rest` on, follows them."""

    def __init__(self) -> None:
        self.all: list[Block] = []
        self.rest = 0
        self._read = 0

    def catch_up(self, state: TurnState) -> list[Block]:
        """Take in what has happened since the last call, and return the new blocks."""
        known = len(self.all)
        places = state.order[self._read :]
        self._read += len(places)
        askings = list(state.askings.values()) if places else []
        for place in places:
            if place.at > self.rest:
                self.all.append(Text(self.rest, place.at))
                self.rest = place.at
            if place.kind == "step":
                self._open_work().steps.append(place.index)
            elif place.kind == "ask":
                self._open_work().askings.append(askings[place.index])
            else:
                self.all.append(place)
        return self.all[known:]

    def _open_work(self) -> Work:
        last = self.all[-1] if self.all else None
        if not isinstance(last, Work) or last.is_closed:
            self.all.append(last := Work())
        return last
