"""Each protocol's backend, by the name that a profile gives it."""

from ..config.profile import Profile
from .agui.over_http import AgUiOverHttp
from .base import Backend
from .ndjson import Ndjson
from .sse import Sse

BACKENDS: dict[str, type[Backend]] = {"sse": Sse, "ndjson": Ndjson, "ag-ui": AgUiOverHttp}


def backend_for(profile: Profile) -> Backend:
    if not profile.local:
        return BACKENDS[profile.protocol](profile)
    from .local.backend import InKernel

    return InKernel(profile)


def only_with(feature: str) -> str:
    """A sentence that says which protocol has it."""
    name = next(name for name, backend in BACKENDS.items() if feature in backend.features)
    fix = f'use a server with protocol = "{name}", or a model with %niu use'
    return f"Only {BACKENDS[name].title} has {feature}: {fix}."
