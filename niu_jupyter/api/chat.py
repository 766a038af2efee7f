"""The public face of one conversation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.answers import export
from ..core.turn.request import Request
from ..engine import planning
from ..engine.connection import Connection, Conversation
from ..engine.decisions import Policy
from ..view import language
from . import arguments, options
from .action import Action, Decider, obey
from .turn import Turn, started, turn_of


class Chat:
    """A conversation with an agent, which remembers its earlier turns.

        turn = Chat().ask("Where is order 8842?")

    `id` joins a chat that exists. The server is `base_url` with its `api_key`, or a `profile` from
    the config file, or else what the environment names. With nothing set it is the local sandbox.
    `protocol` and `agent` override the profile's. With a `journal`, a file's path, a turn that is
    recorded there is not asked again.
    """

    def __init__(
        self,
        id: str | None = None,
        *,
        profile: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        agent: str | None = None,
        journal: str | Path | None = None,
    ) -> None:
        key = arguments.secret(api_key)
        del api_key  # a verbose traceback prints a frame's arguments
        chat_id = arguments.chat_id(id)
        destination = options.destination(profile, base_url, key, protocol, agent, journal)
        self._join(destination, destination.connection.conversation(chat_id))

    def _join(self, destination: options.Destination, conversation: Conversation) -> None:
        self._destination, self._conversation = destination, conversation
        conversation.connection.holders.add(self)

    def _take_corrections(self, connection: Connection | None = None) -> bool:
        """False if the settings now name another server, to which this chat does not move."""
        connection = connection or self._destination.corrected()
        if not self._conversation.reconnect(connection):
            return False
        connection.holders.add(self)
        return True

    @property
    def id(self) -> str | None:
        """The chat's id on the server. A new chat has none until its first turn."""
        return self._conversation.id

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
        tools: Iterable[Callable[..., Any]] = (),
        files: Any = (),
    ) -> Turn:
        """Send a prompt as it is. A turn that fails is returned too: see its `status` and `error`.

        wait: False returns at once, and the turn goes on in the background.
        allow: tools to approve with no card, by name or as server/name.
        allow_unattended: the same, but only with nobody there.
        on_action: decides what `allow` does not. Return True, False, or None to ask a person.
        permission_mode: any but "manual" lets the server act without asking.
        key: an idempotency key. If the chat has seen it, the stored answer comes back.
        metadata: JSON that comes back in `turn.metadata`.
        stream: with False the answer comes whole, and no approval can be asked.
        fresh: ask again though the journal holds this turn, and take its place there.
        schema: a type for the answer, such as a pydantic model. The object is `turn.value`.
        tools: functions that the agent may call. Each call needs a decision, as any tool's does.
        files: paths and pictures to send with the prompt.
        """
        language.check()
        request = Request(
            prompt,
            arguments.text("permission_mode", permission_mode),
            arguments.metadata(metadata),
            arguments.switch("stream", stream),
            arguments.key(key),
        )
        policy = rules(allow, allow_unattended, on_action)
        request, policy = equipped(request, policy, tools, files)
        wait = arguments.switch("wait", wait)
        shape = arguments.schema(schema)
        journal = self._destination.use(arguments.switch("fresh", fresh), waits=wait)
        run = planning.new_turn(self._conversation, request, policy, journal=journal, shape=shape)
        return started(self, run, wait)

    def history(self) -> list[dict[str, Any]]:
        """The server's messages, oldest first: `id`, `role`, `content`, `created_at`, `status`."""
        return [row.record() for row in self._conversation.read_history()]

    def usage(self) -> list[dict[str, Any]]:
        """The tokens of each finished answer, as the server counts them."""
        finished = [row for row in self._conversation.read_history() if not row.running]
        return [{"message_id": row.id, **row.usage} for row in finished if row.usage]

    def to_markdown(self) -> str:
        """The whole chat as a Markdown document, in which a viewer runs and fetches nothing."""
        return export.document(self.id or "", self._conversation.read_history())

    def __repr__(self) -> str:
        profile = self._conversation.connection.profile
        return f"<Chat {self.id!r} on {'the sandbox' if profile.sandbox else profile.host}>"


def chat_on(destination: options.Destination, conversation: Conversation) -> Chat:
    chat = Chat.__new__(Chat)
    chat._join(destination, conversation)
    return chat


def conversation_of(chat: Chat) -> Conversation:
    return chat._conversation


def destination_of(chat: Chat) -> options.Destination:
    return chat._destination


def corrected_connection(chat: Chat) -> Connection:
    return chat._destination.corrected()


def take_corrections(chat: Chat, connection: Connection | None = None) -> bool:
    return chat._take_corrections(connection)


def rules(allow: object, allow_unattended: object, on_action: object = None) -> Policy:
    decider = arguments.function("on_action", on_action)
    return Policy(
        arguments.tool_names("allow", allow),
        arguments.tool_names("allow_unattended", allow_unattended),
        partial(_consult, decider) if decider else None,
    )


def equipped(
    request: Request, policy: Policy, tools: object, files: object
) -> tuple[Request, Policy]:
    toolbox, attached = arguments.tools(tools), (*request.files, *arguments.files(files))
    offered = toolbox.offered if toolbox else ()
    return replace(request, tools=offered, files=attached), replace(policy, toolbox=toolbox)


def _consult(decider: Decider, run: Any, key: str) -> None:
    # Where nobody holds the turn any more, one is made for the occasion.
    destination = options.Destination(run.conversation.connection)
    turn = turn_of(run) or Turn(chat_on(destination, run.conversation), run)
    action = Action(turn, run, key, by="on_action")
    obey(action, decider(action))
