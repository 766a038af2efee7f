"""Says what is wrong with a JSON value, by the keywords that pydantic and zod emit."""

import json
import operator
from fractions import Fraction
from typing import Any

from ..phrases import Joined, Phrase
from ..text import as_text, one_line
from .formats import FORMATS
from .patterns import Matcher
from .schema import SchemaReader, Spec, TooComplex, listed, named, types_of

TYPE_WORDS = {
    "string": Phrase("text"),
    "integer": Phrase("a whole number"),
    "number": Phrase("a number"),
    "boolean": Phrase("yes or no"),
    "array": Phrase("a list"),
    "object": Phrase("a JSON object"),
    "null": Phrase("empty"),
}
OR = Phrase(" or ")
MUST_BE = Phrase("{field} must be {kind}.")
ONE_OF = Phrase("{field} must be one of: {options}.")
_ITEM = Phrase("item {number}")
_BOUNDS = (
    ("exclusiveMinimum", operator.gt, Phrase("{field} must be more than {bound}.")),
    ("exclusiveMaximum", operator.lt, Phrase("{field} must be less than {bound}.")),
    ("minimum", operator.ge, Phrase("{field} must be at least {bound}.")),
    ("maximum", operator.le, Phrase("{field} must be at most {bound}.")),
)
# Each is given as its own plural, so that other languages can have two forms.
_COUNTS = {
    "Length": (
        Phrase(
            "{field} needs at least {count} characters.",
            "{field} needs at least {count} characters.",
        ),
        Phrase(
            "{field} needs at most {count} characters.", "{field} needs at most {count} characters."
        ),
    ),
    "Items": (
        Phrase(
            "{field} needs at least {count} choices.", "{field} needs at least {count} choices."
        ),
        Phrase("{field} needs at most {count} choices.", "{field} needs at most {count} choices."),
    ),
    "Properties": (
        Phrase(
            "{field} needs at least {count} entries.", "{field} needs at least {count} entries."
        ),
        Phrase("{field} needs at most {count} entries.", "{field} needs at most {count} entries."),
    ),
}
_TYPES = {
    str: ("string",),
    int: ("integer", "number"),
    float: ("number",),
    bool: ("boolean",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}


class FieldProblem(ValueError):
    """What is wrong with a field's value. The field's label is filled in later, by `about`."""

    def __init__(self, sentence: Phrase, places: tuple[str, ...] = (), /, **values: Any) -> None:
        self._sentence = sentence
        self._places = places
        self._values = values

    def inside(self, place: str) -> "FieldProblem":
        """Return the same problem, located within the key or item called `place`."""
        return FieldProblem(self._sentence, (place, *self._places), **self._values)

    def about(self, label: str) -> Phrase:
        """Return the finished sentence, for the field with this label."""
        return self._sentence.filled(field=Joined(" → ", [label, *self._places]), **self._values)


class _WrongKind(FieldProblem):
    """The value was not meant for this branch of a union."""


class Validator:
    """Validates values against the parts of one schema, within one shared budget of work.

    Once the budget is spent, values pass unchecked and are left for the server to validate.
    """

    def __init__(self, root: Any) -> None:
        self._schema = SchemaReader(root)
        self._matcher = Matcher()

    def problem(self, value: Any, spec: Any) -> FieldProblem | None:
        """Return the first problem with the value, or None if none is found."""
        try:
            self._check(value, spec, 0)
        except FieldProblem as misfit:
            return misfit
        except TooComplex:
            pass
        return None

    def _check(self, value: Any, spec: Any, depth: int) -> None:
        self._schema.spend(1, depth)
        if spec is False:
            raise FieldProblem(Phrase("{field} is not allowed."))
        if not isinstance(spec, dict) or (value is None and spec.get("nullable") is True):
            return
        self._kind(value, spec)
        for part in self._schema.included(spec):
            self._check(value, part, depth + 1)
        for keyword in ("anyOf", "oneOf"):
            self._union(value, listed(spec, keyword), depth + 1)
        if isinstance(value, str):
            self._text(value, spec)
        elif isinstance(value, list):
            self._array(value, spec, depth + 1)
        elif isinstance(value, dict):
            self._object(value, spec, depth + 1)
        elif _is_number(value):
            _number(value, spec)

    def _kind(self, value: Any, spec: Spec) -> None:
        allowed = [spec["const"]] if "const" in spec else listed(spec, "enum")
        self._schema.spend((len(allowed) + len(listed(spec, "type"))) // 10)
        if allowed and not any(same(value, each) for each in allowed):
            raise _WrongKind(ONE_OF, options=one_line(", ".join(map(as_text, allowed)), 300))
        kinds = [kind for kind in types_of(spec) if kind in TYPE_WORDS]
        if kinds and not is_of_type(value, kinds):
            raise _WrongKind(MUST_BE, kind=Joined(OR, (TYPE_WORDS[kind] for kind in kinds)))

    def _union(self, value: Any, branches: list[Any], depth: int) -> None:
        misfits = []
        for branch in branches:
            try:
                self._check(value, branch, depth)
            except FieldProblem as misfit:
                misfits.append(misfit)
            else:
                return
        if misfits:
            nearest = [misfit for misfit in misfits if not isinstance(misfit, _WrongKind)]
            raise (nearest or misfits)[0]

    def _text(self, text: str, spec: Spec) -> None:
        self._schema.spend(len(text) // 1_000)
        _count(len(text), spec, "Length")
        shape = FORMATS.get(str(spec.get("format")))
        if shape and not shape.fits(text):
            raise FieldProblem(MUST_BE, kind=shape.wording)
        pattern = spec.get("pattern")
        if isinstance(pattern, str) and self._matcher.rules_out(pattern, text):
            raise FieldProblem(
                Phrase("{field} must match {pattern}."), pattern=one_line(pattern, 120)
            )

    def _array(self, items: list[Any], spec: Spec, depth: int) -> None:
        _count(len(items), spec, "Items")
        first = listed(spec, "prefixItems") or listed(spec, "items")
        for position, item in enumerate(items):
            part = first[position] if position < len(first) else spec.get("items")
            self._inside(_ITEM.filled(number=position + 1), item, part, depth)
        if spec.get("uniqueItems") is True:
            distinct = {json.dumps(item, sort_keys=True) for item in items}
            if len(distinct) < len(items):
                raise FieldProblem(Phrase("{field} must not hold an item twice."))

    def _object(self, value: Spec, spec: Spec, depth: int) -> None:
        _count(len(value), spec, "Properties")
        others = None if "patternProperties" in spec else spec.get("additionalProperties")
        for name, item in value.items():
            self._inside(name, name, spec.get("propertyNames"), depth)
            self._inside(name, item, named(spec).get(name, others), depth)
        for name in listed(spec, "required"):
            self._schema.spend(1)
            if isinstance(name, str) and name not in value:
                raise FieldProblem(Phrase("{field} needs {name}."), name=name)

    def _inside(self, place: str, value: Any, spec: Any, depth: int) -> None:
        try:
            self._check(value, spec, depth)
        except FieldProblem as misfit:
            raise misfit.inside(place) from None


def same(one: Any, other: Any) -> bool:
    """Return whether two values are equal as in JSON, where true is not 1."""
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def is_of_type(value: Any, kinds: list[str]) -> bool:
    """Return whether a value has one of these JSON types. 1.0 is an integer, and True is not."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return any(
        isinstance(value, base) and kind in kinds and isinstance(value, bool) == (base is bool)
        for base, names in _TYPES.items()
        for kind in names
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _number(number: float, spec: Spec) -> None:
    for keyword, holds, sentence in _BOUNDS:
        bound: Any = spec.get(keyword)
        if bound is True:  # OpenAPI 3.0 keeps the figure in minimum or maximum
            bound = spec.get(keyword.removeprefix("exclusive").lower())
        if _is_number(bound) and not holds(number, bound):
            raise FieldProblem(sentence, bound=bound)
    step = spec.get("multipleOf")
    # As written in decimals, since the float 0.3 is no multiple of the float 0.1.
    if step and _is_number(step) and Fraction(str(number)) % Fraction(str(step)):
        raise FieldProblem(Phrase("{field} must be a multiple of {step}."), step=step)


def _count(amount: int, spec: Spec, keyword: str) -> None:
    too_few, too_many = _COUNTS[keyword]
    least = spec.get(f"min{keyword}")
    most = spec.get(f"max{keyword}")
    if isinstance(least, int | float) and amount < least:
        raise FieldProblem(too_few, count=least)
    if isinstance(most, int | float) and amount > most:
        raise FieldProblem(too_many, count=most)
