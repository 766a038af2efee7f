"""A file of a notebook's turns, so that running it again pays for nothing and repeats nothing.

Each turn is an *entry*, which names the entry above it in its chat. Following those names gives its
*chain*: all that the agent had seen. Three promises rest on that.

1. Each answer was given having seen the turns above it, and no others. An entry answers a turn only
   if its request, its agent and its chain are the same (`planning.matching`). A new turn goes into
   a chat that holds exactly its chain, which may have to be a new one (`planning.placing`).
2. Nothing is paid for twice. Entries are never changed, so after an undo the old chain matches
   again. A process claims an entry under the file's lock, and any other waits (`store.claims`).
3. No effect repeats without a person. An approval is on the disk before it is sent (`writer`), and
   the same call in a related turn is a repeat (`planning.repeats`).

The journal only plans and stores. `planning.planner.plan` says what should happen to a turn, and
`engine.journaling` does it.

- `store/` reads the file into entries, and locks, searches and rewrites it.
- `opened` keeps one `OpenJournal` for each file that this process uses.
- `writer` appends the lines of one turn.
- `playback` turns an entry's stored events back into a turn.
- `audit` lists the turns and tool calls as rows.
"""
