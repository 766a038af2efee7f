"""One turn of a Pydantic AI agent: a single `Agent.run`, whose deferred calls we decide inline."""

from collections.abc import AsyncIterable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import (
    DeferredToolRequests,
    DeferredToolResults,
    ToolApproved,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai import messages as parts
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse

from ...core.calls.actions import QUESTION, Ask, Reply
from ...core.calls.reads import ANY_TURN
from ...core.turn.events import Ended, HistorySnapshot
from ...core.turn.request import Request, ToolResult
from ..base import Sink
from ..calling.cards import Question
from ..calling.functions import REJECTED, card_for, watching
from ..in_kernel.chats import KernelChat
from ..in_kernel.turn import KernelTurn
from . import history, outputs
from .hooks import Hooks, UnstreamedHooks
from .setup import AgentSetup
from .toolsets import answering

_STATUSES = {"success": "completed", "denied": "skipped", "skipped": "skipped"}


class AgentTurn(KernelTurn):
    """Runs the agent, and shows its events."""

    def __init__(self, setup: AgentSetup, chat: KernelChat, request: Request, sink: Sink) -> None:
        super().__init__(chat, request, sink)
        self._setup = setup
        is_unstreamed = sink.is_a_row and not setup.must_stream
        self._hooks = (UnstreamedHooks if is_unstreamed else Hooks)(self, setup)
        self._earlier: list[ModelMessage] = []
        self._own: list[ModelMessage] = []  # those that it starts with, if it resumes
        self._results: dict[str, Any] = {}  # of the round under way, which no message holds yet
        self._responses = 0
        self._has_a_new_response = False
        self._said: list[str] = []  # the text of the response under way

    @property
    def calls_under_way(self) -> int:
        return self._hooks.calls_under_way

    async def drive(self) -> None:
        setup, request = self._setup, self.request
        arguments = setup.arguments(request, self.sink.is_a_row)
        offered = self.sink.toolbox.toolsets if self.sink.toolbox else []
        arguments["toolsets"] += [toolset.approval_required() for toolset in offered]
        self._earlier = history.of(self.chat)
        if request.resumes:
            arguments["deferred_tool_results"] = await self._resume(request.resumes)
        self._hooks.decide = self._decide_requests
        validating = watching(self.sink, ANY_TURN) if setup.has_validators else nullcontext()
        with answering([*setup.agent.toolsets, *offered], self), validating:
            result = await self._run(
                None if request.resumes else history.prompt_of(request),
                message_history=[*self._earlier, *self._own],
                capabilities=[self._hooks, *history.capabilities_for(self.chat, request)],
                **arguments,
            )
        self._hooks.messages = result.all_messages()
        self._said = []
        for message in result.new_messages():
            self._show_sources(message)
        if (answer := self._answer(result)) is not None:
            self.show(self.progress.answer_with, answer)

    async def _run(self, prompt: Any, **arguments: Any) -> Any:
        agent, hooks = self._setup.agent, self._hooks
        if not isinstance(hooks, UnstreamedHooks):
            return await agent.run(prompt, event_stream_handler=self._follow, **arguments)

        async def follow_calls(node: Any) -> None:
            async with node.stream(run.ctx) as events:
                await self._show_events(events)

        hooks.show_response = self._show_response
        hooks.follow_calls = follow_calls
        async with agent.iter(prompt, **arguments) as run:
            node = run.next_node
            while run.result is None and not agent.is_end_node(node):
                node = await run.next(node)
        return run.result

    def _show_response(self, response: ModelResponse) -> None:
        """Show a response that came whole. Its calls show when they are made."""
        self._responses += 1
        self._has_a_new_response = True
        for at, part in enumerate(response.parts):
            if not isinstance(part, parts.ToolCallPart):
                self._show_part(part, (self._responses, at))
            if isinstance(part, parts.ThinkingPart):
                self.show(self.progress.steps.end, (self._responses, at))

    def completed(self, ended: Ended) -> Ended:
        """Mark a turn that was stopped just as the agent began a call that does not show yet."""
        is_unseen = not all(map(self.progress.named, self._hooks.last_calls))
        return replace(ended, has_unseen_effects=is_unseen and ended.status == "cancelled")

    def snapshot(self, ended: Ended | None) -> HistorySnapshot:
        if self.is_left_out(ended):
            return HistorySnapshot(library=history.LIBRARY)
        messages = list(self._hooks.messages) or [*self._earlier, *self._own]
        start = _end_of(self._earlier, messages)
        is_whole = start is None or bool(self.request.resumes and self.request.resumes.is_whole)
        own = messages[start or 0 :]
        if not own:  # it was stopped before its first request
            own = [ModelRequest([parts.UserPromptPart(history.prompt_of(self.request))])]
        if results := [self._results[i] for i in history.unanswered(own) if i in self._results]:
            own.append(ModelRequest(results))
        if ended and ended.error and ended.error.cause in ("refusal", "rejected"):
            own = history.without_files(own)  # one of them may be the reason
        elif ended and (said := "".join(self._said)) and isinstance(own[-1], ModelRequest):
            own.append(ModelResponse([parts.TextPart(said)]))
        return HistorySnapshot(history.dumped(own), library=history.LIBRARY, is_whole=is_whole)

    async def answer(self, message: str, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        """Put an MCP server's question to the user."""
        form = schema or {"type": "object", "properties": {}}
        payload = {"message": message, "schema": form}
        card = Question(Ask("question", QUESTION, payload, message=message, schema=form), None)
        (reply,), _ = await self.ask_the_engine(partial(self.progress.decide, [card], []))
        return (
            dict(reply.content or {}) if reply.yes and not isinstance(reply.content, str) else None
        )

    async def _resume(self, deferred: HistorySnapshot) -> DeferredToolResults:
        """Show a deferred turn as it stood, and have its open calls decided."""
        self._own = history.from_a_file(deferred)
        if deferred.is_whole:
            self._earlier = []
        prompts = [at for at, each in enumerate(self._own) if _holds_the_prompt(each, self.request)]
        for message in self._own[max(prompts, default=0) :]:
            self._responses += 1
            for part in message.parts:
                self._show_part(part, self._responses)
        self._said = []
        self._results.clear()
        self.show(self.progress.resume, deferred.pause or {})
        return await self._decide(list(history.unanswered(self._own).values()))

    async def _decide_requests(self, requests: DeferredToolRequests) -> DeferredToolResults:
        offered = {tool.name for tool in self.request.tools}
        results = await self._decide(
            [*requests.approvals, *(call for call in requests.calls if call.tool_name in offered)]
        )
        for call in requests.calls:
            if call.tool_name not in offered:  # the agent leaves it to a program that is not here
                self.show(self.progress.end_call, call.tool_call_id, _NOBODY_RUNS_IT, "skipped")
                results.calls[call.tool_call_id] = ToolFailed(_NOBODY_RUNS_IT)
        return results

    async def _decide(self, calls: list[parts.ToolCallPart]) -> DeferredToolResults:
        progress = self.progress
        edits: dict[str, Any] = {}

        async def decide() -> tuple[dict[str, Reply], dict[str, ToolResult]]:
            wanted = {call.tool_call_id for call in calls}
            known = [call for call in progress.open() if call.given_id in wanted]
            theirs = [call for call in known if not call.is_local]
            local = [call for call in known if call.is_local]
            replies, outcomes = await progress.decide(list(map(card_for, theirs)), local)
            edits.update({c.given_id: c.edited for c in known if c.edited is not None})
            return {c.given_id: reply for c, reply in zip(theirs, replies, strict=True)}, outcomes

        for call in calls:
            self._show_part(call, 0)
        self.store_so_far()
        replies, outcomes = await self.ask_the_engine(decide)
        for call in history.unanswered(self._hooks.messages or self._own).values():
            call.args = edits.get(call.tool_call_id, call.args)  # the agent must see what ran
        return DeferredToolResults(
            approvals={
                call_id: ToolApproved(override_args=edits.get(call_id))
                if reply.yes
                else ToolDenied(reply.told or REJECTED)
                for call_id, reply in replies.items()
            },
            calls={call_id: _as_result(outcome) for call_id, outcome in outcomes.items()},
        )

    async def _follow(self, context: Any, events: AsyncIterable[Any]) -> None:
        """Show the events of one response, or of one round of calls."""
        self._hooks.messages = context.messages
        self._responses += 1
        await self._show_events(events)

    async def _show_events(self, events: AsyncIterable[Any]) -> None:
        progress = self.progress
        async for event in events:
            self._has_a_new_response |= isinstance(event, parts.PartStartEvent)
            place = self._responses, getattr(event, "index", 0)
            match event:
                case parts.FunctionToolCallEvent() if not self._has_a_new_response:
                    pass  # a resumed turn has shown those calls already
                case parts.PartStartEvent(part=parts.ToolCallPart() | parts.NativeToolCallPart()):
                    self._hooks.has_streamed = True  # its arguments are yet to come
                case parts.PartStartEvent(part=part):
                    self._hooks.has_streamed = self.may_have_acted = True
                    self._show_part(part, place)
                case parts.PartDeltaEvent(delta=parts.TextPartDelta(content_delta=words)):
                    self._say(words)
                case parts.PartDeltaEvent(delta=parts.ThinkingPartDelta(content_delta=str(words))):
                    self.show(progress.think, place, words)
                case parts.PartEndEvent(part=parts.ThinkingPart()):
                    self.show(progress.steps.end, place)
                case parts.PartEndEvent(part=parts.NativeToolCallPart() as part):
                    self._show_part(part, place)
                case (
                    parts.FunctionToolCallEvent(part=part)
                    | parts.FunctionToolResultEvent(part=part)
                ):
                    self._said = []
                    self._show_part(part, place)

    def _say(self, words: str) -> None:
        self._said.append(words)
        self.show(self.progress.say, self._responses, words)

    def _show_part(self, part: Any, place: object) -> None:
        progress = self.progress
        match part:
            case parts.TextPart(content=words):
                self._say(words)
            case parts.ThinkingPart(content=words):
                self.show(progress.think, place, words)
            case parts.FilePart(content=file) if file.is_image:
                self.show(progress.show_picture, file.data_uri)
            case parts.ToolCallPart() | parts.NativeToolCallPart():
                name = self._hooks.original_names.get(part.tool_name, part.tool_name)
                arguments = part.args if isinstance(part.args, str) else part.args_as_json_str()
                self.show(progress.begin_call, part.tool_call_id, name, arguments)
            case parts.ToolReturnPart() | parts.NativeToolReturnPart():
                self._results[part.tool_call_id] = part
                status = _STATUSES.get(part.outcome, "failed")
                cause = getattr(getattr(part, "retry", None), "cause", "")
                if cause in _NEVER_RAN or part.tool_call_id in self._hooks.held_back:
                    status = "skipped"
                words = part.content if isinstance(part.content, str) else part.model_response_str()
                self.show(progress.end_call, part.tool_call_id, words, status)
                if part.tool_name not in (tool.name for tool in self.request.tools):
                    for each in part.files:
                        if isinstance(each, parts.BinaryContent) and each.is_image:
                            self.show(progress.show_picture, each.data_uri)
            case parts.RetryPromptPart(tool_name=str()):
                self._results[part.tool_call_id] = part
                self.show(progress.end_call, part.tool_call_id, part.model_response(), "failed")

    def _show_sources(self, message: ModelMessage) -> None:
        cited = (part.citations or () for part in message.parts if isinstance(part, parts.TextPart))
        for source in (each for citations in cited for one in citations for each in one.sources):
            about = {"title": source.title, "url": getattr(source, "url", None)}
            self.show(self.progress.cite, {name: each for name, each in about.items() if each})

    def _answer(self, result: Any) -> str | None:
        """Return the run's output as text, or None where the text that has streamed is that."""
        output = result.output
        shape = self.request.shape
        own = None if shape else self._setup.own_schema
        if own and not (own.may_be_text and type(output) is str):
            return own.answer_for(output, outputs.as_said(result))
        if isinstance(output, parts.BinaryContent):  # which has been shown as a picture
            return None
        if not isinstance(output, str):
            return outputs.as_json(result, shape)
        is_changed = own or self._setup.has_validators or output != result.response.text
        return output if is_changed else None


_NOBODY_RUNS_IT = "Nothing here can run this tool, so it was not run."
_NEVER_RAN = ("validation_error", "unknown_tool", "unavailable_tool")


def _as_result(outcome: ToolResult) -> Any:
    if outcome.failed:
        return ToolFailed(outcome.text)
    pictures = list(map(history.as_content, outcome.pictures))
    return [outcome.text, *pictures] if pictures else outcome.text


def _end_of(earlier: list[ModelMessage], messages: list[ModelMessage]) -> int | None:
    """Return where the earlier messages end, or None if the run has changed them.

    Their parts are compared, since Pydantic AI joins requests that follow each other.
    """
    wanted = [part for message in earlier for part in _spoken(message)]
    found: list[Any] = []
    end = 0
    while len(found) < len(wanted) and end < len(messages):
        found += _spoken(messages[end])
        end += 1
    return end if found == wanted else None


def _spoken(message: ModelMessage) -> list[Any]:
    """Return the message's parts but for a system prompt, which is put back after a restore."""
    return [part for part in message.parts if not isinstance(part, parts.SystemPromptPart)]


def _holds_the_prompt(message: ModelMessage, request: Request) -> bool:
    prompts = (part.content for part in message.parts if isinstance(part, parts.UserPromptPart))
    texts = (each if isinstance(each, str) else next(iter(each), "") for each in prompts)
    return any(isinstance(text, str) and text.startswith(request.prompt) for text in texts)
