"""Finds the place that a response schema has for saying yes or no."""

from typing import Any

from ....core.forms import Field, fields_of

# Only words that mean the same whatever was asked. "no" and "cancel" may each choose an effect.
_WORDS = {
    False: {"reject", "rejected", "deny", "denied", "decline", "declined"},
    True: {"approve", "approved", "accept", "accepted", "confirm", "confirmed"},
}


def answer_meaning(yes: bool, form: dict[str, Any] | None, any_name: bool) -> dict[str, Any] | None:
    """Return the answer to this form that means yes, or no, where it has exactly one."""
    fields = fields_of(form)
    found = [{field.name: value} for field in fields for value in _values(yes, field, any_name)]
    required = {field.name for field in fields if field.required}
    if found == [{"approved": yes}, {"accepted": yes}] and not required - {"approved"}:
        return found[0]  # Microsoft's Agent Framework lists the second as an alias of the first
    return found[0] if len(found) == 1 and required <= found[0].keys() else None


def _values(yes: bool, field: Field, any_name: bool) -> list[Any]:
    if "boolean" in field.types and (any_name or field.name.lower() in _WORDS[True]):
        return [yes]
    choices = [value for _, value in field.options] if field.kind == "choice" else []
    return [each for each in choices if str(each).lower() in _WORDS[yes]]
