"""What we add to a Pydantic AI run: retries, a check for cut answers, and limits on tools."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    RetryModelRequest,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelResponse, RetryFeedbackPart, ToolReturnPart

from ...config.profile import Profile
from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...data.values import ValueWriter
from ..calling.functions import NOT_IN_A_REPAIR, watching
from ..in_kernel import failures
from .setup import AgentSetup
from .toolsets import WithPlainNames

if TYPE_CHECKING:
    from ..in_kernel.turn import KernelTurn

# The tool through which a model without structured output gives its answer.
ANSWER_TOOL = "final_result"
_WITHOUT_A_PRICE: set[object] = set()  # a search that finds nothing takes as long as a request


class Hooks(AbstractCapability[Any]):
    """The capability that one turn's run gets, beside the agent's own."""

    decide: Callable[[DeferredToolRequests], Awaitable[DeferredToolResults]]

    def __init__(self, turn: "KernelTurn", setup: AgentSetup) -> None:
        self.messages: list[ModelMessage] = []  # the run's own list, as it grows
        self.original_names: dict[str, str] = {}
        self.calls_under_way = 0
        self.last_calls: list[str] = []  # the ids in the last response, which may not show yet
        self.held_back: set[str] = set()  # the ids of its calls that were refused, and never ran
        self.has_streamed = False  # some of the current response has been shown
        self._turn = turn
        self._setup = setup
        self._errors: list[ServiceError] = []  # of the request under way
        self._called: set[str] = set()  # the names of the tools that this run has called
        self._called_before_a_misfit: set[str] = set()

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        if self._setup.has_plain_names(self._turn.request):  # a wrapper takes a tenth of a run
            return None
        return WithPlainNames(toolset, self.original_names)

    async def handle_deferred_tool_calls(
        self, ctx: Any, *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        return await self.decide(requests)

    async def before_run(self, ctx: Any) -> None:
        self.messages = ctx.messages

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        self.messages = ctx.messages
        self.has_streamed = False
        if self._turn.request.shape and _asks_for_a_correction(ctx.messages[-1]):
            self._called_before_a_misfit |= self._called
        if not self._setup.local.model:
            request_context.model = self._setup.models.twin_of(request_context.model)
        return request_context

    async def on_model_request_error(
        self, ctx: Any, *, request_context: Any, error: Exception
    ) -> ModelResponse:
        """Send the model's request again after a passing failure. No tool runs again for it."""
        self._errors.append(failures.error_for(error))
        wait = partial(self._turn.sink.wait_to_retry, self._errors)
        if self.has_streamed or not await self._turn.ask_the_engine(wait):
            raise error
        raise RetryModelRequest

    async def after_model_request(
        self, ctx: Any, *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Count the response, and refuse it if it was cut, before any of its calls can run."""
        self._errors = []
        self.held_back.clear()
        self.last_calls = [call.tool_call_id for call in response.tool_calls]
        self._turn.may_have_acted = True
        self._turn.show(self._turn.progress.count, usage_of(response, self._setup.profile))
        self.check(response)
        return response

    def check(self, response: ModelResponse) -> None:
        failures.refuse_if_cut(response.finish_reason, is_unfinished(response))

    async def after_tool_validate(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        """Keep a model that corrects its answer from calling a tool again."""
        if call.tool_name in self._called_before_a_misfit:
            self._hold_back(call)
        self._called.add(call.tool_name)
        return args

    async def wrap_tool_execute(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        if self._turn.request.is_repair:
            self._hold_back(call)
        self.calls_under_way += 1
        try:
            with watching(self._turn.sink, self.original_names.get(call.tool_name, call.tool_name)):
                result = await handler(args)
        finally:
            self.calls_under_way -= 1
        if isinstance(result, ToolReturn):
            return replace(result, return_value=self._within_budget(call, result.return_value))
        return self._within_budget(call, result)

    def _hold_back(self, call: Any) -> NoReturn:
        """Refuse a call that comes during a correction, and tell the model so."""
        self.held_back.add(call.tool_call_id)
        raise ToolFailed(NOT_IN_A_REPAIR)

    def _within_budget(self, call: Any, value: Any) -> Any:
        part = ToolReturnPart(call.tool_name, value, call.tool_call_id)
        writer = ValueWriter(self._turn.request.value_budget)
        text = writer.clip(f"{call.tool_name}()", part.model_response_str())
        if not writer.shortened:
            return value
        self._turn.show(self._turn.progress.note_shortened, call.tool_name, writer.shortened)
        return [text, *part.files] if part.files else text


class UnstreamedHooks(Hooks):
    """The hooks of a batch's row, whose responses come whole, since nobody watches them."""

    show_response: Callable[[ModelResponse], None]
    follow_calls: Callable[[Any], Awaitable[None]]  # runs a node's calls, and shows them

    def check(self, response: ModelResponse) -> None:
        self.show_response(response)
        super().check(response)

    async def wrap_node_run(self, ctx: Any, *, node: Any, handler: Any) -> Any:
        if Agent.is_call_tools_node(node) and node.model_response.tool_calls:
            await self.follow_calls(node)
        return await handler(node)


def usage_of(response: ModelResponse, profile: Profile) -> JsonObject:
    """Return a response's tokens, with their cost where that is known."""
    used = response.usage
    counts: JsonObject = {"model": sys.intern(response.model_name or "")}
    if used.total_tokens:
        counts |= {
            "prompt_tokens": used.input_tokens,
            "completion_tokens": used.output_tokens,
            "total_tokens": used.total_tokens,
        }
    if used.cache_read_tokens:
        counts["cached_tokens"] = used.cache_read_tokens
    # At another address, a known name says nothing of the price.
    if not (profile.base_url or profile.price) and (cost := _cost(response)):
        counts["cost"] = cost
    return counts


def _cost(response: ModelResponse) -> float:
    if (known := getattr(response.usage, "cost", None)) is not None:
        return float(known)
    if (model := (response.provider_url, response.model_name)) in _WITHOUT_A_PRICE:
        return 0
    try:
        return float(response.cost().total_price)
    except LookupError:
        _WITHOUT_A_PRICE.add(model)
    except (AssertionError, ValueError):  # no count
        pass
    return 0


def is_unfinished(response: ModelResponse) -> bool:
    """Say whether a provider's response ended without saying why.

    For Chat Completions, Pydantic AI then reports "stop", and only the details lack the reason.
    """
    if not response.provider_url or response.state == "suspended":
        return False
    details = response.provider_details or {}
    is_given = "finish_reason" in details or "refusal" in details
    return response.finish_reason is None or (response.finish_reason == "stop" and not is_given)


def _asks_for_a_correction(request: ModelMessage) -> bool:
    """Say whether Pydantic AI itself tells the model that its answer did not fit."""
    return any(
        isinstance(part, RetryFeedbackPart)
        or (isinstance(part, ToolReturnPart) and part.tool_name == ANSWER_TOOL)
        for part in request.parts
    )
