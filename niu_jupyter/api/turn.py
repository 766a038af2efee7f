"""The public face of one turn."""

import time
from collections.abc import Generator, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..client import host
from ..client.engine.delivery import deliver
from ..client.engine.policy import Policy
from ..client.engine.run import Run
from ..client.transport import loop
from ..client.transport.interrupts import Wakeup
from ..core.answers import code as answers
from ..core.errors import ServiceError, TurnError, UsageError
from ..core.text import one_line
from ..core.turn import advice
from ..core.turn.events import Ended, Event, MessageId, Status, Steps
from ..core.turn.steps import Step
from . import arguments
from .action import Action

if TYPE_CHECKING:
    from .chat import Chat


class Turn:
    """One prompt and the agent's answer to it. Attributes fill in while it runs."""

    def __init__(self, chat: "Chat", run: Run) -> None:
        self.chat = chat
        self._run = run
        self._state = run.state

    @property
    def prompt(self) -> str:
        return self._run.request.prompt

    @property
    def key(self) -> str:
        """The idempotency key."""
        return self._run.request.key

    @property
    def text(self) -> str:
        """The answer, or as much of it as has arrived."""
        return self._state.text

    @property
    def code(self) -> str:
        """The answer's code without its fences, or "" if it has none."""
        return answers.code_in(self.text)

    def json(self) -> Any:
        """The JSON in the answer, fenced or not."""
        return answers.json_in(self.raise_for_status().text)

    @property
    def status(self) -> Status:
        return self._state.status

    @property
    def steps(self) -> list[Step]:
        return deepcopy(list(self._state.steps.rows))

    @property
    def sources(self) -> list[dict[str, Any]]:
        return self._state.sources

    @property
    def usage(self) -> dict[str, Any]:
        return self._state.usage

    @property
    def metadata(self) -> dict[str, Any]:
        return self._state.metadata

    @property
    def anonymization(self) -> Any:
        return self._state.anonymization

    @property
    def error(self) -> ServiceError | None:
        return self._state.error

    @property
    def chat_id(self) -> str | None:
        return self._state.chat_id

    @property
    def message_id(self) -> MessageId | None:
        return self._state.message_id

    @property
    def synthetic_ids(self) -> bool:
        """Whether `message_id` is made up for this reply. The history has the real one."""
        return self._state.synthetic_ids

    @property
    def images(self) -> list[str]:
        return [image.url for image in self._state.images]

    @property
    def actions(self) -> list[Action]:
        """Everything that the agent has asked so far, decided or not."""
        return [Action(pending) for pending in list(self._run.actions.values())]

    def events(self, timeout: float | None = None) -> Iterator[Event | Action]:
        """Every event from the first to the last. Actions among them are yours to answer."""
        return self._events(arguments.timeout(timeout))

    def _events(self, timeout: float | None) -> Iterator[Event | Action]:
        run, changed, position = self._run, Wakeup(), 0
        deadline = None if timeout is None else time.monotonic() + timeout

        def wake(_: object) -> None:
            changed.set()

        run.watchers += (wake,)
        try:
            while True:
                changed.clear()
                for following, entry in run.log.read_from(position):
                    event, position = _handed_out(entry), following
                    if event.type == "end":
                        run.finished.result()
                        yield event
                        return
                    yield event
                if not changed.wait(deadline and deadline - time.monotonic()):
                    raise TimeoutError(f"The turn is still {self.status} after {timeout:g} s.")
        except KeyboardInterrupt:
            self.cancel()
            raise
        finally:
            run.watchers = tuple(watcher for watcher in run.watchers if watcher is not wake)

    def __iter__(self) -> Iterator[Event | Action]:
        return self.events()

    def wait(self, timeout: float | None = None) -> "Turn":
        """Block until the turn ends. Its actions go to the person, or are rejected if none."""
        try:
            host.locate().wait(self._run, arguments.timeout(timeout))
        except KeyboardInterrupt:
            self._run.stop()
            raise
        return self

    def __await__(self) -> Generator[Any, None, "Turn"]:
        yield from host.locate().wait_async(self._run).__await__()
        return self

    def cancel(self) -> None:
        """Stop the turn on the server, and wait for it to say so. The partial text stays."""
        run = self._run
        if not run.state.ended:
            run.stop()
            run.finished.result()
        elif run.abandoned:
            loop.run(run.dialect.cancel(self.chat_id or "", self.message_id))

    def raise_for_status(self) -> "Turn":
        """Raise TurnError unless the turn has completed."""
        if self.status != "completed":
            raise TurnError(str(self.error or f"The turn is {self.status}, not completed."))
        return self

    def replay(self, *, wait: bool = True) -> "Turn":
        """Send the same request with the same key, which reads the stored result."""
        return self._replay()._start(arguments.switch("wait", wait))

    def retry(self, *, force: bool = False, wait: bool = True) -> "Turn":
        """Ask again as a new turn with a new key. Unless forced, only where that is safe."""
        force, wait = arguments.switch("force", force), arguments.switch("wait", wait)
        return self._retry(force)._start(wait)

    def _replay(self) -> "Turn":
        self._require_ended("replayed")
        if not self._run.dialect.tracks_turns:
            raise UsageError("NDJSON has no idempotency key, so no replay. Use the history.")
        # No rule approves anything here: a server that ignored the key would repeat the effect.
        run = Run(self._run.conversation, self._run.request, Policy())
        run.replays = self._run.replays or self._run
        return self._followed_by(run)

    def _retry(self, force: bool) -> "Turn":
        self._require_ended("retried")
        run = self._run
        if run.replays and not run.sent:
            run = run.replays  # a replay that never left says nothing about the turn's effects
        if not force and not advice.safe_to_retry(run.state):
            raise UsageError(advice.refusal(run.state))
        request = run.request
        if run.state.error and run.state.error.code == "key_reused":
            request = replace(request, chosen_key=None)  # the key stays with its own prompt
        # A key that never left must go on guarding its turn.
        if run.sent or force or not request.chosen_key:
            request = request.with_new_key()
        return self._followed_by(Run(run.conversation, request, (run.replays or run).policy))

    def _followed_by(self, run: Run) -> "Turn":
        run.state.earlier_effects = advice.effects(self._state)
        run.state.magic_flags = self._state.magic_flags
        return Turn(self.chat, run)

    def _require_ended(self, verb: str) -> None:
        if not self._state.ended:
            raise UsageError(f"A turn that is still {self.status} cannot be {verb}. Wait first.")

    def _start(self, wait: bool) -> "Turn":
        try:
            host.load()
            self._run.start(deliver)
            return self.wait() if wait else self
        except KeyboardInterrupt:
            self._run.stop()
            raise

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.status}: {one_line(self.text, 60)!r}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return host.locate().bundle(self._run)


def _handed_out(event: Event | Action) -> Event | Action:
    """With its own copy of what the server sent, so that a change to it alters no record."""
    if isinstance(event, Ended):
        return replace(deepcopy(replace(event, error=None)), error=event.error)
    return deepcopy(event) if isinstance(event, Steps) else event
