"""Finds the passwords in a value by its schema, however deep they lie."""

from typing import Any

from .schema import SchemaReader, Spec, TooComplex, listed, named


def has_passwords(schema: Any) -> bool:
    """Return whether any part of the schema has the format "password"."""
    if isinstance(schema, dict):
        return schema.get("format") == "password" or any(map(has_passwords, schema.values()))
    return isinstance(schema, list) and any(map(has_passwords, schema))


def take_out(schema: Any, value: Any, stand_in: str) -> tuple[Any, list[Any]]:
    """Return a copy of the value with each password replaced by `stand_in`, and the passwords."""
    reader = SchemaReader(schema)
    found = []

    def copy(specs: list[Any], part: Any) -> Any:
        try:
            shapes = [shape for spec in specs for shape in reader.shapes(spec)]
        except TooComplex:  # to be safe, treat an unreadable schema as a password
            shapes = [{"format": "password"}]
        if part is not None and any(shape.get("format") == "password" for shape in shapes):
            found.append(part)
            return stand_in
        if shapes and isinstance(part, dict):
            return {name: copy(_for_field(shapes, name), each) for name, each in part.items()}
        if shapes and isinstance(part, list):
            return [copy(_for_item(shapes, at), each) for at, each in enumerate(part)]
        return part

    if not has_passwords(schema) or not isinstance(value, dict):
        return value, found
    try:
        top = reader.shapes(schema)
    except TooComplex:
        return dict.fromkeys(value, stand_in), list(value.values())
    return {name: copy(_for_field(top, name), each) for name, each in value.items()}, found


def _for_field(shapes: list[Spec], name: str) -> list[Any]:
    specs = []
    for shape in shapes:
        patterns = shape.get("patternProperties")
        if name in named(shape):
            specs.append(named(shape)[name])
        else:
            specs.append(shape.get("additionalProperties"))
            specs += patterns.values() if isinstance(patterns, dict) else ()
    return list(filter(None, specs))


def _for_item(shapes: list[Spec], position: int) -> list[Any]:
    specs = []
    for shape in shapes:
        by_position = listed(shape, "prefixItems") or listed(shape, "items")
        specs.append(by_position[position] if position < len(by_position) else shape.get("items"))
    return list(filter(None, specs))
