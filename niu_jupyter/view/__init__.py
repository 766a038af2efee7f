"""Draws a turn: as HTML, as live widgets, and as plain text."""
