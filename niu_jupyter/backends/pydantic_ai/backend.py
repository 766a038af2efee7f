"""The backend for a Pydantic AI agent, or for a plain model."""

import json
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...config.profile import Profile
from ...core.jsons import JsonObject
from ...core.turn.events import Ended
from ...core.turn.request import Request
from ...runtime import users_loop
from ...runtime.threads import in_own_thread
from ..base import Sink
from ..in_kernel.backend import InKernel
from ..in_kernel.chats import KernelChat, OnlyAnswer
from ..in_kernel.turn import KernelTurn

# Pydantic AI takes seconds to import, so the modules that need it are imported on first use.
if TYPE_CHECKING:
    from ...data.reading import Readable
    from ...data.schema import Schema
    from .direct import DirectRows
    from .setup import AgentSetup


class PydanticAi(InKernel):
    """Runs the user's agent as its own `run` would, and keeps its own messages."""

    extra = "models"
    module = "pydantic_ai"

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        if self.local.settings:
            from .settings import check_names

            check_names(self.local)

    @cached_property
    def _setup(self) -> "AgentSetup":
        from .setup import AgentSetup

        return AgentSetup(self.profile, self.local)

    @cached_property
    def _setup_for_rows(self) -> "AgentSetup":
        from .setup import AgentSetup
        from .wire import RowsWire

        return AgentSetup(self.profile, self.local, RowsWire(self.profile))

    @cached_property
    def _rows(self) -> "DirectRows":
        from .direct import DirectRows

        return DirectRows(self.profile, self.local)

    @cached_property
    def own_schema(self) -> "Schema | None":
        return None if self.local.agent is None else self._setup.own_schema

    def readable(self) -> "Readable":
        return super().readable() if self.local.agent is None else self._setup.readable()

    def may_have_effects(self, request: Request, read_only: frozenset[str]) -> bool:
        offered = (each.parameters and each.name in read_only for each in request.tools)
        is_a_model = self.local.agent is None
        return not (all(offered) and (is_a_model or self._setup.only_reads(read_only)))

    def takes_shape(self, shape: JsonObject) -> bool:
        from .outputs import structured

        return not self._setup.has_validators and structured(json.dumps(shape)) is not None

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        from .preview import first_request

        chat = self.chat(chat_id) or KernelChat()
        return users_loop.run(first_request(self._setup, chat, request))

    async def answer(self, chat_id: str, chat: KernelChat, request: Request, sink: Sink) -> Ended:
        needs_an_agent = self.local.agent is not None or request.tools or chat.turns
        if needs_an_agent or not sink.is_a_row:
            return await super().answer(chat_id, chat, request, sink)
        if "_rows" not in vars(self):
            await in_own_thread(getattr, self, "_rows")
        ended = await self._rows.answer(request, sink)
        if ended.status == "completed":
            if request.files:  # a row's own are read again if the chat goes on
                request = replace(request, files=sink.files)
            answer = OnlyAnswer(request, ended.text or "", str(ended.message_id), ended.usage)
            self.chats[chat_id] = answer
        return ended

    async def begin(
        self, chat_id: str, chat: KernelChat, request: Request, sink: Sink
    ) -> KernelTurn:
        if "_setup" not in vars(self):  # the import must not hold up the painting
            await in_own_thread(getattr, self, "_setup")
        from .run import AgentTurn

        return AgentTurn(
            self._setup_for_rows if sink.is_a_row else self._setup, chat, request, sink
        )
