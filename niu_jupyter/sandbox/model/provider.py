"""Talks to an OpenAI-compatible server. Nothing but a TurnFailure comes out of a failure."""

import json
import os
import re
from collections.abc import Callable
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

import httpx

from ...core.errors import ConfigError
from ...runtime.network import checked_address, proxy_for, require_encryption, tls_for
from ..failure import SettingError, TurnFailure
from .completion import Completion, error_in
from .events import events

TIMEOUT = httpx.Timeout(300, connect=10)  # a local model may have to load first
LONGEST_ERROR_BODY = 64_000

_FIXES = {
    401: "Check {key}",
    403: "Check {key}",
    404: "Check {model}, and that the address ends in /v1",
}
_IN_THE_ENVIRONMENT = {"key": "NIU_SANDBOX_MODEL_KEY", "model": "NIU_SANDBOX_MODEL"}
_ELSEWHERE = {
    "key": "the key in the variable that the profile's sandbox_model_key_env names, or model_key=",
    "model": "the profile's sandbox_model, or model=",
}
_PROXY_FIX = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or add the model's host to NO_PROXY"
_NO_TOOLS = re.compile("support tool|auto-tool-choice|--jinja")


class NoTools(TurnFailure):
    """The server refused the request because it offers tools."""


class Provider:
    def __init__(self, url: str, model: str, key: str, allow_http: bool) -> None:
        self.model = model
        self._key = key.strip()
        self._url = _checked(url, self._key, allow_http)
        self._host = urlsplit(self._url).netloc
        try:
            self._tls = tls_for(self._url)
        except OSError:
            raise SettingError(
                f"SSL_CERT_FILE names {os.environ.get('SSL_CERT_FILE')}, which cannot be used. "
                "Set it to a PEM file of certificates, or unset it."
            ) from None
        given = [os.environ.get(f"NIU_SANDBOX_MODEL_{name}", "").strip() for name in ("URL", "KEY")]
        self._settings = _IN_THE_ENVIRONMENT if given == [url, self._key] else _ELSEWHERE

    async def complete(
        self,
        messages: list[dict[str, Any]],
        tools: list[dict[str, Any]],
        say: Callable[[str], None],
        think: Callable[[str], None],
    ) -> Completion:
        """Cancelling this closes the connection, which is what stops the model."""
        body = {"model": self.model, "messages": messages, "stream": True}
        body |= {"stream_options": {"include_usage": True}, **({"tools": tools} if tools else {})}
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        completion = Completion(say, think)
        done = False
        proxy = proxy_for(self._url)
        try:
            async with (
                self._client(proxy) as http,
                http.stream("POST", self._url, content=json.dumps(body), headers=headers) as reply,
            ):
                await self._check(reply, bool(tools))
                reply.encoding = "utf-8-sig"
                async with aclosing(events(reply.aiter_text())) as stream:
                    async for event, data in stream:
                        if done := data.strip() == "[DONE]":
                            break
                        completion.add(data, event)
            completion.check_whole(done)
            return completion
        except ValueError as error:
            problem = str(error)
            kind = "bad_stream"
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = str(error) or "timed out"
            problem = f"no connection ({cause}). Check that its server runs"
            kind = "unreachable"
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                problem = f"{cause}. Set SSL_CERT_FILE to a PEM file with its issuer's certificate"
            elif proxy:
                problem = f"no connection through the proxy ({cause}). {_PROXY_FIX}"
        except httpx.TimeoutException:
            problem = f"it was silent for {TIMEOUT.read:g} s"
            kind = "timeout"
        except httpx.HTTPError:
            problem = "the connection was cut"
            kind = "stream_interrupted"
        raise TurnFailure("upstream_error", self._describe(problem), kind)

    def _client(self, proxy: str | None) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(
                verify=self._tls, proxy=proxy, trust_env=False, timeout=TIMEOUT
            )
        except ImportError:
            problem = "a SOCKS proxy is set. Run pip install 'httpx[socks]', or set NO_PROXY"
        except (ValueError, httpx.InvalidURL):  # not quoted, since it may hold a password
            problem = f"the proxy is no http://, https:// or socks5:// address. {_PROXY_FIX}"
        raise TurnFailure("upstream_error", self._describe(problem), "unreachable")

    async def _check(self, reply: httpx.Response, offers_tools: bool) -> None:
        if reply.is_success and "text/event-stream" in reply.headers.get("content-type", ""):
            return
        body = b""
        async for chunk in reply.aiter_bytes():
            if len(body := body + chunk) > LONGEST_ERROR_BODY:
                break
        text = body.decode("utf-8-sig", "replace").strip()
        status = reply.status_code
        try:
            said = error_in(json.loads(text), refused=not reply.is_success)
        except (ValueError, RecursionError):
            said = "an HTML page" if text.startswith("<") else text
        fix = _FIXES.get(status, "It must be a streaming chat API" if status < 400 else "")
        problem = self._describe(
            f"HTTP {status}: {said or 'no event stream'}", fix.format_map(self._settings)
        )
        about_tools = offers_tools and _NO_TOOLS.search(said)
        raise (NoTools if about_tools else TurnFailure)("upstream_error", problem, f"http_{status}")

    def _describe(self, problem: str, fix: str = "") -> str:
        if self._key:
            problem = problem.replace(self._key, "[key hidden]")
        return f"{self.model} at {self._host}: {problem[:500].rstrip('.')}. {fix}".strip()


def _checked(url: str, key: str, allow_http: bool) -> str:
    """Return the endpoint. A wrong address is not quoted."""
    try:
        httpx.URL(base := checked_address(url))
    except (ConfigError, httpx.InvalidURL):
        raise SettingError(
            "The model's address (model_url) must look like http://localhost:11434/v1."
        ) from None
    if not re.fullmatch(r"[!-~]*", key):
        raise SettingError("The model_key holds a space or an odd character. Copy it again.")
    try:
        if key and not allow_http:
            require_encryption(base, "The model's key")
    except ConfigError as error:
        raise SettingError(str(error)) from None
    return f"{base.removesuffix('/chat/completions')}/chat/completions"
