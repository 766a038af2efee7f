"""What we add to a Pydantic AI run: retries, a check for cut answers, and limits on tools."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_ai import RetryModelRequest, ToolFailed, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart

from ...core.jsons import JsonObject
from ...data.values import ValueWriter
from ..calling.functions import NOT_IN_A_REPAIR, watching
from ..in_kernel import failures
from .setup import AgentSetup
from .toolsets import WithPlainNames

if TYPE_CHECKING:
    from ..in_kernel.turn import KernelTurn


class Hooks(AbstractCapability[Any]):
    """The capability that one turn's run gets, beside the agent's own."""

    def __init__(self, turn: "KernelTurn", setup: AgentSetup) -> None:
        self.messages: list[ModelMessage] = []  # the run's own list, as it grows
        self.original_names: dict[str, str] = {}
        self.calls_under_way = 0
        self.has_streamed = False  # some of the current response has been shown
        self._turn = turn
        self._setup = setup
        self._failures = 0

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        return WithPlainNames(toolset, self.original_names)

    async def before_run(self, ctx: Any) -> None:
        self.messages = ctx.messages

    async def prepare_model_request(self, ctx: Any, request_context: Any) -> Any:
        self.messages = ctx.messages
        self.has_streamed = False
        if not self._setup.local.model:
            request_context.model = self._setup.models.twin_of(request_context.model)
        return request_context

    async def on_model_request_error(
        self, ctx: Any, *, request_context: Any, error: Exception
    ) -> ModelResponse:
        """Send the model's request again after a passing failure. No tool runs again for it."""
        self._failures += 1
        wait = partial(self._turn.sink.wait_to_retry, failures.error_for(error), self._failures)
        if self.has_streamed or not await self._turn.ask_the_engine(wait):
            raise error
        raise RetryModelRequest

    async def after_model_request(
        self, ctx: Any, *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        """Count the response, and refuse it if it was cut, before any of its calls can run."""
        self._failures = 0
        self._turn.may_have_acted = True
        self._turn.show(self._turn.progress.count, self._usage(response))
        failures.refuse_if_cut(response.finish_reason, is_unfinished=_is_unfinished(response))
        return response

    async def wrap_tool_execute(
        self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        if self._turn.request.is_repair:
            self._turn.show(
                self._turn.progress.end_call, call.tool_call_id, NOT_IN_A_REPAIR, "skipped"
            )
            raise ToolFailed(NOT_IN_A_REPAIR)
        self.calls_under_way += 1
        try:
            with watching(self._turn.sink, self.original_names.get(call.tool_name, call.tool_name)):
                result = await handler(args)
        finally:
            self.calls_under_way -= 1
        if isinstance(result, ToolReturn):
            return replace(result, return_value=self._within_budget(call, result.return_value))
        return self._within_budget(call, result)

    def _within_budget(self, call: Any, value: Any) -> Any:
        part = ToolReturnPart(call.tool_name, value, call.tool_call_id)
        writer = ValueWriter(self._turn.request.value_budget)
        text = writer.clip(f"{call.tool_name}()", part.model_response_str())
        if not writer.shortened:
            return value
        self._turn.show(self._turn.progress.note_shortened, call.tool_name, writer.shortened)
        return [text, *part.files] if part.files else text

    def _usage(self, response: ModelResponse) -> JsonObject:
        used = response.usage
        counts: JsonObject = {"model": response.model_name or ""}
        if used.total_tokens:
            counts |= {
                "prompt_tokens": used.input_tokens,
                "completion_tokens": used.output_tokens,
                "total_tokens": used.total_tokens,
            }
        if used.cache_read_tokens:
            counts["cached_tokens"] = used.cache_read_tokens
        # At another address, a known name says nothing of the price.
        if not self._setup.profile.base_url and (cost := _cost(response)):
            counts["cost"] = cost
        return counts


def _cost(response: ModelResponse) -> float:
    if (known := getattr(response.usage, "cost", None)) is not None:
        return float(known)
    try:
        return float(response.cost().total_price)
    except (LookupError, AssertionError, ValueError):  # no known price, or no count
        return 0


def _is_unfinished(response: ModelResponse) -> bool:
    """Say whether a provider's stream ended without saying why.

    For Chat Completions, Pydantic AI then reports "stop", and only the details lack the reason.
    """
    if not response.provider_url or response.state == "suspended":
        return False
    details = response.provider_details or {}
    is_given = "finish_reason" in details or "refusal" in details
    return response.finish_reason is None or (response.finish_reason == "stop" and not is_given)
