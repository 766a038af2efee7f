"""Rebuilds a recorded chat's history where this process holds it: in a backend or the sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ...backends.base import Backend
from ...core.chat.history import Message
from ...core.released import code_runs_in
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...journal.opened import OpenJournal
from ...journal.playback import fold
from ...journal.store.entries import Entry

if TYPE_CHECKING:
    from ...sandbox import Sandbox


@dataclass(frozen=True)
class RecordedChat:
    """A chat as a journal holds it, up to the entry `last`."""

    journal: OpenJournal
    last: Entry
    requests: Mapping[str, Request]  # by entry, where the journal cannot rebuild them
    exactly: bool = False  # the chat must hold nothing after that entry

    def restore(self, chat_id: str, backend: Backend, sandbox: "Sandbox | None") -> None:
        """Give the chat's history to whatever holds it in this process, unless it has it."""
        with self.journal.lock:
            if backend.holds_history:
                self._into_backend(chat_id, backend)
            elif sandbox:
                self._into_sandbox(chat_id, sandbox)

    def _into_backend(self, chat_id: str, backend: Backend) -> None:
        entries = self.journal.entries
        keys = backend.held_keys(chat_id)
        if self.last.key not in (keys[-1:] if self.exactly else keys):
            chain = list(entries.upwards(entries.by_id.get(self.last.id)))[::-1]
            turns = [(self._request(each), fold(entries.events(each))) for each in chain]
            newest = entries.last_sent(self.last.server, chat_id)
            backend.restore(chat_id, turns, fold(entries.events(newest)) if newest else None)

    def _into_sandbox(self, chat_id: str, sandbox: "Sandbox") -> None:
        from ...sandbox.server import service_of

        entries = self.journal.entries
        service = service_of(sandbox)
        own = [each for each in entries.chats.get((self.last.server, chat_id), ()) if each.sent]
        held = service.chats.get(chat_id)
        # Another notebook has its own sandbox, and may have added turns to the same chat.
        completed = {each.key for each in own if each.status == "completed"}
        if own and (not held or len(held.turns) - held.quoted < len(completed)):
            quoted = list(entries.upwards(own[0]))[:0:-1] if own[0].carries_chain else []
            rows = [_row(each, fold(entries.events(each))) for each in (*quoted, *own)]
            service.restore(chat_id, rows, len(quoted))

    def _request(self, entry: Entry) -> Request:
        return self.requests.get(entry.id) or Request(entry.request.prompt, random_key=entry.key)


def _row(entry: Entry, state: TurnState) -> dict[str, Any]:
    """Return a turn as the sandbox stores it."""
    steps = [
        {
            "key": step.key,
            "label": step.label,
            "status": step.status,
            "duration": step.duration,
            "tool_calls": [
                {
                    "tool_use_id": each.id,
                    "name": each.name,
                    "server": each.server,
                    "input": each.input,
                }
                for each in step.tool_calls
            ],
        }
        for step in state.steps.rows
    ]
    return {
        "id": state.message_id,
        "prompt": entry.request.prompt,
        "content": state.text,
        "status": state.status if state.ended else "cancelled",
        "error": state.error and (state.error.code, state.error.message),
        "usage": state.usage,
        "steps": steps,
    }


def recorded_history(journal: OpenJournal, chat_id: str) -> list[Message]:
    """Return the turns that the journal holds of this chat, for where no server can be asked."""
    with journal.lock:
        entries = journal.read()
        own = [
            entry for entry in entries.in_order if entry.chat == chat_id and entries.counts(entry)
        ]
        quoted = list(entries.upwards(own[0]))[:0:-1] if own and own[0].carries_chain else []
        rows = []
        for entry in (*quoted, *own):
            state = fold(entries.events(entry))
            rows.append(Message(f"{entry.id}:prompt", "user", entry.request.prompt, entry.at))
            answer = Message(
                state.message_id, "assistant", state.text, entry.at, None, entries.end_of(entry)
            )
            steps, code = tuple(state.steps.rows), tuple(code_runs_in(state))
            askings = tuple(state.askings.values())
            rows.append(replace(answer, usage=state.usage, steps=steps, code=code, askings=askings))
        return rows
