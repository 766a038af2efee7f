"""Finds a turn's result in the chat's history. It only ever reads."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ...core.chat.history import Message
from ...core.errors import ServiceError
from ...core.turn import effects, go_on
from ...core.turn.events import Ended, Found, MessageId, Notice, Sent, Started, Steps
from ...core.turn.request import RETRY_MARK, Request
from ..shared_chat import SharedChat
from .source import TurnIO

FIRST_DELAY = 0.25
LONGEST_DELAY = 8.0

StoredPair = tuple[Message | None, Message | None]  # a prompt and its answer


class Cause(NamedTuple):
    """Why a turn is looked for in the history: a code for the view, and the same in English."""

    cause: str
    detail: str

    @classmethod
    def of(cls, error: ServiceError) -> "Cause":
        return cls(error.cause or error.code, error.message)


_KEY_RUNNING = Cause("key_running", "This key's turn has not finished.")


async def find_by_key(chat: SharedChat, key: str, io: TurnIO) -> StoredPair | None:
    """Look in the history for a turn with this idempotency key.

    Return its first prompt and the answer of its latest try, or None if the key is new.
    """
    tries = _tries(await chat.history(), key)
    if not tries:
        return None
    prompt = tries[0][0]
    answer = tries[-1][1]
    steps = [step for _, each in tries if each for step in each.steps]
    last_key = next((row.key for row in tries[-1] if row and row.key), key)
    io.emit(Found(last_key, effects.of_steps(steps)))
    if answer and answer.id is not None and not answer.ended:
        io.emit(Started(message_id=answer.id))
    return prompt, answer


async def take_over(chat: SharedChat, stored: StoredPair, request: Request, io: TurnIO) -> Ended:
    """Return the end of the stored turn with this key, in place of sending a new one.

    Raise ServiceError if the key was used for another prompt.
    """
    prompt, answer = stored
    await io.before_sending()
    io.emit(Sent())
    ended = answer.ended if answer else None
    ended = ended or await follow(chat, _KEY_RUNNING, request, io)
    # A server that anonymises stores other words than were sent.
    if prompt and not ended.anonymization and prompt.content.strip() != request.prompt.strip():
        io.emit(Sent(False))
        raise ServiceError(
            "key_reused",
            "This key was used for another prompt in this chat, so nothing was sent.",
            "Choose a new key to send this one.",
        )
    io.emit(Notice("stored", "key_used"))
    return ended


async def follow(
    chat: SharedChat, cause: Cause, request: Request, io: TurnIO, waits: bool = True
) -> Ended:
    """Poll the history until the turn has ended there, or raise ServiceError when time is up.

    Without `waits` it reads once, unless a card is open.
    """
    patience = chat.connection.profile.recovery_timeout
    deadline = time.monotonic() + patience * waits
    delay = FIRST_DELAY
    reads = 0
    trouble = ""
    while True:
        reads += 1
        io.emit(Notice("progress", _looking(io), {**cause._asdict(), "reads": reads}))
        io.milestone.clear()
        try:
            if ended := await look(chat, io):
                io.emit(Notice("recovered", "recovered", cause._asdict()))
                return replace(ended, status="cancelled") if io.stopping else ended
            trouble = ""
        except ServiceError as error:
            trouble = f" Reading it failed: {error.message}"
        # The turn cannot finish while a card is open, so that time does not count.
        card_open = io.state.status == "waiting"
        left = deadline - time.monotonic()
        if left <= 0 and not card_open and not io.milestone.is_set():
            waited = f" after {patience:g} s" if waits or reads > 1 else ""
            raise ServiceError(
                "turn_lost",
                f"{cause.detail} No finished answer was in the history{waited}.{trouble}",
                "The turn may still be running, or waiting for a decision that never reached us.",
                next_step="cancel",
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(delay if card_open else min(delay, left)):
                await io.milestone.wait()
        if card_open or io.milestone.is_set():
            deadline = time.monotonic() + patience
        delay = FIRST_DELAY if io.milestone.is_set() else min(delay * 2, LONGEST_DELAY)


def _looking(io: TurnIO) -> str:
    """Return the progress notice's code, which says whether an unseen ask may block the turn."""
    if io.stopping:
        return "looking"
    if io.state.status == "waiting":
        return "looking_after_card"
    asked = {tool.id for ask in io.state.asks for tool in ask.tools}
    waiting = [step for step in io.state.steps.rows if step.status == "waiting"]
    unseen = any(call.id not in asked for step in waiting for call in step.tool_calls)
    return "looking_blocked" if unseen else "looking_cut_off"


async def look(chat: SharedChat, io: TurnIO) -> Ended | None:
    """Read the history once, and return the turn's end, or None if it has not ended there."""
    rows = await chat.history()
    if io.state.message_id is None:
        answer = _by_key(rows, io.state.sought_key)[1]
        if answer and answer.id is not None:
            io.emit(Started(message_id=answer.id))
    else:
        answer = answer_with_id(rows, io.state.message_id)
    if answer and answer.steps and not answer.ended:
        io.emit(Steps(answer.steps))
    return answer.ended if answer else None


def answer_with_id(rows: list[Message], wanted: MessageId | None) -> Message | None:
    """Return the agent's message with this id, or None.

    Ids are compared as text, since a stream and a history may differ in their type.
    """
    return next((r for r in rows if r.role != "user" and str(r.id) == str(wanted)), None)


def _tries(rows: list[Message], key: str) -> list[StoredPair]:
    """Return the key's turn, then its retries and "Go on" turns, up to the first that completed."""
    keys: dict[str, None] = {}
    request = None
    for index, row in enumerate(rows):
        after = rows[index + 1] if index + 1 < len(rows) else None
        row_key = row.key or (after.key if after and after.role != "user" else None) or ""
        if key in (row_key, row_key.rpartition(RETRY_MARK)[0]):
            keys[row_key] = None
            request = row.content if row.role == "user" else request
        elif row.role != "user" or request is None:
            continue
        elif go_on.refers_to(row.content, request) and row_key:
            keys[row_key] = None
        elif go_on.prompt_for(row.content) == go_on.prompt_for(request):
            request = None  # from here on, those words mean this other request
    tries = []
    for each in keys:
        tries.append(_by_key(rows, each))
        answer = tries[-1][1]
        if answer and answer.ended and answer.ended.status == "completed":
            break
    return tries


def _by_key(rows: list[Message], key: str) -> StoredPair:
    """Return the prompt and the answer that have this key. Either may be None.

    The key may come back on the prompt's row, on the answer's, or on both.
    """
    for index, row in enumerate(rows):
        if row.key == key and row.role != "user":
            before = rows[index - 1] if index else None
            return before if before and before.role == "user" else None, row
    for index, row in enumerate(rows):
        if row.key == key:
            after = rows[index + 1] if index + 1 < len(rows) else None
            return row, after if after and after.role != "user" and not after.key else None
    return None, None
