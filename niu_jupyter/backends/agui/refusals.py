"""Finds the place that a response schema has for saying no."""

from typing import Any

from ...core.forms import Field, fields_of

# Only words that refuse whatever was asked. "no" and "cancel" may each choose an effect.
_REFUSING_WORDS = {"reject", "rejected", "deny", "denied", "decline", "declined"}
_CONSENT_FIELDS = {"approve", "approved", "accept", "accepted", "confirm", "confirmed"}


def refusal_in(form: dict[str, Any] | None, any_name: bool) -> dict[str, Any] | None:
    """The answer to this form that means no, where it has exactly one."""
    fields = fields_of(form)
    found = [{field.name: no} for field in fields for no in _refusals(field, any_name)]
    required = {field.name for field in fields if field.required}
    return found[0] if len(found) == 1 and required <= found[0].keys() else None


def _refusals(field: Field, any_name: bool) -> list[Any]:
    if "boolean" in field.types and (any_name or field.name.lower() in _CONSENT_FIELDS):
        return [False]
    choices = [value for _, value in field.options] if field.kind == "choice" else []
    return [each for each in choices if str(each).lower() in _REFUSING_WORDS]
