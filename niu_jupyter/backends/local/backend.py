"""The backend for an agent in this process."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ...config.local import Local
from ...config.profile import Profile
from ...core.chat.identity import KERNEL, AgentIdentity
from ...core.errors import ConfigError, UsageError
from ...core.jsons import JsonObject
from ...core.turn.request import Request
from ...runtime import offline, users_loop
from ..agui.backend import AgUi
from ..base import Toolbox
from . import failures
from .keys import keys_in

if TYPE_CHECKING:
    from ...data.schema import Schema
    from .graphs import GraphRunner
    from .pydantic_agents import AgentRunner

_EXTRAS = {False: ("models", "pydantic_ai", "ag_ui"), True: ("langgraph", "ag_ui_langgraph")}
_NEEDS_A_VERSION = (
    "The journal cannot tell when this agent changes, since it is a graph or has a toolset that is "
    "not made of functions. Give it a version, and change that with the agent: "
    'agent_version="1", or --agent-version 1.'
)


class InKernel(AgUi):
    title = "An agent in the kernel"
    may_keep_history = False

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        assert profile.local
        self._local: Local = profile.local
        self._identity: AgentIdentity | None = None
        extra, *modules = _EXTRAS[self._local.is_graph]
        if not all(map(find_spec, modules)):
            raise ConfigError(f'This needs more libraries: pip install "niu-jupyter[{extra}]"')
        if self._local.is_graph:
            graph = self._local.agent
            has = {
                "tools": "tools" in graph.channels,
                "deferral": not isinstance(graph.checkpointer, bool | None),
            }
            self.features = tuple(each for each in self.features if has.get(each, True))
            self.title = "This graph"
        if self._local.settings:
            from .settings import check_names

            check_names(self._local)

    def api_keys(self) -> set[str]:
        return super().api_keys() | keys_in(self._local.agent, self._local.settings)

    @cached_property
    def _runner(self) -> "AgentRunner | GraphRunner":
        if self._local.is_graph:
            from .graphs import GraphRunner

            return GraphRunner(self._local.agent)
        from .pydantic_agents import AgentRunner

        return AgentRunner(self.profile, self._local)

    @property
    def identity(self) -> AgentIdentity:
        if not self._identity:
            from .fingerprint import fingerprint

            digest, is_whole = fingerprint(self._local)
            if not (is_whole or self.profile.agent_version):
                raise UsageError(_NEEDS_A_VERSION)
            variant = f"{digest} {self.profile.agent_version}".strip()
            address = self.profile.base_url or KERNEL
            self._identity = AgentIdentity(address, KERNEL, self._local.model, variant)
        return self._identity

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        super().check(request, None)
        if toolbox and toolbox.toolsets and self._local.is_graph:
            raise UsageError("A graph takes no Pydantic AI toolset. Give it tools of its own.")
        if self._local.agent is not None:  # it may have been given another tool since the last turn
            self._identity = None

    def takes_shape(self, shape: JsonObject) -> bool:
        return not self._local.is_graph and self._runner.takes_shape(shape)

    @cached_property
    def own_schema(self) -> "Schema | None":
        return None if self._local.agent is None else self._runner.own_schema

    @asynccontextmanager
    async def run(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncIterator[AsyncIterator[JsonObject]]:
        if why := offline.reason():
            raise offline.not_recorded(why)
        # Importing a framework takes seconds, in which our own loop has to go on painting.
        events = users_loop.iterate(lambda: self._events(body, request, toolbox))
        async with aclosing(events):
            first = await anext(events)
            if (error := first.get(failures.ERROR)) and not error.may_have_landed:
                raise error
            yield _after(first, events)

    async def _events(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncIterator[JsonObject]:
        has_begun = False
        try:
            async with aclosing(self._runner.events(body, request, toolbox)) as events:
                async for event in events:
                    if event["type"] != "RUN_STARTED":
                        yield _marked_if_late(event, has_begun)
                        has_begun = True
        except (Exception, SystemExit) as raised:
            yield _marked_if_late(failures.event(raised), has_begun)


def _marked_if_late(event: JsonObject, has_begun: bool) -> JsonObject:
    """A failure that follows any other event may have come after an effect."""
    if error := event.get(failures.ERROR):
        error.may_have_landed |= has_begun
    return event


async def _after(first: Any, rest: AsyncIterator[JsonObject]) -> AsyncIterator[JsonObject]:
    yield first
    async for event in rest:
        yield event
