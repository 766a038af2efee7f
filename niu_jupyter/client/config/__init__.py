"""Profiles, their file, and the wire's overrides."""

PROTOCOLS = ("sse", "ndjson")  # here, so that %load_ext can name them and import nothing more
