"""Lets a class gain fields and still open the pickles that users have stored."""

from typing import Any, TypeVar

T = TypeVar("T", bound=type)


def opens_older_pickles(kind: T) -> T:
    """For a frozen dataclass with slots, whose new fields come last and have defaults.

    Its pickle is a list of values in the fields' order. Python would leave the newer ones unset.
    """

    def set_state(self: Any, values: list[Any]) -> None:
        type(self).__init__(self, *values)

    kind.__setstate__ = set_state  # type: ignore[attr-defined]
    return kind
