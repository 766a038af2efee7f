"""Streams a turn with print()."""

from ...core.text import printable, visible
from ...core.turn.state import TurnState
from ...view import code, plain
from ...view.language import say
from ...view.words import notices


class Transcript:
    """A turn printed as it streams. It only ever appends, since printed text cannot be changed."""

    def __init__(self, state: TurnState) -> None:
        self._state = state
        self._fragments = state.fragments
        self._written = 0
        self._changes = 0
        self._images = 0
        self._said: set[object] = set()
        self._mid_line = False

    def catch_up(self) -> None:
        """Print the finished steps, text, pictures and notices that are new since the last call."""
        state = self._state
        changes = state.steps.changes[self._changes :]
        self._changes += len(changes)
        for index in dict.fromkeys(changes):
            if (row := state.steps.rows[index]).finished:
                self._line_once(index, plain.step(row, False, plain.is_timed(state)))
        for run in state.code_runs:
            if run.outputs:
                self._line_once(run.id, code.text(run))
        self._text()
        for picture in state.images[self._images :]:
            self._images += 1
            self._line_once(picture, plain.image(picture))
        for notice in map(notices.worded, list(state.notices.values())):
            self._line_once(notice, visible(notice))

    def finish(self) -> None:
        self.catch_up()
        self._line_once("closing", plain.closing(self._state))

    def end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _text(self) -> None:
        fragments = self._state.fragments
        fresh = fragments[self._written if fragments is self._fragments else 0 :]
        text = "".join(fresh)
        if fragments is not self._fragments:
            shown = "".join(self._fragments[: self._written])
            if not text.startswith(shown):
                self.end_line()
                self._write(say("[The answer was rewritten.]") + "\n")
                shown = ""
            text = text[len(shown) :]
            self._fragments = fragments
            self._written = 0
        self._written += len(fresh)
        self._write(printable(text.replace("\r", "")))

    def _line_once(self, topic: object, line: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.end_line()
            self._write(line + "\n")

    def _write(self, text: str) -> None:
        if text:
            print(text, end="", flush=True)
            self._mid_line = not text.endswith("\n")
