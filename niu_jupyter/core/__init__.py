"""Events, the fold of events into a turn's state, and errors. No I/O."""
