"""What every backend provides, and what it may do to a turn. Nothing here knows HTTP."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..config.profile import Profile
from ..config.wire import DECISION_CALLS
from ..core.calls.actions import Ask, Reply
from ..core.calls.reads import Reading
from ..core.chat.history import Message
from ..core.chat.identity import SANDBOX, AgentIdentity
from ..core.errors import ServiceError, UsageError
from ..core.turn.events import Ended, Event, Feature, MessageId
from ..core.turn.request import Attachment, CheckedCall, Request, Tool, ToolResult
from ..core.turn.state import TurnState

if TYPE_CHECKING:
    from ..code.analysis import Analysis, Occasion
    from ..data.reading import Readable
    from ..data.schema import Schema

T = TypeVar("T")
Post = Callable[[Reply], Awaitable[None]]

# Reading pauses this often, so that a click or a repaint gets its turn during a burst.
EVENTS_PER_SLICE = 64
BROKEN_OFF = ("connection_lost", "silence")  # codes after which the turn itself may be going on
_ONLY_FOLLOW_A_TURN = (*DECISION_CALLS, "cancel", "history")


class Toolbox(Protocol):
    """The user's functions that a turn offers."""

    toolsets: list[Any]  # Pydantic AI's, which only an agent in this process can call

    @property
    def functions(self) -> Mapping[str, Any]:
        """The user's functions, by name."""

    @property
    def users_names(self) -> Mapping[str, Any]:
        """The variables that approved code can read."""

    @property
    def offered_in_format_1(self) -> tuple[Tool, ...]:
        """The tools as a journal of format 1 knows them."""

    def check(self, name: str, arguments: Any) -> CheckedCall:
        """Raise Misfit, in words for the agent, if the arguments do not fit the function."""

    def edit(self, call: CheckedCall, shown: dict[str, Any]) -> CheckedCall:
        """Check the call with what its card shows changed to this. Raises as `check` does."""

    def call(self, call: CheckedCall, occasion: "Occasion") -> ToolResult:
        """Run the call and block until it returns."""


class Sink(Protocol):
    """The turn as a backend sees it: where it emits events and has asks decided."""

    @property
    def toolbox(self) -> Toolbox | None: ...

    @property
    def is_a_row(self) -> bool:
        """Whether the turn is one of a batch's."""

    @property
    def files(self) -> tuple[Attachment, ...]:
        """The turn's files as they were planned, where a row's own have no content."""

    @property
    def reading(self) -> Reading | None:
        """What watches the turn's calls read the notebook. Only a journal needs one."""

    def emit(self, event: Event) -> None: ...

    def ask(self, ask: Ask, post: Post | None = None) -> Awaitable[Reply]:
        """Have an ask decided, and return an awaitable of the reply.

        Give `post` if the reply is sent beside the open stream. Otherwise await the reply, which
        raises `Deferral` if the turn is deferred.
        """

    def resending(self, call: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        """Make a later request of the turn, repeating it while it certainly had no effect."""

    async def wait_to_retry(self, errors: list[ServiceError]) -> bool:
        """Wait before a model is asked again. Return False at once if it should not be."""

    async def reacquire_batch_slot(self) -> None:
        """Wait for a slot in the batch, which a turn gives up while it waits at a card."""


class Backend(ABC):
    """A way to reach an agent. It says what it can do and who it is, and runs a request."""

    title: str  # its name in a message
    features: tuple[Feature, ...]
    is_guessed = False  # its requests are not documented, so a server starts unconfirmed
    holds_history = False  # the client keeps each chat, and sends it with every request
    untried = "anything else"  # what the doctor cannot check

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    @property
    def is_sandbox(self) -> bool:
        return False

    @property
    def identity(self) -> AgentIdentity:
        """The agent as a journal knows it. An entry answers only for the same identity."""
        return self._servers_identity

    @cached_property
    def _servers_identity(self) -> AgentIdentity:
        profile = self.profile
        if profile.sandbox:
            library = profile.sandbox.library
            parts = [profile.sandbox.model, library.name if library else "", profile.agent_version]
            return AgentIdentity(
                SANDBOX, profile.protocol, profile.agent, " ".join(filter(None, parts))
            )
        wire = profile.wire
        own = {call: body for call, body in wire.bodies.items() if call not in _ONLY_FOLLOW_A_TURN}
        extras = [wire.extra_body, own] if own else wire.extra_body
        digest = hashlib.sha256(json.dumps(extras, sort_keys=True).encode()).hexdigest()
        variant = f"{digest[:12] if extras else ''} {profile.agent_version}".strip()
        return AgentIdentity(profile.base_url, profile.protocol, profile.agent, variant)

    @property
    def own_schema(self) -> "Schema | None":
        """The type that the agent's answers have even when no schema is given, or None."""
        return None

    @property
    def can_repair(self) -> bool:
        """Whether a further turn can correct an answer with no effect of its own."""
        return True

    def may_have_effects(self, request: Request, read_only: frozenset[str]) -> bool:
        """Return whether such a turn could do more than answer. A server's always could."""
        return True

    def takes_shape(self, shape: dict[str, Any]) -> bool:
        """Return whether a request can carry this JSON Schema, so that its prompt need not."""
        return False

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        """Return what `send` would send, for a dry run."""
        return {"prompt": request.prompt}

    @abstractmethod
    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        """Run one turn, emitting all but its terminal event."""

    async def new_chat(self) -> str | None:
        """Make a chat and return its id, or return None where the first turn makes the chat."""
        return None

    def post_for(self, chat_id: str, message_id: MessageId | None, ask: Ask) -> Post | None:
        """Return a function that sends the reply to an ask, or None if that needs its stream."""
        return None

    def readable(self) -> "Readable":
        """Return what the agent itself can read from the notebook. A server's can read nothing."""
        from ..data.reading import Readable

        return Readable()

    def api_keys(self) -> set[str]:
        """Return the keys that its requests carry."""
        return {self.profile.key.value} if self.profile.key else set()

    def analysis(self, chat_id: str) -> "Analysis | None":
        """Return the code that has run in a chat, if this backend can run any."""
        return None

    def held_keys(self, chat_id: str) -> list[str]:
        """With `holds_history`: return the keys of the turns that it holds of this chat."""
        return []

    def restore(
        self, chat_id: str, turns: list[tuple[Request, TurnState]], newest: TurnState | None
    ) -> None:
        """With `holds_history`: make these recorded turns the whole of the chat.

        `newest` is the last turn that the server was sent in this chat, which may be a failed try.
        """
        raise NotImplementedError

    def take_over(self, chat_id: str, earlier: "Backend") -> None:  # noqa: B027
        """Adopt a chat that the client holds from an earlier backend, after a settings change."""

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        """Raise UsageError for a request that only this protocol cannot carry."""
        if toolbox and toolbox.toolsets:
            raise UsageError("A toolset needs a model or an agent in the kernel. See %niu use.")

    def check_files(self, files: Sequence[Attachment]) -> None:  # noqa: B027
        """Raise UsageError for a file that the agent is known not to read."""

    def users_metadata(
        self, returned: dict[str, Any], request: Request, key: str
    ) -> dict[str, Any]:
        """Return the metadata that came back, without what this client put into it."""
        return returned

    async def cancel(self, chat_id: str, message_id: MessageId | None) -> None:
        raise UsageError(f"{self.title} has no cancel call. %niu history shows how the turn ended.")

    async def history(self, chat_id: str) -> list[Message]:
        raise UsageError(f"{self.title} keeps no history.")

    async def close(self) -> None:  # noqa: B027
        """Free what is held open. It can still be used afterwards."""


def ended_early() -> ServiceError:
    """Return the error for a stream that closed before its final event."""
    return ServiceError(
        "connection_lost", "The stream ended before the turn did.", cause="ended_early"
    )
