"""The public face of one turn."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ..backends.http.exchanges import Exchange
from ..core.answers.code import code_in, json_in
from ..core.errors import ConfigError, ServiceError, TurnError, UsageError
from ..core.text import one_line
from ..core.turn import effects
from ..core.turn.events import Event, MessageId, Status
from ..core.turn.steps import Step, ToolCall
from ..engine import planning, stored
from ..engine.run import Run
from ..frontends import choice, waiting
from ..runtime import loop
from ..view import advice, saved
from . import arguments, events
from .action import Action

if TYPE_CHECKING:
    from .chat import Chat


_turns: "WeakValueDictionary[Run, Turn]" = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Call(ToolCall):
    """A tool call, with what became of it."""

    ran: bool | None = None  # None where that is unknown
    action: Action | None = None  # the approval that covered it, if it needed one


class Turn:
    """One prompt and the agent's answer to it. Attributes fill in while it runs.

    You get one from `Chat.ask`, `ask_many` or `%%niuchat -o NAME`, also when it fails: see `status`
    and `error`. `str(turn)` is its text, iterating gives its events, and it can be awaited.
    """

    def __init__(self, chat: "Chat | None", run: Run) -> None:
        self._chat, self._run, self._state = chat, run, run.state
        self._is_typed = bool(chat and run.review)
        _turns[run] = self

    @property
    def chat(self) -> "Chat":
        """The chat that it belongs to. Ask there to follow up."""
        if self._chat is None:
            raise stored.detached()
        return self._chat

    @property
    def prompt(self) -> str:
        """The text that was sent, with its values filled in."""
        return self._run.request.prompt

    @property
    def key(self) -> str:
        """The idempotency key, by which the server and its history know this turn."""
        return self._run.request.key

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
        """The JSON in the answer, fenced or not.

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
        return self._run.value

    @property
    def status(self) -> Status:
        """One of running, waiting (for a decision), completed, cancelled and failed."""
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
        return [image.url for image in self._state.images]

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
        return self._run.tapes.shown()

    def _action(self, key: str) -> Action:
        return Action(self, self._run, key)

    def events(self, timeout: float | None = None) -> Iterator[Any]:
        """Every event from the first to the last. Actions among them are yours to answer.

        `event.type` is start, delta, steps, image, notice, action or end. After `timeout` seconds
        this raises TimeoutError, and the turn goes on.
        """
        return events.follow(self._run, self._action, arguments.timeout(timeout))

    def __iter__(self) -> Iterator[Any]:
        return self.events()

    def wait(self, timeout: float | None = None) -> "Turn":
        """Block until the turn ends. Its actions go to the person, or are rejected if none.

        After `timeout` seconds this raises TimeoutError, and the turn goes on. An interrupt
        cancels it.
        """
        try:
            frontend = choice.current()
            waiting.wait(frontend, self._run, arguments.timeout(timeout))
            frontend.close(self._run)
        except KeyboardInterrupt:
            self._run.stop()
            raise
        return self

    def __await__(self) -> Generator[Any, None, "Turn"]:
        yield from waiting.wait_async(choice.current(), self._run).__await__()
        return self

    def cancel(self) -> None:
        """Stop the turn on the server, and wait for it to say so. The partial text stays."""
        if not self._state.ended:
            self._run.stop()
            self._run.finished.result()
        elif self._state.abandoned:
            loop.run(self._run.conversation.cancel(self.message_id))

    def raise_for_status(self) -> "Turn":
        """Raise TurnError unless the turn has completed. Returns the turn, for chaining."""
        if self.status != "completed":
            raise TurnError(str(self.error or f"The turn is {self.status}, not completed."))
        return self

    def replay(self, *, wait: bool = True) -> "Turn":
        """Send the same request with the same key, which reads the stored result."""
        self._take_corrections()
        return started(self.chat, planning.replay_of(self._run), arguments.switch("wait", wait))

    def retry(self, *, force: bool = False, wait: bool = True) -> "Turn":
        """Ask again as a new turn with a new key.

        Raises UsageError, which says what to do instead, if that could repeat an effect.
        `force=True` asks all the same.
        """
        force, wait = arguments.switch("force", force), arguments.switch("wait", wait)
        self._take_corrections()
        return started(self.chat, checked_retry(self._run, force), wait)

    def _take_corrections(self) -> None:
        with suppress(ConfigError):  # the settings that it was made with still serve
            self.chat._take_corrections()

    def __reduce__(self) -> tuple[Any, ...]:
        planning.require_ended(self._run, "pickled")
        return unpickled, (stored.storable(self._run), self._is_typed, self._run.value)

    def __copy__(self) -> "Turn":
        return self

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.status}: {one_line(self.text, 60)!r}>"

    def _ipython_display_(self) -> None:
        if self._state.ended or not choice.show_while_it_runs(self._run):
            raise NotImplementedError  # IPython then takes the static output

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return saved.bundle(self._state)


def unpickled(log: list[Event], is_typed: bool, value: Any) -> Turn:
    turn = Turn(None, stored.StoredRun(log, value))
    turn._is_typed = is_typed
    return turn


def run_of(turn: Turn) -> Run:
    return turn._run


def turn_of(run: Run) -> Turn | None:
    return _turns.get(run)


def started(chat: "Chat", run: Run, wait: bool) -> Turn:
    try:
        turn = Turn(chat, run)
        run.start()
        return turn.wait() if wait else turn
    except KeyboardInterrupt:
        run.stop()
        raise


def checked_retry(run: Run, force: bool) -> Run:
    planning.require_ended(run, "retried")
    state = planning.last_sent(run).state
    if not force and not effects.safe_to_retry(state):
        raise UsageError(advice.refusal(state))
    return planning.retry_of(run, force)
