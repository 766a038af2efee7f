"""The only cases in which a request is sent again without the user asking for it.

A server's is sent again after a refused connection or a rate limit, and a model's after any failure
that may pass.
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
        if io.stopping or io.state.ended:
            raise asyncio.CancelledError
        if throttle and throttle.halted:
            raise throttle.halted.with_request_id(None)  # a copy, as many turns share it
        io.emit(Notice("progress"))


async def wait_to_retry(
    io: TurnIO, error: ServiceError, failures: int, throttle: Throttle | None = None
) -> bool:
    """Wait before a model's request is sent again. Return False at once if it should not be.

    Such a request has no effect, so it can be repeated after any failure that may pass.
    """
    is_limited = error.code == "rate_limited"
    delays = RATE_LIMIT_DELAYS if is_limited else MODEL_DELAYS
    asked_for = error.details.get("retry_after")
    if error.cause != PASSING or failures > len(delays) or (asked_for or 0) > LONGEST_RETRY_AFTER:
        return False
    delay = asked_for or delays[failures - 1] * random.uniform(1, 1.25)
    io.emit(Notice("progress", "resending", {"cause": error.message, "seconds": delay}))
    if throttle and is_limited:
        throttle.slow_down(io, delay)
    await asyncio.sleep(delay)
    if throttle and is_limited:
        await throttle.admit(io)
    io.emit(Notice("progress"))
    return not (throttle and throttle.halted)
