"""The public face of one conversation."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ..client.config import choice as config
from ..client.dialects.dialect import Request
from ..client.engine.connection import Connection, Conversation, connect
from ..client.engine.policy import Decider, Policy
from ..client.engine.run import Run
from ..client.transport import loop
from ..core.answers import export
from ..core.errors import UsageError
from ..core.secrets import Secret, masked
from ..core.text import join_surrogates
from ..core.turn.events import Message
from . import arguments
from .turn import Turn


class Chat:
    """A conversation with an agent. With nothing configured it is with the local sandbox."""

    def __init__(
        self,
        id: str | None = None,
        *,
        profile: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        protocol: str | None = None,
        agent: str | None = None,
    ) -> None:
        key = arguments.secret(api_key)
        del api_key  # a verbose traceback prints a frame's arguments
        chat_id = arguments.chat_id(id)
        self._join(connection_to(profile, base_url, key, protocol, agent).conversation(chat_id))

    @classmethod
    def _of(cls, conversation: Conversation) -> "Chat":
        chat = cls.__new__(cls)
        chat._join(conversation)
        return chat

    def _join(self, conversation: Conversation) -> None:
        self._conversation = conversation
        conversation.connection.chats.add(self)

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
    ) -> Turn:
        """Send a prompt. A turn that fails is returned too: see its `status` and `error`."""
        request = Request(
            prompt,
            arguments.text("permission_mode", permission_mode),
            arguments.metadata(metadata),
            arguments.switch("stream", stream),
            key,
        )
        wait = arguments.switch("wait", wait)
        return self._prepare(request, rules(allow, allow_unattended, on_action))._start(wait)

    def _prepare(self, request: Request, policy: Policy) -> Turn:
        """A turn that has been checked but not sent."""
        if not isinstance(request.prompt, str) or not request.prompt.strip():
            raise UsageError("The prompt is empty, or not text. Write what to ask.")
        dialect = self._conversation.connection.dialect
        if not dialect.tracks_turns:
            _refuse_sse_options(request, policy)
        elif (spare := dialect.wire.key_fields[1]) in request.metadata:
            raise UsageError(f"The metadata's name {spare} is this client's. Choose another.")
        if not request.stream and policy != Policy():
            raise UsageError(
                "Without streaming no approval is asked, so none can be given. "
                "Remove --no-stream, or the rule that approves."
            )
        request = replace(
            request,
            prompt=masked(join_surrogates(request.prompt)),
            chosen_key=arguments.key(request.chosen_key),
        )
        return Turn(self, Run(self._conversation, request, policy))

    def _messages(self) -> list[Message]:
        return loop.run(self._conversation.connection.dialect.history(self.id)) if self.id else []

    def history(self) -> list[dict[str, Any]]:
        """The chat's messages as the server stores them, oldest first."""
        return [row.record() for row in self._messages()]

    def usage(self) -> list[dict[str, Any]]:
        """The tokens of each finished answer, as the server counts them."""
        finished = [row for row in self._messages() if not row.running]
        return [{"message_id": row.id, **row.usage} for row in finished if row.usage]

    def to_markdown(self) -> str:
        """The whole chat as a Markdown document."""
        return export.document(self.id or "", self._messages())

    def __repr__(self) -> str:
        profile = self._conversation.connection.profile
        return f"<Chat {self.id!r} on {'the sandbox' if profile.sandbox else profile.host}>"


def rules(
    allow: str | Iterable[str], allow_unattended: str | Iterable[str], on_action: Decider | None
) -> Policy:
    return Policy(
        arguments.tool_names("allow", allow),
        arguments.tool_names("allow_unattended", allow_unattended),
        arguments.function("on_action", on_action),
    )


def connection_to(
    profile: object, base_url: object, key: Secret | None, protocol: object, agent: object
) -> Connection:
    chosen = config.resolve(
        arguments.text("profile", profile),
        base_url=arguments.text("base_url", base_url),
        api_key=key,
        protocol=arguments.text("protocol", protocol),
        agent=arguments.text("agent", agent),
    )
    return connect(chosen)


def _refuse_sse_options(request: Request, policy: Policy) -> None:
    for used, option, missing in (
        (policy.allow, "--allow", "approvals"),
        (policy.allow_unattended, "--allow-unattended", "approvals"),
        (policy.on_action, "on_action", "approvals"),
        (request.permission_mode, "--permission-mode", "approvals"),
        (request.chosen_key, "--key", "idempotency key"),
        (request.metadata, "--meta", "metadata"),
    ):
        if used:
            raise UsageError(f"NDJSON has no {missing}, so {option} cannot work. Remove it.")
