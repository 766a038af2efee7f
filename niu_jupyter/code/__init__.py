"""Runs an agent's Python as a cell would, and turns it into code that the user can keep.

`running` runs one call. It takes its names from the chat's `analysis`, which holds a `workspace`
of `copies`, so that the user's variables stay as they are. `capture` collects what the code shows,
and `settings` puts back what it changed in the process. `keeping` needs only the records of runs.
"""
