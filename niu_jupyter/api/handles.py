"""Gives our own code the engine object behind a public one, without adding public names."""

from typing import Generic, TypeVar

from ..core.chat.history import Message
from ..core.errors import UsageError
from ..engine.conversation import Conversation
from .options.destination import Destination

T = TypeVar("T")
C = TypeVar("C", bound="ChatHandle")


class Handle(Generic[T]):
    """A public object, which only fronts for an object of a lower layer."""

    _inner: T


class ChatHandle(Handle[Conversation]):
    """A handle on a conversation, which also knows the settings that it was made with."""

    _destination: Destination


def chat_on(kind: type[C], destination: Destination, chat_id: str | None = None) -> C:
    """Make a chat without the public constructor, which would choose a server."""
    return chat_of(kind, destination, Conversation(destination.connection, chat_id))


def chat_of(kind: type[C], destination: Destination, conversation: Conversation) -> C:
    """Make the public chat for a conversation that exists."""
    chat = kind.__new__(kind)
    vars(chat).update(_destination=destination, _inner=conversation)
    return chat


def destination_of(chat: ChatHandle) -> Destination:
    """Return where the chat's turns go."""
    destination: Destination = vars(chat)["_destination"]
    return destination


def take_corrections(chat: ChatHandle, corrected: Destination | None = None) -> bool:
    """Switch the chat to its settings as they are now, such as a corrected key.

    Return False, and change nothing, if they name another server.
    """
    corrected = corrected or destination_of(chat).corrected()
    if is_same_server := inner_of(chat).reconnect(corrected.connection):
        vars(chat)["_destination"] = corrected
    return is_same_server


def follow_the_agents_variable(chat: ChatHandle) -> None:
    """Switch to the agent that is now in the variable named by `%niu use`, if there is one."""
    if (local := inner_of(chat).connection.profile.local) and local.look_up:
        take_corrections(chat)


def messages_of(chat: ChatHandle) -> list[Message]:
    """Return the chat's history."""
    return inner_of(chat).history(destination_of(chat).journaling())


def inner_of(handle: Handle[T]) -> T:
    """Return the engine object, for a handle that the user has passed back to us."""
    inner: T = object.__getattribute__(handle, "_inner")
    return inner


def detached() -> UsageError:
    """Return the error for an unpickled turn that is asked to reach its server."""
    return UsageError(
        "This turn is from a pickle, which holds no server or key. "
        "Join its chat with Chat(turn.chat_id), or run the batch again with its journal."
    )
