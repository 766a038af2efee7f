"""Takes a chat's passwords out of its events, before anything shows or stores them.

A password is what a form's field or a tool's argument marks as one. The server and the tool get the
real value. Unlike a key, it is masked in its own chat only, since a PIN may be an order's number in
another.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..calls.actions import Ask
from ..calls.steps import Step, ToolCall
from ..chat.history import Message
from ..errors import ServiceError
from ..jsons import mapped
from ..secrets import MASK, SHORTEST_MASKED, masked_of, without_pieces
from ..text import as_text
from . import events
from .events import Event
from .replies import NOT_SAVED
from .state import TurnState

SHORTEST_IN_TEXT = 4  # a shorter one is masked only where it is a whole value


class Passwords:
    """The passwords seen in one chat, and methods that mask them in each kind of value.

    The object is truthy (`matter`) from the moment that the chat may hold a password, which can be
    before one is seen. Until then, masking is skipped.
    """

    __slots__ = ("_whole", "matter", "spellings")

    def __init__(self) -> None:
        self.matter = False
        self.spellings: Sequence[str] = ()  # longest first, as one may hold another
        self._whole: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.matter

    def take_out(self, schema: Any, value: Any, stand_in: str = MASK) -> Any:
        """Replace the passwords that the schema marks in a value, and mask them from now on."""
        from ..forms.passwords import take_out  # imported late, as few turns have a form

        without, found = take_out(schema, value, stand_in)
        for each in found:
            self.add(as_text(each))
        return without

    def add(self, password: str) -> None:
        """Mask a password from now on, also as JSON and `repr` would escape it."""
        if password in ("", MASK, NOT_SAVED) or password in self._whole:
            return
        self.matter = True
        self._whole += (password,)
        quoted = {json.dumps(password), json.dumps(password, ensure_ascii=False), repr(password)}
        if len(password) >= SHORTEST_IN_TEXT:
            quoted = {password, *(each[1:-1] for each in quoted)}
        self.spellings = sorted({*self.spellings, *quoted}, key=len, reverse=True)

    def in_text(self, text: str) -> str:
        text = masked_of(text, [each for each in self.spellings if len(each) >= SHORTEST_MASKED])
        for each in self.spellings:
            if each in text:  # a short one must stand alone, or it would garble words and ids
                text = re.sub(rf"(?<![\w-]){re.escape(each)}(?![\w-])", MASK, text)
        return text

    def in_json(self, value: Any) -> Any:
        return mapped(value, self._in_plain_value)

    def _in_plain_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return MASK if value in self._whole else self.in_text(value)
        is_pin = type(value) is int and len(str(value)) >= SHORTEST_IN_TEXT
        return MASK if is_pin and str(value) in self._whole else value

    def in_error(self, error: ServiceError | None) -> ServiceError | None:
        """Mask an error, even parts of a password, since truncation may have cut one in two."""
        if error is None:
            return None
        message = without_pieces(self.in_text(error.message), self.spellings)
        hidden = {"message": message, "details": self.in_json(error.details)}
        return ServiceError(**error.parts() | hidden)

    def in_call(self, call: ToolCall) -> ToolCall:
        given, result = self.in_json([call.input, call.result])
        return replace(call, input=given, result=result, traceback=self.in_text(call.traceback))

    def in_steps(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        return tuple(
            replace(
                step,
                label=self.in_text(step.label),
                text=self.in_text(step.text),
                tool_calls=tuple(map(self.in_call, step.tool_calls)),
            )
            for step in steps
        )

    def in_ask(self, ask: Ask) -> Ask:
        names = ("payload", "plan", "message", "schema", "url", "rest")
        tools = tuple(map(self.in_call, ask.tools))
        hidden = replace(ask, **{name: self.in_json(getattr(ask, name)) for name in names})
        # An edit would start from the mask, and pass that on as the password.
        return replace(hidden, tools=tools, editable=ask.editable and tools == ask.tools)

    def in_end(self, ended: events.Ended) -> events.Ended:
        names = ("text", "sources", "metadata", "anonymization")
        hidden = replace(ended, **{name: self.in_json(getattr(ended, name)) for name in names})
        return replace(hidden, error=self.in_error(ended.error), steps=self.in_steps(ended.steps))

    def in_message(self, row: Message) -> Message:
        ended = row.ended and self.in_end(row.ended)
        content = self.in_text(row.content)
        return replace(row, content=content, ended=ended, steps=self.in_steps(row.steps))


class Masking:
    """The filter that one turn's events pass through, which learns and masks passwords."""

    def __init__(self, passwords: Passwords, state: TurnState) -> None:
        self._passwords = passwords
        self._state = state
        self._held_back = ""  # the end of the text so far, where that may begin a password
        if tools := state.opened.request.tools:
            from ..forms.passwords import has_passwords

            passwords.matter |= has_passwords([tool.parameters for tool in tools])

    def __call__(self, event: Event) -> tuple[Event, ...]:
        """Return the masked event, preceded at the turn's end by any text still held back."""
        if isinstance(event, events.Decided) and (asking := self._state.askings.get(event.key)):
            ask = asking.ask
            schema = self._parameters(ask.tools[0]) if ask.editable and ask.tools else ask.schema
            content = self._passwords.take_out(schema, event.reply.content, NOT_SAVED)
            event = replace(event, reply=replace(event.reply, content=content))
        return tuple(self._masked(event)) if self._passwords else (event,)

    def _masked(self, event: Event) -> Iterator[Event]:
        passwords = self._passwords
        match event:
            case events.Delta(text, replaces):
                yield events.Delta(self._streamed(text, replaces), replaces)
            case events.Steps(steps):
                self._learn_from([call for step in steps for call in step.tool_calls])
                yield events.Steps(passwords.in_steps(steps))
            case events.Asked(ask):
                self._learn_from(list(ask.tools))
                yield events.Asked(passwords.in_ask(ask))
            case events.Decided(key, reply):
                names = ("content", "feedback", "told")
                hidden = {name: passwords.in_json(getattr(reply, name)) for name in names}
                yield events.Decided(key, replace(reply, **hidden))
            case events.Delivered(key, error):
                yield events.Delivered(key, passwords.in_error(error))
            case events.HistorySnapshot():
                yield replace(
                    event,
                    messages=passwords.in_json(event.messages),
                    state=passwords.in_json(event.state),
                    pause=passwords.in_json(event.pause),
                )
            case events.Notice():
                yield replace(event, arguments=passwords.in_json(event.arguments))
            case events.CodeRan(run):
                yield events.CodeRan(run.masked(passwords.in_text))
            case events.Image():
                yield replace(event, url=passwords.in_text(event.url))
            case events.Ended():
                rest = self._held_back
                self._held_back = ""
                if rest:
                    yield events.Delta(without_pieces(rest, passwords.spellings))
                yield passwords.in_end(event)
            case _:
                yield event

    def _streamed(self, text: str, replaces: bool) -> str:
        """Mask a chunk of streamed text, holding back an ending that may start a password.

        Printed text cannot be taken back, so that ending waits for the next chunk.
        """
        text = text if replaces else self._held_back + text
        begun = (
            length
            for each in self._passwords.spellings
            for length in range(1, min(len(each), len(text)) + 1)
            if text.endswith(each[:length])
        )
        clear = len(text) - max(begun, default=0)
        self._held_back = text[clear:]
        return self._passwords.in_text(text[:clear])

    def _learn_from(self, calls: list[ToolCall]) -> None:
        from ..forms.passwords import has_passwords

        for call in calls:
            if isinstance(call.input, str) and has_passwords(self._parameters(call)):
                # The arguments were cut off before they parsed, so any part may be the password.
                self._passwords.add(call.input)
            self._passwords.take_out(self._parameters(call), call.input)

    def _parameters(self, call: ToolCall) -> Any:
        offered = self._state.opened.request.tools
        return next((tool.parameters for tool in offered if tool.name == call.name), None)
