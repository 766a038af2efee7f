"""The agent that answers with a language model.

Pydantic AI runs the loop of requests and tool calls. It hands each round's calls to us together, as
deferred calls, so that they can share one approval.
"""

import json
from collections.abc import AsyncIterable
from dataclasses import replace
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider
from pydantic_ai import (
    Agent,
    AgentStreamEvent,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    InstrumentationSettings,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UsageLimitExceeded,
    UsageLimits,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.models import ModelRequestContext

from ..failure import TurnFailure
from ..tools import Signature, ToolError
from ..turn import ServedTurn
from .chunks import is_only_for_display
from .endpoint import ModelEndpoint, ToolsUnsupported

ROUNDS = 10

_SYSTEM = "You help someone who works in a Jupyter notebook. Answer in Markdown, and be brief."
_WITH_TOOLS = (
    " Search their documents before you answer anything that those may cover. "
    "If they reject a tool call or a plan, do not try it again."
)
_INTERRUPTED = {"error": "The turn was stopped. Ask the user whether this call ran."}
_PLAN_REJECTED = {"error": "Not run, since the plan was rejected."}
_ASK = Signature(
    "ask_user",
    "Ask the user for something that you need and cannot find.",
    {"question": "One short question."},
)
_PLAN = Signature(
    "propose_plan",
    "Before work of several steps, have the user approve a plan.",
    {"plan": "The steps, as a Markdown list."},
)

# Tracing that goes nowhere. It keeps the sandbox out of any tracing that the user set up for their
# own agents, and keeps Pydantic AI from printing its first-run banner into a cell.
_NO_TRACING = InstrumentationSettings(
    tracer_provider=NoOpTracerProvider(), meter_provider=NoOpMeterProvider()
)


class ModelAgent:
    """An agent that answers each turn with a language model.

    It keeps a turn's messages in `turn.notes`, and sends them as history in later turns.
    """

    def __init__(self, endpoint: ModelEndpoint) -> None:
        self.model = endpoint.model
        self._endpoint = endpoint
        self._takes_tools = True  # until the model's server refuses them

    def notes_on(self, prompt: str, answer: str) -> list[ModelMessage]:
        """Return the messages that stand for a restored turn in the model's history."""
        return [_user_message(prompt), _assistant_message(answer)]

    async def respond(self, turn: ServedTurn) -> None:
        """Answer the turn, or raise TurnFailure if the model cannot finish."""
        bridge = _TurnBridge(turn, _tools_for(turn) if self._takes_tools else {})
        turn.notes.append(_user_message(turn.prompt))
        try:
            try:
                await self._run(bridge)
            except ToolsUnsupported:
                if not bridge.tools:
                    raise
                self._takes_tools = False
                bridge.tools = {}
                await self._run(bridge)
        except TurnFailure as failure:
            failure.did_nothing = not bridge.called_tools
            raise
        finally:
            bridge.close_history()

    async def _run(self, bridge: "_TurnBridge") -> None:
        turn = bridge.turn
        if not bridge.tools:
            turn.skip("tools", f"{self.model} takes no tools, so it cannot search", "skipped")
        earlier = [note for past in turn.earlier if past.ended.is_set() for note in past.notes]
        async with self._endpoint.connect() as model:
            agent: Agent[None, Any] = Agent(
                model,
                name="sandbox",
                instructions=_SYSTEM + _WITH_TOOLS if bridge.tools else _SYSTEM,
                toolsets=[ExternalToolset([_definition(tool) for tool in bridge.tools.values()])],
                output_type=[str, None, DeferredToolRequests],  # None allows an empty answer
                retries=ROUNDS,  # for calls of unknown tools, which only the rounds should limit
                capabilities=[bridge, Instrumentation(settings=_NO_TRACING)],
            )
            try:
                await agent.run(
                    message_history=[*earlier, *turn.notes],
                    usage_limits=UsageLimits(request_limit=ROUNDS),
                    event_stream_handler=bridge.show_stream,
                )
            except UsageLimitExceeded:
                problem = f"{self.model} was still calling tools after {ROUNDS} rounds."
                raise TurnFailure("upstream_error", problem, "too_many_rounds") from None


class _TurnBridge(AbstractCapability[None]):
    """The link between a Pydantic AI run and a turn.

    It shows what the model streams, runs the model's calls through the turn, and writes the turn's
    history as it goes, so that the history is valid wherever the turn is stopped.
    """

    def __init__(self, turn: ServedTurn, tools: dict[str, Signature]) -> None:
        self.turn = turn
        self.tools = tools
        self.called_tools = False
        self._words: list[str] = []  # what the model has said since its last tool calls
        self._arguments: dict[str, dict[str, str]] = {}  # of this round's valid calls, by id
        self._results: dict[str, ToolReturnPart] = {}  # of all this round's calls, by id

    async def show_stream(
        self, ctx: RunContext[None], events: AsyncIterable[AgentStreamEvent]
    ) -> None:
        """Pass the model's text and reasoning to the turn as they arrive."""
        async for event in events:
            match event:
                case (
                    PartStartEvent(part=TextPart(content=text))
                    | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                ) if text:
                    starts_a_paragraph = self.turn.text and not self._words
                    self.turn.say("\n\n" + text if starts_a_paragraph else text)
                    self._words.append(text)
                case (
                    PartStartEvent(part=ThinkingPart(content=thought))
                    | PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thought))
                ) if thought:
                    self.turn.think(thought)

    async def after_model_request(
        self,
        ctx: RunContext[None],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        """Count a response's tokens, then check its tool calls and add them to the history."""
        self._count_tokens(response)
        if not response.tool_calls:
            return response
        parts = [part for part in response.parts if not is_only_for_display(part)]
        response = replace(response, parts=parts)
        self.called_tools = True
        self._words.clear()
        self._arguments = {}
        # Each result starts as a placeholder, which the model sees if the turn is stopped midway.
        self._results = {
            call.tool_call_id: ToolReturnPart(call.tool_name, _INTERRUPTED, call.tool_call_id)
            for call in response.tool_calls
        }
        for call in response.tool_calls:
            self._check(call)
        self.turn.notes += [response, ModelRequest(list(self._results.values()))]
        return response

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[None], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Run one round's calls. Questions and plans go first: a rejected plan stops the rest."""
        ordinary: dict[str, tuple[str, dict[str, str]]] = {}
        plan_rejected = False
        for call_id, arguments in self._arguments.items():
            result = self._results[call_id]
            if result.tool_name == _ASK.name:
                answer = await self.turn.ask(arguments["question"])
                declined = {"declined": True}
                result.content = declined if answer is None else {"answer": answer.get("text")}
            elif result.tool_name == _PLAN.name:
                approved, feedback = await self.turn.propose(arguments["plan"])
                plan_rejected |= not approved
                result.content = {"approved": approved, "feedback": feedback}
            else:
                ordinary[call_id] = (result.tool_name, arguments)

        if plan_rejected:
            outcomes = [_PLAN_REJECTED] * len(ordinary)
        else:
            outcomes = await self.turn.use(*ordinary.values())
        for call_id, outcome in zip(ordinary, outcomes, strict=True):
            self._results[call_id].content = outcome

        ids = [call.tool_call_id for call in requests.calls]
        return DeferredToolResults(calls={each: self._results[each].content for each in ids})

    def close_history(self) -> None:
        """End the turn's history with an assistant message, since roles must alternate.

        If the model produced nothing, drop the prompt instead. Sending a refused prompt again would
        fail the later turns too.
        """
        if self._words or self.called_tools:
            self.turn.notes.append(_assistant_message("".join(self._words)))
        else:
            self.turn.notes.clear()

    def _count_tokens(self, response: ModelResponse) -> None:
        counts = {
            "prompt_tokens": response.usage.input_tokens,
            "completion_tokens": response.usage.output_tokens,
            "reasoning_tokens": response.usage.details.get("reasoning_tokens", 0),
        }
        for name, tokens in counts.items():
            self.turn.usage[name] = self.turn.usage.get(name, 0) + tokens

    def _check(self, call: ToolCallPart) -> None:
        """Keep a valid call's arguments. Report a bad call, and make the error its result."""
        try:
            self._arguments[call.tool_call_id] = _valid_arguments(call, self.tools)
        except ToolError as error:
            self.turn.skip(call.tool_name, f"A bad call of {call.tool_name}: {error}", "failed")
            self._results[call.tool_call_id].content = {"error": str(error)}
            call.args = "{}"  # servers refuse a history that holds broken arguments


def _tools_for(turn: ServedTurn) -> dict[str, Signature]:
    """Return the tools to offer, by name. One that needs the user is left out if none can reply."""
    may_act = turn.can_ask or turn.trusted
    tools: list[Signature] = [
        tool for tool in turn.tools.by_name.values() if may_act or not tool.has_effect
    ]
    if turn.can_ask:
        tools += [_ASK, _PLAN]
    return {tool.name: tool for tool in tools}


def _definition(tool: Signature) -> ToolDefinition:
    properties = {
        name: {"type": "string", "description": description}
        for name, description in tool.parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return ToolDefinition(
        name=tool.name, description=tool.description, parameters_json_schema=schema
    )


def _valid_arguments(call: ToolCallPart, tools: dict[str, Signature]) -> dict[str, str]:
    """Return the call's arguments, or raise a ToolError to send back to the model."""
    if call.tool_name not in tools:
        raise ToolError(f"There is no such tool. There are: {', '.join(tools) or 'none'}.")
    try:
        # Every parameter is text, but models often write an order's number without quotes.
        arguments: dict[str, str] = json.loads(str(call.args), parse_int=str)
    except (ValueError, RecursionError):
        raise ToolError("The arguments are not valid JSON.") from None
    tools[call.tool_name].check(arguments)
    return arguments


def _user_message(prompt: str) -> ModelRequest:
    return ModelRequest([UserPromptPart(prompt)])


def _assistant_message(text: str) -> ModelResponse:
    return ModelResponse([TextPart(text or "(no answer)")])
