"""Lets strict nbval pass on a notebook with a journal, whether it was saved live or recorded.

nbval compares an output's HTML too. There, and nowhere else, a recorded turn is marked. Our style
sheet is passed over as well, since it says nothing and changes from release to release.
"""

from typing import Any

_NOT_COMPARED = (r'<samp class="niu-recorded">.*?</samp>', r"<style>\.niu\{.*?</style>")


def pytest_collectstart(collector: Any) -> None:
    if hasattr(collector, "sanitize_patterns"):  # a notebook, under nbval
        collector.sanitize_patterns.update(dict.fromkeys(_NOT_COMPARED, ""))
