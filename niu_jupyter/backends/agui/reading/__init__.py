"""Reads AG-UI's events into a turn's text, steps, calls and messages."""
