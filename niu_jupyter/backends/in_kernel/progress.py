"""One turn of an agent in the kernel, as the engine's loop sees it: its text and its calls."""

from collections import Counter
from typing import Any

from ...code.analysis import Analysis
from ...core import limits
from ...core.calls.actions import TOOL, Reply
from ...core.calls.steps import Step
from ...core.chat import usage
from ...core.jsons import JsonObject
from ...core.text import as_text
from ...core.turn.events import Image, Notice
from ...core.turn.request import Request, ToolResult
from ..base import Sink
from ..calling import functions
from ..calling.cards import Question, Rounds
from ..calling.steps import StepBoard, StreamedCall, without_keys
from ..deltas import TextJoiner
from ..payloads import cleaned, mapping

_NOT_RUN = {"rejected": functions.REJECTED, "skipped": functions.NOT_RUN}


class Progress:
    """Shows what the agent does, and has its calls decided. Only the engine's loop may use it."""

    def __init__(self, request: Request, sink: Sink, analysis: Analysis) -> None:
        self.steps = StepBoard(sink.emit)
        self.rounds = Rounds(sink)
        self.calls: list[StreamedCall] = []
        self.usage: JsonObject = {}
        self.sources: list[JsonObject] = []
        self._sink = sink
        self._analysis = analysis
        self._offered = {tool.name for tool in request.tools if tool.parameters}
        self._by_given_id: dict[str, StreamedCall] = {}
        self._times_used: Counter[str] = Counter()
        self._joiner = TextJoiner()
        self._answer: list[str] = []
        self._speaker: object = None

    @property
    def text(self) -> str:
        return str(cleaned("".join(self._answer)))

    def say(self, message: object, words: str) -> None:
        """Add to the answer. The words of another message begin a new paragraph."""
        if not words:
            return
        if self._answer and message != self._speaker:
            words = f"\n\n{words}"
        self._speaker = message
        self._answer.append(words)
        self._sink.emit(self._joiner.delta(words))

    def answer_with(self, text: str) -> None:
        """Replace the answer."""
        if text != "".join(self._answer):
            self._answer = [text] if text else []
            self._sink.emit(self._joiner.delta(text, replace=True))

    def think(self, thought: object, words: str) -> None:
        self.steps.begin(thought, "Thinking", "")
        self.steps.write(thought, words)

    def show_picture(self, url: str) -> None:
        self._sink.emit(Image(url, url.startswith("data:image/")))

    def cite(self, source: JsonObject) -> None:
        if (source := cleaned(source)) not in self.sources:
            self.sources.append(source)

    def count(self, used: JsonObject) -> None:
        """Add the tokens and the cost of one request to the model."""
        models = [*self.usage.get("model", "").split(", "), used.get("model", "")]
        self.usage = usage.summed([self.usage, used])
        if named := ", ".join(dict.fromkeys(filter(None, models))):
            self.usage["model"] = named

    def note_shortened(self, name: str, kept: dict[str, str]) -> None:
        self._sink.emit(Notice(f"shortened {name}", "shortened", {"kept": kept}))

    def begin_call(self, given_id: str, name: str, arguments: str) -> None:
        """Note a call that the model has made. Some models use one id again in a later round."""
        known = self._by_given_id.get(given_id)
        if known and not known.answered:
            if known.edited is None and known.status == "running":
                known.pieces = [arguments]
            return
        self._times_used[given_id] += 1
        times = self._times_used[given_id]
        own_id = given_id if times == 1 else f"{given_id} ({times})"
        call = StreamedCall(own_id, given_id, cleaned(name), "", name in self._offered, [arguments])
        call.is_whole = True
        self.calls.append(call)
        self._by_given_id[given_id] = call
        self.steps.call(call)

    def end_call(self, given_id: str, result: Any, status: str) -> None:
        """Note a call's result. A refusal comes back as one too, and the call stays refused."""
        call = self._by_given_id.get(given_id)
        if call and not call.answered:
            call.answered = True
            call.result = cleaned(result if isinstance(result, str) else as_text(result))
            is_unrun = call.is_local and call.status == "running" and not call.checked
            if call.status not in _NOT_RUN:
                call.status = "skipped" if is_unrun and status != "completed" else status
            self.steps.call(call)

    def named(self, given_id: str) -> StreamedCall | None:
        return self._by_given_id.get(given_id)

    def open(self) -> list[StreamedCall]:
        """Return the calls that have no result and were not rejected."""
        return [call for call in self.calls if not call.answered and call.status != "rejected"]

    async def decide(
        self, cards: list[Question], local: list[StreamedCall]
    ) -> tuple[list[Reply], dict[str, ToolResult]]:
        """Have the agent's cards and the calls to the user's functions decided, and run the latter.

        Returns the cards' replies, and each function's result by its call's id.
        """
        if len(self.rounds.ask_ids) > limits.STEPS:
            raise limits.too_large("The turn", limits.STEPS, "questions")
        self._analysis.begin_round()
        results: dict[str, ToolResult] = {}
        fitting = [call for call in local if await self._fits(call, results)]
        cards = [*cards, *map(functions.card_for, fitting)]
        about_calls = [card for card in cards if card.call and card.ask.kind == TOOL]
        for card in about_calls:
            self._mark(card.call, "waiting")
        replies = await self.rounds.decide(cards)
        for card, reply in zip(cards, replies, strict=True):
            if card.call and card.ask.kind == TOOL:
                card.call.edited = reply.content
                self._mark(card.call, card.call.status if reply.yes else "rejected")
        for call, reply in zip(fitting, replies[len(cards) - len(fitting) :], strict=True):
            await self._run(call, reply, results)
        for card in about_calls:
            if card.call and card.call.status == "waiting":
                self._mark(card.call, "running")
        return replies[: len(cards) - len(fitting)], results

    def as_paused(self) -> JsonObject:
        """Return what a deferred turn needs, beside its messages, to go on."""
        statuses = {call.id: call.status for call in self.calls if call.answered}
        return {"usage": self.usage, "statuses": statuses, "ask_ids": dict(self.rounds.ask_ids)}

    def resume(self, pause: JsonObject) -> None:
        """Go on from `as_paused`, once the deferred turn's calls have been noted again."""
        self.count(mapping(pause.get("usage")))
        statuses = mapping(pause.get("statuses"))
        for call in self.calls:
            if call.answered and call.id in statuses:
                self._mark(call, str(statuses[call.id]))
        counts = mapping(pause.get("ask_ids")).items()
        self.rounds.ask_ids = Counter({name: n for name, n in counts if type(n) is int})
        self.rounds.was_deferred = True

    def close(self, status: str) -> dict[str, str]:
        """End the steps as the turn ends. Return why each unanswered call cannot have run."""
        if rest := self._joiner.rest():
            self._sink.emit(rest)
        if status == "completed":
            self.steps.end_all("completed")
        else:
            self._answer = [without_keys(self.text)]
        unanswered = [call for call in self.calls if not call.answered]
        for call in unanswered:
            if call.status == "waiting" and status != "deferred":
                self._mark(call, "skipped")
        reasons = {**_NOT_RUN, "waiting": functions.NOT_RUN}
        return {
            call.given_id: reasons[call.status] for call in unanswered if call.status in reasons
        }

    def call_steps(self) -> tuple[Step, ...]:
        return tuple(map(self.steps.of, self.calls))

    async def _fits(self, call: StreamedCall, results: dict[str, ToolResult]) -> bool:
        toolbox = self._sink.toolbox
        problem = await functions.problem_with(call, toolbox) if toolbox else functions.NOT_RUN
        if problem:
            results[call.given_id] = ToolResult(problem, failed=True)
            self.end_call(call.given_id, problem, "skipped")
        return not problem

    async def _run(self, call: StreamedCall, reply: Reply, results: dict[str, ToolResult]) -> None:
        toolbox = self._sink.toolbox
        if call.status == "rejected":
            told = reply.told or functions.REJECTED
            results[call.given_id] = ToolResult(told, failed=True)
            self.end_call(call.given_id, told, "rejected")
        elif toolbox and (call.edited is None or await self._fits(call, results)):
            self._mark(call, "running")
            result = await functions.run(call, toolbox, self._analysis, self._sink)
            results[call.given_id] = result
            self.end_call(call.given_id, result.text, functions.status_of(result))

    def _mark(self, call: StreamedCall | None, status: str) -> None:
        if call:
            call.status = status
            self.steps.call(call)
