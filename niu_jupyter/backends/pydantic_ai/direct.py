"""Asks a plain model for a batch's row with one request, which needs no agent and no stream."""

import asyncio
import time
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelResponse, UserPromptPart

from ...config.local import Local
from ...config.profile import Profile
from ...core.errors import ServiceError
from ...core.secrets import scrubbed
from ...core.turn.events import Delta, Ended, Image
from ...core.turn.request import Request
from ...runtime.threads import in_own_thread
from ..base import Sink
from ..calling.steps import StepBoard
from ..in_kernel import failures
from . import history, outputs
from .hooks import is_unfinished, usage_of
from .setup import AgentSetup
from .wire import RowsWire

FRESH_FOR = 1.0  # seconds, after which a row looks whether the key has changed


class _Prepared(BaseException):
    """Ends an agent's run at its first request, and carries that request."""


class _StopAtTheRequest(AbstractCapability[Any]):
    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        raise _Prepared(request_context)


class DirectRows:
    """The rows of one connection. They run on the engine's loop, as no user's code is involved.

    An agent prepares one request, and each row sends that with its own prompt. So a row sends just
    what a single turn would.
    """

    def __init__(self, profile: Profile, local: Local) -> None:
        self._setup = AgentSetup(profile, local, RowsWire(profile))
        self._prepared: Any = None
        self._shape: object = None
        self._model: object = None
        self._stale_at = 0.0
        self._preparing = asyncio.Lock()

    async def answer(self, request: Request, sink: Sink) -> Ended:
        """Return the row's end. Raise ServiceError if the model gave no response."""
        try:
            response = await self._response(request, sink)
        except asyncio.CancelledError:
            return Ended("cancelled")
        text = outputs.written_in(response, request.shape) if request.shape else response.text
        text = scrubbed(text or "")
        sink.emit(Delta(text))
        _show_the_rest(response, sink)
        used = usage_of(response, self._setup.profile)
        ended = Ended("completed", text, message_id=request.key, usage=used)
        try:
            is_cut = response.state == "suspended" or is_unfinished(response)
            failures.refuse_if_cut(response.finish_reason, is_cut)
            if not (text.strip() or response.images):
                raise ServiceError("model_error", "The model gave no answer.", retryable=True)
        except ServiceError as error:
            return replace(ended, status="failed", error=error.with_traceback(None))
        return ended

    async def _response(self, request: Request, sink: Sink) -> ModelResponse:
        errors: list[ServiceError] = []
        while True:
            try:
                prepared = await self._prepare(request)
                prompt = UserPromptPart(history.prompt_of(request))
                return await model_request(
                    prepared.model,
                    [replace(prepared.messages[0], parts=[prompt])],
                    model_settings=prepared.model_settings,
                    model_request_parameters=prepared.model_request_parameters,
                )
            except Exception as raised:
                errors.append(failures.error_for(raised))
            if not await sink.wait_to_retry(errors):
                raise errors[-1]

    async def _prepare(self, request: Request) -> Any:
        async with self._preparing:
            if request.shape is not self._shape or time.monotonic() > self._stale_at:
                arguments = await in_own_thread(self._setup.arguments, request, True)
                if request.shape is not self._shape or arguments["model"] is not self._model:
                    self._prepared = await self._first_request(arguments)
                self._shape, self._model = request.shape, arguments["model"]
                self._stale_at = time.monotonic() + FRESH_FOR
            return self._prepared

    async def _first_request(self, arguments: dict[str, Any]) -> Any:
        try:
            await self._setup.agent.run("?", capabilities=[_StopAtTheRequest()], **arguments)
        except _Prepared as prepared:
            first = prepared.args[0]
            first.model = _with_the_schema_rewritten(first.model, first.model_request_parameters)
            return first


def _with_the_schema_rewritten(model: Any, parameters: Any) -> Any:
    """Return a copy of the model that rewrites this schema for its provider only once."""
    rewrite = model.customize_request_parameters
    rewritten = rewrite(parameters)
    own = copy(model)
    own.customize_request_parameters = lambda given: (
        rewritten if given is parameters else rewrite(given)
    )
    return own


def _show_the_rest(response: ModelResponse, sink: Sink) -> None:
    if thought := response.thinking:
        steps = StepBoard(sink.emit)
        steps.begin("thought", "Thinking", "")
        steps.write("thought", thought)
        steps.end("thought")
    for picture in response.images:
        sink.emit(Image(picture.data_uri, True))
