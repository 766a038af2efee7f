"""A running turn: its sources, its decisions and its end."""
