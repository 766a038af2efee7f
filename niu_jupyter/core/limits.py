"""Size limits on what a server sends and a journal holds. The manual lists them too."""

from .errors import ServiceError

EVENT_BYTES = 16_000_000
ANSWER_CHARACTERS = 4_000_000
ERROR_BODY_BYTES = 64_000
JSON_DEPTH = 64
STEPS = 10_000
HISTORY_PAGES = 1_000
RUNS = 200
ATTACHED_BYTES = 20_000_000
JOURNAL_LINE_BYTES = 64_000_000
JOURNAL_BYTES = 2_000_000_000


def too_large(what: str, limit: int, unit: str) -> ServiceError:
    """Return the error for something that exceeds a limit. `what` starts the sentence."""
    return ServiceError(
        "too_large",
        f"{what} is past the limit of {limit:,} {unit}.",
        "Ask for a smaller result.",
        next_step="cancel",
    )
