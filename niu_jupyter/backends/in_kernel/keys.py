"""Finds the keys that a user's agent holds: in its models' clients, and in the headers it sends."""

import re
from typing import Any

from ...data.references import reachable_from

_KEY_NAME = re.compile(r"(api_?key|auth_token|access_token|secret_key|_secret)$", re.IGNORECASE)
_KEY_HEADER = re.compile(r"auth\b|authorization|authentication|key|token|secret", re.IGNORECASE)


def keys_in(*holders: Any) -> set[str]:
    """Return the keys that the objects hold, at any depth."""
    found = set()
    for parent, name, value in reachable_from(*holders):
        if type(value).__name__ == "SecretStr":
            found.add(value.get_secret_value())
        elif type(value) is str and _names_a_key(parent, name):
            found.add(value.rpartition(" ")[2])  # without a scheme such as Bearer
    return found


def _names_a_key(parent: str, name: str) -> bool:
    return bool(_KEY_NAME.search(name) or ("headers" in parent and _KEY_HEADER.search(name)))
