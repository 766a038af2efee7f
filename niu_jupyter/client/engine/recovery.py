"""Finds a turn's result in the chat's history. It only ever reads."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from ...core.errors import ServiceError
from ...core.turn import advice
from ...core.turn.events import Ended, Message, MessageId, Notice, Started, Steps
from ..dialects.dialect import RETRY_MARK
from .run import Run

FIRST_DELAY, LONGEST_DELAY = 0.25, 8.0

_IF_IT_WAITS = "An approval cannot reach you now. If none is needed, wait; or else stop the turn."
_IT_WAITS = "The agent waits for a decision that cannot reach you. Stop the turn, then go on."

Exchange = tuple[Message | None, Message | None]  # a prompt and its answer


async def find_by_key(run: Run) -> Exchange | None:
    """The first prompt with this key, if there was one, and the answer that now stands for it."""
    tries = _tries(await run.dialect.history(run.conversation.id or ""), run.request.key)
    if not tries:
        return None
    prompt, answer = tries[0][0], tries[-1][1]
    steps = [step for _, each in tries if each for step in each.steps]
    run.state.earlier_effects |= advice.effects_of(steps)
    if answer and answer.id is not None and not answer.ended:
        run.emit(Started(message_id=answer.id))
    last_key = next((row.key for row in tries[-1] if row and row.key), None)
    run.sought_key = last_key or run.sought_key
    return prompt, answer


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
        looking = f"{cause} Looking for the answer in the history ({reads})…"
        run.emit(Notice("progress", f"{looking} {_what_to_do(run)}".strip()))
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


def _what_to_do(run: Run) -> str:
    if run.state.status == "waiting" or run.stopping:
        return ""
    asked = {tool.id for ask in run.state.asks for tool in ask.tools}
    waiting = [step for step in run.state.steps.rows if step.status == "waiting"]
    unseen = any(call.id not in asked for step in waiting for call in step.tool_calls)
    return _IT_WAITS if unseen else _IF_IT_WAITS


async def _look(run: Run) -> Ended | None:
    rows = await run.dialect.history(run.conversation.id or "")
    if run.state.message_id is None:
        answer = _by_key(rows, run.sought_key)[1]
        if answer and answer.id is not None:
            run.emit(Started(message_id=answer.id))
    else:
        answer = answer_with_id(rows, run.state.message_id)
    if answer and answer.steps and not answer.ended:
        run.emit(Steps(answer.steps))
    return answer.ended if answer else None


def answer_with_id(rows: list[Message], wanted: MessageId | None) -> Message | None:
    """Ids are compared as text, since a stream and a history may differ in their type."""
    return next((r for r in rows if r.role != "user" and str(r.id) == str(wanted)), None)


def _tries(rows: list[Message], key: str) -> list[Exchange]:
    """The key's turn, then its retries and the requests to go on, until one has completed."""
    keys: dict[str, None] = {}
    go_on = None
    for index, row in enumerate(rows):
        after = rows[index + 1] if index + 1 < len(rows) else None
        row_key = row.key or (after.key if after and after.role != "user" else None) or ""
        if key in (row_key, row_key.rpartition(RETRY_MARK)[0]):
            keys[row_key] = None
            go_on = advice.go_on(row.content) if row.role == "user" else go_on
        elif row.role == "user" and row.content == go_on and row_key:
            keys[row_key] = None
        elif row.role == "user" and advice.go_on(row.content) == go_on:
            go_on = None  # from here on, those words mean this other request
    tries = []
    for each in keys:
        tries.append(_by_key(rows, each))
        answer = tries[-1][1]
        if answer and answer.ended and answer.ended.status == "completed":
            break
    return tries


def _by_key(rows: list[Message], key: str) -> Exchange:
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
