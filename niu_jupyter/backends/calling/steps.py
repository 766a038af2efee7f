"""Shows a turn's calls, reasoning, activities and sub-agents as steps."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ...core.answers.json_answer import number
from ...core.calls.steps import LOCAL, Step, ToolCall
from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.secrets import MASK, begun_key
from ...core.text import as_text
from ...core.turn.events import Event, Steps
from ...core.turn.request import CheckedCall
from .. import payloads

TEXT_GROWTH = 1.25  # a step's text is shown again when it has grown by this much
MICROSOFTS_CONFIRMATION = "confirm_changes"
_KEEPING_DIGITS = json.JSONDecoder(parse_float=number)


def without_keys(unfinished: str) -> str:
    """Mask the keys in a text, including one that the text breaks off in the middle of."""
    words: str = payloads.cleaned(unfinished)
    begun = begun_key(words)
    return words[:-begun] + MASK if begun else words


@dataclass(eq=False)
class StreamedCall:
    """One tool call as its events arrive, and what has become of it."""

    id: str
    given_id: str
    name: str
    branch: str
    is_local: bool
    pieces: list[str] = field(default_factory=list)
    checked: CheckedCall | None = None  # for a call to one of the user's functions
    edited: Any = None
    result: Any = None
    traceback: str = ""
    status: str = "running"
    answered: bool = False
    held: JsonObject | None = None  # the call as its message holds it
    result_id: str = ""  # of the tool message that answers it
    is_whole: bool = False  # its arguments have all come
    is_past: bool = False  # it is of an earlier run, so a card may have shown it
    has_placeholder: bool = False  # the server has answered for a function that only we can run
    has_text_after: bool = False
    was_asked_about: bool = False
    has_changed: bool = False  # a snapshot holds another call in its place, which no card has shown
    again: "StreamedCall | None" = None  # as the server is announcing it once more
    twins: int = 0  # how often this run has announced the very same call again

    @property
    def is_hidden(self) -> bool:
        """Whether it only asks about another call, as in Google's ADK and Microsoft's framework."""
        if self.name == MICROSOFTS_CONFIRMATION and not self.is_local:
            return not self.is_whole or "function_call_id" in (self.arguments or {})
        return self.name == "adk_request_confirmation"

    def differs_from(self, other: "StreamedCall") -> bool:
        """Return whether the other call has another name or input, before or after an edit."""
        known = (self.arguments, replace(self, edited=None).arguments)
        return other.name != self.name or other.arguments not in known

    @property
    def arguments(self) -> dict[str, Any] | None:
        """The call's input, after any edit. None unless it is one JSON object."""
        if self.edited is not None:
            return dict(self.edited)
        try:
            written = "".join(self.pieces).strip() or "{}"
            found = payloads.cleaned(payloads.parse(written, "", _KEEPING_DIGITS))
        except ServiceError:
            return None
        return found if isinstance(found, dict) else None

    def shown(self) -> ToolCall:
        """Return the call as a card or a step shows it."""
        arguments = self.checked.shown if self.checked and self.edited is None else self.arguments
        given = without_keys("".join(self.pieces)) if arguments is None else arguments
        server = LOCAL if self.is_local else ""
        return ToolCall(self.id, self.name, server, given, self.result, traceback=self.traceback)


@dataclass
class _Open:
    step: Step
    began: float = field(default_factory=time.monotonic)
    pieces: list[str] = field(default_factory=list)
    length: int = 0
    shown_length: int = 0


class StepBoard:
    """The open steps of a turn, which emits each change to them.

    A sub-agent's steps carry its name before their own, as in "researcher / Calling search".
    """

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._open: dict[object, _Open] = {}
        self._branches: dict[str, str] = {}
        self._count = 0

    def branch(self, run_id: str, name: str, parent: str) -> None:
        """Begin a sub-agent's step, and note its name for the steps inside it."""
        self._branches[run_id] = self._label(name or "sub-agent", parent)
        self.begin(("agent", run_id), name or "sub-agent", parent)
        self.mark(("agent", run_id), "running")

    def mark(self, key: object, status: str) -> None:
        if (each := self._open.get(key)) and each.step.status != status:
            each.step = replace(each.step, status=status)
            self._show(each)

    def begin(self, key: object, label: str, branch: str) -> None:
        if key not in self._open:
            self._count += 1
            step = Step(f"step {self._count}", self._label(label, branch), "running")
            self._open[key] = _Open(step)
            self._emit(Steps((step,)))

    def write(self, key: object, words: str) -> None:
        if each := self._open.get(key):
            each.pieces.append(words)
            each.length += len(words)
            if each.length > each.shown_length * TEXT_GROWTH:
                each.shown_length = each.length
                self._show(each)

    def rewrite(self, key: object, content: Any) -> None:
        if each := self._open.get(key):
            each.pieces = [content if isinstance(content, str) else json.dumps(content)]
            self._show(each)

    def end(self, key: object, status: str = "completed") -> None:
        if each := self._open.pop(key, None):
            milliseconds = round((time.monotonic() - each.began) * 1000)
            each.step = replace(each.step, status=status, duration=milliseconds)
            self._show(each)

    def end_all(self, status: str) -> None:
        """End every open step, except those of suspended sub-agents."""
        for key, each in list(self._open.items()):
            if each.step.status != "waiting":
                self.end(key, status)

    def call(self, call: StreamedCall, with_input: bool = True) -> None:
        """Emit a call's step as it now stands, unless the call is hidden."""
        if not call.is_hidden:
            self._emit(Steps((self.of(call, with_input),)))

    def of(self, call: StreamedCall, with_input: bool = True) -> Step:
        """Return the step that shows a call."""
        shown = call.shown() if with_input else replace(call.shown(), input=None)
        label = self._label(f"Calling {call.name}", call.branch)
        return Step(f"call {call.id}", label, call.status, None, (shown,))

    def _show(self, each: _Open) -> None:
        self._emit(Steps((replace(each.step, text=without_keys("".join(each.pieces))),)))

    def _label(self, label: str, branch: str) -> str:
        return f"{self._branches.get(branch, 'sub-agent')} / {as_text(label)}" if branch else label
