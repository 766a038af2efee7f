"""Finds out what a model would be sent, for a dry run."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai.capabilities import AbstractCapability

from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.turn.request import Request
from ..in_kernel.chats import KernelChat
from . import history
from .setup import AgentSetup
from .wire import unsent


class _Previewed(BaseException):
    """Ends the run. No retry or fallback of the agent's own catches it."""


class _Preview(AbstractCapability[Any]):
    """Lets the first request go as far as our transport, or else describes it."""

    def __init__(self, setup: AgentSetup) -> None:
        self.described: JsonObject = {}
        self._models = setup.models

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        model = request_context.model = self._models.twin_of(request_context.model)
        parameters = request_context.model_request_parameters
        self.described = {
            "model": model.model_name,
            "messages": history.dumped(request_context.messages),
            "tools": [tool.name for tool in parameters.function_tools],
        }
        if not self._models.is_ours(model):
            raise _Previewed
        return request_context

    async def on_model_request_error(self, ctx: Any, **_: Any) -> Any:
        raise _Previewed


async def first_request(setup: AgentSetup, chat: KernelChat, request: Request) -> JsonObject:
    """Return the body of the turn's first request, without its files. Nothing is sent."""

    async def ignore(_: Any, events: Any) -> None:
        async for _event in events:
            pass

    captured: list[bytes] = []
    unsent.set(captured)
    preview = _Preview(setup)
    try:
        arguments = setup.arguments(request)
    except ServiceError as error:
        return {"model": setup.local.model, "problem": f"{error.message} {error.advice}"}
    with suppress(_Previewed, BaseExceptionGroup):
        await setup.agent.run(
            history.prompt_of(replace(request, files=())),
            message_history=history.without_files(history.of(chat)),
            capabilities=[preview, *history.capabilities_for(chat, request)],
            event_stream_handler=ignore,
            **arguments,
        )
    return json.loads(captured[0]) if captured else preview.described
