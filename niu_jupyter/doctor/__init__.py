"""Tries our assumptions about the wire against a server, and says what to change."""

from .examination import Doctor

__all__ = ["Doctor"]
