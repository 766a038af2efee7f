"""Lets strict nbval pass on a notebook with a journal, whether it was saved live or recorded.

It passes over what tells the two apart: the recorded mark in HTML, the lines of text that start
with ↺, and the count of recorded rows. Our style sheet is passed over as well, since it says
nothing and changes from release to release.
"""

import re
from typing import Any

_VARYING_LINE = r"\n↺ .*"
_NOT_COMPARED = (
    r'<samp class="niu-recorded">.*?</samp>',
    r"<style>\.niu\{.*?</style>",
    _VARYING_LINE,
    r", [\d,]+ recorded(?=.*>)",
)


def pytest_collectstart(collector: Any) -> None:
    """Add the patterns that nbval must ignore to each notebook that it collects."""
    if hasattr(collector, "sanitize_patterns"):  # a notebook, under nbval
        collector.sanitize_patterns.update(dict.fromkeys(_NOT_COMPARED, ""))


def pytest_itemcollected(item: Any) -> None:
    """Remove the varying lines from a cell's saved text, and drop outputs that this leaves empty.

    nbval fails on an output that is missing, even if nothing of it would be compared.
    """
    if outputs := getattr(getattr(item, "cell", None), "outputs", None):
        for each in outputs:
            if each.output_type == "stream":
                each.text = re.sub(_VARYING_LINE, "", "\n" + each.text)[1:]
        outputs[:] = [each for each in outputs if each.output_type != "stream" or each.text]
