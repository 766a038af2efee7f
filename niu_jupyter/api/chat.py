"""The public face of one conversation."""

import inspect
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.answers import export
from ..core.secrets import mask_keys_in
from ..core.turn.request import Request
from ..engine.conversation import Conversation, TurnOptions
from ..engine.turn.decisions import Policy
from ..frontends import choice
from ..runtime import users_loop
from ..view import language
from .action import Action, Decider, obey
from .handles import Handle
from .options import arguments
from .options import destination as options
from .turn import Turn, started


class Chat(Handle[Conversation]):
    """A conversation with an agent, which remembers its earlier turns.

        turn = Chat().ask("Where is order 8842?")

    `id` joins a chat that exists. The server is `base_url` with its `api_key`, or a `profile` from
    the config file, or else what the environment names. With nothing set it is the local sandbox.
    `protocol` and `agent` override the profile's. With a `journal`, a file's path, a turn that is
    recorded there is not asked again.

    With no server: `model` is a name such as "anthropic:MODEL", or any name with the `base_url` of
    an OpenAI-compatible API. `agent` may be a Pydantic AI Agent or a compiled LangGraph graph.
    `instructions`, `settings` and `deps` go to each of its runs. A journal asks anew when
    `agent_version` changes.
    """

    def __init__(
        self,
        id: str | None = None,
        *,
        profile: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        agent: Any = None,
        journal: str | Path | None = None,
        model: str | None = None,
        instructions: str | None = None,
        settings: Mapping[str, Any] | None = None,
        deps: Any = None,
        agent_version: str | None = None,
    ) -> None:
        key = arguments.secret(api_key)
        del api_key  # a verbose traceback prints a frame's arguments
        chat_id = arguments.chat_id(id)
        local = arguments.local(model, instructions, settings, deps)
        destination = options.destination(
            profile, base_url, key, protocol, agent, journal, local, agent_version
        )
        self._inner = Conversation(destination, chat_id)

    @property
    def id(self) -> str | None:
        """The chat's id on the server. A new chat has none until its first turn."""
        return self._inner.chat.id

    def ask(
        self,
        prompt: str,
        *,
        wait: bool = True,
        allow: str | Iterable[str] = (),
        allow_unattended: str | Iterable[str] = (),
        on_action: Decider | None = None,
        permission_mode: str | None = None,
        key: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        stream: bool = True,
        fresh: bool = False,
        schema: Any = None,
        tools: Any = (),
        files: Any = (),
        read_only: str | Iterable[str] = (),
        python: bool | Mapping[str, Any] = False,
        defer: bool = False,
    ) -> Turn:
        """Send a prompt as it is. A turn that fails is returned too: see its `status` and `error`.

        wait: False returns at once, and the turn goes on in the background.
        allow: tools to approve with no card, by name or as server/name.
        allow_unattended: the same, but only with nobody there.
        read_only: tools that have no effect. They need no card, and are never a repeat.
        on_action: decides what `allow` does not. Return True, False, or None to ask a person.
        permission_mode: any but "manual" lets the server act without asking.
        key: an idempotency key. If the chat has seen it, the stored answer comes back.
        metadata: JSON that comes back in `turn.metadata`.
        stream: with False the answer comes whole, and no approval can be asked.
        fresh: ask again though the journal holds this turn, and take its place there.
        schema: a type for the answer, such as a pydantic model. The object is `turn.value`.
        tools: functions or Pydantic AI toolsets for the agent to call. Each call needs a decision.
        python: let the agent run approved code on the notebook's variables, or on this dict's.
        defer: keep a call that no rule decides in the journal, and end the turn as `deferred`.
        files: paths and pictures to send with the prompt.
        """
        language.check()
        mask_keys_in(os.environ)  # before the files and the tools are read
        request = Request(
            prompt,
            arguments.text("permission_mode", permission_mode),
            arguments.metadata(metadata),
            arguments.switch("stream", stream),
            arguments.key(key),
        )
        policy = rules(allow, allow_unattended, read_only, on_action, defer)
        request, policy = equipped(request, policy, tools, files, python)
        wait = arguments.switch("wait", wait)
        shape = arguments.schema(schema)
        fresh = arguments.switch("fresh", fresh)
        how = TurnOptions(policy, shape, fresh=fresh, attended=choice.is_attended(waits=wait))
        return started(self, self._inner.plan(request, how), wait)

    def history(self) -> list[dict[str, Any]]:
        """The server's messages, oldest first: `id`, `role`, `content`, `created_at`, `status`."""
        return [row.record() for row in self._inner.history()]

    def usage(self) -> list[dict[str, Any]]:
        """The tokens of each finished answer, as the server counts them."""
        finished = [row for row in self._inner.history() if not row.running]
        return [{"message_id": row.id, **row.usage} for row in finished if row.usage]

    def to_markdown(self) -> str:
        """The whole chat as a Markdown document, in which a viewer runs and fetches nothing."""
        return export.document(self.id or "", self._inner.history())

    def __repr__(self) -> str:
        profile = self._inner.connection.profile
        where = "the sandbox" if profile.sandbox else profile.host
        return f"<Chat {self.id!r} on {profile.local.title if profile.local else where}>"


def rules(
    allow: object,
    allow_unattended: object,
    read_only: object,
    on_action: object = None,
    defer: object = False,
) -> Policy:
    decider = arguments.function("on_action", on_action)
    return Policy(
        arguments.tool_names("allow", allow),
        arguments.tool_names("allow_unattended", allow_unattended),
        partial(_consult, decider) if decider else None,
        read_only=arguments.tool_names("read_only", read_only),
        defer=arguments.switch("defer", defer),
    )


def equipped(
    request: Request, policy: Policy, tools: object, files: object, python: object = False
) -> tuple[Request, Policy]:
    toolbox = arguments.tools(tools, python, str(request.prompt))
    attached = (*request.files, *arguments.files(files))
    if not (toolbox or attached):
        return request, policy
    offered = toolbox.offered if toolbox else ()
    return replace(request, tools=offered, files=attached), replace(policy, toolbox=toolbox)


def _consult(decider: Decider, run: Any, key: str) -> None:
    action = Action(run.handle, key, by="on_action")
    verdict = decider(action)
    obey(action, users_loop.run(verdict) if inspect.isawaitable(verdict) else verdict)
