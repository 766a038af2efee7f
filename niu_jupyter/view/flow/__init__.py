"""A turn from top to bottom: its text, with its steps, decisions and results in between."""
