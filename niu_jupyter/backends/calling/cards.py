"""Has a round of cards decided, all at once."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ...core.calls.actions import Ask, Reply
from ...core.errors import ServiceError
from ...core.turn.events import Notice
from ..base import Sink
from ..payloads import text
from .steps import StreamedCall


@dataclass(frozen=True)
class Question:
    """One card: an ask, and the call that it is about, if any."""

    ask: Ask
    call: StreamedCall | None
    can_refuse: bool = True  # or else a no ends the turn, with nothing sent


class Rounds:
    """Puts each round of one turn's cards to the rules or to a person."""

    def __init__(self, sink: Sink) -> None:
        self.ask_ids: Counter[str] = Counter()
        self.was_deferred = False  # the next cards are those of a deferred turn
        self.could_not_decline = False
        self.had_a_yes = False
        self._sink = sink

    async def decide(self, cards: list[Question], expires: datetime | None = None) -> list[Reply]:
        """Return each card's reply, once all are decided and the turn may go on.

        Raises Deferral if one is deferred, and ServiceError if they expire first.
        """
        require_in_time(expires)
        asks = (
            replace(card.ask, id=self._unique(card.ask.id), was_deferred=self.was_deferred)
            for card in cards
        )
        replies = [asyncio.ensure_future(self._sink.ask(ask)) for ask in asks]
        card_of = dict(zip(replies, cards, strict=True))
        undecided = set(replies)
        while undecided:
            patience = (expires - datetime.now(UTC)).total_seconds() if expires else None
            decided, undecided = await asyncio.wait(
                undecided, timeout=patience, return_when=asyncio.FIRST_COMPLETED
            )
            if not decided:
                raise _expired()
            if any(not (each.result().yes or card_of[each].can_refuse) for each in decided):
                self._sink.emit(Notice("no_way_to_decline", "no_way_to_decline"))
                self.could_not_decline = True
                raise asyncio.CancelledError  # as Stop at a card does
        self.was_deferred = False
        self.had_a_yes |= any(reply.result().yes for reply in replies)
        await self._sink.reacquire_batch_slot()
        return [reply.result() for reply in replies]

    def _unique(self, given: object) -> str:
        """Return the id, numbered if the agent has used it for an earlier question too."""
        self.ask_ids[name := text(given)] += 1
        return name if self.ask_ids[name] == 1 else f"{name} ({self.ask_ids[name]})"


def require_in_time(expires: datetime | None) -> None:
    """Raise ServiceError if the agent's question has expired."""
    if expires and expires <= datetime.now(UTC):
        raise _expired()


def _expired() -> ServiceError:
    return ServiceError("expired", "The agent's question expired, so no answer to it was sent.")
