"""Reads an elicitation's JSON schema as form fields. Any schema at all gives a form."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..phrases import Phrase
from ..text import as_text, visible
from .schema import SchemaReader, Spec, TooComplex, listed
from .validation import Validator, same

Options = tuple[tuple[str, Any], ...]  # (label, value)

_KINDS = {
    "": "text",
    "string": "text",
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
}
_YES_NO: Options = ((Phrase("yes"), True), (Phrase("no"), False))


@dataclass(frozen=True, slots=True)
class Field:
    """One field of a form, read from one property of its schema."""

    name: str
    kind: str  # text, integer, number, boolean, choice, choices, mixed or json
    required: bool
    spec: Any  # as the server wrote it
    root: Any  # the whole schema, which references point into
    schema: Spec  # the spec with its references followed
    shapes: tuple[Spec, ...] = ()
    options: Options = ()
    default: Any = None  # only if it is itself a valid answer

    @property
    def label(self) -> str:
        return as_text(self.schema.get("title") or self.name)

    @property
    def description(self) -> str:
        return as_text(self.schema.get("description") or "")

    @property
    def types(self) -> list[str]:
        return list(dict.fromkeys(shape["type"] for shape in self.shapes))

    @property
    def format(self) -> str:
        formats = {str(shape.get("format", "")) for shape in self.shapes}
        return formats.pop() if len(formats) == 1 else ""

    @property
    def default_text(self) -> str:
        """The default as a person would type it."""
        if self.default is None or self.default == []:
            return ""
        if self.kind == "choices" and isinstance(self.default, list):
            labels = [self._label_of(value) for value in self.default]
            return as_text(labels) if any("," in each for each in labels) else ", ".join(labels)
        if self.kind == "json":
            return json.dumps(self.default, ensure_ascii=False)
        return self._label_of(self.default)

    def _label_of(self, value: Any) -> str:
        return next((label for label, each in self.options if same(each, value)), as_text(value))


def fields_of(schema: Mapping[str, Any] | None) -> list[Field]:
    """Return a field for each of the schema's properties. One too complex to read takes JSON."""
    reader = SchemaReader(schema)
    validator = Validator(schema)
    try:
        form = SchemaReader(schema).merged(schema)
    except TooComplex:
        form = dict(schema or {})
    properties = form.get("properties")
    required = {name for name in listed(form, "required") if isinstance(name, str)}
    return [
        _with_default(_field(reader, name, spec, name in required), validator)
        for name, spec in (properties.items() if isinstance(properties, dict) else ())
    ]


def _field(reader: SchemaReader, name: str, spec: Any, required: bool) -> Field:
    try:
        whole = reader.merged(spec)
        shapes = reader.shapes(spec)
        kind, options = _kind(reader, shapes)
    except TooComplex:
        own = spec if isinstance(spec, dict) else {}
        return Field(name, "json", required, spec, reader.root, own)
    if isinstance(spec, dict) and "$ref" in spec and "title" not in spec:
        whole.pop("title", None)  # it names the type, which several fields may share
    return Field(name, kind, required, spec, reader.root, whole, tuple(shapes), options)


def _kind(reader: SchemaReader, shapes: list[Spec]) -> tuple[str, Options]:
    types = {shape["type"] for shape in shapes}
    if options := _options(reader, shapes):
        return "choice", options
    if types == {"array"} and len(shapes) == 1:
        options = _options(reader, reader.shapes(shapes[0].get("items")))
        return "choices" if options else "json", options
    if types == {"boolean"}:
        return "boolean", _YES_NO
    if types == {"integer", "number"}:
        return "number", ()
    if len(types) > 1:
        return "mixed", ()
    return _KINDS.get(types.pop() if types else "null", "json"), ()


def _options(reader: SchemaReader, shapes: list[Spec]) -> Options:
    """Return (label, value) for each allowed value, or () if they are not a fixed list."""
    found: dict[str, tuple[str, Any]] = {}
    for shape in shapes:
        values = listed(shape, "enum")
        names = listed(shape, "enumNames")
        if "const" in shape and not values:
            values = [shape["const"]]
            names = [shape.get("title", shape["const"])]
        if not values:
            return ()
        reader.spend(len(values) // 10)
        for name, value in zip(names if len(names) == len(values) else values, values, strict=True):
            found[json.dumps(value)] = (visible(" ".join(as_text(name).split())), value)
    found.pop("null", None)
    uses = Counter(label for label, _ in found.values())
    return tuple(
        (label if label and uses[label] == 1 else f"{label} ({written})".strip(), value)
        for written, (label, value) in found.items()
    )


def _with_default(field: Field, validator: Validator) -> Field:
    default = field.schema.get("default")
    if default is None and field.required:
        default = field.schema.get("const")
    if default is None or validator.problem(default, field.spec):
        return field
    return replace(field, default=default)


def few_choices(fields: Sequence[Field]) -> Options:
    """Return the options of a form that is one required choice among a few short ones, or ()."""
    fits = len(fields) == 1 and fields[0].required and is_a_short_choice(fields[0])
    return fields[0].options if fits else ()


def is_a_short_choice(field: Field) -> bool:
    """Return whether the field is one choice among so few short options that they fit in a row."""
    options = field.options if field.kind == "choice" else ()
    return 0 < len(options) <= 5 and all(0 < len(label) <= 20 for label, _ in options)
