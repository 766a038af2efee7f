import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niu_jupyter.core.forms.patterns import Matcher

ATOMS = st.sampled_from(["a", "b", ".", r"\d", r"\W", "[^a]", "[a-b1]", r"[^\sb]", "^", "$"])
GROUPS = ["(?:{}{})", "({}|{})", "({})*{}", "({})+?{}", "({}){{2,3}}{}"]
PATTERNS = st.recursive(
    ATOMS, lambda inner: st.builds(str.format, st.sampled_from(GROUPS), inner, inner), max_leaves=6
)


@given(PATTERNS, st.lists(st.text("ab1 ", max_size=5), min_size=5))
def test_it_agrees_with_re(pattern, texts):
    for text in texts:
        assert Matcher().rules_out(pattern, text) == (not re.search(pattern, text))


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)*$", "^(.*a){20}$"])
def test_a_pattern_that_would_freeze_re_gets_its_answer(pattern):
    assert Matcher().rules_out(pattern, "a" * 60 + "!")


@pytest.mark.parametrize(
    "pattern",
    ["(", "(?=b)", r"\<b", r"(a)\1b", "[[:digit:]]", "[a&&b]", "(b{9999}){9999}", "(" * 2000],
)
def test_what_cannot_be_tried_rules_out_nothing(pattern):
    assert not Matcher().rules_out(pattern, "aa")
