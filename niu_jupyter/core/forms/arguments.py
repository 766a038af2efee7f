"""A call's arguments as a form, in which a person edits them."""

from collections.abc import Mapping
from typing import Any

from .fields import Field, fields_of

_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array"}


def fields_for(given: Mapping[str, Any], parameters: Mapping[str, Any]) -> list[Field]:
    """Return a field for each argument, and one for each parameter that the call leaves out."""
    own = {
        name: {} if value is None else {"type": _TYPES.get(type(value), "object"), "default": value}
        for name, value in given.items()
    }
    known = parameters.get("properties", {})
    left_out = {
        name: spec | {"title": name} for name, spec in known.items() if own.get(name, {}) == {}
    }
    return fields_of({"properties": own | left_out, "$defs": parameters.get("$defs", {})})
