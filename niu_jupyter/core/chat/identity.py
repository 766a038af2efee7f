"""Who answers a turn."""

from typing import NamedTuple

SANDBOX = "sandbox"  # stands for the built-in sandbox's address, which changes with each kernel
KERNEL = "kernel"  # the protocol of an agent in this process, and its address if it has none


class AgentIdentity(NamedTuple):
    """Identifies the agent that answers a turn.

    A journal only compares this with the user's own settings. Nothing is sent to its address.
    """

    address: str
    protocol: str
    agent: str
    variant: str  # what else chooses who answers: a sandbox's model, or a digest of extra_body
