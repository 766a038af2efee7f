"""Validates a form's answers, and decides what to send for fields left empty."""

from collections.abc import Mapping
from typing import Any

from ..phrases import Phrase
from .fields import Field, few_choices, fields_of
from .validation import FieldProblem, Validator
from .values import Grouped, Typed, value_of

__all__ = ["Field", "Grouped", "Typed", "check", "few_choices", "fields_of"]

_EMPTY: dict[str, type] = {"": str, "string": str, "array": list, "object": dict}
_REQUIRED = Phrase("{field} is required.")
_UNKNOWN = Phrase("{field} is not in this form.")
_GROUPED = Phrase(
    "{field} takes no thousands separator, and {typed} may hold one. "
    "Write thousands like 1200, and add a zero to three decimals: 1.2000."
)


def check(fields: list[Field], answers: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the content to send and a list of problems. Omitted fields take their defaults."""
    names = {field.name for field in fields}
    problems: list[str] = [_UNKNOWN.filled(field=name) for name in answers if name not in names]
    content: dict[str, Any] = {}
    validator = Validator(fields[0].root if fields else None)
    for field in fields:
        if field.name in answers:
            try:
                content |= _entry(field, answers[field.name], validator)
            except FieldProblem as problem:
                problems.append(problem.about(field.label))
        elif field.default is not None:
            content[field.name] = field.default
        elif field.required:
            problems.append(_REQUIRED.filled(field=field.label))
    return content, problems


def _entry(field: Field, answer: Any, validator: Validator) -> dict[str, Any]:
    """Return {name: value} for a valid answer, or {} if the field is to be left out."""
    if isinstance(answer, Grouped):
        raise FieldProblem(_GROUPED, typed=answer.strip())
    if isinstance(answer, Typed) and field.default is not None and answer == field.default_text:
        return {field.name: field.default}
    if answer is None and not validator.problem(None, field.spec):
        return {field.name: None}
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        return _emptied(field, validator)
    value = value_of(field, answer, validator)
    if problem := validator.problem(value, field.spec):
        raise problem
    return {field.name: value}


def _emptied(field: Field, validator: Validator) -> dict[str, Any]:
    if field.default is None and not field.required:
        return {}
    # Send an empty value: omitting the field would restore the default that the user cleared.
    empties = []
    # A Decimal may be written as text, but not as empty text.
    if field.default is not None and "number" not in field.types:
        empties = [_EMPTY[kind]() for kind in field.types if kind in _EMPTY]
    if field.types != [""] or field.options:
        empties.append(None)
    for empty in empties:
        if not validator.problem(empty, field.spec):
            return {field.name: empty}
    raise FieldProblem(_REQUIRED if field.default is None else Phrase("{field} needs a value."))
