"""Many prompts at once, each in a chat of its own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.digests import digest_of
from ..core.errors import UsageError
from ..core.secrets import masked
from ..core.text import one_line
from ..core.turn.events import Notice
from ..data import DEFAULT_BUDGET, frames
from ..engine.batches.batch import Batch
from ..engine.batches.throttle import Throttle
from ..frontends import choice, ipython
from ..frontends.jupyter import screen
from ..runtime.interrupts import uninterrupted
from .action import Decider
from .chat import Chat
from .handles import chat_on, inner_of
from .options import arguments
from .options.checked import CONCURRENCY, Limits, Options
from .options.destination import Destination
from .results import Results, Setup, run_to_its_end
from .turn import Turn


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
    """Ask one turn for each prompt or row, each in a chat of its own, and return them in order.

        results = ask_many("Classify: {{ text }}", rows=df, schema=Ticket, max_failures=10)
        results.to_frame()

    With `rows`, a frame or dicts, `prompts` is one template whose {{ }} name their columns.
    Failed and stopped turns are in the list too: see its `failed` and `retry`. `concurrency` turns
    run at once, and fewer after a 429. Past `max_failures`, `max_tokens` or `max_cost` (in US
    dollars) nothing more is sent. Then, as after Stop or an interrupt, what there is comes back.
    After Stop or an interrupt the rest of the cell runs, but the cells queued behind it do not.
    The other keywords are those of `Chat` and `Chat.ask`.
    """
    api_key = arguments.secret(api_key)  # type: ignore[assignment]  # a traceback may print it
    given = {**locals(), "prompt": prompts if isinstance(prompts, str) else ""}
    options = Options.of(given)
    job = BatchSpec(row_prompts(prompts, rows), options, Limits.of(given))
    results, batch = job.plan(Destination.of(given), prompts if rows is None else rows)
    if results:
        run_to_its_end(batch, plain=False)
    return results


@dataclass(frozen=True)
class RowPrompt:
    """One row's prompt, with the label that names the row and any notices from filling it in."""

    label: str
    prompt: str
    row: tuple[str, ...]  # digests by which a journal knows the row again
    notices: tuple[Notice, ...] = ()


def row_prompts(prompts: object, rows: object) -> list[RowPrompt]:
    """Return a batch's prompts: those in a list, or a template filled in from each row."""
    if rows is None:
        listed = arguments.prompts(prompts)
        return [
            RowPrompt(f"prompt {at}", prompt, (digest_of(prompt),))
            for at, prompt in enumerate(listed)
        ]
    if not isinstance(prompts, str):
        raise UsageError("With rows, give one template for all, such as 'Classify: {{ text }}'.")
    with uninterrupted():
        from ..data.rows import fill

    return [
        RowPrompt(
            label, prompt, row, (Notice("shortened", "shortened", {"kept": cut}),) if cut else ()
        )
        for label, prompt, row, cut in fill(prompts, rows, ipython.value_budget() or DEFAULT_BUDGET)
    ]


@dataclass(frozen=True)
class BatchSpec:
    """A batch whose arguments are checked."""

    row_prompts: list[RowPrompt]
    options: Options  # each row has a prompt and a key of its own
    limits: Limits
    plain: bool = False

    def plan(self, destination: Destination, rows: object) -> tuple[Results, Batch]:
        """Plan every row. Nothing is sent until the batch starts."""
        destination.connection.learn_keys()
        attended = choice.is_attended(self.plain)
        throttle = Throttle(min(self.limits.concurrency, len(self.row_prompts)))
        how = self.options.for_the_engine(
            throttle=throttle,
            attended=attended,
            batch=_execution(attended),
            journaling=destination.journaling_here(),
        )
        if how.journaling:
            from ..engine.journaling.planning import digests_for

            digests = digests_for(destination.connection.backend, how)
            how = replace(how, journaling=replace(how.journaling, digests=digests))
        turns = []
        labels = {}
        for each in self.row_prompts:
            chat = chat_on(Chat, destination)
            request = replace(self.options.request.with_new_key(), prompt=each.prompt, row=each.row)
            own = replace(how, notices=each.notices) if each.notices else how
            attempt = inner_of(chat).plan(request, own)
            turns.append(Turn(chat, attempt))
            labels[attempt] = f"{masked(each.label)}: {one_line(masked(each.prompt), 80)}"
        brake = self.limits.brake
        setup = Setup(list(labels.values()), self.limits.concurrency, brake, self.plain)
        for at, attempt in enumerate(labels):
            if earlier := attempt.earlier_usage():
                setup.replaced[at] = earlier
        if schema := self.options.schema or destination.connection.backend.own_schema:
            setup.schema = schema
            setup.layout = schema.layout
        if frames.is_frame(rows):
            setup.library = frames.library_of(rows)
            setup.index = getattr(rows, "index", None)
        return Results(turns, setup), Batch(labels, throttle, replace(brake))


def _execution(attended: bool) -> object:
    """Return a value that is equal for batches that are asked together.

    Those are the batches of one cell's execution or, with nobody there, of the whole notebook.
    Outside a kernel, each batch stands alone.
    """
    if not (request := screen.current_request()):
        return object()
    return request.id if attended else "the whole notebook"
