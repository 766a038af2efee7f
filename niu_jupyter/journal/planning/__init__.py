"""Pure functions that say, from the entries of a journal, what should happen to a turn."""
