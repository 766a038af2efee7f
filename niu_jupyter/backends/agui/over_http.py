"""AG-UI on a server: each run is one POST, answered with server-sent events."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from ...config.profile import Profile
from ...core.jsons import JsonObject
from ...core.turn.request import Request
from .. import payloads
from ..base import Toolbox
from ..http import failures
from ..http.client import Chunks, Http, content_type, finish_reading
from ..http.event_stream import EVENT_STREAM, server_events
from .backend import AgUi


class AgUiOverHttp(AgUi):
    """The AG-UI backend for an agent on a server."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self.http = Http(profile)

    @asynccontextmanager
    async def run(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncIterator[AsyncIterator[JsonObject]]:
        async with self.http.open("turn", body=body, headers={"Accept": EVENT_STREAM}) as response:
            if (kind := content_type(response)) != EVENT_STREAM:
                raise failures.not_the_api(kind, "turn")
            chunks = Chunks(response)
            async with aclosing(server_events(chunks)) as events:
                yield (
                    payloads.mapping(payloads.parse(event.data, "An event"))
                    async for event in events
                    if event.data
                )
            await finish_reading(chunks)

    async def close(self) -> None:
        await self.http.close()
