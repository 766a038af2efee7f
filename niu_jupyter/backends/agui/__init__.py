"""AG-UI, the open protocol.

The client holds the chat (`thread`), and sends all of it with each request. One request and its
events are a *run*. A run ends when the agent is done, or when it needs something from us, so one
turn may take several runs (`runs`):

1. `reader` turns a run's events into the turn's text, its steps, its `calls` and its `messages`.
2. If the run ended on *interrupts*, `interrupts` makes a card of each. If it ended on calls to the
   user's own functions, each of those gets a card too.
3. `deciding` waits for all decisions, runs the approved functions, and builds the *resume* that
   answers the interrupts. The next run carries it.

A run is sent once, whatever becomes of it, because a server may act on a repeated resume again.
`frameworks` has what single frameworks do their own way. `backend.AgUi`
does not know where events come from. `over_http` gets them from a server.
"""
