"""Timestamps as ISO 8601 text, which is how events store them."""

from datetime import UTC, datetime

from .phrases import Phrase


def now() -> str:
    """Return the current time in UTC, as ISO 8601 text."""
    return datetime.now(UTC).isoformat()


def parsed(moment: str) -> datetime | None:
    """Parse an ISO 8601 timestamp into UTC, or return None if it is invalid."""
    try:
        return datetime.fromisoformat(moment).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def shown(moment: str) -> str:
    """Format a timestamp for display, in UTC so that an output reads the same everywhere."""
    known = parsed(moment)
    return f"{known:%Y-%m-%d %H:%M} UTC" if known else Phrase("an unknown date")
