import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niu_jupyter.core import forms
from niu_jupyter.frontends.jupyter.live.asking.form import Form
from niu_jupyter.frontends.jupyter.live.widgets import Widgets
from niu_jupyter.frontends.terminal import typed_form

WORDS = ["string", "integer", "number", "boolean", "array", "object", "null", "date", "date-time"]
WORDS += ["time", "#", "#/properties/a", "#/properties/a/anyOf/0", "", "(", "a, b", "2026-09-01"]
KEYWORDS = ["type", "default", "enum", "enumNames", "const", "items", "anyOf", "oneOf", "allOf"]
KEYWORDS += ["$ref", "format", "pattern", "title", "properties", "required", "nullable", "a"]
KEYWORDS += ["minimum", "exclusiveMaximum", "multipleOf", "minItems", "uniqueItems", "prefixItems"]
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, -2.5, 1e308, 10**400, *WORDS]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4)
    ),
    max_leaves=8,
)
SPECS = st.builds(
    dict.__or__,
    st.fixed_dictionaries({"default": VALUES}, optional={"type": st.sampled_from(WORDS[:7])}),
    st.dictionaries(st.sampled_from(KEYWORDS), VALUES, max_size=3),
)
DEFAULTS = {
    "note": {"type": "string", "default": "Hi\u200b"},
    "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "default": ["a", "b"]},
    "urgent": {"type": ["boolean", "null"], "default": True},
}


class NoMoreLines(Exception):
    pass


def drawn(fields):
    widgets = Widgets()
    form = Form(widgets)
    for field in fields:
        form.add(field)
    widgets.close(at_once=100)
    return form


def typed(fields, *lines):
    remaining = list(lines)

    def read_line(_):
        if not remaining:
            raise NoMoreLines
        return remaining.pop(0)

    return typed_form.fill_in(fields, read_line)


@settings(max_examples=300)
@given(SPECS | VALUES, st.sampled_from([[], ["a"], "a", [[]]]), VALUES)
def test_any_schema_gives_a_form_that_sends_the_default_it_shows(spec, required, answer):
    [field] = fields = forms.fields_of({"properties": {"a": spec}, "required": required})
    untouched = forms.check(fields, drawn(fields).values())
    if field.default is not None:
        assert untouched == ({"a": field.default}, [])
    if untouched[1]:
        with pytest.raises(NoMoreLines):
            typed(fields, "")
    else:
        assert forms.check(fields, typed(fields, "")) == untouched
    for given_as in (answer, forms.Typed(answer), forms.Typed(json.dumps(answer))):
        json.dumps(forms.check(fields, {"a": given_as}), allow_nan=False)


def test_a_default_that_does_not_fit_is_named_and_not_filled_in():
    fields = forms.fields_of({"properties": {"a": {"type": "integer", "default": "many"}}})
    box, hint = drawn(fields).children
    assert (box.value, "does not fit: many" in hint.value) == ("", True)


def test_defaults_are_shown_kept_and_emptied_alike_on_a_card_and_at_a_prompt():
    fields = forms.fields_of({"properties": DEFAULTS})
    form = drawn(fields)
    assert [box.value for box in form.inputs] == ["Hi⟨U+200B⟩", True, True, True]
    for answers in (form.values(), typed(fields, "", "", "")):
        kept = {name: spec["default"] for name, spec in DEFAULTS.items()}
        assert forms.check(fields, answers) == (kept, [])
    for box in form.inputs:
        box.value = type(box.value)()
    for answers, urgent in ((form.values(), False), (typed(fields, '""', '""', '""'), None)):
        assert forms.check(fields, answers) == ({"note": "", "tags": [], "urgent": urgent}, [])


def test_a_prompt_asks_again_for_what_cannot_be_empty(capsys):
    fields = forms.fields_of({"properties": {"n": {"type": "integer", "default": 3}}})
    assert forms.check(fields, typed(fields, '""', "4")) == ({"n": 4}, [])
    assert capsys.readouterr().out == "n needs a value.\n"
