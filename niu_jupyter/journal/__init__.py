"""A file of a notebook's turns, so that running it again pays for nothing and repeats nothing.

Each turn is an *entry*, which names the entry above it in its chat. Following those names gives its
*chain*: all that the agent had seen. Three promises rest on that.

1. After Run All, each answer was given having seen the turns above it, and no others. An entry
   answers a turn only if its request, its agent and its chain are the same (`matching`). A new turn
   goes into a chat that holds exactly its chain, which may have to be a new one (`placing`).
2. Nothing is paid for twice. Entries are never changed, so after an undo the old chain matches
   again. A process claims an entry under the file's lock, and any other waits for it (`claims`).
3. No effect repeats without a person. An approval is on the disk before it is sent (`writer`), and
   the same call in a related turn is marked as a repeat (`repeats`).

A kernel cannot see the notebook, so `page` learns which cell stands above which.
`store/` only reads and writes the file. `replay/` holds the rest, and `recording` ties it together.
"""
