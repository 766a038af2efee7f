"""Checks what users pass to the API and the magics, and turns it into the engine's values."""
