"""Turns the keywords that `Chat` and `ask_many` share into a connection and a policy."""

from functools import partial

from ..client.config import choice
from ..client.engine.connection import Connection, connect
from ..client.engine.decisions import Policy
from ..core.secrets import Secret
from ..frontends import ipython
from . import arguments
from .action import consult


def connection_to(
    profile: object, base_url: object, key: Secret | None, protocol: object, agent: object
) -> Connection:
    name, address = arguments.text("profile", profile), arguments.text("base_url", base_url)
    chosen = choice.resolve(
        name or (None if address or key else ipython.configured_profile()),
        base_url=address,
        api_key=key,
        protocol=arguments.text("protocol", protocol),
        agent=arguments.text("agent", agent),
    )
    return connect(chosen)


def rules(allow: object, allow_unattended: object, on_action: object = None) -> Policy:
    decider = arguments.function("on_action", on_action)
    return Policy(
        arguments.tool_names("allow", allow),
        arguments.tool_names("allow_unattended", allow_unattended),
        partial(consult, decider) if decider else None,
    )
