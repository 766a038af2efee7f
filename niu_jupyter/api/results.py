"""What a batch gives back: its turns, and what they add up to."""

from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..core.chat import usage
from ..core.errors import ConfigError, UsageError
from ..core.text import counted
from ..core.turn import effects
from ..engine.batches.batch import Batch
from ..engine.batches.brake import Brake
from ..engine.batches.throttle import Throttle
from ..frontends import choice, waiting
from ..frontends.jupyter import run_all
from .handles import destination_of, inner_of, take_corrections
from .options import arguments
from .pickling import pickled
from .turn import Turn

if TYPE_CHECKING:
    from ..data.schema import Layout, Schema


@dataclass
class Setup:
    """What a batch was asked with, as far as its results need it."""

    labels: list[str]
    concurrency: int
    brake: Brake
    plain: bool = False
    library: str = "pandas"
    index: Any = None
    layout: "Layout | None" = None
    schema: "Schema | None" = None
    # A pickle cannot hold the schema, whose validators are code, so it holds each row's cells.
    cells: list[dict[str, Any]] | None = None
    replaced: dict[int, list[dict[str, Any]]] = field(default_factory=dict)  # earlier tries' usage

    def as_json(self) -> dict[str, Any]:
        """Return the JSON part of a pickle. The index and the cells are pickled beside it."""
        return {
            "labels": self.labels,
            "library": self.library,
            "layout": self.layout and [self.layout.kinds, self.layout.has_fields],
            "replaced": list(self.replaced.items()),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], index: Any, cells: list[dict[str, Any]]) -> "Setup":
        """Rebuild the setup of unpickled results, which can be read but can send nothing."""
        from ..data.schema import Layout

        return cls(
            stored["labels"],
            concurrency=1,
            brake=Brake(),
            library=stored["library"],
            index=index,
            layout=stored["layout"] and Layout(*stored["layout"]),
            cells=cells,
            replaced=dict(stored["replaced"]),
        )


class Results(list[Turn]):
    """The turns of `ask_many`, one for each row, in order."""

    def __init__(self, turns: list[Turn], setup: Setup) -> None:
        super().__init__(turns)
        self._setup = setup
        self._prompts = [turn.prompt for turn in turns]

    @property
    def failed(self) -> list[Turn]:
        """The turns that did not complete, with those that were stopped or never sent."""
        return [turn for turn in self if turn.status != "completed"]

    @property
    def usage(self) -> dict[str, Any]:
        """The server's counts, such as `total_tokens`, summed with repairs and retries.

        `total_tokens` is None if the server reported none.
        """
        earlier = (each for tries in self._setup.replaced.values() for each in tries)
        was_sent = any(inner_of(turn).record.state.sent for turn in self)
        counts = usage.summed([*earlier, *(turn.usage for turn in self)])
        return {"total_tokens": None if was_sent else 0, **counts}

    def to_frame(self, library: str | None = None) -> Any:
        """Return the answers as a frame, with one row for each turn.

        It has a column for each field of the schema, then `niu_status`, `niu_error` and
        `niu_tokens`. With no schema, the answers are in `niu_text`.

        It has the library, order and index of the rows. For dicts it is a pandas frame, unless
        `library` is "polars".
        """
        from ..data import table

        self._require_order()
        setup = self._setup
        if setup.layout:
            cells = self._cells()
            kinds = setup.layout.kinds
        else:
            cells = [{"niu_text": turn.text} for turn in self]
            kinds = {"niu_text": "string"}
        columns = {name: (kind, [row.get(name) for row in cells]) for name, kind in kinds.items()}
        columns["niu_status"] = "string", list(map(_status, self))
        columns["niu_error"] = "string", [turn.error and str(turn.error) for turn in self]
        columns["niu_tokens"] = "integer", list(map(self._tokens, range(len(self))))
        return table.frame(columns, library or setup.library, setup.index)

    def calls(self, library: str | None = None) -> Any:
        """Return a frame of all tool calls, as `Journal.calls` does, indexed by their rows.

        A Polars frame has the row's position in a first column, `row`.
        """
        from ..journal import audit
        from .journal import frame

        self._require_order()
        states = (inner_of(turn).record.state for turn in self)
        rows = [
            {"row": at, **row}
            for at, state in enumerate(states)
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
        if places := [at for at, turn in enumerate(self) if turn.status == "deferred"]:
            self._ask_again(places, force=False, is_review=True)
        else:
            print("No row is deferred, so there is nothing to review.")
        return self

    def retry(self, *, force: bool = False, rows: Any = None) -> "Results":
        """Ask the failed rows again where that can repeat no effect, in place. Returns this list.

        The brake counts anew. `force=True` asks all the failed rows, effects and all. `rows` limits
        it to these labels of a pandas index, or else to these positions.
        """
        force = arguments.switch("force", force)
        self._require_order()
        chosen = range(len(self)) if rows is None else self._places_of(rows)
        if places := [at for at in chosen if _is_asked_again(self[at], force)]:
            self._ask_again(places, force)
        elif unsafe := sum(self[at].status in ("failed", "cancelled") for at in chosen):
            print(
                f"Nothing was asked: {counted(unsafe, 'row')} may have had effects. "
                "Check calls(), then retry(force=True)."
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
        conversations = {at: inner_of(self[at].chat) for at in places}
        throttle = Throttle(min(setup.concurrency, len(places)))
        labels = {}
        with suppress(ConfigError):  # the settings that it was made with still serve
            corrected = destination_of(self[places[0]].chat).corrected()
            for at in places:
                take_corrections(self[at].chat, corrected)
        conversations[places[0]].connection.learn_keys()
        for at, conversation in conversations.items():
            earlier = inner_of(self[at])
            attempt = conversation.plan_retry(earlier, force, throttle)
            if not (is_review or earlier.record.state.lacks_its_repair):
                setup.replaced.setdefault(at, []).append(self[at].usage)
            self[at] = Turn(self[at].chat, attempt)
            labels[attempt] = setup.labels[at]
        batch = Batch(labels, throttle, replace(setup.brake))
        batch.is_review = is_review
        run_to_its_end(batch, setup.plain)

    def _cells(self) -> list[dict[str, Any]]:
        if not (schema := self._setup.schema):
            return self._setup.cells or []
        return [schema.cells(turn.value) if turn.status == "completed" else {} for turn in self]

    def _tokens(self, at: int) -> int | None:
        return usage.tokens(usage.summed([*self._setup.replaced.get(at, ()), self[at].usage]))

    def _require_order(self) -> None:
        """Raise UsageError if the user has sorted or changed this list."""
        if [getattr(turn, "prompt", None) for turn in self] != self._prompts:
            raise UsageError(
                "This list was sorted or changed, so its turns no longer match the rows. "
                "Change a copy instead: list(results)."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        stored = {"setup": self._setup.as_json(), "prompts": self._prompts}
        return pickled("results", stored, list(self), self._setup.index, self._cells())

    def __copy__(self) -> "Results":
        replaced = {at: list(tries) for at, tries in self._setup.replaced.items()}
        copied = Results(self, replace(self._setup, replaced=replaced))
        copied._prompts = self._prompts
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
            parts.append(f"{need_force:,} that retry() asks only with force=True")
        if tokens := usage.tokens(self.usage):
            parts.append(counted(tokens, "token"))
        if cost := usage.cost(self.usage):
            parts.append(usage.dollars(cost))
        return f"<Results: {', '.join(parts)}>"


def run_to_its_end(batch: Batch, plain: bool) -> None:
    """Show a batch, run it, and block until it ends.

    An interrupt stops the batch and is not raised again, or its results would be lost.
    """
    frontend = choice.current(plain)
    try:
        frontend.open(batch)
        batch.start()
        waiting.wait(frontend, batch)
    except KeyboardInterrupt:
        batch.stop()
    frontend.close(batch)
    if batch.stopping:
        run_all.stop_after_this_cell(
            "The batch was stopped, so the cells queued behind this one do not run. "
            "Its results are kept, and their retry() goes on with it."
        )


def _status(turn: Turn) -> str:
    return effects.outcome(inner_of(turn).record.state)


def _is_asked_again(turn: Turn, force: bool) -> bool:
    """Return whether `retry` would ask this turn again."""
    if turn.status not in ("failed", "cancelled"):
        return False
    state = inner_of(turn).last_sent.state
    return force or state.lacks_its_repair or effects.safe_to_retry(state)
