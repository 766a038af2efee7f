"""Reads and writes the file. It knows nothing of chats that are going on.

A `store.Store` joins the lines (`file`) to their index (`entries`). `claims` tells who is at work
on an entry, and `states` stores an agent's state as a patch. `removal` prunes and forgets, with the
help of `search` and `words`. `permissions` keeps a shared file usable by all.
"""
