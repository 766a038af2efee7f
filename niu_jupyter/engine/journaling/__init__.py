"""Carries out a journal's plans.

1. `planning.plan_turn` asks `notebook_pass` where the turn stands, and the journal what to do. It
   returns a `recording.Recording`, which holds that plan.
2. A turn that has ended in the file is read at once, by `playing.play`.
3. Any other gets a run, whose source is `Recording.run`. That waits for another process, looks up a
   turn that was cut off (`cut_off`), or claims a new entry and sends the turn.

A deferred turn is an entry that ended on an open ask. When the same turn is asked again and someone
is there to decide, the plan is "resume": a new entry replaces the deferred one, and `resuming`
hands the stored history snapshot to the backend as `Request.resumes`. The backend raises the same
asks again from that, and sends nothing until they are decided.

`links` tracks which entry now stands for an earlier turn, after retries and repairs. `restoring`
gives a backend or the sandbox the history of a recorded chat, once it is needed.
"""
