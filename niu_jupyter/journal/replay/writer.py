"""Writes one turn's lines: each intent before it is acted on, and the result once."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...core.errors import ConfigError, NiuError, ServiceError
from ...core.jsons import JsonObject
from ...core.turn import codec, events
from ...core.turn.events import Event
from ...core.turn.state import TurnState
from ..store.entries import Entry
from .journal import Journal


class EntryWriter:
    def __init__(self, journal: Journal, entry: Entry, is_new: bool) -> None:
        self._journal = journal
        self._entry = entry
        self._is_new = is_new
        self._unwritten: list[Event] = []
        self._fields: dict[str, Any] = {}
        self._sent = not is_new
        self._chat = entry.chat
        self._written: list[JsonObject] = [json.loads(text) for _, text in entry.lines]

    def begin(self) -> None:
        self._journal.file.append(self._entry.first_line())

    def note(self, event: Event, state: TurnState) -> None:
        """Called once the state has taken the event. Only the intent to send can raise."""
        match event:
            case events.Sent(True) if not self._sent:
                self._unwritten.append(event)
                self._flush(state)
                self._sent = True
            case events.Held():  # written with the ask that follows, so that a kill cannot lose it
                self._unwritten = [e for e in self._unwritten if not isinstance(e, events.Held)]
                self._unwritten.append(event)
            case events.Placed() | events.Found():
                self._unwritten.append(event)
            case events.Decided(key, reply):
                ask = state.askings[key].ask
                self._unwritten.append(event)
                if reply.yes and ask.tools:
                    self._fields["approves"] = {
                        call.digest: reply.at for call in (*ask.tools, *ask.approved_by(reply))
                    }
            case events.Delivered(key):
                self._take_back(state, key)
                self._try_to_write(state, event)
            case events.Started() | events.Asked():
                self._try_to_write(state, event)
            case events.Ended() if self._sent and (self._is_new or event.by_server):
                self._try_to_write(state, *_result(event, state))

    def commit(self, state: TurnState) -> None:
        """A decision survives even the loss of the machine."""
        self._flush(state, durably=True)

    def _take_back(self, state: TurnState, key: str) -> None:
        """An approval that certainly did not arrive is none."""
        asking = state.askings[key]
        if asking.error and asking.reply is None and not asking.ask.approved_on:
            self._fields.pop("approves", None)
            self._fields["takes_back"] = dict.fromkeys((c.digest for c in asking.ask.tools), "")

    def _try_to_write(self, state: TurnState, *more: Event) -> None:
        self._unwritten += more
        try:
            self._flush(state)
        except NiuError as error:
            if state.ended:
                logging.getLogger("niu_jupyter").warning("A turn's end is not recorded. %s", error)

    def _flush(self, state: TurnState, durably: bool = False) -> None:
        if not self._unwritten:
            return
        place = {"chat": state.chat_id} if state.chat_id and not self._chat else {}
        try:
            with self._journal.lock:
                self._restore_lost_lines()
                chats = self._journal.read().chats if place else {}
                if earlier := chats.get((self._entry.server, state.chat_id or "")):
                    place["after"] = earlier[-1].id
        except ConfigError as damage:
            if not state.ended:  # a result is paid for, so it is kept even behind damage
                raise ServiceError("journal_damaged", str(damage)).before_any_effect() from None
        encoded = list(map(codec.encode, self._unwritten))
        record = {"turn": self._entry.id, **place, **self._fields, "events": encoded}
        self._journal.file.append(record, durably)
        self._unwritten = []
        self._fields = {}
        self._chat = state.chat_id or ""
        self._written.append(record)
        if state.ended:  # or else a later edit of the file could pass for this appending
            with suppress(ConfigError):
                self._journal.read()

    def _restore_lost_lines(self) -> None:
        """git may have replaced the file since the turn began. Its next line needs the others."""
        known = self._journal.read().by_id.get(self._entry.id)
        if known is None:
            self.begin()
        elif known.ended:
            return
        for record in self._written[len(known.lines) if known else 0 :]:
            self._journal.file.append(record)


def _result(ended: events.Ended, state: TurnState) -> list[Event]:
    """The events that stand for all of the turn's progress."""
    result: list[Event] = [] if state.sent else [events.Sent(False)]
    if state.earlier_effects:
        result.append(events.Found(state.sought_key, state.earlier_effects))
    if state.steps.rows:
        result.append(events.Steps(tuple(state.steps.rows)))
    result += state.images
    result += [each for each in state.notices.values() if each not in state.opened.notices]
    whole = replace(ended, text=state.text, message_id=state.message_id, error=state.error)
    return [*result, replace(whole, steps=())]
