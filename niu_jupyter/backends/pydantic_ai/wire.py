"""The transport of a model's requests: our rules for proxies and certificates, and the tape."""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import httpx
import httpx2

from ...config.profile import Profile
from ...runtime.network import proxy_for, tls_for
from ..http.exchanges import HttpTape
from ..http.transport import Transport

# Where this is set, a request's body is added to it, and nothing is sent.
unsent: ContextVar[list[bytes]] = ContextVar("unsent")
_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)


class ModelWire(httpx2.AsyncBaseTransport):
    """Sends each request as the profile says, and keeps it for `%niu wire`."""

    def __init__(self, profile: Profile) -> None:
        self._profile = replace(profile, local=None)  # a tape must not keep the user's deps alive
        self._by_origin: dict[str, Any] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        if (captured := unsent.get(None)) is not None:
            captured.append(body)
            raise httpx2.ConnectError("This is a dry run.")
        request.headers["Accept-Encoding"] = "identity"  # so that the tape can be read
        like_httpx: Any = request
        tape = HttpTape("turn", like_httpx, self._profile)
        try:
            response: Any = await self._send(request)
        except (httpx2.TransportError, OSError) as error:
            tape.error = f"{type(error).__name__}: {error}"
            tape.close()
            raise
        tape.answered(response)
        stream = _Taped(response.stream, tape)
        return httpx2.Response(response.status_code, headers=response.headers, stream=stream)

    async def _send(self, request: httpx2.Request) -> Any:
        url = request.url
        origin = f"{url.scheme}://{url.netloc.decode()}"
        if origin not in self._by_origin:
            proxy = proxy_for(origin)
            tls = tls_for(origin, proxy, ca_bundle=self._profile.ca_bundle)
            self._by_origin[origin] = self._transport(tls, proxy)
        return await self._by_origin[origin].handle_async_request(request)

    def _transport(self, tls: Any, proxy: str | None) -> Any:
        return httpx2.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS)


class RowsWire(ModelWire):
    """The same for whole responses, over aiohttp, which takes less CPU. It keeps to one loop."""

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        try:
            response = await super()._send(request)
            try:
                body = b"".join([chunk async for chunk in response.stream])
            finally:
                await response.aclose()
        except TimeoutError as error:
            raise httpx2.ReadTimeout("") from error
        except httpx.TransportError as error:
            raise getattr(httpx2, type(error).__name__)(str(error)) from error
        headers = [pair for pair in response.headers.raw if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(
            response.status_code, headers=headers, stream=httpx2.ByteStream(body)
        )

    def _transport(self, tls: Any, proxy: str | None) -> Any:
        return Transport(tls, proxy)


class _Taped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, tape: HttpTape) -> None:
        self._stream = stream
        self._tape = tape

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._tape.received(chunk)
            yield chunk

    async def aclose(self) -> None:
        self._tape.close()
        await self._stream.aclose()
