"""The AG-UI backend, for any source of events, and the chats that it holds."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ...code.analysis import Analysis
from ...config.profile import Profile
from ...core.chat.history import Message
from ...core.errors import UsageError
from ...core.jsons import JsonObject
from ...core.turn.events import Ended, Feature, Notice
from ...core.turn.request import Request
from ...core.turn.state import TurnState
from ..base import Backend, Sink, Toolbox
from ..calling.functions import begin_analysis
from .thread import Thread, new_id, prompt_message


class AgUi(Backend):
    """A backend that holds each chat as a `Thread`. A subclass says how a run is started."""

    title = "AG-UI"
    features: tuple[Feature, ...] = ("approvals", "tools", "files", "deferral")
    holds_history = True
    untried = "questions, local tools and files"

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._workspaces: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self.threads: dict[str, Thread] = {}

    @abstractmethod
    def run(
        self, body: JsonObject, request: Request, toolbox: Toolbox | None
    ) -> AbstractAsyncContextManager[AsyncIterator[JsonObject]]:
        """Start one run, and give its events. Once this is entered, the agent has accepted it."""

    @property
    def _extras(self) -> JsonObject:
        """The fields that the profile adds to each run."""
        return self.profile.wire.body("turn")

    def check(self, request: Request, toolbox: Toolbox | None) -> None:
        super().check(request, toolbox)
        if not request.stream:
            raise UsageError("AG-UI always streams. Remove --no-stream.")
        if request.permission_mode not in (None, "manual"):
            raise UsageError(
                "AG-UI has no permission mode: its server decides what to ask. Remove it."
            )

    async def new_chat(self) -> str:
        chat_id = new_id()
        self.threads[chat_id] = self._empty_thread(chat_id)
        return chat_id

    def body(self, chat_id: str | None, request: Request) -> dict[str, Any]:
        """Return a dry run's body, in which earlier messages are counted and files left out."""
        from .runs import run_input

        thread = self.threads.get(chat_id or "") or Thread(chat_id or "(new)")
        earlier = [{"earlier messages": len(thread.messages)}] if thread.messages else []
        prompt = {**prompt_message(request), "id": "(new)", "content": request.message}
        body = run_input(self._extras, thread.id, request, [*earlier, prompt], thread.state)
        return {**body, "runId": "(new)"}

    async def send(self, chat_id: str | None, request: Request, sink: Sink) -> Ended:
        """Run one turn in the chat's thread, with as many runs as it takes."""
        from .runs import Runs  # on first use, so that the other protocols do not pay for it

        chat_id = chat_id or ""
        if chat_id not in self.threads:
            self.threads[chat_id] = self._empty_thread(chat_id)
            sink.emit(Notice("chat", "nothing_held"))
        if self.threads[chat_id].has_moved and not request.resumes:
            sink.emit(Notice("chat", "new_thread"))
        request = begin_analysis(self.threads[chat_id].analysis, request)
        start = partial(self.run, request=request, toolbox=sink.toolbox)
        thread = self.threads[chat_id]
        runs = Runs(start, self._extras, thread, request, sink)
        return await runs.to_the_end()

    async def history(self, chat_id: str) -> list[Message]:
        if chat_id not in self.threads:
            raise UsageError(
                "With AG-UI the client holds a chat's history, and this kernel has none of this "
                "chat. Under a journal, run its cells again to bring it back."
            )
        return list(self.threads[chat_id].rows)

    def held_keys(self, chat_id: str) -> list[str]:
        return self.threads[chat_id].keys if chat_id in self.threads else []

    def restore(
        self, chat_id: str, turns: list[tuple[Request, TurnState]], newest: TurnState | None
    ) -> None:
        """Replace the chat's thread with one that is rebuilt from recorded turns."""
        thread = self._empty_thread(newest.held.thread if newest and newest.held else "")
        if not thread.id:
            thread.leave_behind()
        for request, state in turns:
            thread.restore(request, state)
        thread.analysis.keep_alive(self.analysis(chat_id))
        self.threads[chat_id] = thread

    def analysis(self, chat_id: str) -> Analysis | None:
        return self.threads[chat_id].analysis if chat_id in self.threads else None

    def _empty_thread(self, thread_id: str) -> Thread:
        return Thread(thread_id, analysis=Analysis(self._workspaces))

    def take_over(self, chat_id: str, earlier: Backend) -> None:
        if isinstance(earlier, AgUi) and chat_id in earlier.threads:
            self.threads[chat_id] = earlier.threads[chat_id]
