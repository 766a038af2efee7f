"""Profiles, their file, and the wire's overrides."""

PROTOCOLS = ("sse", "ndjson", "ag-ui")  # here, so that %load_ext needs no more to name them
