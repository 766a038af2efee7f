"""What a batch gives back: its turns, and what they add up to."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..core.chat import usage
from ..core.errors import ConfigError, UsageError, suggest
from ..core.text import counted
from ..core.turn import effects
from ..engine.batches.batch import Batch
from ..engine.batches.row import KEPT_WHOLE, Row
from ..frontends import choice, waiting
from ..frontends.frontend import Frontend
from ..frontends.jupyter import run_all, screen
from .batches.estimate import Estimate, estimate
from .batches.row_turn import RowTurn, row_of
from .handles import destination_of, detached, inner_of, take_corrections
from .options import arguments
from .options.checked import Limits
from .pickling import pickled
from .turn import Turn, state_of

if TYPE_CHECKING:
    from ..data.schema import Layout, Schema

_USUAL_LIMITS = Limits.of({})


@dataclass
class Setup:
    """What a batch was asked with, as far as its results need it."""

    limits: Limits = _USUAL_LIMITS
    plain: bool = False
    library: str = "pandas"
    index: Any = None
    layout: "Layout | None" = None
    schema: "Schema | None" = None
    # A pickle cannot hold the schema, whose validators are code, so it holds each row's cells.
    cells: list[dict[str, Any]] | None = None
    replaced: dict[int, list[dict[str, Any]]] = field(default_factory=dict)  # and earlier usage
    batch: Batch | None = None  # the last one that asked any of the rows

    def as_json(self, replaced: dict[int, list[dict[str, Any]]]) -> dict[str, Any]:
        """Return the JSON part of a pickle. The index and the cells are pickled beside it."""
        return {
            "library": self.library,
            "layout": self.layout and [self.layout.kinds, self.layout.has_fields],
            "replaced": list(replaced.items()),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], index: Any, cells: list[dict[str, Any]]) -> "Setup":
        """Rebuild the setup of unpickled results, which can be read but can send nothing."""
        from ..data.schema import Layout

        return cls(
            library=stored["library"],
            index=index,
            layout=stored["layout"] and Layout(*stored["layout"]),
            cells=cells,
            replaced=dict(stored["replaced"]),
        )


class Results(list[Turn]):
    """The turns of `ask_many`, one for each row, in order."""

    _own_files: list[object] | None = None  # by which rows with one prompt are told apart

    def __init__(self, turns: list[Turn], setup: Setup) -> None:
        super().__init__(turns)
        self._setup = setup
        self._prompts = [turn.prompt for turn in turns]
        self._own_files = list(map(_own_files_of, turns))

    @property
    def failed(self) -> list[Turn]:
        """The turns that did not complete, with those that were stopped or never sent."""
        return [turn for turn in self if state_of(turn).ended and turn.status != "completed"]

    @property
    def usage(self) -> dict[str, Any]:
        """The server's counts, such as `total_tokens`, summed with repairs and retries.

        `total_tokens` is None if the server reported none.
        """
        was_sent = any(state_of(turn).sent for turn in self)
        counts = usage.summed(each for at in self._firsts() for each in self._usages(at))
        return {"total_tokens": None if was_sent else 0, **counts}

    def wait(self, timeout: float | None = None) -> "Results":
        """Block until the batch ends. An interrupt stops it.

        After `timeout` seconds this raises TimeoutError, and the batch goes on.
        """
        seconds = arguments.timeout(timeout)
        if (batch := self._setup.batch) and self:
            frontend = choice.current(self._setup.plain)
            _wait_for(batch, frontend, seconds)
        return self

    def cancel(self) -> None:
        """Stop the batch, and wait until its rows have ended. `retry` goes on with it."""
        if (batch := self._setup.batch) and self and not batch.finished.is_set:
            batch.stop()
            batch.finished.wait()

    def estimate(self, rows: Any, **limits: Any) -> Estimate:
        """Return the `tokens`, `cost` and `seconds` for so many rows, or for those of a frame.

        It goes by this batch's rows, with the failed ones that were paid for, and by its
        `concurrency`, `rpm` and `tpm` unless those are given.
        """
        count = arguments.count("rows", len(rows) if isinstance(rows, Sized) else rows)
        known = {name: getattr(self._setup.limits, name) for name in ("concurrency", "rpm", "tpm")}
        if unknown := limits.keys() - known.keys():
            raise UsageError(f"estimate has no {min(unknown)}. {suggest(min(unknown), known)}")
        pilot = [state_of(self[at]) for at in self._firsts()]
        return estimate(pilot, count, Limits.of(known | limits))

    def to_frame(self, library: str | None = None) -> Any:
        """Return the answers as a frame, with one row for each turn.

        It has a column for each field of the schema, then `niu_status`, `niu_error` and
        `niu_tokens`. With no schema, the answers are in `niu_text`.

        It has the library, order and index of the rows. For dicts it is a pandas frame, unless
        `library` is "polars". A row that is still to be answered is empty, and "running".
        """
        from ..data import table

        self._require_order()
        setup = self._setup
        # These are read first, so that no row of a running batch says more than it holds.
        statuses: list[Any] = list(map(_status, self))
        if setup.layout:
            cells = self._cells()
            kinds = setup.layout.kinds.items()
            columns = {name: (kind, [row.get(name) for row in cells]) for name, kind in kinds}
        else:
            texts = [turn.text if state_of(turn).ended else None for turn in self]
            columns = {"niu_text": ("string", texts)}
        columns["niu_status"] = "string", statuses
        columns["niu_error"] = "string", [turn.error and str(turn.error) for turn in self]
        tokens: list[int | None] = [0] * len(self)
        for at in self._firsts():
            tokens[at] = usage.tokens(usage.summed(self._usages(at)))
        columns["niu_tokens"] = "integer", tokens
        return table.frame(columns, library or setup.library, setup.index)

    def calls(self, library: str | None = None) -> Any:
        """Return a frame of all tool calls, as `Journal.calls` does, indexed by their rows.

        A Polars frame has the row's position in a first column, `row`.
        """
        from ..journal import audit
        from .journal import frame

        self._require_order()
        states = {at: state_of(self[at]) for at in self._firsts()}
        rows = [
            {"row": at, **row}
            for at, state in states.items()
            for row in audit.calls_of(state, self[at].prompt, state.recorded_at)
        ]
        library = library or self._setup.library
        if library == "polars":
            return frame(rows, {"row": "integer", **audit.CALLS}, library)
        places = [row["row"] for row in rows]
        index = self._setup.index
        return frame(rows, audit.CALLS, library, places if index is None else index[places])

    def review(self) -> "Results":
        """Decide the deferred calls in a table, and resume their rows in place."""
        self._require_order()
        self._require_ended("reviewed")
        batch = self._setup.batch
        was_left = batch and (batch.is_left_for_later or batch.stopping) and not batch.is_review
        if not (places := [at for at, turn in enumerate(self) if turn.status == "deferred"]):
            print("No row is deferred, so there is nothing to review.")
        elif batch and was_left and batch.cells_then & set(screen.executions_due()[:1]):
            print("These calls were just left for later. Run this again to decide them.")
        else:
            self._ask_again(places, force=False, is_review=True)
        return self

    def retry(self, *, force: bool = False, rows: Any = None) -> "Results":
        """Ask the failed rows again where that can repeat no effect, in place. Returns this list.

        The brake counts anew. `force=True` asks all the failed rows, effects and all. `rows` limits
        it to these labels of a pandas index, or else to these positions.
        """
        force = arguments.switch("force", force)
        self._require_order()
        self._require_ended("retried")
        chosen = range(len(self)) if rows is None else self._places_of(rows)
        if places := [at for at in chosen if _is_asked_again(self[at], force)]:
            self._ask_again(places, force)
        elif unsafe := sum(self[at].status in ("failed", "cancelled") for at in chosen):
            print(
                f"Nothing was asked: {counted(unsafe, 'row')} may have had effects. "
                f"Check {self._name}.calls(). To ask anyway: {self._name}.retry(force=True)"
            )
        else:
            is_deferred = any(self[at].status == "deferred" for at in chosen)
            print(
                "Nothing was asked: no row has failed."
                + " review() decides the deferred ones." * is_deferred
            )
        return self

    def _places_of(self, rows: Any) -> list[int]:
        wanted = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, str) else [rows]
        labels = list(range(len(self)) if self._setup.index is None else self._setup.index)
        is_a_mask = any(type(each).__name__ in ("bool", "bool_") for each in wanted)
        if (
            is_a_mask
            or not all(isinstance(each, Hashable) for each in wanted)
            or not set(wanted) <= set(labels)
        ):
            raise UsageError(
                "rows must be labels of the rows' index, such as frame[mask].index, "
                "or positions where there is none."
            )
        known = set(wanted)
        return [at for at, label in enumerate(labels) if label in known]

    def _ask_again(self, places: list[int], force: bool, is_review: bool = False) -> None:
        """Retry or resume the rows at these positions as one batch, and replace their turns."""
        setup = self._setup
        earlier = list(dict.fromkeys(self[at] for at in places))
        if not (rows := list(filter(None, map(row_of, earlier)))):
            raise detached()
        destination = destination_of(earlier[0].chat)
        with suppress(ConfigError):  # the settings that it was made with still serve
            corrected = destination.corrected()
            destination = corrected if take_corrections(earlier[0].chat, corrected) else destination
        destination.connection.learn_keys()
        throttle = setup.limits.throttle(len(rows))
        again: dict[Turn, Row] = {}
        for old in rows:
            conversation = old.conversation
            conversation.reconnect(destination.connection)
            state = old.planned.record.state
            paid = () if is_review or state.lacks_its_repair else (state.usage,)
            attempt = conversation.plan_retry(old.planned, force, throttle)
            row = again[old.handle] = Row(old.name, conversation, attempt, old.earlier + paid)
            row.copies = old.copies
            row.handle = RowTurn(row, destination)
            if len(again) > KEPT_WHOLE:
                row.shrink()
        self[:] = [again[turn].handle if turn in again else turn for turn in self]
        batch = Batch(
            [*again.values()], throttle, replace(setup.limits.brake), setup.limits.timeout
        )
        batch.is_review = is_review
        batch.name = self._name
        setup.batch = batch
        run(batch, setup.plain, waits=True)

    @property
    def _name(self) -> str:
        return self._setup.batch.name if self._setup.batch else "results"

    def _require_ended(self, verb: str) -> None:
        if self and (batch := self._setup.batch) and not batch.finished.is_set:
            raise UsageError(f"A batch that still runs cannot be {verb}. Use wait() or cancel().")

    def _firsts(self) -> Iterable[int]:
        """Return the position of each turn's first row. With `unique`, a turn may have several."""
        firsts: dict[Turn, int] = {}
        for at, turn in enumerate(self):
            firsts.setdefault(turn, at)
        return firsts.values()

    def _usages(self, at: int) -> list[dict[str, Any]]:
        """Return the usage of each of the row's tries."""
        row = row_of(self[at])
        return [*(row.earlier if row else self._setup.replaced.get(at, ())), self[at].usage]

    def _cells(self) -> list[dict[str, Any]]:
        if not (schema := self._setup.schema):
            return self._setup.cells or []
        return [schema.cells(turn.value) if turn.status == "completed" else {} for turn in self]

    def _require_order(self) -> None:
        """Raise UsageError if the user has sorted or changed this list."""
        has_its_prompts = [getattr(turn, "prompt", None) for turn in self] == self._prompts
        if not has_its_prompts or self._own_files not in (None, list(map(_own_files_of, self))):
            raise UsageError(
                "This list was sorted or changed, so its turns no longer match the rows. "
                "Change a copy instead: list(results)."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        self._require_ended("pickled")
        replaced = {at: earlier for at in self._firsts() if (earlier := self._usages(at)[:-1])}
        stored = {"setup": self._setup.as_json(replaced), "prompts": self._prompts}
        return pickled("results", stored, list(self), self._setup.index, self._cells())

    def __copy__(self) -> "Results":
        copied = Results(self, replace(self._setup))
        copied._prompts, copied._own_files = self._prompts, self._own_files
        return copied

    def __repr__(self) -> str:
        counts = Counter(map(_status, self))
        parts = [f"{counts.pop('completed', 0):,} of {len(self):,} completed"]
        parts += [f"{count:,} {name.replace('_', ' ')}" for name, count in sorted(counts.items())]
        if recorded := sum(turn.recorded for turn in self):
            parts.append(f"{recorded:,} recorded")
        if need_force := sum(
            not _is_asked_again(turn, False) for turn in self.failed if turn.status != "deferred"
        ):
            parts.append(f"{need_force:,} that only {self._name}.retry(force=True) asks again")
        if tokens := usage.tokens(self.usage):
            parts.append(counted(tokens, "token"))
        if cost := usage.cost(self.usage):
            parts.append(usage.dollars(cost))
        return f"<Results: {', '.join(parts)}>"


def run(batch: Batch, plain: bool, waits: bool) -> None:
    """Show a batch and start it. With `waits`, block until it ends."""
    frontend = choice.current(plain, waits)

    def begin() -> None:
        try:
            if waits or frontend.attended:
                frontend.open(batch)
            batch.start()
        except KeyboardInterrupt:
            batch.stop()

    if waits:
        _wait_for(batch, frontend, None, begin)
        return
    try:
        begin()
        frontend.leave(batch)
    except KeyboardInterrupt:
        batch.stop()  # nobody would hold its results
        raise


def _wait_for(
    batch: Batch, frontend: Frontend, timeout: float | None, begin: Callable[[], None] | None = None
) -> None:
    """Block until it ends. An interrupt stops it and is not raised, or its results were lost."""
    was_stopped = batch.stopping and batch.finished.is_set
    try:
        if begin:  # under the same try, so that no interrupt leaves it running
            begin()
        waiting.wait(frontend, batch, timeout)
    except KeyboardInterrupt:
        batch.stop()
    frontend.close(batch)
    batch.cells_then = set(screen.executions_due())
    if batch.stopping and not was_stopped:
        run_all.stop_after_this_cell(
            "The batch was stopped, so the cells queued behind this one do not run. "
            f"Its results are kept, and {batch.name}.retry() goes on with it."
        )


def _status(turn: Turn) -> str:
    return effects.outcome(state_of(turn))


def _is_asked_again(turn: Turn, force: bool) -> bool:
    """Return whether `retry` would ask this turn again."""
    if turn.status not in ("failed", "cancelled"):
        return False
    state = inner_of(turn).last_sent.state
    return force or state.lacks_its_repair or effects.safe_to_retry(state)


def _own_files_of(turn: Turn) -> object:
    """Return what reads each of the row's own files. It is the same for all the row's tries."""
    return tuple(each.read for each in state_of(turn).opened.request.files)
