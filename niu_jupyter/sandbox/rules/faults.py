"""Simulates failures on request, so that users can see each one without a real server."""

import re

from ..failure import TurnFailure
from .speaker import Skill, Speaker

_AFTER_THE_WORK = ("persistence_failed", "outcome_unknown", "idempotency_outcome_unknown")
_MIDWAY = ("turn_timeout", "upstream_error", "cut", "failover")
_WORDS_BEFORE = 4

REQUEST = re.compile(
    rf"simulate (?:an? )?({'|'.join(_AFTER_THE_WORK + _MIDWAY)}|empty answer)\b"
    r"( after the mail)?[.:]?\s*(.*)",
    re.IGNORECASE | re.DOTALL,
)


def job(prompt: str) -> str:
    """Return the prompt without its "simulate …" prefix."""
    request = REQUEST.match(prompt)
    return (request[3] or "Count to 12") if request else prompt


async def simulate(speaker: Speaker, request: re.Match[str], answer: Skill) -> None:
    """Answer the prompt with `answer`, and make the turn fail in the way that was requested."""
    turn = speaker.turn
    fault = request[1].lower()
    prompt = job(request.string)

    def words() -> int:
        return int(turn.usage["completion_tokens"])

    def strike() -> None:
        if fault == "cut":
            turn.emit("cut")
        elif fault == "failover":
            said = turn.text
            turn.say(" (and here the first provider fails)")
            turn.say(said, replace=True)
        else:
            outage = "stream_interrupted" if fault == "upstream_error" else ""
            raise TurnFailure(fault, "Simulated, as you asked.", outage)

    # Fail only the first time a chat sees this prompt, so that a retry succeeds.
    if any(earlier.asked == turn.asked for earlier in turn.earlier):
        await answer(speaker, prompt)
    elif fault in _MIDWAY and request[2]:
        speaker.after_mail = strike
        await answer(speaker, prompt)
    elif fault in _MIDWAY:
        speaker.after_word = lambda: strike() if words() == _WORDS_BEFORE else None
        await answer(speaker, prompt)
        if words() < _WORDS_BEFORE:
            strike()
    elif fault in _AFTER_THE_WORK:
        await answer(speaker, prompt)
        raise TurnFailure(fault, "Simulated, as you asked.", stored=True)
