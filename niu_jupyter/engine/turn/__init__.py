"""Runs one turn: sends it, has its asks decided, recovers it and checks its answer."""
