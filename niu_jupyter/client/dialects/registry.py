"""Each protocol's dialect, by the name that a profile gives it."""

from .agui.dialect import AgUi
from .dialect import Dialect
from .ndjson import Ndjson
from .sse import Sse

DIALECTS: dict[str, type[Dialect]] = {"sse": Sse, "ndjson": Ndjson, "ag-ui": AgUi}


def only_with(feature: str) -> str:
    """A sentence that says which protocol has it."""
    name = next(name for name, dialect in DIALECTS.items() if feature in dialect.features)
    return f'Only {DIALECTS[name].title} has {feature}: use a server with protocol = "{name}".'
