"""What happens between two runs: each interrupt and each local call is decided."""

import json
from collections.abc import Iterator
from datetime import datetime

from ....core.calls.actions import TOOL, Reply
from ....core.jsons import JsonObject
from ....core.text import as_text
from ....core.turn.events import Notice
from ...base import Sink, Toolbox
from ...calling import functions
from ...calling.cards import Rounds, require_in_time
from ...calling.steps import StreamedCall
from ...payloads import misshapen
from .. import frameworks
from ..reading.reader import Reader
from ..thread import Thread
from . import interrupts

# For a server that goes by its own copy of the call, and would not see ours change.
EDITED = "The user edited this call. It ran with the input {} instead, and gave:"


class Settler:
    """Has a turn's interrupts and local calls decided, and runs the approved local calls.

    A local call is one to a function of the user's, which only this process can run.
    """

    def __init__(self, reader: Reader, thread: Thread, sink: Sink) -> None:
        self._thread = thread
        self.held_back: list[StreamedCall] = []  # nothing has let these run
        self.expires: datetime | None = None
        self.has_answered = False  # an answer may lead to an effect that shows as no tool call
        self.is_owed = False  # the server waits for an answer, as far as we know
        self.rounds = Rounds(sink)
        self._reader = reader
        self._calls = reader.calls
        self._sink = sink

    async def settle(self, given: list[JsonObject]) -> list[JsonObject] | None:
        """Have all that the last run left open decided, given its interrupts.

        Return the next run's `resume` field, which may be empty, or None if the turn needs no
        further run. Raise Deferral if the turn is deferred at one of the cards.
        """
        toolbox = self._sink.toolbox
        self._thread.analysis.begin_round()
        self.is_owed = bool(given)
        self._reopen_placeholders()
        paused = [interrupts.read(each, self._calls) for each in given] or self._unasked()
        cards = [card for each in paused for card in each.cards]
        for card in cards:
            if card.call and card.call.answered and card.ask.kind == TOOL and not card.call.is_past:
                self._calls.reopen(card.call)
        waiting = [card.call for card in cards if card.call and not card.call.answered]
        local = [call for call in self._calls.open() if call.is_local and call not in waiting]
        self.is_owed = bool(paused or local)
        _require_unchanged([card.call for card in cards if card.call] + local)
        if not self.is_owed:
            return None
        fitting = [call for call in local if toolbox and await self._fits(call, toolbox)]
        self.held_back = waiting + fitting
        for call in self.held_back:
            self._calls.mark(call, "waiting")
        everything = [*cards, *map(functions.card_for, fitting)]
        self.expires = min((each.expires for each in paused if each.expires), default=None)
        replies = await self.rounds.decide(everything, self.expires)
        for call, reply in zip(fitting, replies[len(cards) :], strict=True):
            if toolbox:
                await self._run(call, reply, toolbox)
        self.require_in_time()
        self.has_answered |= not all(card.ask.tools for card in cards)
        for card, reply in zip(cards, replies, strict=False):
            if card.call and card.call in waiting and card.call.status != "rejected":
                is_approval = card.ask.kind == TOOL
                card.call.edited = reply.content if is_approval else card.call.edited
                self._calls.mark(
                    card.call, "running" if reply.yes or not is_approval else "rejected"
                )
        return frameworks.as_taken(self._answers(paused, iter(replies)), given)

    def require_in_time(self) -> None:
        """Raise ServiceError if one of the interrupts has expired."""
        require_in_time(self.expires)

    def _reopen_placeholders(self) -> None:
        """Open each call to a user's function that the server has answered without running it.

        If the agent has spoken since, the server may have run a tool of its own by that name.
        """
        for call in self._calls:
            if call.has_placeholder and call.has_text_after:
                about = {"name": call.name}
                self._sink.emit(Notice(f"placeholder {call.name}", "answered_by_server", about))
            elif call.has_placeholder:
                self._calls.reopen(call)

    def _unasked(self) -> list[interrupts.Interrupt]:
        """Make up interrupts for a server that asks for approval only by ending the run."""
        calls = self._calls.open()
        if any(call.is_local for call in calls):
            return []  # the server may be holding its own calls back until ours are answered
        calls = [c for c in calls if c.held and not (c.has_text_after or c.was_asked_about)]
        asking = [call for call in calls if call.is_hidden] or calls
        return [interrupts.of_last_call(call, self._calls) for call in asking]

    def _answers(
        self, paused: list[interrupts.Interrupt], replies: Iterator[Reply]
    ) -> list[JsonObject]:
        """Word the replies: as entries of `resume`, or as tool messages where those are wanted."""
        resume = []
        for each in paused:
            own = [next(replies) for _ in each.cards]
            answer = each.answer(own)
            for call in filter(None, [each.in_reply_to, *(card.call for card in each.cards)]):
                call.was_asked_about = True
            if each.in_reply_to:
                self._calls.reply_to(each.in_reply_to, json.dumps(answer["payload"]), False)
            else:
                resume.append({"interruptId": each.id, **answer})
        for call in self._calls.open():
            call.was_asked_about |= call.is_hidden
        return resume

    async def _fits(self, call: StreamedCall, toolbox: Toolbox) -> bool:
        """Check the call's arguments, and answer it with the problem if they do not fit."""
        if problem := await functions.problem_with(call, toolbox):
            self._calls.answer(call, problem, "skipped")
        return not problem

    async def _run(self, call: StreamedCall, reply: Reply, toolbox: Toolbox) -> None:
        """Run a local call if it was approved, and give it its result or its rejection."""
        call.edited = reply.content
        if not reply.yes:
            self._calls.answer(call, reply.told or functions.REJECTED, "rejected")
        elif call.edited is None or await self._fits(call, toolbox):
            self.held_back.remove(call)
            self._calls.mark(call, "running")
            result = await functions.run(call, toolbox, self._thread.analysis, self._sink)
            said = result.text
            if call.edited is not None and self._reader.server_keeps_history:
                said = f"{EDITED.format(as_text(call.edited))}\n{said}"
            self._calls.answer(call, said, functions.status_of(result), result.pictures)


def _require_unchanged(calls: list[StreamedCall]) -> None:
    if any(call.has_changed for call in calls):
        raise misshapen("The agent", "changed a call after it was shown, so it is refused")
