"""One row of a batch, which has a chat and a run only while it needs them.

Those take several times the memory of its record, and a batch may have 100,000 rows.
"""

import threading
from typing import Any

from ...core.errors import ServiceError
from ...core.turn.events import Ended
from ..conversation import Attempt, Conversation
from ..turn.run import Run
from .throttle import Throttle

KEPT_WHOLE = 1_000  # rows of a batch, whose requests and replies can be read afterwards
Usages = tuple[dict[str, Any], ...]
_lock = threading.RLock()  # the user's thread may ask for a run just as the loop does


class Row:
    """A row's current try, and the usage of its `earlier` ones.

    `copies` counts the rows that it answers, which are several if equal prompts are asked once.
    """

    __slots__ = ("_attempt", "_connection", "_conversation", "copies", "earlier", "handle", "name")

    def __init__(
        self, name: str, conversation: Conversation, attempt: Attempt, earlier: Usages
    ) -> None:
        self.name = name
        self.earlier = earlier
        self.copies = 1
        self.handle: Any = None  # the public object for its turn
        self._attempt = attempt
        self._connection = conversation.connection
        self._conversation: Conversation | None = conversation

    @property
    def planned(self) -> Attempt:
        """Its try, which may have no run yet."""
        return self._attempt

    @property
    def attempt(self) -> Attempt:
        """Its try, with a run unless it has ended."""
        with _lock:
            if not (self._attempt.run or self._attempt.record.state.ended):
                self._attempt = self.conversation.with_run(self._attempt)
            if self._attempt.run:
                self._attempt.run.handle = self.handle
            return self._attempt

    @property
    def conversation(self) -> Conversation:
        with _lock:
            if not self._conversation:
                chat_id = self._attempt.record.state.chat_id
                self._conversation = Conversation(self._connection, chat_id)
            return self._conversation

    @property
    def is_new(self) -> bool:
        """Whether it has to be sent. If not, a journal has it or knows where to look."""
        recording = self._attempt.recording
        return not recording or recording.plan.is_new

    def run(self) -> Run | None:
        return self.attempt.run

    def try_again(self, throttle: Throttle) -> None:
        """Put a new try in the place of one that has failed."""
        with _lock:
            usage = self._attempt.record.state.usage
            self._attempt = self.conversation.plan_retry(self._attempt, False, throttle)
            self.earlier += (usage,)

    async def end_unsent(self, why: ServiceError | None) -> bool:
        """End a new row with no run, as a stop or the brake would. Return False if it needs one."""
        with _lock:
            attempt = self._attempt
            if attempt.run or (attempt.recording and attempt.recording.plan.action != "ask"):
                return False
            attempt.record.add(Ended("failed" if why else "cancelled", error=why, by_server=False))
        if attempt.recording:
            await attempt.recording.close()
        return True

    def shrink(self) -> None:
        """Let go of the run of a plain answer, and of a chat that can be made again."""
        with _lock:
            attempt = self._attempt
            state = attempt.record.state
            is_plain = state.status == "completed" and not state.askings
            if not is_plain and (attempt.run or state.chat_id):
                return
            state.shrink()
            self._attempt = Attempt(attempt.record, None, attempt.options, attempt.recording)
            if self._conversation and not (attempt.recording or self._conversation.chat.passwords):
                self._conversation = None
