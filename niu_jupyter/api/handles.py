"""A public object is a handle on an engine object. This is the only way between the two."""

from typing import Any, Generic, TypeVar

from ..core.errors import UsageError

T = TypeVar("T")
H = TypeVar("H", bound="Handle[Any]")


class Handle(Generic[T]):
    _inner: T


def handle_on(kind: type[H], inner: object) -> H:
    """Make a handle without the public constructor, which would choose a server."""
    handle = kind.__new__(kind)
    object.__setattr__(handle, "_inner", inner)
    return handle


def behind(handle: Handle[T]) -> T:
    """Return the engine object, for a handle that the user has passed back to us."""
    inner: T = object.__getattribute__(handle, "_inner")
    return inner


def detached() -> UsageError:
    return UsageError(
        "This turn is from a pickle, which holds no server or key. "
        "Join its chat with Chat(turn.chat_id), or run the batch again with its journal."
    )
