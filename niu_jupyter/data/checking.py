"""Checks an agent's JSON against a type, and writes the checked value back as JSON."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pydantic import (
    BaseModel,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_jsonable_python

from ..core.answers.json_answer import Rounded, with_digits_as_text
from ..core.errors import Misfit
from ..core.secrets import MASK
from ..core.text import one_line
from .objects import in_order

PROBLEMS_NAMED = 10
_MOMENT = TypeAdapter(datetime)
_NO_UNIX_TIME = re.compile(r"(\d{1,8}|\d{11,12}|\d{14})(\.\d+)?")  # which has 9, 10 or 13 digits


def validated(adapter: TypeAdapter[Any], found: Any) -> Any:
    """Return parsed JSON as the adapter's type, or raise Misfit saying what is wrong.

    A field may come under its alias or its name. Any other exception is from a user's validator.
    """
    try:
        value = adapter.validate_json(json.dumps(found), by_name=True)
        if any(isinstance(each, Rounded) for each in parts(found)):
            # pydantic reads a JSON number as a float first, so a long Decimal has to go as text.
            decimals = {float(each) for each in parts(value) if isinstance(each, Decimal)}
            exact = with_digits_as_text(found, decimals.__contains__)
            value = adapter.validate_json(json.dumps(exact), by_name=True)
    except ValidationError as error:
        raise Misfit(_problems_of(error)) from None
    _refuse_numbers_as_dates(found, value)
    return value


def _refuse_numbers_as_dates(found: Any, value: Any) -> None:
    """Raise Misfit where pydantic has taken a number such as 2024 for seconds since 1970."""
    days = [each for each in parts(value) if isinstance(each, date)]
    for given in parts(found) if days else ():
        if isinstance(given, str | int | float) and _NO_UNIX_TIME.fullmatch(str(given)):
            with suppress(ValidationError):
                moment = _MOMENT.validate_python(given)
                is_taken = moment in days or moment.date() in days
                if is_taken and moment.date().isoformat() not in json.dumps(found):
                    raise Misfit(f"{given} is no date. Write one as 2026-01-31.")


def parts(value: Any) -> Iterator[Any]:
    """Yield the value, and all that is nested in it."""
    yield value
    inner = _given_fields(value)
    if isinstance(inner, Mapping | list | tuple | set | frozenset | deque):
        for each in inner.values() if isinstance(inner, Mapping) else inner:
            yield from parts(each)


def as_json(value: Any) -> Any:
    """Return a validated value as JSON, with every field that was given.

    A model's own serializers are not used, since they may hide or round a field.
    """
    match value := _given_fields(value):
        case Secret() | SecretStr() | SecretBytes():
            if (password := as_json(value.get_secret_value())) == MASK:
                raise Misfit("A password is never saved, so this one is missing. Give it again.")
            return password  # the chat masks it before it is shown or stored
        case Mapping():
            return {_as_key(name): as_json(each) for name, each in value.items()}
        case set() | frozenset():
            return list(map(as_json, in_order(value)))
        case list() | tuple() | deque():
            return list(map(as_json, value))
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
        case Iterator():
            raise Misfit("The tool takes an Iterable that cannot be shown. It must take a list.")
    return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")


def _as_key(name: Any) -> str:
    plain = as_json(name)
    return plain if isinstance(plain, str) else json.dumps(plain)


def _given_fields(value: Any) -> Any:
    """Return a model's or a dataclass's fields, named as in its schema. Other values stay."""
    if isinstance(value, RootModel):
        return _given_fields(value.root)
    if isinstance(value, BaseModel):
        found = {name: each for name, each in value if name in value.model_fields_set}
    elif is_dataclass(value):
        found = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
    else:
        return value
    declared = getattr(type(value), "__pydantic_fields__", {})
    aliases = {
        name: field.validation_alias
        for name, field in declared.items()
        if isinstance(field.validation_alias, str)
    }
    return {aliases.get(name, name): each for name, each in found.items()}


def _problems_of(error: ValidationError) -> str:
    found = error.errors(include_url=False, include_context=False, include_input=False)
    lines = [
        one_line(f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}", 300)
        for each in found[:PROBLEMS_NAMED]
    ]
    if len(found) > PROBLEMS_NAMED:
        lines.append(f"and {len(found) - PROBLEMS_NAMED:,} more")
    return "\n".join(lines)
