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


@pytest.mark.parametrize(
    "typed", ["09/31/2026", "2026-09-31", "26-09-01", "9/1/26", "26090114", "2026-W35-1", "2026-09"]
)
@pytest.mark.parametrize("shape", ["date", "date-time"])
def test_a_date_in_doubt_is_refused_by_name(shape, typed):
    for text in (typed, f"{typed} 14:30"):
        content, [problem] = check({"type": "string", "format": shape}, {"x": forms.Typed(text)})
        assert (content, problem.startswith("x must be a real date")) == ({}, True)


@pytest.mark.parametrize("required", ["", "x"])
@pytest.mark.parametrize("empty", ["", forms.Typed(" ")])
@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ({"type": "string", "default": "a"}, ""),
        ({"type": ["string", "null"], "default": "a"}, ""),
        ({**CHOICES, "default": ["a"]}, []),
        ({"type": "object", "default": {"a": 1}}, {}),
        ({"type": ["integer", "null"], "default": 0}, None),
        ({"type": ["string", "null"], "format": "date", "default": "2026-09-01"}, None),
        ({"enum": ["a", None], "default": "a"}, None),
    ],
)
def test_an_emptied_default_is_sent_as_empty(spec, sent, empty, required):
    assert check(spec, {"x": empty}, required) == ({"x": sent}, [])


@pytest.mark.parametrize("empty", ["", None])
@pytest.mark.parametrize(
    "spec",
    [
        {"type": "integer", "default": 3},
        {"type": "boolean", "default": False},
        {"type": "string", "minLength": 1, "default": "a"},
        {"enum": ["a"], "default": "a"},
        {**CHOICES, "minItems": 1, "default": ["a"]},
    ],
)
def test_a_default_with_no_empty_value_cannot_be_emptied(spec, empty):
    assert check(spec, {"x": empty}) == ({}, ["x needs a value."])


def test_python_can_send_an_empty_list_and_null():
    assert check({**CHOICES, "default": ["a"]}, {"x": []}) == ({"x": []}, [])
    assert check({"type": ["string", "null"], "default": "a"}, {"x": None}) == ({"x": None}, [])


@pytest.mark.parametrize(
    ("spec", "answer", "sent"),
    [
        ({"type": ["integer", "string"]}, "12", "12"),
        ({"type": ["integer", "string"]}, forms.Typed("12"), 12),
        ({"type": ["integer", "string"]}, forms.Typed('"12"'), "12"),
        ({"type": ["integer", "string"]}, forms.Typed("007"), "007"),
        ({}, False, False),
        ({"default": 5}, forms.Typed("5"), 5),
        ({"enum": [1, True]}, True, True),
        ({"enum": ["1", 1]}, forms.Typed("1 (1)"), 1),
        ({"enum": ["b", "a"], "enumNames": ["a", "b"]}, forms.Typed("a"), "b"),
        ({"enum": ["b", "a"], "enumNames": ["a", "b"]}, "a", "a"),
        ({"type": "array", "items": {"enum": ["a, b", "a", "b"]}}, '["a, b", "a"]', ["a, b", "a"]),
        ({"type": "number", "multipleOf": 0.1}, "0.3", 0.3),
    ],
)
def test_values_that_look_alike_are_kept_apart(spec, answer, sent):
    assert repr(check(spec, {"x": answer})) == repr(({"x": sent}, []))


@pytest.mark.parametrize("answer", [True, ["a"], object(), b"a", float("nan")])
def test_what_is_not_text_is_not_turned_into_text(answer):
    content, problems = check({"type": "string"}, {"x": answer})
    assert (content, len(problems)) == ({}, 1)


def test_a_schema_that_multiplies_itself_is_left_to_the_server():
    levels = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(30)}
    fields = forms.fields_of({"$defs": levels, "properties": {"x": {"$ref": "#/$defs/0"}}})
    assert forms.check(fields, {"x": "[1]"}) == ({"x": [1]}, [])
