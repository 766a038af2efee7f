"""The options of a turn or a batch, checked once for `Chat.ask`, `ask_many`, `ChatBox` and flags.

Each of those passes a mapping with its own keywords. A name that is missing has its default.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core.secrets import mask_keys_in
from ...core.turn.request import Attachment, Request
from ...data import DEFAULT_BUDGET
from ...engine.batches.brake import Brake
from ...engine.batches.pace import Pace
from ...engine.batches.throttle import Throttle
from ...engine.turn.options import Policy, TurnOptions
from ...frontends import ipython
from ...view import language
from ..action import consult
from . import arguments

if TYPE_CHECKING:
    from ...data.schema import Schema

CONCURRENCY = 8
Given = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """What a turn asks, what it offers to the agent, and the rules that decide for it."""

    request: Request
    policy: Policy
    schema: "Schema | None"
    fresh: bool

    @classmethod
    def of(cls, given: Given, pictures: tuple[Attachment, ...] = ()) -> "Options":
        """Check the keywords, and raise UsageError for the first that is wrong.

        `pictures` are sent with the files.
        """
        language.check()
        mask_keys_in(os.environ)  # before the files and the tools are read
        prompt = given.get("prompt", "")
        decider = arguments.function("on_action", given.get("on_action"))
        toolbox = arguments.tools(given.get("tools"), given.get("python"), str(prompt))
        request = Request(
            prompt,
            permission_mode=arguments.text("permission_mode", given.get("permission_mode")),
            metadata=arguments.metadata(given.get("metadata")),
            stream=arguments.switch("stream", given.get("stream", True)),
            chosen_key=arguments.key(given.get("key")),
            value_budget=ipython.value_budget() or DEFAULT_BUDGET,
            tools=toolbox.offered if toolbox else (),
            files=(*pictures, *arguments.files(given.get("files"))),
        )
        policy = Policy(
            allow=_tool_names(given, "allow"),
            allow_unattended=_tool_names(given, "allow_unattended"),
            on_action=partial(consult, decider) if decider else None,
            toolbox=toolbox,
            read_only=_tool_names(given, "read_only"),
            defer=arguments.switch("defer", given.get("defer")),
        )
        schema = arguments.schema(given.get("schema"))
        return cls(request, policy, schema, arguments.switch("fresh", given.get("fresh")))

    def for_the_engine(self, **circumstances: Any) -> TurnOptions:
        """Return the engine's options, adding what only the caller knows, such as `attended`."""
        return TurnOptions(self.policy, self.schema, fresh=self.fresh, **circumstances)


@dataclass(frozen=True)
class Limits:
    """How many of a batch's rows run at once, how fast, and when it stops sending."""

    concurrency: int
    brake: Brake
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None  # seconds for one try at a row

    def throttle(self, rows: int) -> Throttle:
        """Return a new throttle for a batch of so many rows."""
        return Throttle(min(self.concurrency, rows), Pace(self.rpm, self.tpm))

    @classmethod
    def of(cls, given: Given) -> "Limits":
        """Check a batch's keywords, and raise UsageError for the first that is wrong."""
        brake = Brake(
            max_failures=arguments.limit("max_failures", given.get("max_failures"), 0),
            max_tokens=arguments.limit("max_tokens", given.get("max_tokens"), 1),
            max_cost=arguments.amount("max_cost", given.get("max_cost")),
        )
        return cls(
            arguments.count("concurrency", given.get("concurrency", CONCURRENCY)),
            brake,
            arguments.amount("rpm", given.get("rpm"), "requests a minute"),
            arguments.amount("tpm", given.get("tpm"), "tokens a minute"),
            arguments.amount("timeout", given.get("timeout"), "seconds"),
        )


def _tool_names(given: Given, name: str) -> frozenset[str]:
    return arguments.tool_names(name, given.get(name, ()))
