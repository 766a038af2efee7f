"""Plans turns and runs them, from a request to its end.

A `Conversation` plans each turn: it checks the request against what the backend can do, and asks
the journal whether the turn is recorded (`journaling/`). The result is an `Attempt`, which always
has a `TurnRecord`, the log and its state. A recorded turn is usually complete at that point.

Any other turn gets a `Run` (`turn/run.py`), which drives it on the background loop:

1. It waits for the turns ahead of it in its `SharedChat`.
2. It calls its source, which is usually `turn.delivery.live`. The source has the backend send the
   request, and falls back on `turn.recovery` if the stream is cut. Under a journal, a `Recording`
   wraps the source, and calls it only if the turn has to be sent.
3. Every event goes through `Run.emit`: passwords are masked, the record takes it, the journal notes
   it, and the watchers are told.
4. When the agent asks something, `turn.decisions` tries the user's rules, and otherwise refers it
   to a person. It sends each reply once, and asks the `ledger` whether a call is a repeat.
5. With a schema, `turn.repair` checks the answer, and may add one more turn.

`connection` keeps one backend and one ledger for each profile, `checks` refuses what a backend
cannot carry, and `batches/` runs many turns at once.

Only the loop changes a run. Other threads may start it, stop it and read its record.
"""
