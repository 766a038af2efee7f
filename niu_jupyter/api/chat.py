"""The public face of one conversation."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.answers import export
from ..engine.conversation import Conversation
from ..frontends import choice
from .action import Decider
from .handles import ChatHandle, follow_the_agents_variable, messages_of
from .options import arguments
from .options.checked import Options
from .options.destination import Destination
from .turn import Turn, started
from .variables import Variables


class Chat(ChatHandle):
    """A conversation with an agent, which remembers its earlier turns.

        turn = Chat().ask("Where is order 8842?")

    `id` joins a chat that exists. The server is `base_url` with its `api_key`, or a `profile` from
    the config file, or else what the environment names. With nothing set it is the local sandbox.
    `protocol` and `agent` override the profile's. With a `journal`, a file's path, a turn that is
    recorded there is not asked again.

    With no server: `model` is a name such as "anthropic:MODEL", or any name with the `base_url` of
    an OpenAI-compatible API. `agent` may be a Pydantic AI Agent or a compiled LangGraph graph.
    `instructions`, `settings` and `deps` go to each of its runs. A journal asks anew when
    `agent_version` changes. `price` is in dollars for a million tokens, as (input, output).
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
        price: tuple[float, float] | None = None,
    ) -> None:
        api_key = arguments.secret(api_key)  # type: ignore[assignment]  # a traceback may print it
        chat_id = arguments.chat_id(id)
        self._destination = Destination.of(locals())
        self._inner = Conversation(self._destination.connection, chat_id)

    @property
    def id(self) -> str | None:
        """The chat's id on the server. A new chat has none until its first turn."""
        return self._inner.chat.id

    @property
    def variables(self) -> dict[str, Any]:
        """The names that the agent's code has made or changed, with copies of their values."""
        return Variables.of(self._inner.analysis())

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
        options = Options.of(locals())
        wait = arguments.switch("wait", wait)
        follow_the_agents_variable(self)
        turn_options = options.for_the_engine(
            attended=choice.is_attended(waits=wait), journaling=self._destination.journaling_here()
        )
        attempt = self._inner.plan(options.request, turn_options)
        return started(self, attempt, wait)

    def history(self) -> list[dict[str, Any]]:
        """Return the chat's messages, oldest first.

        Each has `id`, `role`, `content`, `created_at` and `status`.
        """
        return [row.record() for row in messages_of(self)]

    def usage(self) -> list[dict[str, Any]]:
        """Return the tokens of each finished answer, as the server counts them."""
        finished = [row for row in messages_of(self) if not row.running]
        return [{"message_id": row.id, **row.usage} for row in finished if row.usage]

    def to_markdown(self) -> str:
        """Return the chat as a Markdown document, in which a viewer runs and fetches nothing."""
        from ..view.conversation import cards_of  # only this needs the slow Markdown renderer

        return export.document(self.id or "", messages_of(self), cards_of)

    def __repr__(self) -> str:
        profile = self._inner.connection.profile
        where = "the sandbox" if profile.sandbox else profile.host
        return f"<Chat {self.id!r} on {profile.local.title if profile.local else where}>"
