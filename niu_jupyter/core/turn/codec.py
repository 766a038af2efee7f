"""Converts events to JSON and back. Decoding checks every type, as its input is untrusted."""

from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ..errors import ServiceError
from .events import Event

Decoder = Callable[[Any], Any]

_KINDS = {kind.type: kind for kind in get_args(Event)}


def encode(event: Event) -> dict[str, Any]:
    """Return an event as a JSON object, leaving out the fields that have their default value."""
    return {"event": event.type, **_encoded(event)}


def decode(record: Any) -> Event:
    """Return the event that a JSON object encodes. Raise ValueError if it encodes none."""
    if not isinstance(record, dict) or str(record.get("event")) not in _KINDS:
        raise ValueError("it is not a known event")
    event: Event = _decoder(_KINDS[record["event"]])(record)
    return event


def _encoded(value: Any) -> Any:
    if isinstance(value, ServiceError):
        return value.parts()
    if isinstance(value, tuple):
        return [_encoded(item) for item in value]
    if not is_dataclass(value):
        return value
    given = ((field, getattr(value, field.name)) for field in fields(value))
    return {field.name: _encoded(item) for field, item in given if not _is_default(field, item)}


def _is_default(field: Field[Any], value: Any) -> bool:
    default = field.default_factory() if callable(field.default_factory) else field.default
    return default is not MISSING and type(value) is type(default) and value == default


@cache
def _decoder(hint: Any) -> Decoder:
    origin = get_origin(hint)
    inner = get_args(hint)
    if hint is Any:
        return lambda value: value
    if hint is ServiceError or is_dataclass(hint):
        return _object_decoder(hint)
    if origin in (Union, UnionType):
        return _union_decoder(list(map(_decoder, inner)))
    if origin is Literal:
        return lambda value: _checked(value, isinstance(value, str) and value in inner)
    if origin in (tuple, list):
        item = _decoder(inner[0])
        items = _decoder(list)
        return lambda value: origin(map(item, items(value)))
    if origin is not None:  # a mapping
        item = _decoder(inner[1])
        entries = _decoder(dict)
        return lambda value: {name: item(each) for name, each in entries(value).items()}
    kinds = (int, float) if hint is float else (hint,)
    return lambda value: _checked(value, type(value) in kinds)


def _object_decoder(kind: Any) -> Decoder:
    """Build the decoder of a class. It ignores unknown fields, which a later release may add."""
    hints = get_type_hints(kind.__init__)
    decoders = {name: _decoder(hint) for name, hint in hints.items() if name != "return"}

    def decode_object(value: Any) -> Any:
        given = _decoder(dict)(value).items()
        try:
            return kind(**{name: decoders[name](each) for name, each in given if name in decoders})
        except TypeError:
            raise ValueError(f"a field of {kind.__name__} is missing") from None

    return decode_object


def _union_decoder(choices: list[Decoder]) -> Decoder:
    def decode_union(value: Any) -> Any:
        for choice in choices[:-1]:
            try:
                return choice(value)
            except ValueError:
                pass
        return choices[-1](value)

    return decode_union


def _checked(value: Any, fits: bool) -> Any:
    if not fits:
        raise ValueError("a value is of the wrong type")
    return value
