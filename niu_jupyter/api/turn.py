"""The public face of one turn."""

import asyncio
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from ..backends.tapes import Exchange
from ..core import released
from ..core.answers.code import code_in, json_in
from ..core.calls.steps import Step, ToolCall
from ..core.errors import ConfigError, ServiceError, TurnError, UsageError
from ..core.text import one_line
from ..core.turn import codec, effects
from ..core.turn.events import Event, MessageId, Status
from ..core.turn.record import TurnRecord
from ..core.turn.state import TurnState
from ..engine.conversation import Attempt, Conversation
from ..engine.turn.run import Run
from ..frontends import choice, waiting
from ..view import saved
from ..view.words import advice
from . import events
from .action import Action
from .handles import Handle, detached, inner_of, take_corrections
from .options import arguments
from .pickling import pickled

if TYPE_CHECKING:
    from .chat import Chat

released.expect_format_1_pickles()


@dataclass(frozen=True, slots=True)
class Call(ToolCall):
    """A tool call, with what became of it."""

    ran: bool | None = None  # None where that is unknown
    action: Action | None = None  # the approval that covered it, if it needed one


class Turn(Handle[Attempt]):
    """One prompt and the agent's answer to it. Attributes fill in while it runs.

    You get one from `Chat.ask`, `ask_many` or `%%niuchat -o NAME`, also when it fails: see `status`
    and `error`. `str(turn)` is its text, `for` or `async for` gives its events, and it can be
    awaited.
    """

    def __init__(self, chat: "Chat | None", attempt: Attempt, is_typed: bool = False) -> None:
        self._chat = chat
        self._inner = attempt
        self._is_typed = is_typed or bool(attempt.options.shape)
        if attempt.run:
            attempt.run.handle = self

    @property
    def _record(self) -> TurnRecord:
        return self._inner.record

    @property
    def _state(self) -> TurnState:
        return self._record.state

    @property
    def _run(self) -> Run | None:
        return self._inner.run

    @property
    def chat(self) -> "Chat":
        """The chat that it belongs to. Ask there to follow up."""
        if self._chat is None:
            raise detached()
        return self._chat

    @property
    def prompt(self) -> str:
        """The text that was sent, with its values filled in."""
        return self._record.request.prompt

    @property
    def key(self) -> str:
        """The idempotency key, by which the server and its history know this turn."""
        return self._record.request.key

    @property
    def text(self) -> str:
        """The answer, or as much of it as has arrived."""
        return self._state.text

    @property
    def code(self) -> str:
        """The answer's code without its fences, or "" if it has none.

        Raises TurnError if a block never closes, since half a program is not the program.
        """
        return code_in(self.text)

    def json(self) -> Any:
        """Return the JSON in the answer, fenced or not.

        Raises TurnError if the turn did not complete, or its answer holds none or several values.
        """
        return json_in(self.raise_for_status().text)

    @property
    def value(self) -> Any:
        """The answer as an object of the `schema` that it was asked with.

        Raises TurnError if the turn did not complete, as when its answer does not fit.
        """
        if not self._is_typed:
            raise UsageError("This turn was asked with no schema. Pass one, or use json().")
        self.raise_for_status()
        return self._record.value

    @property
    def status(self) -> Status:
        """One of running, waiting (for a decision), completed, cancelled, failed and deferred."""
        return self._state.status

    @property
    def steps(self) -> list[Step]:
        """Copies of the steps, each with `label`, `status`, `duration` in ms and `tool_calls`."""
        return deepcopy(list(self._state.steps.rows))

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The documents that the answer drew on, as the server lists them."""
        return self._state.sources

    @property
    def usage(self) -> dict[str, Any]:
        """The server's counts, such as `total_tokens`. Empty until the turn ends."""
        return self._state.usage

    @property
    def metadata(self) -> dict[str, Any]:
        """The metadata that was sent, as it came back."""
        return self._state.metadata

    @property
    def anonymization(self) -> Any:
        """What the server says that it anonymised, or None."""
        return self._state.anonymization

    @property
    def error(self) -> ServiceError | None:
        """Why the turn failed, with a `code` to test for. None unless it did."""
        return self._state.error

    @property
    def chat_id(self) -> str | None:
        """The chat's id on the server. None until a new chat has been made."""
        return self._state.chat_id

    @property
    def message_id(self) -> MessageId | None:
        """The answer's id in the chat's history. None until the server has named it."""
        return self._state.message_id

    @property
    def synthetic_ids(self) -> bool:
        """Whether `message_id` is made up for this reply. The history has the real one."""
        return self._state.synthetic_ids

    @property
    def images(self) -> list[str]:
        """The addresses of the pictures that the agent sent."""
        shown = (each for run in self._state.code_runs for each in run.outputs)
        figures = [each.url for each in shown if each.kind == "picture"]
        return [*figures, *(image.url for image in self._state.images)]

    @property
    def actions(self) -> list[Action]:
        """Everything that the agent has asked so far, decided or not."""
        return [self._action(key) for key in list(self._state.askings)]

    @property
    def tool_calls(self) -> list[Call]:
        """Every call, with `name`, `input`, `ran` (None if unknown) and its approving `action`.

        [(c.input, c.action.by) for c in turn.tool_calls if c.name == "gmail_send" and c.ran]
        """
        return [
            Call(
                **{each.name: deepcopy(getattr(call, each.name)) for each in fields(call)},
                ran=ran,
                action=None if key is None else self._action(key),
            )
            for call, ran, key in effects.calls(self._state)
        ]

    @property
    def recorded(self) -> bool:
        """Whether it came from a journal, so that nothing was sent for it."""
        return self._state.recorded_at is not None

    @property
    def state(self) -> Any:
        """A copy of the agent's state after its last run, where the protocol has one. Else None."""
        return deepcopy(self._state.held.state) if self._state.held else None

    @property
    def exchanges(self) -> list[Exchange]:
        """Its last requests and replies, with secrets masked and long bodies cut. Print one.

        Each has `method`, `path`, `status`, `error`, and the headers and body of each side.
        """
        return self._run.tapes.shown() if self._run else []

    def _action(self, key: str) -> Action:
        return Action(self, key)

    def events(self, timeout: float | None = None) -> Iterator[Any]:
        """Iterate over every event from the first to the last. Its actions are yours to answer.

        `event.type` is start, delta, steps, image, notice, action or end. After `timeout` seconds
        this raises TimeoutError, and the turn goes on.
        """
        return events.follow(self._inner, self._action, arguments.timeout(timeout))

    def __iter__(self) -> Iterator[Any]:
        return self.events()

    async def __aiter__(self) -> AsyncIterator[Any]:
        following = self.events()
        try:
            while (event := await asyncio.to_thread(next, following, None)) is not None:
                yield event
        except asyncio.CancelledError:
            if self._run:
                self._run.stop()
            raise

    def wait(self, timeout: float | None = None) -> "Turn":
        """Block until the turn ends. Its actions go to the person, or are rejected if none.

        After `timeout` seconds this raises TimeoutError, and the turn goes on. An interrupt
        cancels it.
        """
        seconds = arguments.timeout(timeout)
        if not self._run:
            if self._state.decisions or self._state.steps.rows:  # or else it shows nothing
                choice.current().show_ended(self._record, whole=False)
            return self
        try:
            frontend = choice.current()
            waiting.wait(frontend, self._run, seconds)
            frontend.close(self._run)
        except KeyboardInterrupt:
            self._run.stop()
            raise
        return self

    def __await__(self) -> Generator[Any, None, "Turn"]:
        if self._run:
            yield from waiting.wait_async(choice.current(), self._run).__await__()
        return self

    def cancel(self) -> None:
        """Stop the turn on the server, and wait for it to say so. The partial text stays."""
        if self._run and not self._state.ended:
            self._run.stop()
            self._run.finished.wait()
        elif self._state.abandoned:
            inner_of(self.chat).cancel(self.chat_id, self.message_id)

    def raise_for_status(self) -> "Turn":
        """Raise TurnError unless the turn has completed. Returns the turn, for chaining."""
        if self.status != "completed":
            raise TurnError(str(self.error or f"The turn is {self.status}, not completed."))
        return self

    def replay(self, *, wait: bool = True) -> "Turn":
        """Send the same request with the same key, which reads the stored result."""
        wait = arguments.switch("wait", wait)
        return started(self.chat, self._conversation().plan_replay(self._inner), wait)

    def retry(self, *, force: bool = False, wait: bool = True) -> "Turn":
        """Ask again as a new turn with a new key.

        Raises UsageError, which says what to do instead, if that could repeat an effect.
        `force=True` asks all the same.
        """
        force = arguments.switch("force", force)
        wait = arguments.switch("wait", wait)
        return started(self.chat, checked_retry(self._conversation(), self._inner, force), wait)

    def _conversation(self) -> Conversation:
        """Return the turn's conversation, with any settings that were corrected since."""
        with suppress(ConfigError):  # the settings that it was made with still serve
            take_corrections(self.chat)
        return inner_of(self.chat)

    def __reduce__(self) -> tuple[Any, ...]:
        self._inner.require_ended("pickled")
        log = list(map(codec.encode, self._record.storable()))
        return pickled("turn", {"log": log, "is_typed": self._is_typed}, self._record.value)

    def __copy__(self) -> "Turn":
        return self

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.status}: {one_line(self.text, 60)!r}>"

    def _ipython_display_(self) -> None:
        if not self._run or self._state.ended or not choice.show_while_it_runs(self._run):
            raise NotImplementedError  # IPython then takes the static output

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return saved.bundle(self._state)


def state_of(turn: Turn) -> TurnState:
    """Return the turn's state. Unlike its attempt, that gives a batch's waiting row no run."""
    state: TurnState = object.__getattribute__(turn, "_state")
    return state


def unpickled(log: list[Event], is_typed: bool, value: Any) -> Turn:
    """Return a finished turn that belongs to no chat. Pickles of format 1 hold this name."""
    return Turn(None, Attempt(TurnRecord(released.upgraded(log), value)), is_typed)


def started(chat: "Chat", attempt: Attempt, wait: bool) -> Turn:
    """Start the attempt's run, if it has one, and return its turn. An interrupt stops the run."""
    try:
        turn = Turn(chat, attempt)
        if attempt.run:
            attempt.run.start()
        return turn.wait() if wait else turn
    except KeyboardInterrupt:
        if attempt.run:
            attempt.run.stop()
        raise


def checked_retry(conversation: Conversation, attempt: Attempt, force: bool) -> Attempt:
    """Plan a retry. Raise UsageError if it could repeat an effect, unless it is forced."""
    attempt.require_ended("retried")
    state = attempt.last_sent.state
    if not (force or state.status == "deferred" or effects.safe_to_retry(state)):
        raise UsageError(advice.refusal(state))
    return conversation.plan_retry(attempt, force)
