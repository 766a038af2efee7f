"""Gives a model an HTTP client of ours, which follows the profile and feeds `%niu wire`."""

import os
from copy import copy
from inspect import signature
from typing import Any

import httpx2
from pydantic_ai import UserError
from pydantic_ai.models import infer_model
from pydantic_ai.providers import infer_provider, infer_provider_class

from ...config.profile import Profile
from ...core.secrets import Redactor, current_redactor
from ..in_kernel import failures
from ..in_kernel.keys import keys_in
from .wire import ModelWire

# Some servers only mask tokens by the schema, and some ignore it. So the model reads it too.
_AT_AN_ADDRESS: Any = {
    "supports_json_schema_output": True,
    "native_output_requires_schema_in_instructions": True,
}


class Models:
    """The models of one connection."""

    def __init__(self, profile: Profile, wire: ModelWire) -> None:
        self._profile = profile
        self._named: tuple[int, Any] | None = None
        self._twins: dict[int, tuple[Any, Any]] = {}  # each with its original, by that one's id
        self._client = httpx2.AsyncClient(
            transport=wire,
            headers=profile.wire.extra_headers,
            timeout=httpx2.Timeout(profile.idle_timeout, connect=profile.connect_timeout),
        )

    def named(self, name: str) -> Any:
        """Return the model. It is built again when a key changes, so that a retry takes the fix."""
        keys = hash(tuple(os.environ[n] for n in os.environ if n.endswith(("_KEY", "_TOKEN"))))
        if not self._named or self._named[0] != keys:
            try:
                self._named = keys, self._build(name)
            except (UserError, ImportError, ValueError) as error:
                raise failures.of_setting(error, name) from None
            current_redactor.get(Redactor()).learn(keys_in(self._named[1]))
        return self._named[1]

    def is_ours(self, model: Any) -> bool:
        """Say whether the model's requests go through our client."""
        return getattr(getattr(model, "client", None), "_client", None) is self._client

    def twin_of(self, model: Any) -> Any:
        """Return an agent's model with our client in place of the one that Pydantic AI made.

        That client's connections belong to the loop that last used it, which is the notebook's
        after `await agent.run()`. A client that the user made stays, with all its settings.
        """
        if id(model) not in self._twins:
            if len(self._twins) > 32:  # an agent may make a new model for each run
                self._twins.clear()
            self._twins[id(model)] = model, self._twin(model)
        return self._twins[id(model)][1]

    def _twin(self, model: Any) -> Any:
        twin = copy(model)
        provider = vars(model).get("_provider")
        if isinstance(vars(model).get("models"), list):  # a FallbackModel
            twin.models = list(map(self._twin, model.models))
        elif "wrapped" in vars(model):
            twin.wrapped = self._twin(model.wrapped)
        elif getattr(provider, "_own_http_client", None) and hasattr(provider.client, "copy"):
            twin._provider = copy(provider)
            twin._provider._own_http_client = None
            twin._provider._client = provider.client.copy(http_client=self._client, max_retries=0)
        else:
            return model
        return twin

    def _build(self, name: str) -> Any:
        model = self._at_the_address(name) if self._profile.base_url else None
        model = model or infer_model(name, self._provider)
        client: Any = getattr(model, "client", None)
        if hasattr(client, "max_retries"):
            client.max_retries = 0  # we retry, so that a batch sees a 429 and slows down
        return model

    def _provider(self, name: str) -> Any:
        kind: Any = None if name.startswith("gateway/") else infer_provider_class(name)
        if kind and "http_client" in signature(kind).parameters:
            return kind(http_client=self._client)
        return infer_provider(name)

    def _at_the_address(self, name: str) -> Any:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        provider = OpenAICompatibleProvider(
            "openai-compatible",
            base_url=self._profile.base_url,
            api_key=self._profile.key.value if self._profile.key else "none",
            http_client=self._client,
            profile=_AT_AN_ADDRESS,
        )
        # The client reads these from the variables that are meant for OpenAI.
        provider.client.organization = None
        provider.client.project = None
        return OpenAIChatModel(name, provider=provider)
