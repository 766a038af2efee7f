"""Brings a recorded chat back where it lived in this process: in a backend, or in the sandbox."""

from dataclasses import replace
from typing import Any

from ...core.chat.history import Message
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ...engine.connection import Connection
from ..store.entries import Entry
from .journal import OpenJournal
from .sources import fold


def restore_chat(
    journal: OpenJournal, connection: Connection, chat_id: str, last: Entry, exactly: bool = False
) -> None:
    """Afterwards the chat holds `last` and its chain. With `exactly`, it holds nothing after it."""
    backend = connection.backend
    with journal.lock:
        entries = journal.entries
        if backend.holds_history:
            keys = backend.held_keys(chat_id)
            if last.key not in (keys[-1:] if exactly else keys):
                chain = list(entries.upwards(entries.by_id.get(last.id)))[::-1]
                turns = [(_request(journal, each), fold(entries.events(each))) for each in chain]
                newest = entries.last_sent(last.server, chat_id)
                backend.restore(chat_id, turns, fold(entries.events(newest)) if newest else None)
        elif connection.sandbox:
            from ...sandbox.server import service_of

            service = service_of(connection.sandbox)
            own = [each for each in entries.chats.get((last.server, chat_id), ()) if each.sent]
            if own and chat_id not in service.chats:
                quoted = list(entries.upwards(own[0]))[:0:-1] if own[0].carries_chain else []
                rows = [_row(each, fold(entries.events(each))) for each in (*quoted, *own)]
                service.restore(chat_id, rows)


def _request(journal: OpenJournal, entry: Entry) -> Request:
    return journal.page.requests.get(entry.id) or Request(
        entry.request.prompt, random_key=entry.key
    )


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
            rows.append(replace(answer, usage=state.usage, steps=tuple(state.steps.rows)))
        return rows
