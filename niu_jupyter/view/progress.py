"""How far a batch has come, and its summary at the end."""

import math
from collections import Counter

from ..client.engine.batch import Batch
from ..core.text import counted, visible
from ..core.turn import effects
from . import notices, parts, saved, wording
from .markup import literal

FAILURES_LISTED = 5


def summary(batch: Batch) -> dict[str, str]:
    states = [run.state for run in batch.all]
    decisions = Counter(str(made) for state in states for made in state.decisions)
    failed = [run for run in batch.all if run.state.error and not effects.never_left(run.state)]
    notes = [f"{batch.labels[run]} ✗ {run.state.error}" for run in failed[:FAILURES_LISTED]]
    if len(failed) > FAILURES_LISTED:
        notes.append(f"{len(failed) - FAILURES_LISTED:,} more failed: see each turn's error.")
    if batch.not_sent and batch.throttle.halted:
        notes.append(f"{batch.throttle.halted.message} The rest was not sent: retry() sends it.")
    if cut := [run for run in batch.all if "shortened" in run.state.notices]:
        first = f"{batch.labels[cut[0]].partition(':')[0]}: "
        first += notices.worded(cut[0].state.notices["shortened"])
        notes.append(f"A value was shortened in {counted(len(cut), 'prompt')}. In {first}")
    if any(d.reply.by == "nobody" for state in states for d in state.decisions):
        notes.append("Nobody is here to decide. Use allow_unattended or on_action for such runs.")
    if unsure := sum(run.state.abandoned for run in batch.all):
        notes.append(f"{counted(unsure, 'turn')} may still be running on the server.")
    made = " · ".join(f"{decision}: {number}" for decision, number in decisions.items())
    html = "".join(map(parts.notice, notes)) + warning(batch) + standing(batch)
    lines = [
        *notes,
        notices.worded(batch.warning),
        " · ".join(["sandbox"] * _on_sandbox(batch) + _counts(batch)),
        made,
    ]
    html += parts.footer(literal(made)) if made else ""
    return saved.page(html, "\n".join(map(visible, filter(None, lines))))


def warning(batch: Batch) -> str:
    return parts.notice(notices.worded(batch.warning))


def standing(batch: Batch) -> str:
    return parts.footer(
        (parts.recorded_mark(counted(batch.recorded, "turn")) if batch.recorded else "")
        + parts.facts(_counts(batch) + _costs(batch), _on_sandbox(batch))
    )


def _on_sandbox(batch: Batch) -> bool:
    return batch.all[0].state.sandbox


def _costs(batch: Batch) -> list[str]:
    facts = []
    if deciding := sum(run.needs_person for run in batch.runs()):
        facts.append(f"{deciding:,} waiting for you")
    if queued := len(batch.all) - batch.outcomes.total() - len(batch.runs()):
        facts.append(f"{queued:,} waiting to start")
    if batch.tokens:
        facts.append(counted(batch.tokens, "token"))
    if batch.seconds is None and not deciding and (left := batch.seconds_left):
        facts.append(f"about {_roughly(left)} left")
    return facts


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _counts(batch: Batch) -> list[str]:
    outcomes, throttle = batch.outcomes, batch.throttle
    counts = [f"{outcomes['completed']:,} of {len(batch.all):,} completed"]
    others = {
        "failed": outcomes["failed"] - batch.not_sent,
        "cancelled": outcomes["cancelled"],
        "not sent": batch.not_sent,
    }
    counts += [f"{count:,} {name}" for name, count in others.items() if count]
    if batch.seconds is not None and not batch.all[0].state.opened.journaled:
        counts.append(wording.seconds(batch.seconds))
    elif batch.seconds is None and throttle.limit < throttle.most:
        counts.append(f"slowed by the server to {int(throttle.limit)} at a time")
    return counts
