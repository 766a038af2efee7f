"""The only cases in which a request is sent again without the user asking for it.

A server's is sent again after a refused connection or a rate limit, and a model's after any failure
that may pass. A batch also asks a row again that can have had no effect.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ...core.errors import PASSING, ServiceError
from ...core.turn.events import Notice
from ..batches.throttle import Throttle
from .source import TurnIO

T = TypeVar("T")

REFUSED_DELAYS = (0.25, 0.5, 1.0)
RATE_LIMITED_RESENDS = 8
LONGEST_RETRY_AFTER = 60
MODEL_DELAYS = (0.5, 1, 2, 4)
RATE_LIMIT_DELAYS = (1, 2, 4, 8, 15, 30, 30, 30)  # together they outlast a limit by the minute


async def resending(
    io: TurnIO, call: Callable[[], Awaitable[T]], throttle: Throttle | None = None
) -> T:
    """Repeat a call only while the server has certainly not acted on it."""
    refusals = iter(REFUSED_DELAYS)
    throttled = 0
    while True:
        try:
            return await call()
        except ServiceError as error:
            delay = next(refusals, None) if error.code == "connection_refused" else None
            must_not_resend = error.may_have_landed or error.details.get("retryable") is False
            if error.code == "rate_limited" and not must_not_resend:
                throttled += 1
                is_short_wait = (error.retry_after or 0) <= LONGEST_RETRY_AFTER
                if is_short_wait and throttled <= RATE_LIMITED_RESENDS:
                    delay = error.retry_after
                if throttle:
                    throttle.slow_down(io, 1 if delay is None else delay)
            if delay is None:
                raise
            io.emit(Notice("progress", "resending", {"cause": error.message, "seconds": delay}))
        await asyncio.sleep(delay)
        if throttle and throttled:
            await throttle.admit(io)
            await throttle.keep_pace(io, io.state.opened.request.prompt)
        if io.stopping or io.state.ended:
            raise asyncio.CancelledError
        if throttle and throttle.halted:
            raise throttle.halted.with_request_id(None)  # a copy, as many turns share it
        io.emit(Notice("progress"))


async def wait_to_retry(
    io: TurnIO, errors: list[ServiceError], throttle: Throttle | None = None
) -> bool:
    """Wait before a model's request is sent again. Return False at once if it should not be.

    Such a request has no effect, so it can be repeated after any failure that may pass. `errors`
    are those of its tries so far.
    """
    error = errors[-1]
    if error.cause != PASSING or (delay := delay_after(errors, throttle)) is None:
        return False
    is_limited = error.code == "rate_limited"
    io.emit(Notice("progress", "resending", {"cause": error.message, "seconds": delay}))
    if throttle and is_limited:
        throttle.slow_down(io, delay)
    await asyncio.sleep(delay)
    if throttle:
        await throttle.admit(io)
        await throttle.keep_pace(io, io.state.opened.request.prompt)
    io.emit(Notice("progress"))
    return not (throttle and throttle.halted)


def delay_after(errors: list[ServiceError], throttle: Throttle | None) -> float | None:
    """Return the seconds to wait after these failures of one request, or None to give up."""
    is_limited = errors[-1].code == "rate_limited"
    delays = RATE_LIMIT_DELAYS if is_limited else MODEL_DELAYS
    failures = sum((each.code == "rate_limited") == is_limited for each in errors)
    if throttle and is_limited:  # while other rows get through, this one was only unlucky
        failures = min(failures, throttle.waves + 1)
    asked_for = errors[-1].retry_after or errors[-1].details.get("retry_after")
    if failures > len(delays) or (asked_for or 0) > LONGEST_RETRY_AFTER:
        return None
    return float(asked_for or delays[failures - 1] * random.uniform(1, 1.25))
