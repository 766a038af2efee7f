"""Tries a server's regular expressions with pydantic-core's engine, which takes linear time.

`re` backtracks while it holds the interpreter's lock, so one pattern could freeze the kernel.
"""

import re
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, ValidationError, core_schema

LONGEST_PATTERN = 5_000
MOST_PATTERNS = 50  # in one form, since a large one takes a while to compile
# That engine reads these differently from JSON Schema's dialect.
_IN_DOUBT = re.compile(r"\\[<>]|&&|--|~~|\[(?:\\.|[^\]\\])*\[")


class Matcher:
    """Tests text against the patterns of one form, up to `MOST_PATTERNS` different ones."""

    def __init__(self) -> None:
        self._tried: set[str] = set()

    def rules_out(self, pattern: str, text: str) -> bool:
        """Return whether the text certainly does not match the pattern.

        A pattern that cannot be tested here gives False, which leaves the check to the server.
        """
        self._tried.add(pattern)
        if len(self._tried) > MOST_PATTERNS or not (validator := _compiled(pattern)):
            return False
        try:
            validator.validate_python(text)
        except ValidationError as error:
            return error.errors()[0]["type"] == "string_pattern_mismatch"
        return False


@lru_cache(maxsize=MOST_PATTERNS)
def _compiled(pattern: str) -> SchemaValidator | None:
    if len(pattern) > LONGEST_PATTERN or _IN_DOUBT.search(pattern):
        return None
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None
