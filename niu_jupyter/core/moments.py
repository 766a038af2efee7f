"""Moments as text, which is how events hold them."""

from datetime import UTC, datetime

from .phrases import Phrase


def now() -> str:
    return datetime.now(UTC).isoformat()


def parsed(moment: str) -> datetime | None:
    try:
        return datetime.fromisoformat(moment).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def shown(moment: str) -> str:
    """In UTC, so that an output reads the same wherever it is drawn."""
    known = parsed(moment)
    return f"{known:%Y-%m-%d %H:%M} UTC" if known else Phrase("an unknown date")
