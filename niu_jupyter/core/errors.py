"""Every error that the package raises."""

import re
import traceback
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal

from .secrets import masked, without_pieces
from .text import one_line, printable

PASSING = "passing"  # the `cause` of a failure that a short wait may end
NextStep = Literal["retry", "replay", "history", "cancel", "new_chat"]


class NiuError(Exception):
    """The base of our errors. The message names the cause and the fix."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through our code.
        return [f"{type(self).__name__}: {printable(str(self))}"]


class UsageError(NiuError):
    """A flag, argument or call that cannot be honoured. It is refused before anything is sent."""


class Repeat(UsageError):
    """An approval was refused because it would repeat a call that was approved before.

    It came from a rule, or from code that did not say that it meant to repeat the call.
    """


class Deferral(Exception):
    """Raised in a backend that is waiting for a reply, to tell it that the turn is deferred."""


class ConfigError(NiuError):
    """A setting is missing, misspelt or unsafe. `%niu status` shows the ones in force."""


class TurnError(NiuError):
    """A turn did not complete, or its answer is not what was needed."""

    problem = ""  # what is wrong with the answer, without the advice to the user; may be empty


class Stopped(TurnError):
    """The user has stopped a turn or a batch, whose own output says so."""


class Misfit(TurnError):
    """An answer does not fit its schema. The message lists how."""


class ServiceError(NiuError):
    """The server, or the connection to it, failed.

    `code` names the failure, and `message` says it in words. `retryable` is true where a new turn
    is safe and may work. `request_id`, `details` and the HTTP `status` are set where known.
    `cause` tells apart failures that share a code.
    """

    def __init__(
        self,
        code: str,
        message: str,
        advice: str = "",
        *,
        retryable: bool = False,
        may_have_landed: bool = True,
        next_step: NextStep | None = None,
        request_id: str | None = None,
        details: Mapping[str, Any] | None = None,
        status: int | None = None,
        retry_after: float | None = None,
        cause: str = "",
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.advice = advice
        self.retryable = retryable
        self.may_have_landed = may_have_landed
        self.next_step: NextStep = next_step or ("retry" if retryable else "history")
        self.request_id = request_id
        self.details = dict(details or {})
        self.status = status
        self.retry_after = retry_after
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.code}: {self.message} {self.advice}".strip()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ServiceError) and self.parts() == other.parts()

    def __hash__(self) -> int:
        return hash((self.code, self.message))

    def parts(self) -> dict[str, Any]:
        """Return the keyword arguments that would construct an equal error."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def with_request_id(self, request_id: str | None) -> "ServiceError":
        """Return a copy with this request id, unless the error already has one."""
        return ServiceError(**{**self.parts(), "request_id": self.request_id or request_id})

    def before_any_effect(self) -> "ServiceError":
        """Mark a failure that came before the turn was sent, so that a new turn is safe."""
        self.retryable = True
        self.may_have_landed = False
        self.next_step = "retry"
        return self


def described(error: BaseException) -> str:
    """Return another library's exception as text, masking any key that its message quotes."""
    return masked(f"{type(error).__name__}: {error}")


def own_frames(error: BaseException) -> str:
    """Return the traceback's frames in the user's own code, or else its last few, with no key."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not re.search("site-packages|niu_jupyter", frame.filename)]
    return without_pieces("".join(traceback.format_list(own or frames[-3:])).rstrip())


def not_set_up(message: str) -> ConfigError:
    """Return the error for a missing profile or key, marked for `is_not_set_up`.

    The mark lets a caller carry on with a journal, whose recorded turns need neither.
    """
    error = ConfigError(message)
    vars(error)["not_set_up"] = True
    return error


def is_not_set_up(error: ConfigError) -> bool:
    """Return whether the error was made by `not_set_up`."""
    return "not_set_up" in vars(error)


def client_error(bug: Exception) -> ServiceError:
    """Return the error that ends a turn when this package itself has a bug."""
    return ServiceError("client_error", described(bug), "Please report it.")


def undrawable(bug: Exception) -> ServiceError:
    """Return the error that ends a turn whose question could not be shown.

    Nobody could answer that question, so the turn would otherwise wait forever.
    """
    return ServiceError(
        "client_error",
        f"The agent's question could not be shown ({one_line(described(bug), 200)}), "
        "so the turn was stopped.",
        "Please report it. on_action can still decide such a question from Python.",
    )


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the closest known name, or else all of them."""
    names = list(known)
    close = get_close_matches(wrong.lower(), names, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}."
