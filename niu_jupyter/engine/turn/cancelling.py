"""Asks a server to stop a turn, and gives it a moment to say that it has."""

import asyncio
from contextlib import suppress

from ...core.errors import ServiceError
from ..shared_chat import SharedChat
from .source import TurnIO


async def cancel_on_server(chat: SharedChat, io: TurnIO, reading: asyncio.Task[object]) -> None:
    """Send the cancel call, if the backend has one, and wait for the turn to end.

    `reading` is the task that reads the turn. The wait is limited by the profile's
    `cancel_timeout`.
    """
    connection = chat.connection
    can_cancel = io.state.opened.request.stream and "cancel" in connection.backend.features
    if not (io.state.sent and can_cancel):
        return
    with suppress(TimeoutError, ServiceError):
        async with asyncio.timeout(connection.profile.cancel_timeout):
            while io.state.message_id is None and not io.state.ended:
                io.milestone.clear()
                await io.milestone.wait()
            if not io.state.ended:
                await chat.cancel(io.state.chat_id, io.state.message_id)
                io.milestone.set()
                # The call is a guess, so only the turn's own end counts as confirmation.
                await asyncio.wait([reading])
