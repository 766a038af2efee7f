"""Runs many turns at once, at a pace and within limits."""
