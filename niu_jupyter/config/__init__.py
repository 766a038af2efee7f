"""Server profiles, the config file that holds them, and overrides of protocol details."""

PROTOCOLS = ("sse", "ndjson", "ag-ui")  # here, so %load_ext need not import the submodules
