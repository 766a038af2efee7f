"""Forms from the schemas that pydantic and zod emit."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, HttpUrl, ValidationError, create_model

from niu_jupyter.core import forms

ID = "3f6b1a90-6c2d-4d84-a0b1-9d0f5e7c2ab3"
# Written by zod 4.6.7 and zod-to-json-schema 3.25.2, all from the same object.
ZOD = json.loads(Path(__file__).with_name("zod_schemas.json").read_text())


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Address(BaseModel):
    city: str = Field(min_length=2)


class Node(BaseModel):
    name: str
    kids: list["Node"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Dog(BaseModel):
    kind: Literal["dog"]


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Price = Annotated[Decimal, Field(gt=0)]
RIGHT = [
    (bool | None, "no", False),
    (bool | None, "", None),
    (int | None, "0", 0),
    (Annotated[float, Field(gt=0, multiple_of=0.25)] | None, "25.50", 25.5),
    (Price, "25.50", Decimal("25.50")),
    (Price | None, "0.1234567890123456789012", Decimal("0.1234567890123456789012")),
    (Annotated[str, Field(pattern=r"^[A-Z]{2}\d$")], "AB1", "AB1"),
    (str | None, "False", "False"),
    (int | str, "twelve", "twelve"),
    (Literal["all"] | int, "3", 3),
    (Literal["only"], "only", "only"),
    (Literal[1, 2] | None, "2", 2),
    (Colour | None, "Red", Colour.RED),
    (set[Colour], "red, blue", {Colour.RED, Colour.BLUE}),
    (list[Colour] | None, "blue", [Colour.BLUE]),
    (list[int], "[1, 2]", [1, 2]),
    (tuple[int, str], '[1, "a"]', (1, "a")),
    (dict[str, int], '{"a": 1}', {"a": 1}),
    (date | None, "2026-09-01", date(2026, 9, 1)),
    (datetime, "2026-09-01 14:30Z", datetime(2026, 9, 1, 14, 30, tzinfo=UTC)),
    (time, "14:30", time(14, 30)),
    (UUID, ID, UUID(ID)),
    (HttpUrl, "https://example.com/", HttpUrl("https://example.com/")),
    (Any, "word", "word"),
]
NESTED = [
    (timedelta, "PT2H", timedelta(hours=2)),
    (Address | None, '{"city": "Lima"}', Address(city="Lima")),
    (Node, '{"name": "a", "kids": [{"name": "b"}]}', Node(name="a", kids=[Node(name="b")])),
    (Pet, '{"kind": "dog"}', Dog(kind="dog")),
]


def form(annotation, default=...):
    model = create_model("Form", x=(annotation, default))
    return model, forms.fields_of(model.model_json_schema())


def received(model, fields, answer):
    content, problems = forms.check(fields, {"x": answer})
    assert problems == []
    return model.model_validate_json(json.dumps(content), strict=True).x


@pytest.mark.parametrize(("annotation", "typed", "value"), RIGHT + NESTED)
def test_the_model_gets_what_was_typed(annotation, typed, value):
    assert received(*form(annotation), forms.Typed(typed)) == value


@pytest.mark.parametrize(("annotation", "_", "value"), RIGHT)
def test_the_model_gets_what_python_gave(annotation, _, value):
    assert received(*form(annotation), value) == value


@pytest.mark.parametrize(("annotation", "_", "value"), RIGHT + NESTED)
def test_a_default_is_shown_and_comes_back_unchanged(annotation, _, value):
    model, fields = form(annotation, value)
    assert bool(fields[0].default_text) == (value is not None)
    assert received(model, fields, forms.Typed(fields[0].default_text)) == value


@pytest.mark.parametrize(
    ("annotation", "default", "value"),
    [
        (str, "a", ""),
        (set[Colour], {Colour.RED}, set()),
        (Colour | None, Colour.RED, None),
        (Price | None, Decimal(2), None),
        (Address | None, Address(city="Lima"), None),
    ],
)
def test_an_emptied_default_does_not_come_back(annotation, default, value):
    assert received(*form(annotation, default), forms.Typed("")) == value


@pytest.mark.parametrize(
    ("annotation", "wrong", "problem"),
    [
        (bool | None, "perhaps", "X must be yes or no."),
        (Annotated[int, Field(gt=0)] | None, 0, "X must be more than 0."),
        (Annotated[float, Field(lt=1)], 1, "X must be less than 1."),
        (Annotated[int, Field(multiple_of=5)], 7, "X must be a multiple of 5."),
        (Price, -1.5, "X must be more than 0.0."),
        (Annotated[str, Field(pattern="^a")] | None, "b", "X must match ^a."),
        (Literal["only"], "other", "X must be one of: only."),
        (Colour, "green", "x must be one of: red, blue."),
        (list[int], [1, "a"], "X → item 2 must be a whole number."),
        (UUID, "8842", "X must be a UUID."),
        (Address | None, {}, "x needs city."),
        (Node, {"name": "a", "kids": [{"name": 1}]}, "x → kids → item 1 → name must be text."),
    ],
)
def test_what_the_model_would_refuse_is_refused_by_name(annotation, wrong, problem):
    model, fields = form(annotation)
    with pytest.raises(ValidationError):
        model(x=wrong)
    typed = wrong if isinstance(wrong, str) else json.dumps(wrong)
    assert forms.check(fields, {"x": forms.Typed(typed)}) == ({}, [problem])


def test_a_model_that_refers_to_itself_is_a_form():
    assert [field.name for field in forms.fields_of(Node.model_json_schema())] == ["name", "kids"]


@pytest.mark.parametrize("emitter", ZOD)
@pytest.mark.parametrize(
    ("name", "typed", "sent", "wrong"),
    [
        ("flag", "no", False, "0.5"),
        ("count", "10", 10, "0"),
        ("price", "", None, "10"),
        ("mail", "a@example.com", "a@example.com", "a@"),
        ("id", ID, ID, "1"),
        ("day", "2028-02-29", "2028-02-29", "2026-02-29"),
        ("at", "14:30:00", "14:30:00", "25:00"),
        ("kind", "refund", "refund", "other"),
        ("size", "2", 2, "3"),
        ("colour", "red", "red", "green"),
        ("tags", "", [], "c"),
        ("code", "AB1", "AB1", "BB1"),
        ("work", '{"city": "Lima"}', {"city": "Lima"}, '{"city": "Lima", "zip": 1}'),
        ("tree", '{"name": "a"}', {"name": "a"}, '{"name": "a", "kids": [{}]}'),
        ("pair", '["a", 1]', ["a", 1], '[1, "a"]'),
        ("counts", '{"a": 1}', {"a": 1}, '{"a": "b"}'),
    ],
)
def test_zod(emitter, name, typed, sent, wrong):
    field = [field for field in forms.fields_of(ZOD[emitter]) if field.name == name]
    assert repr(forms.check(field, {name: forms.Typed(typed)})) == repr(({name: sent}, []))
    assert forms.check(field, {name: forms.Typed(wrong)})[1][0].startswith(name)


def test_a_moment_goes_in_utc_where_the_pattern_takes_no_offset():
    field = [field for field in forms.fields_of(ZOD["z.toJSONSchema"]) if field.name == "when"]
    content, _ = forms.check(field, {"when": "2026-09-01 14:30+02:00"})
    assert content == {"when": "2026-09-01T12:30:00Z"}
