"""Turns a request into the arguments of Pydantic AI's `Agent.run`."""

import inspect
import json
from functools import cached_property
from typing import Any

from pydantic_ai import Agent, NativeOutput, RunContext, RunUsage, ToolDefinition, UsageLimits

from ...config.local import Local
from ...config.profile import Profile
from ...core import limits
from ...core.turn.request import Request
from ...data.reading import Readable
from ...data.tools import functions_in
from ...runtime import users_loop
from ..in_kernel.fingerprint import instruction_functions
from ..in_kernel.own_output import OwnOutput
from . import outputs
from .models import Models
from .toolsets import UsersFunctions


class AgentSetup:
    """The user's agent, or an empty one for a plain model, with what it is run with."""

    def __init__(self, profile: Profile, local: Local) -> None:
        self.profile = profile
        self.local = local
        self.agent = Agent() if local.agent is None else local.agent
        self.models = Models(profile)

    @cached_property
    def own_schema(self) -> OwnOutput | None:
        return outputs.own_output(self.agent.output_type)

    @property
    def has_validators(self) -> bool:
        """Whether it has output validators. Pydantic AI then takes no output type for one run."""
        return bool(getattr(self.agent, "_output_validators", None))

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
            "instructions": local.instructions or None,
            "model_settings": settings or None,
            "deps": local.deps,
            "toolsets": [UsersFunctions(functions)] if functions else [],
            "usage_limits": UsageLimits(request_limit=limits.RUNS),
            "infer_name": False,
        }

    def _output_type(self, request: Request, model: Any) -> Any:
        if not request.shape:
            return None
        wanted = outputs.structured(json.dumps(request.shape))
        is_native = dict(getattr(model, "profile", {})).get("supports_json_schema_output")
        if self.profile.base_url or (is_native and not outputs.has_free_names(request.shape)):
            return NativeOutput(wanted)
        return wanted
