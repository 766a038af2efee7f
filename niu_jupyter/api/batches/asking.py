"""Many prompts at once, each in a chat of its own."""

import dis
import inspect
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from ...core.errors import UsageError
from ...data import frames
from ...engine.batches.batch import Batch
from ...engine.batches.row import KEPT_WHOLE, Row
from ...engine.checks import check
from ...engine.conversation import Conversation
from ...engine.turn.options import TurnOptions
from ...frontends import choice, ipython
from ...frontends.jupyter import screen
from ..action import Decider
from ..options import arguments
from ..options.checked import CONCURRENCY, Limits, Options
from ..options.destination import Destination
from ..results import Results, Setup, run
from ..turn import Turn
from .prompts import RowPrompt, row_prompts, split_files, with_digests
from .row_turn import RowTurn

_ON_THE_SANDBOX = (
    "No model or server is set in this process, so the sandbox's rules make up this batch's "
    "answers. Give ask_many a model= or a profile=."
)
_MAY_HAVE_EFFECTS = (
    "unique cannot be used where a row may have an effect, since equal rows would share one. It "
    "needs a model, or an agent whose tools are all read-only. Or drop the duplicates yourself."
)


def ask_many(
    prompts: Iterable[str] | str,
    *,
    rows: Any = None,
    schema: Any = None,
    concurrency: int = CONCURRENCY,
    max_failures: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    rpm: float | None = None,
    tpm: float | None = None,
    timeout: float | None = None,
    unique: bool = False,
    wait: bool = True,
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
    price: tuple[float, float] | None = None,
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

    rpm, tpm: the requests and the tokens to send in a minute, evenly.
    timeout: the seconds for one try. A row that can have had no effect is tried again.
    unique: ask equal prompts once, and give all their rows that turn.
    wait: False returns at once, with results that fill in.
    files: a name with {{ }}, such as "{{ path }}", gives each row its own.

    The other keywords are those of `Chat` and `Chat.ask`.
    """
    api_key = arguments.secret(api_key)  # type: ignore[assignment]  # a traceback may print it
    given = {**locals(), "prompt": prompts if isinstance(prompts, str) else ""}
    given["files"], own_files = split_files(files)
    options = Options.of(given)
    job = BatchSpec(
        row_prompts(prompts, rows, own_files),
        options,
        Limits.of(given),
        is_unique=arguments.switch("unique", unique),
        waits=arguments.switch("wait", wait),
    )
    destination = Destination.of(given)
    results, batch = job.plan(destination, prompts if rows is None else rows)
    is_on_the_default_sandbox = destination.no_server and destination.connection.backend.is_sandbox
    if results and is_on_the_default_sandbox and not ipython.kernel():  # a notebook shows a badge
        logging.getLogger("niu_jupyter").warning(_ON_THE_SANDBOX)
    batch.name = _assigned_name() or batch.name
    if results:
        run(batch, plain=False, waits=job.waits)
    return results


@dataclass(frozen=True)
class BatchSpec:
    """A batch whose arguments are checked."""

    row_prompts: list[RowPrompt]  # `plan` uses them up
    options: Options  # each row has a prompt and a key of its own
    limits: Limits
    plain: bool = False
    is_unique: bool = False
    waits: bool = True

    def plan(self, destination: Destination, rows: object) -> tuple[Results, Batch]:
        """Plan every row. Nothing is sent until the batch starts."""
        how = self._for_the_engine(destination)
        assert how.throttle
        turns: list[Turn] = []
        planned: list[Row] = []
        by_request: dict[object, Row] = {}
        self.row_prompts.reverse()
        while self.row_prompts:
            each = self.row_prompts.pop()
            if each.files and (how.journaling or self.is_unique):
                each = each._replace(files=with_digests(each.files))
            request = (each.prompt, *each.files) if each.files else each.prompt
            if self.is_unique and (row := by_request.get(request)):
                row.copies += 1
            else:
                row = by_request[request] = self._row(each, destination, how)
                if len(planned) >= KEPT_WHOLE:
                    row.shrink()
                planned.append(row)
            turns.append(row.handle)
        batch = Batch(planned, how.throttle, replace(self.limits.brake), self.limits.timeout)
        if how.has_no_effects and not any(isinstance(each, tuple) for each in by_request):
            batch.equal_prompts = len(planned) - len(by_request)
        setup = Setup(self.limits, self.plain, batch=batch)
        if schema := self.options.schema or destination.connection.backend.own_schema:
            setup.schema = schema
            setup.layout = schema.layout
        if frames.is_frame(rows):
            setup.library = frames.library_of(rows)
            setup.index = getattr(rows, "index", None)
        return Results(turns, setup), batch

    def _for_the_engine(self, destination: Destination) -> TurnOptions:
        """Check what all rows share, and return their options."""
        destination.connection.learn_keys()
        backend = destination.connection.backend
        request, policy = self.options.request, self.options.policy
        if self.row_prompts:
            own = next((each.files for each in self.row_prompts if each.files), ())
            check(backend, replace(request, prompt="?", files=request.files + own), policy)
        has_no_effects = not backend.may_have_effects(request, policy.read_only)
        if self.is_unique and not has_no_effects:
            raise UsageError(_MAY_HAVE_EFFECTS)
        attended = choice.is_attended(self.plain, self.waits)
        how = self.options.for_the_engine(
            throttle=self.limits.throttle(len(self.row_prompts)),
            attended=attended,
            batch=_execution(attended),
            journaling=destination.journaling_here(),
            has_no_effects=has_no_effects,
            is_unique=self.is_unique,
        )
        if not how.journaling:
            return how
        from ...engine.journaling.planning import digests_for

        shared = replace(how.journaling, digests=digests_for(backend, how), rows=set())
        return replace(how, journaling=shared)

    def _row(self, each: RowPrompt, destination: Destination, how: TurnOptions) -> Row:
        shared = self.options.request
        request = replace(
            shared,
            prompt=each.prompt,
            random_key=str(uuid4()),
            files=shared.files + each.files,
        )
        if how.journaling:
            request = each.with_its_row(request, how.has_no_effects)
        conversation = Conversation(destination.connection)
        own = replace(how, notices=each.notices) if each.notices else how
        attempt = conversation.plan_without_a_run(request, own)
        row = Row(each.name, conversation, attempt, tuple(attempt.earlier_usage()))
        row.handle = RowTurn(row, destination)
        return row


def _assigned_name() -> str:
    """Return the variable to which the call of `ask_many` is assigned, or "". Advice names it."""
    own = inspect.currentframe()
    if not (caller := own and own.f_back and own.f_back.f_back):
        return ""
    later = (each for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
    following = next(later, None)
    is_assigned = following and following.opname in ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST")
    return following.argval if following and is_assigned else ""


def _execution(attended: bool) -> object:
    """Return a value that is equal for batches that are asked together.

    Those are the batches of one cell's execution or, with nobody there, of the whole notebook.
    Outside a kernel, each batch stands alone.
    """
    if not (request := screen.current_request()):
        return object()
    return request.id if attended else "the whole notebook"
