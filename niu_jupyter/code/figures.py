"""Finds the matplotlib figures that an agent's code has drawn. It never imports matplotlib."""

import io
import sys
from typing import Any

from ..data import frames


def open_numbers() -> set[int]:
    """Return the numbers of pyplot's open figures."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


def close_those_after(earlier: set[int]) -> list[Any]:
    """Close and return the figures that have been opened since."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    opened = [pyplot.figure(number) for number in sorted(open_numbers() - earlier)]
    for each in opened:
        pyplot.close(each)
    return opened


def is_of_a_plot(value: Any, depth: int = 3) -> bool:
    """Say whether it is what a plotting call returns, such as axes or `hist`'s tuple."""
    if type(value).__module__.partition(".")[0] in ("matplotlib", "seaborn"):
        return True
    if frames.library_of(value) == "numpy" and getattr(value, "dtype", None) == "O":
        value = list(value.flat[:1])
    if isinstance(value, dict):
        value = list(value.values())
    is_nested = depth > 0 and isinstance(value, list | tuple)
    return is_nested and any(is_of_a_plot(each, depth - 1) for each in value[:5])


def outside_pyplot(value: Any) -> Any:
    """Return the value if it is a figure that closing pyplot's will not find, or else None."""
    is_open = getattr(value, "number", None) in open_numbers()
    return value if type(value).__name__ == "Figure" and not is_open else None


def as_png(figure: Any) -> bytes:
    """Return the figure as a picture."""
    figure.savefig(buffer := io.BytesIO(), format="png", bbox_inches="tight")
    return buffer.getvalue()
