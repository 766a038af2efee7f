"""The backend for AG-UI, the open protocol.

The client holds the chat (`thread`), and sends all of it with each request. One request and its
events are a *run*. A run ends when the agent is done, or when it needs something from us, so one
turn may take several runs (`runs`):

1. `reading.reader` turns a run's events into the turn's text, steps, calls and messages.
2. If the run ended on *interrupts*, `asking.interrupts` makes cards of them. If it ended on calls
   to the user's own functions, each of those gets a card too.
3. `asking.deciding` waits for all decisions, runs the approved functions, and builds the answers to
   the interrupts. The next run carries them, in the field that the protocol calls `resume`.

A turn can be deferred in step 3. It then ends with a history snapshot, which the journal stores. To
resume it, `asking.deferred` loads that snapshot in place of step 1, so no request is sent until the
cards are decided.

A run is sent once, whatever becomes of it, because a server may act on a repeated `resume` again.
`frameworks` has what single frameworks do their own way. `backend.AgUi` does not know where events
come from. `over_http` gets them from a server.
"""
