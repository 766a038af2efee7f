"""Runs a Pydantic AI agent, or a plain model as one, without changing the user's object."""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from copy import copy
from functools import cached_property
from typing import Any
from urllib.request import getproxies

import httpx2
from ag_ui.core import RunAgentInput
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ExternalToolset,
    NativeOutput,
    ToolDefinition,
    UserError,
)
from pydantic_ai.models import infer_model
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.usage import RunUsage

from ...config.local import Local
from ...config.profile import Profile
from ...core.jsons import JsonObject
from ...core.secrets import Redactor, current_redactor
from ...core.turn.request import Request
from ...runtime.network import is_loopback, proxy_for, tls_for
from ..agui.frameworks import FINAL_ANSWER
from ..base import Toolbox
from . import failures, outputs
from .keys import keys_in


class AgentRunner:
    def __init__(self, profile: Profile, local: Local) -> None:
        self._profile = profile
        self._local = local
        self._agent = Agent() if local.agent is None else local.agent
        self._model: tuple[object, Any] | None = None

    def takes_shape(self, shape: JsonObject) -> bool:
        return not self._has_validators and outputs.structured(json.dumps(shape)) is not None

    @cached_property
    def own_schema(self) -> outputs.OwnOutput | None:
        return outputs.own_output(self._agent.output_type)

    async def events(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AsyncGenerator[JsonObject]:
        local = self._local
        model = self._built_model() if local.model else None
        answering = model or self._agent.model
        agent, output_type = self._able_to_pause(request, answering)
        adapter = AGUIAdapter(agent, RunAgentInput.model_validate({**body, "tools": []}))
        usage = RunUsage()
        native = adapter.run_stream_native(
            output_type=output_type,
            model=model,
            instructions=local.instructions or None,
            model_settings=local.settings or None,  # type: ignore[arg-type]
            deps=local.deps,
            toolsets=_toolsets(request, toolbox),
            usage=usage,
            infer_name=False,
        )
        raised: list[Exception] = []
        results: list[Any] = []
        try:
            async for event in adapter.transform_stream(_noting(native, raised), results.append):
                if raised:
                    raise raised[0]
                given = event.model_dump(mode="json", by_alias=True, exclude_none=True)
                if given["type"] == "RUN_FINISHED" and results:
                    given["usage"] = [self._usage(usage, results[0].response)]
                    if (answer := self._answer(results[0], request)) is not None:
                        yield {"type": "CUSTOM", "name": FINAL_ANSWER, "text": answer}
                yield given
        except Exception as error:  # a run that fails has been paid for too
            yield failures.event(error) | {"usage": [self._usage(usage, answering)]}

    def _answer(self, result: Any, request: Request) -> str | None:
        """None where the text that has streamed is the answer."""
        output = result.output
        if isinstance(output, DeferredToolRequests):
            return None
        failures.refuse_if_cut(result.response.finish_reason)
        own = None if request.shape else self.own_schema
        if own and not (own.may_be_text and type(output) is str):
            return own.answer_for(result)
        if not isinstance(output, str):
            return outputs.as_json(result, request.shape)
        return output if own or self._has_validators or output != result.response.text else None

    @property
    def _has_validators(self) -> bool:
        return bool(getattr(self._agent, "_output_validators", None))

    def _able_to_pause(self, request: Request, model: Any) -> tuple[Any, Any]:
        """Return the agent and the output type with which a call can wait for a decision."""
        if self._has_validators:  # Pydantic AI then takes no output type for one run
            agent = copy(self._agent)
            agent._output_schema = copy(agent._output_schema)
            agent._output_schema.allows_deferred_tools = True
            return agent, None
        wanted = self._agent.output_type
        if request.shape:
            wanted = outputs.structured(json.dumps(request.shape))
            if dict(getattr(model, "profile", {})).get("supports_json_schema_output"):
                wanted = NativeOutput(wanted)
        return self._agent, [wanted, DeferredToolRequests]

    def _built_model(self) -> Any:
        """It is built again when a key's variable changes, so that a retry uses the new key."""
        keys = {name: os.environ[name] for name in os.environ if name.endswith(("_KEY", "_TOKEN"))}
        if not self._model or self._model[0] != hash(str(keys)):
            try:
                self._model = hash(str(keys)), _model_for(self._local.model, self._profile)
            except (UserError, ImportError, ValueError) as error:
                raise failures.of_setting(error, self._local.model) from None
            current_redactor.get(Redactor()).learn(keys_in(self._model[1]))
        return self._model[1]

    def _usage(self, usage: RunUsage, answering: Any) -> JsonObject:
        entry: JsonObject = {"model": getattr(answering, "model_name", "")}
        if usage.total_tokens:
            entry |= {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
        # At another address, a known name says nothing of the price.
        if usage.cost and not self._profile.base_url:
            entry["cost"] = float(usage.cost)
        return entry


def _model_for(name: str, profile: Profile) -> Any:
    model: Any
    if profile.base_url:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        # With no key of ours, the provider would send OPENAI_API_KEY to this address.
        key = profile.key.value if profile.key else "none"
        address = profile.base_url
        provider = OpenAIProvider(base_url=address, api_key=key, http_client=_client_for(address))
        provider.client.organization = None
        provider.client.project = None
        model = OpenAIChatModel(name, provider=provider)
    else:
        model = infer_model(name)
        # A provider's own variable, such as OLLAMA_BASE_URL, may name this machine.
        if is_loopback(address := model.base_url or "") and getproxies():
            direct = {"http_client": _client_for(address)}
            model = infer_model(name, lambda kind: infer_provider_class(kind)(**direct))
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]  # a batch has to see a 429 to slow down
    return model


def _client_for(address: str) -> httpx2.AsyncClient:
    """Return a client that follows our rules for proxies, with Pydantic AI's other defaults."""
    proxy = proxy_for(address)
    return httpx2.AsyncClient(
        trust_env=False,
        proxy=proxy,
        verify=tls_for(address, proxy),
        timeout=httpx2.Timeout(600, connect=5),
        limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
    )


def _toolsets(request: Request, toolbox: Toolbox | None) -> list[Any]:
    functions = [
        ToolDefinition(
            name=t.name, description=t.whole_description, parameters_json_schema=t.sent_parameters
        )
        for t in request.tools
        if t.parameters
    ]
    others = [toolset.approval_required() for toolset in toolbox.toolsets] if toolbox else []
    return [ExternalToolset(functions), *others] if functions else others


async def _noting(events: AsyncIterator[Any], raised: list[Exception]) -> AsyncIterator[Any]:
    """The adapter keeps only an exception's message."""
    try:
        async for event in events:
            yield event
    except Exception as error:
        raised.append(error)
        raise
