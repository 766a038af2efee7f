"""The documents that an agent can search."""
