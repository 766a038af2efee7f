"""Takes a request to its end.

A `Conversation` plans each turn: it checks the request against what the backend can do, and asks
the journal whether the turn is recorded. The result is an `Attempt`, which always has a
`TurnRecord`, the log and its state. A recorded turn is complete at that point.

Any other turn gets a `Run`, which drives it on the background loop:

1. It waits for the turns ahead of it in its `SharedChat`.
2. It calls its source, which is usually `delivery.live`. The source has the backend send the
   request, and falls back on `recovery` if the stream is cut.
3. Every event goes through `Run.emit`: passwords are masked, the record takes it, the journal
   notes it, and the watchers are told.
4. When the agent asks something, `Decisions` tries the user's rules, and otherwise refers it to a
   person. It sends each reply once.
5. With a schema, `repair` checks the answer, and may add one more turn.

Only the loop changes a run. Other threads may start it, stop it and read its record.
"""
