"""How far a batch has come, and its summary at the end."""

import math
from collections import Counter

from ..core.calls.actions import Decision
from ..core.chat import usage
from ..core.phrases import Phrase
from ..core.text import visible
from ..core.turn import effects
from ..core.turn.state import TurnState
from ..engine.batches.batch import Batch, first_record_of
from ..engine.batches.batch import label as label_of_row
from . import parts, saved
from .language import say, translated
from .markup import literal
from .words import failures, notices, wording

FAILURES_LISTED = 5


def shortened(batch: Batch) -> list[str]:
    """Return a line on the prompts in which a value was shortened, if there are any."""
    if not (cut := [row for row in batch.rows if "shortened" in row.planned.record.state.notices]):
        return []
    line = say(
        "A value was shortened in {count:,} prompt. In {first}: {notice}",
        "A value was shortened in {count:,} prompts. In {first}: {notice}",
        count=len(cut),
        first=label(label_of_row(cut[0])).partition(":")[0],
        notice=notices.worded(cut[0].planned.record.state.notices["shortened"]),
    )
    return [line]


def summary(batch: Batch) -> dict[str, str]:
    """Return the MIME bundle for a finished batch: its failures, advice, counts and decisions."""
    states = [each.state for each in batch.records]
    decisions = Counter(wording.decision(made) for state in states for made in _acted_on(state))
    notes = _failures(batch)
    if batch.not_sent and (halted := batch.throttle.halted):
        said = say("{cause} The rest was not sent: retry() sends it.", cause=halted.message)
        notes.append(f"{halted.message} {halted.advice}" if halted.advice else said)
    elif batch.outcomes["deferred"] and batch.throttle.halted:
        notes.append(batch.throttle.halted.message)
    notes += shortened(batch)
    notes += _left_to_nobody(states)
    if batch.outcomes["deferred"]:
        notes.append(
            say("To decide the deferred calls, use the results' review(), or run this again.")
        )
    if unsure := sum(each.state.abandoned for each in batch.records):
        notes.append(
            say(
                "{count:,} turn may still be running on the server.",
                "{count:,} turns may still be running on the server.",
                count=unsure,
            )
        )
    made = " · ".join(f"{decision}: {number}" for decision, number in decisions.items())
    hints = _hints(batch, states)
    html = "".join(map(parts.notice, notes + hints)) + warning(batch) + standing(batch)
    lines = [
        *notes,
        notices.worded(batch.totals.warning),
        " · ".join(wording.badges(_on_sandbox(batch)) + _counts(batch)),
        made,
    ]
    lines += [f"{wording.VARIES} {each}" for each in hints]
    if recorded := batch.totals.recorded:
        said = say("{count:,} was recorded", "{count:,} were recorded", count=recorded)
        lines.append(f"{wording.VARIES} {said}{_paid_now(batch)}")
    html += parts.footer(literal(made)) if made else ""
    return saved.page(html, "\n".join(map(visible, filter(None, lines))))


def _left_to_nobody(states: list[TurnState]) -> list[str]:
    """Return what to do about the asks that were rejected because nobody was there."""
    asks = [made.ask for state in states for made in state.decisions if made.reply.by == "nobody"]
    notes = []
    if repeats := sum(bool(ask.approved_on) for ask in asks):
        notes.append(
            say(
                "{count:,} call was rejected as a repeat. Only a person can approve it again.",
                "{count:,} calls were rejected as repeats. Only a person can approve them again.",
                count=repeats,
            )
        )
    if len(asks) > repeats:
        notes.append(
            say("Nobody is here to decide. Use allow_unattended or on_action for such runs.")
        )
    return notes


def _hints(batch: Batch, states: list[TurnState]) -> list[str]:
    """Return what the user can do about rows that need force, and about equal prompts."""
    hints = []
    ended_badly = (each for each in states if each.status in ("failed", "cancelled"))
    if unsafe := sum(not (e.lacks_its_repair or effects.safe_to_retry(e)) for e in ended_badly):
        hints.append(
            say(
                "{count:,} row may have had effects. Check {name}.calls(). "
                "To ask it anyway: {name}.retry(force=True)",
                "{count:,} rows may have had effects. Check {name}.calls(). "
                "To ask them anyway: {name}.retry(force=True)",
                count=unsafe,
                name=batch.name,
            )
        )
    if batch.equal_prompts:
        hints.append(
            say(
                "{count:,} prompt was equal to an earlier one. unique=True asks each once.",
                "{count:,} prompts were equal to earlier ones. unique=True asks each once.",
                count=batch.equal_prompts,
            )
        )
    return hints


def _acted_on(state: TurnState) -> list[Decision]:
    """Return the turn's decisions, without those on asks that were deferred."""
    deferred_keys = {each.ask.key for each in effects.deferred_asks(state)}
    return [made for made in state.decisions if made.ask.key not in deferred_keys]


def label(stored: str) -> str:
    """Translate a turn's label in its batch, which is stored in English ("row …", "prompt …")."""
    word, _, rest = stored.partition(" ")
    if word == "row":
        return say("row {name}", name=rest)
    return say("prompt {name}", name=rest) if word == "prompt" else stored


def _failures(batch: Batch) -> list[str]:
    failed = [
        (row, error)
        for row in batch.rows
        if (error := (state := row.planned.record.state).error) and not effects.never_left(state)
    ]
    notes = [
        f"{label(label_of_row(each))} ✗ {failures.in_a_line(error)}"
        for each, error in failed[:FAILURES_LISTED]
    ]
    if (more := len(failed) - FAILURES_LISTED) > 0:
        notes.append(
            say(
                "{count:,} more failed: see each turn's error.",
                "{count:,} more failed: see each turn's error.",
                count=more,
            )
        )
    return notes


def warning(batch: Batch) -> str:
    """Return the batch's notice as HTML: that it waits for another process, or its warning."""
    running = (run.state.notices.get("progress") for run in batch.runs())
    elsewhere = next((each for each in running if each and each.code == "asked_elsewhere"), None)
    return parts.notice(notices.worded(elsewhere or batch.totals.warning))


def standing(batch: Batch) -> str:
    """Return the batch's status line as HTML: counts of turns, tokens, cost and time left."""
    recorded = say("{count:,} turn", "{count:,} turns", count=batch.totals.recorded)
    return parts.footer(
        (parts.recorded_mark(recorded + _paid_now(batch)) if batch.totals.recorded else "")
        + parts.facts(_counts(batch) + _costs(batch), _on_sandbox(batch))
    )


def in_a_line(batch: Batch) -> str:
    """Return the batch's status line as text."""
    return " · ".join(_counts(batch) + _costs(batch))


def _paid_now(batch: Batch) -> str:
    """Return what a resumed batch has paid in this run. Its totals include the recorded turns."""
    totals = batch.totals
    paid = [wording.tokens(totals.tokens_now)] if totals.tokens_now else []
    paid += [usage.dollars(totals.cost_now)] if totals.cost_now else []
    return " · " + say("paid now: {amount}", amount=", ".join(paid)) if paid else ""


def _on_sandbox(batch: Batch) -> bool:
    return first_record_of(batch).state.sandbox


def _costs(batch: Batch) -> list[str]:
    facts = []
    if deciding := sum(run.needs_person for run in batch.runs()):
        facts.append(say("{count:,} waiting for you", "{count:,} waiting for you", count=deciding))
    if queued := batch.waiting_to_start:
        facts.append(say("{count:,} waiting to start", "{count:,} waiting to start", count=queued))
    totals = batch.totals
    if totals.tokens:
        facts.append(wording.tokens(totals.tokens))
    is_going_on = batch.seconds is None and not (batch.stopping or batch.throttle.halted)
    if is_going_on and (whole := totals.expected_cost):
        spent, expected = usage.dollars(totals.cost), usage.dollars(float(f"{whole:.2g}"))
        facts.append(say("{spent} of about {whole}", spent=spent, whole=expected))
    elif totals.cost:
        facts.append(usage.dollars(totals.cost))
    if batch.seconds is None and not deciding and (left := batch.seconds_left):
        facts.append(say("about {time} left", time=roughly(left)))
    return facts


def roughly(seconds: float) -> str:
    """Return a duration in the largest unit that suits it."""
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _counts(batch: Batch) -> list[str]:
    outcomes = batch.outcomes
    throttle = batch.throttle
    counts = [
        say(
            "{count:,} of {total:,} completed",
            "{count:,} of {total:,} completed",
            count=outcomes["completed"],
            total=batch.totals.rows,
        )
    ]
    others = (
        (Phrase("{count:,} failed", "{count:,} failed"), outcomes["failed"]),
        (Phrase("{count:,} deferred", "{count:,} deferred"), outcomes["deferred"]),
        (Phrase("{count:,} cancelled", "{count:,} cancelled"), outcomes["cancelled"]),
        (Phrase("{count:,} not sent", "{count:,} not sent"), batch.not_sent),
    )
    counts += [translated(words, count=count) for words, count in others if count]
    if batch.seconds is not None and not first_record_of(batch).state.opened.journaled:
        counts.append(wording.seconds(batch.seconds))
    elif batch.seconds is None and throttle.limit < throttle.most:
        counts.append(say("slowed by the server to {count} at a time", count=int(throttle.limit)))
    return counts
