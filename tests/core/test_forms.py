import pytest

from niu_jupyter.core import forms

CHOICES = {"type": "array", "items": {"enum": ["a", "b"]}}


def check(spec, answers, required=()):
    fields = forms.fields_of({"properties": {"x": spec}, "required": list(required)})
    return forms.check(fields, answers)


@pytest.mark.parametrize(
    ("spec", "typed", "sent"),
    [
        ({"type": "string"}, " as typed ", " as typed "),
        ({"type": "integer"}, " 12345678901234567891 ", 12345678901234567891),
        ({"type": ["number", "null"]}, "0", 0),
        ({"type": "boolean"}, "No", False),
        ({"format": "date"}, "2026-09-01", "2026-09-01"),
        ({"format": "date-time"}, "2026-09-01 14:30Z", "2026-09-01T14:30:00+00:00"),
        ({"enum": [1, 2], "enumNames": ["One", "Two"]}, "two", 2),
        ({"oneOf": [{"const": "r", "title": "Red"}]}, "Red", "r"),
        (CHOICES, "b, a", ["b", "a"]),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
    ],
)
def test_answers_get_the_type_that_the_schema_names(spec, typed, sent):
    assert check(spec, {"x": typed}) == ({"x": sent}, [])


@pytest.mark.parametrize(
    ("spec", "typed", "problem"),
    [
        ({"type": "string"}, "  ", "is required"),
        ({"type": "integer"}, "1.5", "whole number"),
        ({"type": "number"}, "nan", "a number"),
        ({"type": "number", "minimum": 1}, "0", "at least 1"),
        ({"format": "email"}, "me@", "e-mail address"),
        ({"format": "date"}, "1/9/26", "like 2026-09-01"),
        ({"enum": ["a"]}, "z", "one of: a"),
        ({**CHOICES, "maxItems": 1}, ["a", "b"], "at most 1 choices"),
    ],
)
def test_wrong_answers_are_named(spec, typed, problem):
    assert problem in check(spec, {"x": typed}, required="x")[1][0]


def test_an_omitted_answer_takes_a_valid_default_or_is_left_out():
    assert check({"type": "integer", "default": 3}, {}) == ({"x": 3}, [])
    assert check({"type": "integer", "default": "many"}, {}) == ({}, [])


def test_an_answer_to_no_field_is_a_problem():
    assert check({}, {"y": 1})[1] == ["y is not in this form."]
