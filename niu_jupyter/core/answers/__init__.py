"""Reads an answer's blocks: its thinking, its code and its JSON."""
