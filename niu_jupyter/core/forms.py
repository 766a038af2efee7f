"""Reads an elicitation's JSON schema as form fields, and checks the answers to them."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from .text import as_text

_FORMATS = {
    "email": (r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", "an e-mail address"),
    "uri": (r"[A-Za-z][\w+.-]*:\S+", "a full address, such as https://example.com"),
}
_YES_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    kind: str  # text, integer, number, boolean, date, date-time, choice, choices or json
    required: bool
    schema: Mapping[str, Any]
    options: tuple[tuple[str, Any], ...] = ()  # (label, value)

    @property
    def label(self) -> str:
        return as_text(self.schema.get("title") or self.name)

    @property
    def description(self) -> str:
        return as_text(self.schema.get("description") or "")

    @property
    def default(self) -> Any:
        """The schema's default, if it is itself a valid answer."""
        try:
            return read(self, self.schema.get("default"))
        except ValueError:
            return None


def fields_of(schema: Mapping[str, Any] | None) -> list[Field]:
    properties = (schema or {}).get("properties")
    if not schema or not isinstance(properties, dict):
        return []
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    return [
        _field(name, spec if isinstance(spec, dict) else {}, name in required)
        for name, spec in properties.items()
    ]


def check(fields: list[Field], answers: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The content to send, and what is wrong with the answers. Omitted ones take their default."""
    names = {field.name for field in fields}
    content, problems = {}, [f"{name} is not in this form." for name in answers.keys() - names]
    for field in fields:
        try:
            value = read(field, answers.get(field.name, field.default))
        except ValueError as problem:
            problems.append(f"{field.label} {problem}.")
        else:
            if value is not None:
                content[field.name] = value
    return content, problems


def read(field: Field, answer: Any) -> Any:
    """An answer, typed or given from Python, as the JSON value to send. None if left empty."""
    if answer is None or answer in ([], ()) or (isinstance(answer, str) and not answer.strip()):
        if field.required:
            raise ValueError("is required")
        return None
    match field.kind:
        case "integer" | "number":
            return _number(field, answer)
        case "boolean":
            if (word := str(answer).strip().lower()) not in _YES_NO:
                raise ValueError("must be yes or no")
            return _YES_NO[word]
        case "date" | "date-time":
            return _moment(field, str(answer).strip())
        case "choice":
            return _option(field, answer)
        case "choices":
            picks = answer if isinstance(answer, list | tuple) else str(answer).split(",")
            _within(field, len(picks), "minItems", "maxItems", "needs {} choices")
            return [_option(field, pick) for pick in picks]
        case "json":
            try:
                return json.loads(as_text(answer))
            except (ValueError, TypeError):
                raise ValueError("must be JSON") from None
    return _text(field, str(answer))


def _field(name: str, spec: dict[str, Any], required: bool) -> Field:
    kind = spec.get("type", "string")
    if isinstance(kind, list):
        kind = next((each for each in kind if each != "null"), "string")
    if options := _options(spec):
        return Field(name, "choice", required, spec, options)
    if kind == "array" and (options := _options(spec.get("items"))):
        return Field(name, "choices", required, spec, options)
    if kind == "string":
        kind = spec["format"] if spec.get("format") in ("date", "date-time") else "text"
    elif kind not in ("integer", "number", "boolean"):
        kind = "json"
    return Field(name, kind, required, spec)


def _options(spec: Any) -> tuple[tuple[str, Any], ...]:
    match spec:
        case {"enum": list(values), "enumNames": list(names)} if len(names) == len(values):
            return tuple(zip(map(as_text, names), values, strict=True))
        case {"enum": list(values)}:
            return tuple((as_text(value), value) for value in values)
        case {"oneOf": list(choices)} | {"anyOf": list(choices)}:
            constants = [each for each in choices if isinstance(each, dict) and "const" in each]
            return tuple((as_text(c.get("title", c["const"])), c["const"]) for c in constants)
    return ()


def _option(field: Field, answer: Any) -> Any:
    typed = str(answer).strip().lower()
    matches = [value for _, value in field.options if value == answer]
    matches += [value for label, value in field.options if label.lower() == typed]
    matches += [value for _, value in field.options if str(value).lower() == typed]
    if not matches:
        raise ValueError(f"must be one of: {', '.join(label for label, _ in field.options)}")
    return matches[0]


def _number(field: Field, answer: Any) -> float:
    typed, whole = str(answer).strip(), field.kind == "integer"
    try:
        number = int(typed) if re.fullmatch(r"[+-]?\d{1,300}", typed) else float(typed)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or (whole and number != int(number)):
        raise ValueError("must be a whole number" if whole else "must be a number, such as 12.5")
    _within(field, number, "minimum", "maximum", "must be {}")
    return int(number) if whole else number


def _moment(field: Field, typed: str) -> str:
    try:
        if field.kind == "date":
            return date.fromisoformat(typed).isoformat()
        moment = datetime.fromisoformat(typed)
        return (moment if moment.tzinfo else moment.astimezone()).isoformat()
    except ValueError:
        example = "2026-09-01" if field.kind == "date" else "2026-09-01 14:30"
        raise ValueError(f"must be written like {example}") from None


def _text(field: Field, text: str) -> str:
    _within(field, len(text), "minLength", "maxLength", "needs {} characters")
    shape, name = _FORMATS.get(str(field.schema.get("format")), ("", ""))
    if shape and not re.fullmatch(shape, text := text.strip()):
        raise ValueError(f"must be {name}")
    return text


def _within(field: Field, amount: float, low: str, high: str, complaint: str) -> None:
    least, most = field.schema.get(low), field.schema.get(high)
    if isinstance(least, int | float) and amount < least:
        raise ValueError(complaint.format(f"at least {least}"))
    if isinstance(most, int | float) and amount > most:
        raise ValueError(complaint.format(f"at most {most}"))
