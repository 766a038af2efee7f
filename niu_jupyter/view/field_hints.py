"""Tells a person what to type into a field, on a card and at a prompt alike."""

from ..core.forms import Field
from ..core.forms.formats import FORMATS
from ..core.forms.schema import Spec, listed, named
from ..core.forms.validation import TYPE_WORDS
from ..core.text import as_text, one_line

LONGEST = 300


def hints(field: Field, typed: bool = True) -> list[str]:
    expected = _expected(field) if typed else ""
    return [hint for hint in (field.description, expected, _unfit_default(field)) if hint]


def _expected(field: Field) -> str:
    labels = [label for label, _ in field.options]
    listing = one_line(", ".join(labels), LONGEST)
    match field.kind:
        case "choice":
            return f"one of: {listing}"
        case "choices" if any("," in label for label in labels):
            return f"several, as a JSON list: {one_line(as_text(labels), LONGEST)}"
        case "choices":
            return f"several, with commas: {listing}"
        case "text":
            return FORMATS[field.format].wording if field.format in FORMATS else ""
        case "json" if field.types == ["array"]:
            return 'a JSON list, such as ["a", "b"] or [1, 2]'
        case "json" if field.types == ["object"]:
            names = dict.fromkeys(name for shape in field.shapes for name in named(shape))
            entries = ", ".join(f'"{name}": …' for name in names or ["name"])
            return f"JSON, such as {{{one_line(entries, LONGEST)}}}"
        case "json":
            return "JSON"
        case "mixed":
            return one_line(" or ".join(dict.fromkeys(map(_shape, field.shapes))), LONGEST)
    return TYPE_WORDS[field.kind]


def _shape(shape: Spec) -> str:
    values = [shape["const"]] if "const" in shape else listed(shape, "enum")
    if shape["type"] == "boolean" and not values:
        values = [True, False]
    return " or ".join(map(as_text, values)) or TYPE_WORDS.get(shape["type"], "JSON")


def _unfit_default(field: Field) -> str:
    offered = field.schema.get("default")
    if field.default is not None or field.required or offered in (None, "", [], {}):
        return ""
    shown = one_line(as_text(offered), LONGEST)
    return f"if left empty, the server may use its default, which does not fit: {shown}"
