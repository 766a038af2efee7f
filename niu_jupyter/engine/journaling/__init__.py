"""Carries out a journal's plans.

1. `planning.plan_turn` asks `notebook_pass` where the turn stands, and the journal what to do.
2. A turn that has ended in the file is read at once, by `playing.play`.
3. Any other gets a run, whose source is its `Recording`. That waits for another process, looks up
   a turn that was cut off (`cut_off`), or claims a new entry and sends the turn.

`restoring` gives a backend or the sandbox the history of a recorded chat, once it is needed.
"""
