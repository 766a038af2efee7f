"""Tries a server's regular expressions in bounded time.

`re` backtracks while it holds the interpreter's lock, so one pattern could freeze the kernel. Here
it only parses. Matching follows all positions at once, and counts its steps.
"""

import warnings
from collections.abc import Callable
from re import _parser, error  # type: ignore[attr-defined]
from typing import Any

STEPS = 300_000
LONGEST_PATTERN = 5_000

_CATEGORIES: dict[str, Callable[[str], bool]] = {
    "DIGIT": str.isdecimal,
    "SPACE": str.isspace,
    "WORD": lambda character: character.isalnum() or character == "_",
}


class _CannotTell(Exception):
    pass


class Matcher:
    """One allowance of steps, for any number of patterns."""

    def __init__(self) -> None:
        self._steps = 0
        self._text = ""

    def rules_out(self, pattern: str, text: str) -> bool:
        """Whether the text surely has no match. What cannot be tried is left to the server."""
        if len(pattern) > LONGEST_PATTERN:
            return False
        try:
            self._spend(len(pattern) + len(text))
            # Python warns of the sets that other dialects read differently.
            with warnings.catch_warnings(action="error", category=FutureWarning):
                nodes = _parser.parse(pattern)
            if nodes.state.flags != _parser.SRE_FLAG_UNICODE:
                return False
            self._text = text
            return not self._ends(nodes, set(range(len(text) + 1)))
        except (_CannotTell, error, FutureWarning, OverflowError, RecursionError, ValueError):
            return False

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > STEPS:
            raise _CannotTell

    def _ends(self, nodes: Any, positions: set[int]) -> set[int]:
        """Where a match can end, if it starts at one of the positions."""
        self._spend(1)
        for operation, argument in nodes:
            if not positions:
                break
            self._spend(len(positions))
            positions = self._advance(str(operation), argument, positions)
        return positions

    def _advance(self, operation: str, argument: Any, positions: set[int]) -> set[int]:
        text = self._text
        match operation, argument:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN", _:
                inside = positions - {len(text)}
                return {at + 1 for at in inside if self._accepts(operation, argument, text[at])}
            case "AT", _ if str(argument) in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
                return positions & {0}
            case "AT", _ if str(argument) in ("AT_END", "AT_END_STRING"):
                return positions & {len(text)}
            case "SUBPATTERN", (_, 0, 0, nodes):
                return self._ends(nodes, positions)
            case "BRANCH", (_, branches):
                return {end for nodes in branches for end in self._ends(nodes, positions)}
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, nodes):
                return self._repeat(nodes, least, most, positions)
            case "ASSERT", (1, nodes):
                return {at for at in positions if self._ends(nodes, {at})}
            case "ASSERT_NOT", (1, nodes):
                return {at for at in positions if not self._ends(nodes, {at})}
        raise _CannotTell

    def _repeat(self, nodes: Any, least: int, most: int, positions: set[int]) -> set[int]:
        for _ in range(least):
            positions = self._ends(nodes, positions)
        reached = set(positions)
        for _ in range(least, most):
            positions = self._ends(nodes, positions) - reached
            if not positions:
                break
            reached |= positions
        return reached

    def _accepts(self, operation: str, argument: Any, character: str) -> bool:
        match operation:
            case "ANY":
                return character != "\n"
            case "LITERAL":
                return character == chr(argument)
            case "NOT_LITERAL":
                return character != chr(argument)
            case "RANGE":
                return chr(argument[0]) <= character <= chr(argument[1])
            case "CATEGORY":
                name = str(argument)
                return _CATEGORIES[name.rpartition("_")[2]](character) != ("_NOT_" in name)
            case "IN":
                self._spend(len(argument))
                listed = any(self._accepts(str(kind), each, character) for kind, each in argument)
                return listed != (str(argument[0][0]) == "NEGATE")
        return False
