"""What this process holds of a chat with an agent in the kernel."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...code.analysis import Analysis
from ...core.calls.steps import Step
from ...core.chat.history import Message, turn_as_rows
from ...core.jsons import JsonObject
from ...core.turn import effects
from ...core.turn.events import Ended, HistorySnapshot
from ...core.turn.request import Attachment, Request
from ...core.turn.state import TurnState
from ..calling.functions import NOT_RUN, REJECTED


@dataclass(frozen=True)
class PastTurn:
    """A turn that has ended, with its library's own messages."""

    prompt: str
    text: str
    snapshot: HistorySnapshot | None
    reasons: dict[str, str]  # by call id: why a call that has no result certainly did not run
    has_unseen_effects: bool = False
    had_a_yes: bool = False  # a call was approved, or a question answered
    is_from_a_file: bool = False  # so it may be anyone's
    files: tuple[Attachment, ...] = ()  # of its prompt, for where it has no messages

    def messages_for(self, library: str) -> list[JsonObject] | None:
        """Return its messages, or None if it has none of that library's."""
        is_own = self.snapshot and self.snapshot.library == library
        return self.snapshot.messages if self.snapshot and is_own else None


class OnlyAnswer(NamedTuple):
    """A chat of one prompt and its answer, as most of a batch's stay. It takes little memory."""

    request: Request
    text: str
    message_id: str
    usage: JsonObject

    def add_to(self, chat: "KernelChat") -> None:
        turn = PastTurn(self.request.prompt, self.text, None, {}, files=self.request.files)
        ended = Ended("completed", self.text, message_id=self.message_id, usage=self.usage)
        chat.add(self.request, turn, ended, ())


@dataclass
class KernelChat:
    """A chat's turns, as its agent and as its user see them."""

    turns: list[PastTurn] = field(default_factory=list)
    rows: list[Message] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    analysis: Analysis = field(default_factory=Analysis, repr=False)

    def add(self, request: Request, turn: PastTurn, ended: Ended, steps: tuple[Step, ...]) -> None:
        self.turns.append(turn)
        self.keys.append(request.key)
        self.rows += turn_as_rows(request.prompt, ended, steps, self.analysis.end_turn())

    def restore(self, request: Request, state: TurnState) -> None:
        """Add a turn from a journal."""
        reasons = {}
        for call, ran, key in effects.calls(state):
            reply = state.askings[key].reply if key else None
            if call.id and (ran is False or (key and not reply)):
                reasons[call.id] = REJECTED if reply and not reply.yes else NOT_RUN
        turn = PastTurn(
            request.prompt,
            state.text,
            state.held,
            reasons,
            state.has_unseen_effects,
            had_a_yes=any(each.reply and each.reply.yes for each in state.askings.values()),
            is_from_a_file=True,
            files=request.files,
        )
        status = state.status if state.ended else "cancelled"
        ended = Ended(status, state.text, state.error, None, state.message_id, usage=state.usage)
        self.analysis.restore(state)
        self.add(request, turn, ended, tuple(state.steps.rows))

    def in_effect(self) -> list[PastTurn]:
        """Return the turns from the last one that rewrote the history, as by summing it up."""
        rewrites = [
            at for at, turn in enumerate(self.turns) if turn.snapshot and turn.snapshot.is_whole
        ]
        return self.turns[max(rewrites, default=0) :]
