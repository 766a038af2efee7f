"""Sends requests to one server. Nothing but a ServiceError comes out of a failure."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

import httpx

from ...config.profile import Profile
from ...core import limits
from ...core.errors import ConfigError, ServiceError
from ...runtime import offline
from ...runtime.network import is_loopback, proxy_for, tls_for
from .. import payloads
from . import failures
from .exchanges import HttpTape
from .transport import Transport

_parsed_url = lru_cache(maxsize=16)(httpx.URL)  # a batch makes every chat at one address
_USUAL_HEADERS = (
    ("Connection", "keep-alive"),
    ("User-Agent", f"python-httpx/{httpx.__version__}"),
    ("Accept", "application/json"),
    # A gateway that compresses also buffers, and the text would come in bursts.
    ("Accept-Encoding", "identity"),
)


class Http:
    """The HTTP client for one profile. It adds the key and the headers, and tapes each request."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.is_sandbox = bool(profile.sandbox)  # one that runs alone is known by its first reply
        self._cookies = httpx.Cookies()  # a load balancer may keep a turn on one machine by them
        self._local = is_loopback(profile.base_url)
        self._proxy = proxy_for(profile.base_url)
        try:
            self.transport: httpx.AsyncBaseTransport = Transport(
                _tls(profile, self._proxy), self._proxy
            )
        except ValueError:
            raise ConfigError(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. It must start "
                "with http://, https:// or socks5://. Or list the server in NO_PROXY."
            ) from None

    async def close(self) -> None:
        """Close the connections. The client can still be used, and then connects again."""
        await self.transport.aclose()

    @asynccontextmanager
    async def open(
        self,
        call: str,
        *,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float | None = None,
        **ids: object,
    ) -> AsyncIterator[httpx.Response]:
        """Send a request, and yield its successful response unread, or raise ServiceError.

        `call` names a path in the profile, and `ids` fill it in. With a body the request is a POST.
        `patience` takes the place of the profile's `idle_timeout`.
        """
        profile = self.profile
        if why := offline.reason() or ("" if profile.base_url else profile.source):
            raise offline.not_recorded(why)
        timeout = httpx.Timeout(patience or profile.idle_timeout, connect=profile.connect_timeout)
        request = httpx.Request(
            "GET" if body is None else "POST",
            self._url(call, ids, query),
            content=None if body is None else json.dumps(body),
            headers=self._headers(headers or {}, has_body=body is not None),
            cookies=self._cookies,
            extensions={"timeout": timeout.as_dict()},
        )
        tape = HttpTape(call, request, profile)
        try:
            async with aclosing(await self._send(request)) as response:
                tape.answered(response)
                response.extensions["tape"] = tape
                self.is_sandbox |= self._local and response.headers.get("server") == "niu-sandbox"
                if not response.is_success:
                    said = await self._error_body(response)
                    raise failures.from_status(response, said, call, profile)
                try:
                    yield response
                except ServiceError:
                    await _glance_at(response)
                    raise
                await _glance_at(response)
            return
        except ServiceError as error:
            tape.error = f"{error.code}: {error.message}"
            raise
        except (httpx.HTTPError, OSError) as error:
            failure = failures.from_transport(error, profile, proxied=bool(self._proxy))
            tape.error = f"{failure.code}: {failure.message}"
        finally:
            tape.close()
        # Raised out here so that httpx's error, which holds the key, is not chained to ours.
        raise failure

    async def _send(self, request: httpx.Request) -> httpx.Response:
        """Send a request straight through the transport, and keep its cookies.

        An httpx client would add redirects and logins, which we never want, and costs CPU.
        """
        response = await self.transport.handle_async_request(request)
        response.request = request
        if "set-cookie" in response.headers:
            self._cookies.extract_cookies(response)
        return response

    def _url(self, call: str, ids: dict[str, object], query: Mapping[str, Any] | None) -> httpx.URL:
        profile = self.profile
        for name, value in ids.items():
            if f"{{{name}}}" in profile.wire.paths[call] and payloads.identifier(value) is None:
                said = f"paths.{call} needs a {name}, and the server has given none."
                raise payloads.unreadable(said, "Take it out of the path.").before_any_effect()
        filled = {name: str(value) for name, value in ids.items()}
        with suppress(httpx.InvalidURL):
            url = _parsed_url(
                profile.base_url + profile.wire.path(call, agent=profile.agent, **filled)
            )
            return url.copy_merge_params(query) if query else url
        raise payloads.unreadable("The address, chat id or cursor makes no valid URL.")

    async def fetch(self, call: str, **request: Any) -> Any:
        """Make a call, and return its JSON reply."""
        async with self.open(call, **request) as response:
            return await self.read_json(response, call)

    async def post(self, call: str, **request: Any) -> None:
        """Make a call whose reply says nothing but that it worked."""
        async with self.open(call, **request) as response:
            if "html" in content_type(response) and await self._error_body(response):
                raise failures.not_the_api("html", call)

    async def read_json(self, response: httpx.Response, call: str) -> Any:
        """Read a body as JSON, within the limits on time and size, and with keys masked."""
        async with asyncio.timeout(self.profile.reply_timeout):
            body = await _read(response, limits.EVENT_BYTES)
        if len(body) > limits.EVENT_BYTES:
            raise limits.too_large("The reply", limits.EVENT_BYTES, "bytes")
        text = body.decode("utf-8-sig", "replace")
        if text.lstrip().startswith("<"):
            raise failures.not_the_api("html", call)
        return payloads.cleaned(payloads.parse(text, "The reply"))

    async def _error_body(self, response: httpx.Response) -> bytes:
        with suppress(httpx.HTTPError, OSError):  # the status alone still names the cause
            async with asyncio.timeout(self.profile.connect_timeout):
                return await _read(response, limits.ERROR_BODY_BYTES)
        return b""

    def _headers(self, own: Mapping[str, str], has_body: bool) -> dict[str, str]:
        wire = self.profile.wire
        key = self.profile.key
        given = [*_USUAL_HEADERS, *[("Content-Type", "application/json")] * has_body]
        given += [*own.items(), *wire.extra_headers.items()]
        if key:
            given += [(wire.headers["auth"], f"{wire.headers['auth_scheme']} {key.value}".strip())]
        return dict({name.lower(): (name, value) for name, value in given}.values())


def content_type(response: httpx.Response) -> str:
    """Return the response's media type in lower case, without its parameters."""
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


class Chunks(AsyncIterator[bytes]):
    """The body as it arrives, which is also taped. The transport has decompressed it."""

    def __init__(self, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._chunks = aiter(response.stream)
        self._keep = response.extensions.pop("tape").received

    async def __anext__(self) -> bytes:
        self._keep(chunk := await anext(self._chunks))
        return chunk


async def _glance_at(response: httpx.Response) -> None:
    """Read briefly from a body that nobody has read, so that the tape shows it too."""
    if "tape" in response.extensions:
        with suppress(httpx.HTTPError, OSError):
            async with asyncio.timeout(0.1):
                await _read(response, limits.ERROR_BODY_BYTES)


async def finish_reading(chunks: AsyncIterator[bytes]) -> None:
    """Wait briefly for the stream's end, since only then can its connection be used again."""
    with suppress(httpx.HTTPError, OSError):
        async with asyncio.timeout(0.02):
            await anext(chunks, None)


async def _read(response: httpx.Response, limit: int) -> bytes:
    """Return the body, but stop reading once it is past the limit."""
    body = bytearray()
    async for chunk in Chunks(response):
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def _tls(profile: Profile, proxy: str | None) -> ssl.SSLContext:
    try:
        return tls_for(profile.base_url, proxy, ca_bundle=profile.ca_bundle)
    except OSError as error:
        name = profile.ca_bundle or "in SSL_CERT_FILE"
        raise ConfigError(
            f"The CA bundle {name} cannot be read ({error.strerror}). Name a PEM file, or none."
        ) from None
