"""A turn as data: its events, their log, and the fold of that log into a state."""
