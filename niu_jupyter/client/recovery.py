"""Finds a turn's result in the chat's history. It only ever reads."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from ..core.errors import ServiceError
from ..core.events import Ended, Message, MessageId, Notice, Started
from .run import Run

FIRST_DELAY, LONGEST_DELAY = 0.25, 8.0


async def find_by_key(run: Run) -> tuple[Message | None, Message | None] | None:
    """The prompt and the answer of an earlier turn with this key, if there was one."""
    rows = await run.dialect.history(run.conversation.id or "")
    found = _by_key(rows, run.request.key)
    return found if any(found) else None


async def resume(run: Run, prompt: Message | None, answer: Message | None) -> Ended:
    """Take over the earlier turn in place of sending a new one."""
    ended = answer.ended if answer else None
    if not ended:
        run.sent = True
        ended = await follow(run, "This key's turn has not finished.")
    # A server that anonymises stores other words than were sent.
    if prompt and not ended.anonymization and prompt.content.strip() != run.request.prompt.strip():
        run.sent = False
        raise ServiceError(
            "key_reused",
            "This key was used for another prompt in this chat, so nothing was sent.",
            "Choose a new key to send this one.",
        )
    run.sent = True
    run.emit(Notice("stored", "This key was used before, so nothing was sent again."))
    return ended


async def follow(run: Run, cause: str) -> Ended:
    """Read the history until the turn is finished there, or the time is up."""
    patience = run.conversation.connection.profile.recovery_timeout
    deadline, delay, reads, trouble = time.monotonic() + patience, FIRST_DELAY, 0, ""
    while True:
        reads += 1
        run.emit(Notice("progress", f"{cause} Looking for the answer in the history ({reads})…"))
        run.nudge.clear()
        try:
            if ended := await _look(run):
                run.emit(Notice("recovered", f"{cause} The answer was read from the history."))
                return replace(ended, status="cancelled") if run.stopping else ended
            trouble = ""
        except ServiceError as error:
            trouble = f" Reading it failed: {error.message}"
        # The turn cannot finish while a card is open, so that time does not count.
        card_open = run.state.status == "waiting"
        left = deadline - time.monotonic()
        if left <= 0 and not card_open and not run.nudge.is_set():
            raise ServiceError(
                "turn_lost",
                f"{cause} No finished answer was in the history after {patience:g} s.{trouble}",
                "The turn may still be running, or waiting for a decision that never reached us.",
                next_step="cancel",
            )
        with suppress(TimeoutError):
            async with asyncio.timeout(delay if card_open else min(delay, left)):
                await run.nudge.wait()
        if card_open or run.nudge.is_set():
            deadline = time.monotonic() + patience
        delay = FIRST_DELAY if run.nudge.is_set() else min(delay * 2, LONGEST_DELAY)


async def _look(run: Run) -> Ended | None:
    rows = await run.dialect.history(run.conversation.id or "")
    if run.state.message_id is None:
        answer = _by_key(rows, run.request.key)[1]
        if answer and answer.id is not None:
            run.emit(Started(message_id=answer.id))
    else:
        answer = answer_with_id(rows, run.state.message_id)
    return answer.ended if answer else None


def answer_with_id(rows: list[Message], wanted: MessageId | None) -> Message | None:
    """Ids are compared as text, since a stream and a history may differ in their type."""
    return next((r for r in rows if r.role != "user" and str(r.id) == str(wanted)), None)


def _by_key(rows: list[Message], key: str) -> tuple[Message | None, Message | None]:
    """The key may come back on the prompt's row, on the answer's, or on both."""
    for index, row in enumerate(rows):
        if row.key == key and row.role != "user":
            before = rows[index - 1] if index else None
            return before if before and before.role == "user" else None, row
    for index, row in enumerate(rows):
        if row.key == key:
            after = rows[index + 1] if index + 1 < len(rows) else None
            return row, after if after and after.role != "user" and not after.key else None
    return None, None
