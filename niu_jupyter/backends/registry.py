"""Each protocol's backend, by the name that a profile gives it."""

from .agui.over_http import AgUiOverHttp
from .base import Backend
from .ndjson import Ndjson
from .sse import Sse

BACKENDS: dict[str, type[Backend]] = {"sse": Sse, "ndjson": Ndjson, "ag-ui": AgUiOverHttp}


def only_with(feature: str) -> str:
    """A sentence that says which protocol has it."""
    name = next(name for name, backend in BACKENDS.items() if feature in backend.features)
    return f'Only {BACKENDS[name].title} has {feature}: use a server with protocol = "{name}".'
