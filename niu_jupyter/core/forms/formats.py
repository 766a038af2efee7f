"""The string formats that a form checks, and how a person is told to write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from ipaddress import IPv4Address, IPv6Address
from uuid import UUID

from ..phrases import Phrase

# Require dashes: fromisoformat alone would read 26090114 as a day in the year 2609.
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?"


@dataclass(frozen=True, slots=True)
class Format:
    """A string format: its description for a person, and the pattern and parser that check it."""

    wording: str
    shape: str = ".+"
    parse: Callable[[str], object] = str

    def fits(self, text: str) -> bool:
        try:
            self.parse(text)
        except ValueError:
            return False
        return bool(re.fullmatch(self.shape, text))


FORMATS = {
    "date": Format(Phrase("a real date, written like 2026-09-01"), _DAY, date.fromisoformat),
    "date-time": Format(
        Phrase("a real date and time, written like 2026-09-01 14:30"),
        f"{_DAY}[T ]{_CLOCK}",
        datetime.fromisoformat,
    ),
    "time": Format(Phrase("a time, written like 14:30"), _CLOCK, time.fromisoformat),
    "duration": Format(Phrase("a duration, written like P2DT3H30M"), r"-?P[0-9T][0-9.,YMWDTHS]+"),
    "email": Format(Phrase("an e-mail address"), r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+"),
    "uri": Format(Phrase("a full address, such as https://example.com"), r"[A-Za-z][\w+.-]*:\S+"),
    "uuid": Format(Phrase("a UUID"), parse=UUID),
    "uuid4": Format(Phrase("a UUID"), parse=UUID),
    "ipv4": Format(Phrase("an IPv4 address"), parse=IPv4Address),
    "ipv6": Format(Phrase("an IPv6 address"), parse=IPv6Address),
}
