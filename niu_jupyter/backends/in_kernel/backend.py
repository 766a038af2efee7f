"""The base of the backends for an agent in this process. It holds their chats."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from ...code.analysis import Analysis
from ...config.local import Local
from ...config.profile import Profile
from ...core.chat.history import Message
from ...core.chat.identity import KERNEL, AgentIdentity
from ...core.errors import ConfigError, UsageError
from ...core.turn.events import Ended, Feature, Notice
from ...core.turn.request import Attachment, Request
from ...core.turn.state import TurnState
from ...runtime import offline
from ..base import Backend, Sink, Toolbox
from ..calling.functions import begin_analysis
from .chats import KernelChat, OnlyAnswer
from .files import refuse_what_cannot_go
from .keys import keys_in
from .turn import KernelTurn

_NEEDS_A_VERSION = (
    "The journal cannot tell when this agent changes, since it is a graph or has a toolset that is "
    "not made of functions. Give it a version, and change that with the agent: "
    'agent_version="1", or --agent-version 1.'
)


class InKernel(Backend):
    """A model or an agent that runs in this process, through its own library."""

    title = "An agent in the kernel"
    features: tuple[Feature, ...] = ("approvals", "tools", "files", "deferral")
    holds_history = True
    untried = "questions, local tools and files"
    extra: str  # the package's extra that installs the library
    module: str  # the library's

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        assert profile.local
        self.local: Local = profile.local
        self.chats: dict[str, KernelChat | OnlyAnswer] = {}
        self._workspaces: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._identity: AgentIdentity | None = None
        if not find_spec(self.module):
            raise ConfigError(f'This needs more libraries: pip install "niu-jupyter[{self.extra}]"')

    @abstractmethod
    async def begin(
        self, chat_id: str, chat: KernelChat, request: Request, sink: Sink
    ) -> KernelTurn:
        """Return the object that runs this turn."""

    @property
    def identity(self) -> AgentIdentity:
        if not self._identity:
            from .fingerprint import fingerprint

            digest, is_whole = fingerprint(self.local)
            if not (is_whole or self.profile.agent_version):
                raise UsageError(_NEEDS_A_VERSION)
            variant = f"{digest} {self.profile.agent_version}".strip()
            address = self.profile.base_url or KERNEL
            self._identity = AgentIdentity(address, KERNEL, self.local.model, variant)
        return self._identity

    def api_keys(self) -> set[str]:
        headers = {"headers": self.profile.wire.extra_headers}
        return super().api_keys() | keys_in(self.local.agent, self.local.settings, headers)

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        if not request.stream:
            raise UsageError("An agent in the kernel always streams. Remove --no-stream.")
        if request.permission_mode not in (None, "manual"):
            raise UsageError("An agent in the kernel has no permission mode. Remove it.")
        if self.local.agent is not None:  # it may have been given another tool since the last turn
            self._identity = None

    def check_files(self, files: Sequence[Attachment]) -> None:
        refuse_what_cannot_go(files, self.local.model, bool(self.profile.base_url))

    def chat(self, chat_id: str | None) -> KernelChat | None:
        """Return the chat, if this process holds it."""
        held = self.chats.get(chat_id or "")
        if not isinstance(held, OnlyAnswer):
            return held
        chat = self.chats[chat_id or ""] = self._empty_chat()
        held.add_to(chat)
        return chat

    async def new_chat(self) -> str:
        self.chats[chat_id := str(uuid4())] = self._empty_chat()
        return chat_id

    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        if why := offline.reason():
            raise offline.not_recorded(why)
        chat_id = chat_id or ""
        if not (chat := self.chat(chat_id)):
            chat = self.chats[chat_id] = self._empty_chat()
            sink.emit(Notice("chat", "nothing_held"))
        return await self.answer(chat_id, chat, request, sink)

    async def answer(self, chat_id: str, chat: KernelChat, request: Request, sink: Sink) -> Ended:
        """Run the chat's next turn."""
        turn = await self.begin(chat_id, chat, begin_analysis(chat.analysis, request), sink)
        return await turn.to_the_end()

    async def history(self, chat_id: str) -> list[Message]:
        if not (chat := self.chat(chat_id)):
            raise UsageError(
                "The client holds this chat's history, and this kernel has none of it. "
                "Under a journal, run its cells again to bring it back."
            )
        return list(chat.rows)

    def held_keys(self, chat_id: str) -> list[str]:
        return chat.keys if (chat := self.chat(chat_id)) else []

    def restore(
        self, chat_id: str, turns: list[tuple[Request, TurnState]], newest: TurnState | None
    ) -> None:
        chat = self._empty_chat()
        for request, state in turns:
            chat.restore(request, state)
        chat.analysis.keep_alive(self.analysis(chat_id))
        self.chats[chat_id] = chat

    def analysis(self, chat_id: str) -> Analysis | None:
        return chat.analysis if (chat := self.chat(chat_id)) else None

    def _empty_chat(self) -> KernelChat:
        return KernelChat(analysis=Analysis(self._workspaces))

    def take_over(self, chat_id: str, earlier: Backend) -> None:
        if isinstance(earlier, InKernel) and chat_id in earlier.chats:
            self.chats[chat_id] = earlier.chats[chat_id]
