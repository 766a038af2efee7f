"""Builds the text to send from what was typed, and from what it names in the kernel."""

import re
from collections.abc import Mapping
from typing import Any

from ...api.turn import Turn, state_of
from ...core.digests import digest_of, digest_of_meaning
from ...core.errors import UsageError
from ...core.text import fenced
from ...core.turn.request import Attachment
from ...data.expressions import expand
from ...data.values import ValueWriter
from ..flags import EXPRESSIONS, Flags
from .cells import REMEMBERED, Cell, Recorder
from .running_turns import attribute, require_whole


class Prompt:
    """The builder of one prompt. It also collects the pictures to attach to it."""

    def __init__(self, variables: Mapping[str, Any], recorder: Recorder, budget: int) -> None:
        self._variables = variables
        self._recorder = recorder
        self._writer = ValueWriter(budget)
        self.pictures: list[Attachment] = []
        self.values: dict[str, str] = {}  # a digest of each {{ }}, as it was filled in

    @property
    def shortened(self) -> dict[str, str]:
        """For each shortened value, a note on which part of it the prompt holds."""
        return self._writer.shortened

    def build(self, typed: str, flags: Flags, about: Cell | None = None) -> str:
        """Return the prompt: the typed text with {{ }} filled in, then any cells that it quotes.

        Those are the cells that `--cells` asks for, and the failed cell `about`.
        """
        if not typed.strip():
            raise UsageError("The prompt is empty. Write what to ask under %%niuchat.")
        if "--raw" not in flags:
            typed = expand(typed, self._variables, self._write, attribute)
        parts = [typed]
        cells = [cell for cell in self._last_cells(flags.get("--cells", "0")) if cell is not about]
        if cells:
            parts.append("The last cells that ran, oldest first:")
        parts += [self._cell(f"cell {number}", cell) for number, cell in enumerate(cells, 1)]
        if about:
            parts += ["The cell that failed:", self._cell("the cell", about)]
        return "\n\n".join(parts)

    def _write(self, name: str, value: Any) -> str:
        require_whole(value)
        try:
            written = self._writer.write(name, value)
            self.values[digest_of(name)] = digest_of_meaning(self._meaning(name, written))
            return written
        except UsageError:
            from ...api.options.attachments import of_picture

            if isinstance(value, list | tuple | dict) or not (picture := of_picture(name, value)):
                raise
        if picture not in self.pictures:
            self.pictures.append(picture)
        return f"`{name}` (attached picture {self.pictures.index(picture) + 1})"

    def _meaning(self, name: str, written: str) -> str:
        """Return what makes a value another job. A model rewords an answer, so that does not."""
        holder = self._variables.get(re.split(r"\W", name)[0])
        if isinstance(holder, Turn):
            return repr(state_of(holder).opened.request.values)
        return written

    def _last_cells(self, count: str) -> list[Cell]:
        if not count.isdecimal() or len(count) > 3 or int(count) > REMEMBERED:
            raise UsageError(f"--cells needs a number up to {REMEMBERED}.")
        cells = list(self._recorder.cells)[-int(count) :] if int(count) else []
        if int(count) and not cells:
            raise UsageError("No cell has run since %load_ext. Run the cells again first.")
        return cells

    def _cell(self, name: str, cell: Cell) -> str:
        writer = self._writer
        parts = [fenced(writer.clip(name, cell.source), "python")] if cell.source else []
        if cell.output.strip():
            parts += ["Its output:", fenced(writer.clip(f"{name}'s output", cell.output))]
        if cell.error:
            stack = writer.clip_start(f"{name}'s traceback", cell.stack)
            parts += ["It raised:", fenced(stack + writer.clip(f"{name}'s error", cell.error))]
        return "\n".join(parts)


def with_values(flags: Flags, variables: Mapping[str, Any]) -> Flags:
    """Return the flags with {{ … }} filled in. This follows parsing, so no value can add a flag."""

    def word(_: str, value: Any) -> str:
        if value is None:
            raise UsageError("It is None.")
        return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)

    def filled(given: Any) -> Any:
        if isinstance(given, list):
            return list(map(filled, given))
        return expand(given, variables, word, attribute) if isinstance(given, str) else given

    return {
        name: given.strip("{} ") if name in EXPRESSIONS else filled(given)
        for name, given in flags.items()
    }
