from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niu_jupyter import UsageError
from niu_jupyter.data.expressions import expand

VARIABLES = {
    "price": 4,
    "order": SimpleNamespace(items=[{"name": "desk"}, {"name": "lamp"}], _token="t"),
    "trap": "{{ price }}",
    "lazy": (number for number in ()),
}


def filled(text, **more):
    return expand(text, VARIABLES | more, lambda _, value: str(value))


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("{{price}} and {{ -price * 2 + 1 }}", "4 and -7"),
        ("{{ order.items[-1]['name'][:2] }}", "la"),
        ('{"total": {{ price }}}', '{"total": 4}'),
        ("{{ trap }}", "{{ price }}"),
    ],
)
def test_values(typed, sent):
    assert filled(typed) == sent


@given(st.text("{}$'\"\\>a \n").filter(lambda text: "{{" not in text))
def test_all_else_goes_as_typed(text):
    assert filled(f'{text} {{"a": {{"b": 1}}}} {{{{}}}}') == f'{text} {{"a": {{"b": 1}}}} {{{{}}}}'


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("prise", "Did you mean price?"),
        ("order.items.pop()", "Assign the result to a variable first"),
        ("order._token", "private"),
        ("order.__class__", "private"),
        ("lazy.gi_frame.f_globals", "private"),
        ("[x for x in order.items]", "Only names"),
        ("(price := 1)", "Only names"),
        ("order.items[5]", "IndexError"),
        ("price +", "not one expression"),
        ("1, 2", "not one expression"),
        ("9 ** 9 ** 9", "huge"),
        ("'a' * 10 ** 10", "huge"),
        ("-" * 5000 + "1", "Nothing was sent"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_refused(source, complaint):
    with pytest.raises(UsageError, match="Nothing was sent") as caught:
        filled(f"{{{{ {source} }}}}")
    assert complaint in str(caught.value)
    assert len(VARIABLES["order"].items) == 2


def test_an_expression_is_evaluated_once():
    class Counter:
        reads = 0

        @property
        def next(self):
            self.reads += 1
            return self.reads

    assert filled("{{ counter.next }}", counter=Counter()) == "1"


@pytest.mark.parametrize("typed", ["{{\n price * 2\n}}", "{{ price +\n   price }}"])
def test_an_expression_may_span_lines(typed):
    assert filled(typed) == "8"


@pytest.mark.parametrize("typed", ["{{ price\nprice }}", "{{ order.items[1:\n] + }}"])
def test_lines_that_are_not_one_expression_are_refused(typed):
    with pytest.raises(UsageError, match="not one expression"):
        filled(typed)


@pytest.mark.parametrize(
    "typed",
    ['{{\n "a": 1\n}}', "style={{\n color,\n top }}", "new Map() {{\n put(1); }}", "{{1,\n2}}"],
)
def test_json_and_code_over_lines_go_as_typed(typed):
    assert filled(typed) == typed
