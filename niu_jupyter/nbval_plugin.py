"""Lets strict nbval pass on a notebook with a journal, whether it was saved live or recorded.

Of our own outputs only the text is compared, since their look changes from release to release. It
also passes over what tells live from recorded: the lines that start with ↺, the count of recorded
rows, and whatever a tool printed that has not run this time.
"""

import re
from functools import partial
from typing import Any

PLAYED_CALLS = "niu_played_calls"  # in an output's metadata: the cell has played a tool's call
_VARYING_LINE = r"\n↺ .*"
_NOT_COMPARED = (r'(?s)\A<div class="niu">.*', _VARYING_LINE, r", [\d,]+ recorded(?=.*>)")


def pytest_collectstart(collector: Any) -> None:
    """Add the patterns that nbval must ignore to each notebook that it collects."""
    if hasattr(collector, "sanitize_patterns"):  # a notebook, under nbval
        collector.sanitize_patterns.update(dict.fromkeys(_NOT_COMPARED, ""))


def pytest_itemcollected(item: Any) -> None:
    """Have a notebook's cell compared without the printed lines that vary."""
    if hasattr(item, "cell") and hasattr(item, "compare_outputs"):
        item.compare_outputs = partial(_compare, item.compare_outputs)


def _compare(compare: Any, new: list[Any], saved: list[Any], **options: Any) -> Any:
    for each in _streams([*new, *saved]):
        each.text = re.sub(_VARYING_LINE, "", "\n" + each.text)[1:]
    if any(PLAYED_CALLS in each.get("metadata", {}) for each in new):
        printed = "".join(each.text for each in _streams(new)).splitlines(keepends=True)
        for each in _streams(saved):
            each.text = "".join(
                line for line in each.text.splitlines(True) if _takes(printed, line)
            )
    # nbval fails on an output that is missing, even if nothing of it would be compared.
    new, saved = ([each for each in outputs if each.get("text") != ""] for outputs in (new, saved))
    return compare(new, saved, **options)


def _streams(outputs: list[Any]) -> list[Any]:
    return [each for each in outputs if each.output_type == "stream"]


def _takes(printed: list[str], line: str) -> bool:
    """Say whether the line has been printed again, and use that one up."""
    if is_there := line in printed:
        printed.remove(line)
    return is_there
