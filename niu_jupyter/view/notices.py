"""The words for each notice's code."""

from collections.abc import Callable
from typing import Any

from ..core import moments
from ..core.turn.actions import NO, TOOL
from ..core.turn.events import Notice

_LOOKING = "{cause} Looking for the answer in the history ({reads})…"


def _nobody_there(kind: str, subject: str, has_tools: bool) -> str:
    said = f"{NO[kind][1].capitalize()} {subject}: nobody is here to decide."
    if kind == TOOL and has_tools:
        said += f" To approve it in such runs: --allow-unattended {subject.replace(' ', '')}"
    return said


def _shortened(kept: dict[str, str]) -> str:
    said = [f"Of {name}, the prompt holds {part}." for name, part in kept.items()]
    return " ".join([*said, "%config Niu.value_budget sets the size."])


def _not_again(subject: str, at: str) -> str:
    return (
        f"Rejected {subject}: the journal shows the same call as approved on {moments.shown(at)}, "
        "and only a person can approve it again."
    )


_WORDS: dict[str, str | Callable[..., str]] = {
    "queued": "Queued behind an earlier turn in this chat.",
    "resending": "{cause} Trying again in {seconds:.2g} s.",
    "looking": _LOOKING,
    "looking_after_card": "{cause} Once you decide, the answer is read from the history.",
    "looking_cut_off": (
        f"{_LOOKING} An approval cannot reach you now. "
        "If none is needed, wait; or else stop the turn."
    ),
    "looking_blocked": (
        f"{_LOOKING} The agent waits for a decision that cannot reach you. "
        "Stop the turn, then go on."
    ),
    "recovered": "{cause} The answer was read from the history.",
    "key_used": "This key was used before, so nothing was sent again.",
    "key_without_chat": (
        "A key counts only in its chat. Add --chat ID to keep it safe across a restart."
    ),
    "moved": "The profile now has another address, protocol or agent, so this is a new chat.",
    "nothing_held": "This kernel holds no history of this chat, so the agent was sent none.",
    "not_offered": "No result came for {names}, which you did not offer. It was not run here.",
    "replayed": "A replay: this is the stored result of the same turn.",
    "no_approvals": "Sent without streaming, so no approval could be asked.",
    "no_chat": "The server named no chat, so the next turn starts another. Check read.chat_id.",
    "unconfirmed": (
        "This server is unconfirmed: if it ignores our request fields it may act without asking, "
        "or read Reject as yes. %niu doctor checks that."
    ),
    "unconfirmed_never_asks": (
        "This server is unconfirmed, and {protocol} has no approvals: its agent runs tools without "
        "asking. %niu doctor checks the settings."
    ),
    "stop_unconfirmed": (
        "Stopped here, but the server did not confirm it: the turn may still be running."
    ),
    "callback_failed": "on_action raised {error}",
    "nobody_there": _nobody_there,
    "not_again": _not_again,
    "repairing": "The answer does not fit the schema ({problems}). Asking for a correction…",
    "repaired": "The first answer did not fit the schema ({problems}), so this is a correction.",
    "repair_refused": "Rejected {subject}: nothing is approved during a correction.",
    "shortened": _shortened,
    "odd_steps": "A {event} event held no list of steps, so some may be missing here.",
    "left_out": "A line of the type {kind} could not be read, and is left out. Check read.{kind}.",
}


def worded(notice: Notice | None) -> str:
    """A notice that was stored by another release still shows, if only as its code."""
    if notice is None or not notice.code:
        return ""
    arguments: dict[str, Any] = notice.arguments
    try:
        words = _WORDS[notice.code]
        return words(**arguments) if callable(words) else words.format_map(arguments)
    except (LookupError, TypeError, ValueError, AttributeError):
        return " ".join([notice.code, *map(str, arguments.values())])
