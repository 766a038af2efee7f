"""Tells a person what to type into a field, on a card and at a prompt alike."""

from ...core.forms import Field
from ...core.forms.formats import FORMATS
from ...core.forms.schema import Spec, listed, named
from ...core.forms.validation import OR, TYPE_WORDS
from ...core.phrases import Phrase
from ...core.text import as_text, one_line
from ..language import is_english, say, translated
from ..typed_answers import takes_numbers

LONGEST = 300
_BOUNDS = {
    "minimum": Phrase("at least {bound}"),
    "exclusiveMinimum": Phrase("more than {bound}"),
    "maximum": Phrase("at most {bound}"),
    "exclusiveMaximum": Phrase("less than {bound}"),
    "minLength": Phrase("shortest: {bound} characters"),
    "maxLength": Phrase("longest: {bound} characters"),
    "minItems": Phrase("at least {bound}"),
    "maxItems": Phrase("at most {bound}"),
}


def hints(field: Field, typed: bool = True) -> list[str]:
    """Return the hints for a field: its description, what to type, and any unusable default.

    `typed` is false for checkboxes, which need no hint on what to type.
    """
    expected = [translated(_expected(field)), _separators(field)] if typed else []
    expected[1:1] = _bounds(field)
    return [hint for hint in (field.description, *expected, _unfit_default(field)) if hint]


def _bounds(field: Field) -> list[str]:
    shape = field.shapes[0] if len(field.shapes) == 1 else {}
    given = ((words, shape.get(name)) for name, words in _BOUNDS.items())
    return [translated(w, bound=as_text(n)) for w, n in given if type(n) in (int, float)]


def _separators(field: Field) -> str:
    if is_english() or not takes_numbers(field):
        return ""
    if "number" in field.types:
        return say("a comma or a point for decimals, and no thousands separator")
    return say("no thousands separator")


def _expected(field: Field) -> str:
    labels = [label for label, _ in field.options]
    listing = one_line(", ".join(labels), LONGEST)
    match field.kind:
        case "choice":
            return say("one of: {options}", options=listing)
        case "choices" if any("," in label for label in labels):
            return say(
                "several, as a JSON list: {options}", options=one_line(as_text(labels), LONGEST)
            )
        case "choices":
            return say("several, with commas: {options}", options=listing)
        case "text":
            return FORMATS[field.format].wording if field.format in FORMATS else ""
        case "json" if field.types == ["array"]:
            return say('a JSON list, such as ["a", "b"] or [1, 2]')
        case "json" if field.types == ["object"]:
            names = dict.fromkeys(name for shape in field.shapes for name in named(shape))
            entries = ", ".join(f'"{name}": …' for name in names or [say("name")])
            return say("JSON, such as {example}", example=f"{{{one_line(entries, LONGEST)}}}")
        case "json":
            return "JSON"
        case "mixed":
            shapes = dict.fromkeys(map(_shape, field.shapes))
            return one_line(translated(OR).join(shapes), LONGEST)
    return TYPE_WORDS[field.kind]


def _shape(shape: Spec) -> str:
    values = [shape["const"]] if "const" in shape else listed(shape, "enum")
    if shape["type"] == "boolean" and not values:
        values = [True, False]
    kind = TYPE_WORDS.get(shape["type"], "JSON")
    return translated(OR).join(map(as_text, values)) or translated(kind)


def _unfit_default(field: Field) -> str:
    offered = field.schema.get("default")
    if field.default is not None or field.required or offered in (None, "", [], {}):
        return ""
    shown = one_line(as_text(offered), LONGEST)
    return say(
        "if left empty, the server may use its default, which does not fit: {default}",
        default=shown,
    )
