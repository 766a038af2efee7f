"""Builds the replies to asks, and checks them before they are sent."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..answers.json_answer import exactly, with_digits_as_text
from ..calls.actions import PLAN, Ask, Reply
from ..calls.steps import LOCAL
from ..errors import UsageError
from ..phrases import Joined, Phrase
from ..secrets import masked
from ..text import as_text
from .state import Asking

NOT_SAVED = "(not saved)"
REJECTED = "The user rejected this call, so it was not run."
_WORD_OF_REFUSAL = re.compile(
    r"\b(no(?! (problem|worries))|nope|nah|never|not|don.?t|\w+n['\u2019]t|false|negative|wait|"
    r"(stop|cancel|den[yi]|reject|decline|refuse|abort|halt|quit)(e?d|led|ped)?|hold (on|off)|"
    r"later|skip|wrong|nein|non|nee|nej|nie|não|нет|cancelar?|espere)\b|"
    r"(?<!\S)[^\w\s]*n\b|^\W*0\W*$|^(いいえ|不)",
    re.IGNORECASE,
)


def may_mean_no(typed: str) -> bool:
    """Say whether the text has a word of refusal."""
    return bool(_WORD_OF_REFUSAL.search(typed))


def answer(ask: Ask, content: Mapping[str, Any] | str | None) -> Reply:
    """Return the reply that answers a question. Raise UsageError if `content` does not fit it."""
    if ask.takes_free_text:
        if not isinstance(content, str) or not content.strip():
            raise UsageError(Phrase("This question needs an answer in words."))
        return Reply(True, content=_without_doubt(content) if ask.text_may_mean_yes else content)
    from .. import forms

    fields = forms.fields_of(ask.schema)
    if isinstance(content, str) and [field.kind for field in fields] == ["choice"]:
        content = {fields[0].name: content}
    if isinstance(content, str):
        raise UsageError("This question takes a dict with the form's fields, not text.")
    if content is not None and not isinstance(content, Mapping):
        raise UsageError("The answer must be a dict with the form's fields.")
    values, problems = forms.check(fields, content or {})
    if problems:
        raise UsageError(Joined(" ", problems))
    return Reply(True, content=None if ask.schema is None else values)


def _without_doubt(typed: str) -> str:
    """Return the text to send to an agent that may take any text for yes. Refuse a bare no."""
    if not may_mean_no(typed):
        return typed
    if quoted := re.fullmatch(r'\s*"(.+)"\s*', typed, re.DOTALL):
        return quoted[1]
    raise UsageError(
        Phrase(
            "This graph may read any text as yes. To say no, decline the question. "
            "To send these words as text, put them in double quotes."
        )
    )


def edited(ask: Ask, new_input: object) -> Reply:
    """Return a reply that approves the call with `new_input` in place of its whole input."""
    if not ask.editable:
        raise UsageError("The server offers no editing here. Approve it as it is, or reject it.")
    if not isinstance(new_input, Mapping):
        raise UsageError(
            Phrase("The input must be a JSON object with all of the call's arguments.")
        )
    content = dict(new_input)
    if ask.tools[0].server == LOCAL:  # our own check reads a number from text, with all its digits
        content = with_digits_as_text(content)
    content = _json_copy(content, "input")
    is_unchanged = json.dumps(content) == json.dumps(ask.tools[0].input)
    return Reply(True, content=None if is_unchanged else content)


def edited_as_json(ask: Ask, typed: str) -> Reply:
    """Parse typed JSON, and return a reply that approves the call with it as the input."""
    try:
        return edited(ask, exactly(typed))
    except ValueError as error:
        raise UsageError(
            Phrase("The input is not valid JSON: {error}.").filled(error=str(error))
        ) from None


def sendable(asking: Asking, reply: Reply) -> Reply:
    """Return a deep copy of the reply, so that its caller cannot change it afterwards.

    Raises UsageError if the ask cannot accept this reply now.
    """
    reply = replace(
        reply,
        feedback=_json_copy(reply.feedback, "feedback"),
        content=_json_copy(reply.content, "answer"),
    )
    if reply.feedback and asking.ask.kind != PLAN:
        if reply.yes:
            raise UsageError(Phrase("Only a plan takes feedback. A reason goes with a rejection."))
        if not asking.ask.takes_a_reason:
            raise UsageError("This server has no place for a reason. Reject it without one.")
    if reply.always and not asking.ask.can_be_allowed:
        raise UsageError("always=True is only for a tool's call that is no repeat.")
    if not asking.ask.answerable:
        raise UsageError("This client cannot answer that request. Cancel the turn.")
    if asking.stage != "open":
        raise too_late()
    if asking.reply and not asking.reply.says_the_same(reply):
        raise UsageError(Phrase("The first decision may have arrived, so only it can be sent."))
    return reply


def for_the_agent(ask: Ask, rejection: Reply) -> str:
    """Return what the agent is told of a rejection, or "" if there is nothing to add."""
    has_a_reason = ask.takes_a_reason and rejection.feedback
    reason = f"The user's reason: {masked(as_text(rejection.feedback))}" if has_a_reason else ""
    said = ask.earlier.for_the_agent if ask.earlier else REJECTED if reason else ""
    return f"{said} {reason}".strip()


def too_late() -> UsageError:
    """Return the error for a reply to an ask that is no longer open."""
    return UsageError(Phrase("This action is already decided, or its turn is over."))


def _json_copy(value: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The {what} must be text or JSON. {error}. Nothing was sent.") from None


def without_passwords(ask: Ask, reply: Reply) -> Reply:
    """Return the reply to a form as a turn stores it, with its passwords replaced."""
    from ..forms.passwords import take_out  # imported late, as few turns have a form

    return replace(reply, content=take_out(ask.schema, reply.content, NOT_SAVED)[0])
