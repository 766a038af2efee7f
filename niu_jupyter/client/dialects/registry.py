"""Each protocol's dialect, by the name that a profile gives it."""

from .dialect import Dialect
from .ndjson import Ndjson
from .sse import Sse

DIALECTS: dict[str, type[Dialect]] = {"sse": Sse, "ndjson": Ndjson}
