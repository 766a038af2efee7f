"""Turns a request into the arguments of Pydantic AI's `Agent.run`."""

import inspect
import json
from functools import cached_property
from typing import Any

from pydantic_ai import Agent, NativeOutput, RunContext, RunUsage, ToolDefinition, UsageLimits

from ...config.local import Local
from ...config.profile import Profile
from ...core import limits
from ...core.secrets import masked
from ...core.turn.request import Request
from ...data.reading import Readable
from ...data.tools import functions_in
from ...runtime import users_loop
from ..in_kernel.fingerprint import has_own_capabilities, instruction_functions
from ..in_kernel.own_output import OwnOutput
from . import outputs
from .models import Models
from .toolsets import UsersFunctions
from .wire import ModelWire


class AgentSetup:
    """The user's agent, or an empty one for a plain model, with what it is run with."""

    def __init__(self, profile: Profile, local: Local, wire: ModelWire | None = None) -> None:
        self.profile = profile
        self.local = local
        self.agent = Agent() if local.agent is None else local.agent
        self.models = Models(profile, wire or ModelWire(profile))

    @cached_property
    def own_schema(self) -> OwnOutput | None:
        return outputs.own_output(self.agent.output_type)

    @property
    def has_validators(self) -> bool:
        """Whether it has output validators. Pydantic AI then takes no output type for one run."""
        return bool(self._validators)

    @property
    def _validators(self) -> list[Any]:
        return getattr(self.agent, "_output_validators", [])

    @property
    def must_stream(self) -> bool:
        """Whether its model may have no other way to answer, as one that a function scripts."""
        model = self.local.model or self.agent.model
        has_a_provider = isinstance(model, str) or getattr(model, "base_url", None)
        return not (has_a_provider or getattr(model, "function", None))

    def has_plain_names(self, request: Request) -> bool:
        """Say whether all tools are known to be functions whose names any provider takes."""
        own = [getattr(each, "tools", None) for each in self.agent.toolsets]
        if not all(isinstance(each, dict) for each in own):
            return False
        names = [name for each in own for name in each or ()] + [t.name for t in request.tools]
        are_listed = all(each.parameters for each in request.tools)
        return are_listed and all(name.isascii() and name.isidentifier() for name in names)

    def only_reads(self, read_only: frozenset[str]) -> bool:
        """Say whether the agent is known to have no tools but these, and no code of its own."""
        agent = self.agent
        are_functions = all(hasattr(each, "add_function") for each in agent.toolsets)
        tools = {name for each in agent.toolsets for name in functions_in(each)}
        has_code = outputs.has_functions(agent.output_type) or has_own_capabilities(agent)
        return are_functions and tools <= read_only and not has_code

    def readable(self) -> Readable:
        """Return the agent's tools, its deps, and the functions that write its instructions."""
        tools = {
            name: each for one in self.agent.toolsets for name, each in functions_in(one).items()
        }
        writers = tuple(instruction_functions(self.agent))
        return Readable(
            tools,
            is_in_the_kernel=True,
            deps=self.local.deps,
            instructions=lambda: "\n".join(map(self._written_by, writers)),
            instruction_functions=writers,
            run_by_any_turn=tuple(each.function for each in self._validators),
        )

    def _written_by(self, function: Any) -> str:
        takes_context = bool(inspect.signature(function).parameters)
        model: Any = self.agent.model
        context = RunContext(deps=self.local.deps, model=model, usage=RunUsage())
        written = function(context) if takes_context else function()
        return str(users_loop.run(written) if inspect.isawaitable(written) else written)

    def arguments(self, request: Request, is_a_row: bool = False) -> dict[str, Any]:
        """Return the keywords for one run. Raise ServiceError if the model cannot be set up."""
        local = self.local
        model = self.models.named(local.model) if local.model else None
        settings = dict(local.settings)
        if local.agent is None and not (is_a_row or self.profile.base_url):
            settings.setdefault("cache", True)  # a row has no later turn that would read it
        functions = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.sent_parameters,
            )
            for tool in request.tools
            if tool.parameters
        ]
        return {
            "model": model,
            "output_type": self._output_type(request, model or self.agent.model),
            "instructions": masked(local.instructions) or None,
            "model_settings": settings or None,
            "deps": local.deps,
            "toolsets": [UsersFunctions(functions)] if functions else [],
            "usage_limits": UsageLimits(request_limit=limits.RUNS),
            "infer_name": False,
            "retries": {"output": 0} if request.is_repair else None,  # this is the one repair
        }

    def _output_type(self, request: Request, model: Any) -> Any:
        if not request.shape:
            return None
        wanted = outputs.structured(json.dumps(request.shape))
        is_native = dict(getattr(model, "profile", {})).get("supports_json_schema_output")
        if self.profile.base_url or (is_native and not outputs.has_free_names(request.shape)):
            return NativeOutput(wanted)
        return wanted
