"""Starts and stops the server, on a thread and an event loop of its own."""

import asyncio
import math
import os
import re
import secrets
import socket
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application

from ..runtime.interrupts import uninterrupted
from . import dialects, routes
from .chats import Service
from .failure import SettingError
from .library.folder import Folder
from .library.index import Library
from .rules.agent import RuleAgent
from .tools import ShopTools
from .turn import Agent


class Sandbox:
    """A running server on loopback, at `url` and behind `token`.

        with Sandbox() as sandbox:
            Chat(base_url=sandbox.url, api_key=sandbox.token).ask("Count to 3")

    The built-in agent pauses `pace` seconds after a word. With `model_url` and `model`, a model on
    an OpenAI-compatible server answers in its place. `library` is a folder of documents to search.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        pace: float = 0.02,
        model_url: str = "",
        model: str = "",
        model_key: str = "",
        allow_http: bool = False,
        library: str | Path = "",
    ) -> None:
        _check_arguments(
            pace, allow_http, library, model_url=model_url, model=model, model_key=model_key
        )
        if (model_url or model or model_key) and not (model_url and model):
            raise SettingError(
                "A model needs its address and its name (model_url and model). Set "
                "NIU_SANDBOX_MODEL_URL and NIU_SANDBOX_MODEL, "
                "or sandbox_model_url and sandbox_model in a profile."
            )
        agent: Agent = RuleAgent(pace)
        if model_url:
            agent = _model_agent(model_url, model, model_key or "", allow_http)
        index = Library.of(Folder(library)) if library else Library.bundled()
        self.token = secrets.token_urlsafe(24)
        self._service = Service(agent, ShopTools(index), self.token)
        sockets = _listen(port)
        self.url = f"http://127.0.0.1:{sockets[0].getsockname()[1]}"
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(sockets)), name="niu-sandbox", daemon=True
        )
        self._thread.start()

    @property
    def outbox(self) -> list[dict[str, Any]]:
        """Every mail that the agent has sent. None leaves this process."""
        return list(self._service.tools.outbox)

    def close(self) -> None:
        """Cancel the running turns and stop the server. Leaving a `with` block does this too."""
        if not self._closing.done():
            self._closing.set_result(None)
        self._thread.join()

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Sandbox at {self.url}>"

    async def _serve(self, sockets: list[socket.socket]) -> None:
        application = Application(
            [*routes.ROUTES, *dialects.ROUTES],
            default_handler_class=routes.Unknown,
            service=self._service,
            log_function=lambda _: None,  # in a kernel, the log would land in the user's cell
        )
        server = HTTPServer(application)
        server.add_sockets(sockets)
        await asyncio.wrap_future(self._closing)
        server.stop()
        await server.close_all_connections()
        await self._service.stop_turns()


def service_of(sandbox: Sandbox) -> Service:
    """Return the sandbox's service, so that a journal can restore earlier chats into it."""
    return sandbox._service  # noqa: SLF001


def _model_agent(url: str, model: str, key: str, allow_http: bool) -> Agent:
    """Return an agent for the model. Only this imports Pydantic AI, which is optional and slow."""
    if not all(map(find_spec, ("pydantic_ai", "openai", "httpx2"))):
        raise SettingError(
            'A sandbox on a model needs more libraries: pip install "niu-jupyter[models]"'
        )
    with uninterrupted():  # an interrupted import would leave the libraries half loaded
        from .model.agent import ModelAgent
        from .model.endpoint import ModelEndpoint

    return ModelAgent(ModelEndpoint(url, model, key, allow_http))


def _check_arguments(pace: object, allow_http: object, library: object, **texts: object) -> None:
    """Raise SettingError for a bad argument, without quoting it: it may be a misplaced key."""
    if not isinstance(pace, Real) or not 0 <= float(pace) < math.inf:
        raise SettingError("pace must be a number of seconds, 0 or more.")
    if not isinstance(allow_http, int | None):
        raise SettingError("allow_http must be True or False.")
    if not isinstance(library, str | os.PathLike | None):
        raise SettingError(f"library must be a folder's path, not {type(library).__name__}.")
    for name, value in texts.items():
        if not isinstance(value, str | None):
            raise SettingError(f"{name} must be text, not {type(value).__name__}.")


def _listen(port: object) -> list[socket.socket]:
    digits = "0" if port is None else str(port)
    if not re.fullmatch("[0-9]{1,5}", digits) or int(digits) > 65_535:
        raise SettingError("port must be a whole number up to 65535, or 0 for any free one.")
    try:
        return bind_sockets(int(digits), "127.0.0.1")
    except OSError as error:
        raise SettingError(
            f"Cannot listen on port {port} ({error.strerror}). Choose another, or leave it out."
        ) from None
