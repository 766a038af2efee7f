"""A model, or an agent in this process, with what it is to be run with."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..core.errors import ConfigError


@dataclass(frozen=True, eq=False)
class Local:
    model: str = ""
    instructions: str = field(default="", repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    agent: Any = field(default=None, repr=False)
    deps: Any = field(default=None, repr=False)
    variable: str = ""  # that holds the agent
    look_up: Callable[[], Any] | None = field(default=None, repr=False)  # gives its value now

    def __eq__(self, other: object) -> bool:
        """The user's own objects are the same only if they are one object."""
        return (
            isinstance(other, Local)
            and (self.model, self.instructions, self.settings, self.variable)
            == (other.model, other.instructions, other.settings, other.variable)
            and self.agent is other.agent
            and self.deps is other.deps
        )

    def __hash__(self) -> int:
        return hash(self.model)

    @property
    def names_one(self) -> bool:
        return bool(self.model or self.look_up) or self.agent is not None

    @property
    def is_graph(self) -> bool:
        return _is_a(self.agent, "Pregel")

    @property
    def title(self) -> str:
        if self.agent is None:
            return f"the model {self.model}"
        return f"the agent {self.variable}" if self.variable else "an agent in this process"

    def overridden_by(self, other: "Local") -> "Local":
        given = {each.name: getattr(other, each.name) for each in fields(other)}
        own = {n: v for n, v in given.items() if v is not None and (n in ("agent", "deps") or v)}
        return replace(self, **own)

    def checked(self) -> "Local":
        """Return it with the agent that its variable holds now."""
        local = replace(self, agent=self.look_up()) if self.look_up else self
        if local.agent is not None and not (local.is_graph or _is_a(local.agent, "AbstractAgent")):
            fix = " Call its compile() first." if hasattr(local.agent, "compile") else ""
            raise ConfigError(
                "An agent must be a Pydantic AI Agent or a compiled LangGraph graph, "
                f"not this {type(local.agent).__name__}.{fix}"
            )
        if local.is_graph and (
            local.model or local.instructions or local.settings or local.deps is not None
        ):
            raise ConfigError(
                "A graph has its own model, instructions and settings. Set them there."
            )
        if local.is_graph and (
            local.agent.interrupt_before_nodes or local.agent.interrupt_after_nodes
        ):
            raise ConfigError(
                "A graph that stops with interrupt_before or interrupt_after cannot be resumed "
                "from here. Pause it with interrupt() or HumanInTheLoopMiddleware."
            )
        return local


def _is_a(value: object, class_name: str) -> bool:
    """By name, so that neither framework is imported to tell."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)
