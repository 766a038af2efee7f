"""The model's address and key: how they are checked, used, and named when a request fails."""

import json
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.exceptions import ModelAPIError, ModelEmptyResponseError
from pydantic_ai.models import Model

from ...core.errors import ConfigError
from ...runtime.network import checked_address, proxy_for, require_encryption, tls_for
from ..failure import SettingError, TurnFailure
from .chunks import ENDED_EARLY, BadStream, CompatibleModel
from .transport import ModelTransport, RequestRefused

TIMEOUT = httpx2.Timeout(300, connect=10)  # a local model may have to load first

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


class ToolsUnsupported(TurnFailure):
    """The model's server refused a request because the request offers tools."""


class ModelEndpoint:
    """One model on an OpenAI-compatible server, with the key for that server.

    Creating it raises SettingError if the address, the key or the certificates cannot be used.
    """

    def __init__(self, url: str, model: str, key: str, allow_http: bool) -> None:
        self.model = model
        self._key = key.strip()
        self._url = _base_address(url)
        _check_key(self._key, self._url, allow_http)
        try:
            self._tls = tls_for(self._url)
        except OSError:
            raise SettingError(
                f"SSL_CERT_FILE names {os.environ.get('SSL_CERT_FILE')}, which cannot be used. "
                "Set it to a PEM file of certificates, or unset it."
            ) from None
        given = [os.environ.get(f"NIU_SANDBOX_MODEL_{name}", "").strip() for name in ("URL", "KEY")]
        self._setting_names = _IN_THE_ENVIRONMENT if given == [url, self._key] else _ELSEWHERE

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Model]:
        """Yield the model for Pydantic AI to run, and close its connections afterwards.

        A request that fails inside the block is raised as a TurnFailure, which names the cause and
        never holds the key.
        """
        proxy = proxy_for(self._url)
        async with httpx2.AsyncClient(transport=self._transport(proxy), trust_env=False) as http:
            client = AsyncOpenAI(
                base_url=self._url,
                api_key="unused",  # only the transport knows the real one
                http_client=http,
                timeout=TIMEOUT,
                max_retries=0,  # the sandbox's client decides whether to ask again
            )
            try:
                yield CompatibleModel(self.model, client)
            except (ModelAPIError, RequestRefused, BadStream, httpx2.HTTPError) as error:
                raise self._explain(error, proxy) from None

    def _transport(self, proxy: str | None) -> ModelTransport:
        try:
            network = httpx2.AsyncHTTPTransport(verify=self._tls, proxy=proxy, trust_env=False)
        except ImportError:
            problem = "a SOCKS proxy is set. Run pip install 'httpx[socks]', or set NO_PROXY"
        except (ValueError, httpx2.InvalidURL):  # not quoted, since it may hold a password
            problem = f"the proxy is no http://, https:// or socks5:// address. {_PROXY_FIX}"
        else:
            return ModelTransport(network, self._key)
        raise self._failure(problem, "unreachable")

    def _explain(self, error: Exception, proxy: str | None) -> TurnFailure:
        """Return the failure to report. The libraries wrap errors, so look through the causes."""
        for cause in _causes(error):
            match cause:
                case RequestRefused():
                    return self._refusal(cause)
                case BadStream():
                    return self._failure(str(cause), "bad_stream")
                case ModelEmptyResponseError():
                    return self._failure(ENDED_EARLY, "bad_stream")
                case json.JSONDecodeError() | UnicodeDecodeError():
                    return self._failure("its stream is not JSON", "bad_stream")
                case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
                    return self._failure(_why_unreachable(cause, proxy), "unreachable")
                case httpx2.TimeoutException():
                    return self._failure(f"it was silent for {TIMEOUT.read:g} s", "timeout")
                case httpx2.HTTPError():
                    return self._failure("the connection was cut", "stream_interrupted")
        # What is left is an error that the server sent inside its stream.
        said = _message_in(getattr(error, "body", None))
        return self._failure(said or str(error), "bad_stream")

    def _refusal(self, refusal: RequestRefused) -> TurnFailure:
        status = refusal.status
        try:
            said = _message_in(json.loads(refusal.body))
        except (ValueError, RecursionError):
            said = "an HTML page" if refusal.body.startswith("<") else refusal.body
        fix = _FIXES.get(status, "It must be a streaming chat API" if status < 400 else "")
        message = self._describe(
            f"HTTP {status}: {said or 'no event stream'}", fix.format_map(self._setting_names)
        )
        failure_type = ToolsUnsupported if _NO_TOOLS.search(said) else TurnFailure
        return failure_type("upstream_error", message, f"http_{status}")

    def _failure(self, problem: str, outage: str) -> TurnFailure:
        return TurnFailure("upstream_error", self._describe(problem), outage)

    def _describe(self, problem: str, fix: str = "") -> str:
        if self._key:
            problem = problem.replace(self._key, "[key hidden]")
        host = urlsplit(self._url).netloc
        return f"{self.model} at {host}: {problem[:500].rstrip('.')}. {fix}".strip()


def _message_in(body: object) -> str:
    """Return the message in an error's JSON body, in any of the shapes that servers use."""
    match body:
        case [first, *_]:
            return _message_in(first)
        case {"choices": _, **rest} if not rest.get("error"):
            return ""  # a whole answer, from a server that does not stream
        case dict():
            inner = body.get("error") or body.get("message") or body.get("detail")
            return _message_in(inner) if inner else json.dumps(body)
    return str(body or "")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _why_unreachable(error: Exception, proxy: str | None) -> str:
    cause = str(error) or "timed out"
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return f"{cause}. Set SSL_CERT_FILE to a PEM file with its issuer's certificate"
    if proxy:
        return f"no connection through the proxy ({cause}). {_PROXY_FIX}"
    return f"no connection ({cause}). Check that its server runs"


def _base_address(url: str) -> str:
    """Return the API's base address. A wrong one is not quoted, since it may hold a key."""
    try:
        address = checked_address(url)
        httpx2.URL(address)
    except (ConfigError, httpx2.InvalidURL):
        raise SettingError(
            "The model's address (model_url) must look like http://localhost:11434/v1."
        ) from None
    return address.removesuffix("/chat/completions")


def _check_key(key: str, address: str, allow_http: bool) -> None:
    if not re.fullmatch(r"[!-~]*", key):
        raise SettingError("The model_key holds a space or an odd character. Copy it again.")
    if key and not allow_http:
        try:
            require_encryption(address, "The model's key")
        except ConfigError as error:
            raise SettingError(str(error)) from None
