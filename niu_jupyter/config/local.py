"""Settings for a model or an agent that runs in this process, not behind a chat server."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..core.errors import ConfigError


@dataclass(frozen=True, eq=False)
class Local:
    """A model's name or a user's agent object, with its instructions, settings and deps."""

    model: str = ""
    instructions: str = field(default="", repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    agent: Any = field(default=None, repr=False)
    deps: Any = field(default=None, repr=False)
    variable: str = ""  # the name of the variable that holds the agent
    look_up: Callable[[], Any] | None = field(default=None, repr=False)  # reads that variable
    price: tuple[float, float] | None = None  # dollars for a million tokens in, and a million out

    def __eq__(self, other: object) -> bool:
        """Compare by value, except for the user's agent and deps, which compare by identity."""
        return (
            isinstance(other, Local)
            and (self.model, self.instructions, self.settings, self.variable, self.price)
            == (other.model, other.instructions, other.settings, other.variable, other.price)
            and self.agent is other.agent
            and self.deps is other.deps
        )

    def __hash__(self) -> int:
        return hash(self.model)

    @property
    def names_one(self) -> bool:
        """Whether a model or an agent is given, and not just settings for one."""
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
        """Return a copy in which every field that `other` sets replaces this one's."""
        given = {each.name: getattr(other, each.name) for each in fields(other)}
        own = {n: v for n, v in given.items() if v is not None and (n in ("agent", "deps") or v)}
        return replace(self, **own)

    def checked(self) -> "Local":
        """Look up the agent's variable afresh, and return the settings with its current value.

        Raises ConfigError if the agent is of an unsupported kind, or cannot take these settings.
        """
        local = replace(self, agent=self.look_up()) if self.look_up else self
        if local.agent is not None and not (local.is_graph or _is_a(local.agent, "AbstractAgent")):
            fix = " Call its compile() first." if hasattr(local.agent, "compile") else ""
            raise ConfigError(
                "An agent must be a Pydantic AI Agent or a compiled LangGraph graph, "
                f"not this {type(local.agent).__name__}.{fix}"
            )
        if local.is_graph and (local.model or local.instructions or local.settings):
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
    """Check the value's class by name, so that neither agent framework has to be imported."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)
