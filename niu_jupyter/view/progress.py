"""How far a batch has come, and its summary at the end."""

from collections import Counter

from ..client.engine.batch import Batch
from ..core.text import counted, visible
from . import notices, parts, saved, wording
from .markup import literal

FAILURES_LISTED = 5


def summary(batch: Batch) -> dict[str, str]:
    states = [run.state for run in batch.all]
    decisions = Counter(str(made) for state in states for made in state.decisions)
    failed = [run for run in batch.all if run.state.error]
    notes = [f"{batch.labels[run]} ✗ {run.state.error}" for run in failed[:FAILURES_LISTED]]
    if len(failed) > FAILURES_LISTED:
        notes.append(f"{len(failed) - FAILURES_LISTED:,} more failed: see each turn's error.")
    if any(d.reply.by == "nobody" for state in states for d in state.decisions):
        notes.append("Nobody is here to decide. Use allow_unattended or on_action for such runs.")
    if unsure := sum(run.state.abandoned for run in batch.all):
        notes.append(f"{counted(unsure, 'turn')} may still be running on the server.")
    made = " · ".join(f"{decision}: {number}" for decision, number in decisions.items())
    html = "".join(map(parts.notice, notes)) + standing(batch)
    lines = [
        *notes,
        notices.worded(batch.warning),
        " · ".join(["sandbox"] * _on_sandbox(batch) + _counts(batch)),
        made,
    ]
    html += parts.footer(literal(made)) if made else ""
    return saved.page(html, "\n".join(map(visible, filter(None, lines))))


def standing(batch: Batch) -> str:
    return parts.notice(notices.worded(batch.warning)) + parts.footer(
        (parts.recorded_mark(counted(batch.recorded, "turn")) if batch.recorded else "")
        + parts.facts(_counts(batch), _on_sandbox(batch))
    )


def _on_sandbox(batch: Batch) -> bool:
    return batch.all[0].state.sandbox


def _counts(batch: Batch) -> list[str]:
    outcomes, throttle = batch.outcomes, batch.throttle
    counts = [f"{outcomes['completed']:,} of {len(batch.all):,} completed"]
    counts += [f"{outcomes[name]:,} {name}" for name in ("failed", "cancelled") if outcomes[name]]
    if batch.seconds is not None and not batch.all[0].state.opened.journaled:
        counts.append(wording.seconds(batch.seconds))
    elif batch.seconds is None and throttle.limit < throttle.most:
        counts.append(f"slowed by the server to {int(throttle.limit)} at a time")
    return counts
