"""Many prompts at once, each in a chat of its own."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import UsageError
from ..core.secrets import mask_keys_in, masked
from ..core.text import one_line
from ..core.turn.events import Notice
from ..core.turn.request import Request
from ..data import DEFAULT_BUDGET, frames
from ..engine.batches.batch import Batch
from ..engine.batches.brake import Brake
from ..engine.batches.throttle import Throttle
from ..engine.conversation import Conversation, TurnOptions
from ..engine.turn.decisions import Policy
from ..frontends import choice, ipython
from ..frontends.jupyter import screen
from ..runtime.interrupts import uninterrupted
from ..view import language
from .action import Decider
from .chat import Chat, equipped, rules
from .handles import handle_on
from .options import arguments
from .options import destination as options
from .results import Results, Setup, run_to_its_end
from .turn import Turn

if TYPE_CHECKING:
    from ..data.schema import Schema

CONCURRENCY = 8


def ask_many(
    prompts: Iterable[str] | str,
    *,
    rows: Any = None,
    schema: Any = None,
    concurrency: int = CONCURRENCY,
    max_failures: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    allow: str | Iterable[str] = (),
    allow_unattended: str | Iterable[str] = (),
    on_action: Decider | None = None,
    permission_mode: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    profile: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    protocol: str | None = None,
    agent: Any = None,
    journal: str | Path | None = None,
    model: str | None = None,
    instructions: str | None = None,
    settings: Mapping[str, Any] | None = None,
    deps: Any = None,
    agent_version: str | None = None,
    fresh: bool = False,
    tools: Any = (),
    files: Any = (),
    read_only: str | Iterable[str] = (),
    python: bool | Mapping[str, Any] = False,
    defer: bool = False,
) -> Results:
    """One turn for each prompt, or for each row, in order, each in a chat of its own.

        results = ask_many("Classify: {{ text }}", rows=df, schema=Ticket, max_failures=10)
        results.to_frame()

    With `rows`, a frame or dicts, `prompts` is one template whose {{ }} name their columns.
    Failed and stopped turns are in the list too: see its `failed` and `retry`. `concurrency` turns
    run at once, and fewer after a 429. Past `max_failures`, `max_tokens` or `max_cost` (in US
    dollars) nothing more is sent. Then, as after Stop or an interrupt, what there is comes back.
    After Stop or an interrupt the rest of the cell runs, but the cells queued behind it do not.
    The other keywords are those of `Chat` and `Chat.ask`.
    """
    key = arguments.secret(api_key)
    del api_key  # a verbose traceback prints a frame's arguments
    mask_keys_in(os.environ)  # before a value is shortened, which could cut one in two
    mode = arguments.text("permission_mode", permission_mode)
    request = Request(
        prompts if isinstance(prompts, str) else "", mode, arguments.metadata(metadata)
    )
    job = BatchSpec(
        row_prompts(prompts, rows),
        *equipped(
            request,
            rules(allow, allow_unattended, read_only, on_action, defer),
            tools,
            files,
            python,
        ),
        arguments.schema(schema),
        arguments.count("concurrency", concurrency),
        Brake(
            arguments.limit("max_failures", max_failures, 0),
            arguments.limit("max_tokens", max_tokens, 1),
            max_cost=arguments.amount("max_cost", max_cost),
        ),
        arguments.switch("fresh", fresh),
    )
    local = arguments.local(model, instructions, settings, deps)
    destination = options.destination(
        profile, base_url, key, protocol, agent, journal, local, agent_version
    )
    results, batch = job.plan(destination, prompts if rows is None else rows)
    if results:
        run_to_its_end(batch, plain=False)
    return results


@dataclass(frozen=True)
class RowPrompt:
    label: str
    prompt: str
    notices: tuple[Notice, ...] = ()


def row_prompts(prompts: object, rows: object) -> list[RowPrompt]:
    if rows is None:
        listed = arguments.prompts(prompts)
        return [RowPrompt(f"prompt {at}", prompt) for at, prompt in enumerate(listed)]
    if not isinstance(prompts, str):
        raise UsageError("With rows, give one template for all, such as 'Classify: {{ text }}'.")
    with uninterrupted():
        from ..data.rows import fill

    return [
        RowPrompt(label, prompt, (Notice("shortened", "shortened", {"kept": cut}),) if cut else ())
        for label, prompt, cut in fill(prompts, rows, ipython.value_budget() or DEFAULT_BUDGET)
    ]


@dataclass(frozen=True)
class BatchSpec:
    """A batch whose arguments are checked."""

    row_prompts: list[RowPrompt]
    request: Request  # all but the prompt and the key
    policy: Policy
    schema: "Schema | None"
    concurrency: int
    brake: Brake
    fresh: bool
    plain: bool = False

    def plan(self, destination: options.Destination, rows: object) -> tuple[Results, Batch]:
        """Nothing is sent until the batch starts."""
        language.check()
        destination.connection.learn_keys()
        attended = choice.is_attended(self.plain)
        throttle = Throttle(min(self.concurrency, len(self.row_prompts)))
        how = TurnOptions(self.policy, self.schema, throttle=throttle, fresh=self.fresh)
        how = replace(how, attended=attended, batch=_execution(attended))
        turns = []
        labels = {}
        for each in self.row_prompts:
            conversation = Conversation(destination)
            request = replace(self.request.with_new_key(), prompt=each.prompt)
            own = replace(how, notices=each.notices) if each.notices else how
            attempt = conversation.plan(request, own)
            turns.append(Turn(handle_on(Chat, conversation), attempt))
            labels[attempt] = f"{masked(each.label)}: {one_line(masked(each.prompt), 80)}"
        setup = Setup(list(labels.values()), self.concurrency, self.brake, self.plain)
        for at, attempt in enumerate(labels):
            if attempt.recording and (earlier := attempt.recording.earlier_usage()):
                setup.replaced[at] = earlier
        if schema := self.schema or destination.connection.backend.own_schema:
            setup.schema = schema
            setup.layout = schema.layout
        if frames.is_frame(rows):
            setup.library = frames.library_of(rows)
            setup.index = getattr(rows, "index", None)
        return Results(turns, setup), Batch(labels, throttle, replace(self.brake))


def _execution(attended: bool) -> object:
    """Return what is the same for the batches of one run: of a cell, a test runner or a call."""
    if not (request := screen.current_request()):
        return object()
    return request.id if attended else "the whole notebook"
