"""The routes of each protocol."""

from . import ndjson, sse

ROUTES = [*sse.ROUTES, *ndjson.ROUTES]
