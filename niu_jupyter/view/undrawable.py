"""The end of a turn whose question cannot be shown, and which would otherwise wait for good."""

from ..core.errors import ServiceError, described
from ..core.text import one_line


def undrawable(error: Exception) -> ServiceError:
    return ServiceError(
        "client_error",
        f"The agent's question could not be shown ({one_line(described(error), 200)}), "
        "so the turn was stopped.",
        "Please report it. on_action can still decide such a question from Python.",
    )
