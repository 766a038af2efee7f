"""String types for the package's own messages: English text that the view can translate.

Only these types are ever translated, so other people's text never is.
"""

from collections.abc import Iterable
from typing import Any, Self


class Phrase(str):
    """A translatable message that keeps its template and values.

    With no values, the template is left unformatted, for `filled` to complete later.
    """

    message: str
    plural: str
    values: dict[str, Any]

    def __new__(cls, message: str, plural: str = "", /, **values: Any) -> Self:
        """Format the English text. If `plural` is given, the value `count` selects the form."""
        english = plural if plural and values.get("count") != 1 else message
        phrase = super().__new__(cls, english.format_map(values) if values else english)
        phrase.message = message
        phrase.plural = plural
        phrase.values = values
        return phrase

    def filled(self, **values: Any) -> Self:
        """Return this phrase with more of its template's values filled in."""
        return type(self)(self.message, self.plural, **self.values, **values)


class Joined(str):
    """Joined text that keeps its parts, so that each Phrase among them can be translated."""

    separator: str
    parts: list[str]

    def __new__(cls, separator: str, parts: Iterable[str] = ()) -> Self:
        parts = list(parts)
        joined = super().__new__(cls, separator.join(parts))
        joined.separator = separator
        joined.parts = parts
        return joined

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.separator, self.parts
