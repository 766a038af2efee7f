"""Each protocol's backend, by the name that a profile gives it."""

from dataclasses import replace

from ..config.overrides import wire_from
from ..config.profile import Profile
from .agui.over_http import AgUiOverHttp
from .base import Backend
from .ndjson.backend import Ndjson
from .niucore.backend import Sse

BACKENDS: dict[str, type[Backend]] = {"sse": Sse, "ndjson": Ndjson, "ag-ui": AgUiOverHttp}
NO_PROTOCOL_ANSWERS = (
    "No other answers here. The agent API needs a name: --protocol ndjson --agent NAME. "
    "For a model's server, it is %niu use MODEL URL."
)


def backend_for(profile: Profile) -> Backend:
    """Return a new backend for the profile: its protocol's, or the one for the kernel."""
    if not profile.local:
        return BACKENDS[profile.protocol](profile)
    from .langgraph.backend import LangGraph
    from .pydantic_ai.backend import PydanticAi

    return LangGraph(profile) if profile.local.is_graph else PydanticAi(profile)


def under_other_protocols(profile: Profile) -> list[Backend]:
    """Return the same address and key under each other protocol. NDJSON needs an agent's name."""
    auth = {name: profile.wire.headers[name] for name in ("auth", "auth_scheme")}
    backends = []
    for name, backend in BACKENDS.items():
        if name != profile.protocol and (name != "ndjson" or profile.agent):
            wire = wire_from(name, {"headers": dict(auth)})
            wire = replace(wire, extra_headers=profile.wire.extra_headers)
            backends.append(backend(replace(profile, protocol=name, wire=wire)))
    return backends


def only_with(feature: str) -> str:
    """Return a sentence that tells the user which protocol has this feature."""
    name = next(name for name, backend in BACKENDS.items() if feature in backend.features)
    fix = f'use a server with protocol = "{name}", or a model with %niu use'
    return f"Only {BACKENDS[name].title} has {feature}: {fix}."
