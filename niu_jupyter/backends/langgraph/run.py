"""One turn of a graph: it is streamed from the chat's checkpoint, and again after each pause."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from ...core import limits
from ...core.errors import ServiceError
from ...core.jsons import JsonObject
from ...core.text import fenced
from ...core.turn import go_on
from ...core.turn.events import Ended, HistorySnapshot, Notice
from ...core.turn.request import Request, ToolResult
from ..base import Sink
from ..in_kernel import failures
from ..in_kernel.chats import KernelChat, PastTurn
from ..in_kernel.own_output import dumped
from ..in_kernel.turn import KernelTurn
from ..payloads import mapping
from . import broken_off, history, pauses
from .graph import Graph, Unfinished
from .watching import Watcher

_NOT_STATE = ("messages", "tools")


class GraphTurn(KernelTurn):
    """Runs the graph, and shows its text, its calls and the user's own nodes."""

    def __init__(
        self,
        graph: Graph,
        context: Any,
        chat_id: str,
        chat: KernelChat,
        request: Request,
        sink: Sink,
    ) -> None:
        super().__init__(chat, request, sink)
        self._graph = graph
        self._context = context
        self._chat_id = chat_id
        self._above = next((t.snapshot for t in reversed(chat.turns) if t.snapshot), None)
        self._thread = ""
        self._fork_from = ""  # a checkpoint that is no longer its thread's last
        self._checkpoint = ""
        self._values: Mapping[str, Any] = {}
        self._streamed_answer: Any = None
        self._earlier: list[BaseMessage] = []
        self._shown: set[object] = set()  # the calls that have been shown
        self._nodes_run: dict[str, None] = {}
        self._nodes_running: dict[str, str] = {}
        self._asked_by: dict[str, str] = {}  # the call in which each interrupt was raised
        self._confirmed: set[str] = set()  # the calls that have asked for a confirmation

    async def drive(self) -> None:
        given = await self._first_input()
        for _ in range(limits.RUNS):
            if given is not _ASK_FIRST:
                await self._stream_with_retries(given)
            state = await self._read_state()
            if (given := await self._next_input(state)) is None:
                self._graph.unfinished.pop(self._chat_id, None)
                self._show_answer()
                return
        raise limits.too_large("The turn", limits.RUNS, "runs")

    def completed(self, ended: Ended) -> Ended:
        if self._nodes_run and ended.status in ("failed", "cancelled"):
            self.sink.emit(Notice("nodes", "nodes_ran", {"names": ", ".join(self._nodes_run)}))
        if ended.status == "completed" and (names := [c.name for c in self.progress.open()]):
            self.sink.emit(Notice("tools", "not_offered", {"names": ", ".join(names)}))
        at_work = set(self._nodes_running.values()) - self._graph.asking
        was_cut_short = ended.status == "cancelled" and bool(at_work)
        return replace(ended, has_unseen_effects=bool(self._nodes_run) or was_cut_short)

    def snapshot(self, ended: Ended | None) -> HistorySnapshot:
        if self.is_left_out(ended) and not self._nodes_run:
            above = self._above or HistorySnapshot()
            return HistorySnapshot(
                [], above.state, above.thread, library=history.LIBRARY, checkpoint=above.checkpoint
            )
        messages = self._messages()
        is_whole = messages[: len(self._earlier)] != self._earlier
        state = {name: each for name, each in self._values.items() if name not in _NOT_STATE}
        return HistorySnapshot(
            history.dumped(messages if is_whole else messages[len(self._earlier) :]),
            history.as_json(state),
            self._thread,
            pause={"asked_by": dict(self._asked_by)} if self._asked_by else None,
            library=history.LIBRARY,
            is_whole=is_whole,
            # The checkpoint of a turn that broke off has work pending, which no new prompt may do.
            checkpoint=self._checkpoint if ended and ended.status == "completed" else "",
        )

    async def _first_input(self) -> Any:
        """Choose the thread, and return what the graph is started with."""
        if deferred := self.request.resumes:
            return await self._resume(deferred)
        if unfinished := self._unfinished_to_go_on_with():
            self._thread = unfinished.thread
            if (state := await self._read_state()).next:
                await self._go_on_from(state)
                return None
        broken_off.refuse_to_start_over(broken_off.tries_at(self.request.prompt, self.chat))
        given: JsonObject = {"messages": []}
        if not await self._enter_checkpoint_above():
            self._thread = str(uuid4())
            self._earlier = history.of(self.chat)
            for message in self._earlier:
                message.id = message.id or str(uuid4())
            given = {**mapping(self._above and self._above.state), "messages": list(self._earlier)}
        reasons = self.chat.turns[-1].reasons if self.chat.turns else {}
        given["messages"] += [
            *history.closing(self._earlier, reasons),
            history.prompt_of(self.request),
        ]
        if "tools" in self._graph.compiled.channels:
            given["tools"] = [
                {
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.sent_parameters,
                }
                for t in self.request.tools
            ]
        self._graph.unfinished[self._chat_id] = Unfinished(self.request.prompt, self._thread)
        return given

    async def _go_on_from(self, state: Any) -> None:
        """Show the work that broke off. Only a retry, which needs force, simply runs it again."""
        for turn in self.chat.turns:
            self._asked_by |= _asked_by_in(turn.snapshot)
        pauses.refuse_among_calls(state, self._messages(), self._asked_by)
        self._earlier = [each for each in self._messages() if self._is_of_earlier_turns(each)]
        self._show_messages(self._messages()[len(self._earlier) :], is_recap=True)
        if not go_on.is_one(self.request.prompt):
            for call in history.unanswered(self._earlier).values():
                self._show_call(call)
            return
        had_a_yes = any(t.had_a_yes for t in broken_off.tries_at(self.request.prompt, self.chat))
        if had_a_yes and (own := sorted(set(state.next) - self._graph.stock)):
            await self.ask_the_engine(partial(broken_off.confirm, own, self.progress))
        await broken_off.leave_calls_to_the_model(self._graph, state, self._messages(), had_a_yes)

    def _unfinished_to_go_on_with(self) -> Unfinished | None:
        """Return the chat's unfinished turn, if this one is a retry of it or says to go on."""
        unfinished = self._graph.unfinished.get(self._chat_id)
        prompt = self.request.prompt
        if not unfinished and (last := self._broken_off()) and last.snapshot:  # before a restart
            unfinished = Unfinished(last.prompt, last.snapshot.thread)
        if not unfinished:
            return None
        is_retry = self.request.is_retry and prompt == unfinished.prompt
        return unfinished if is_retry or go_on.refers_to(prompt, unfinished.prompt) else None

    def _is_of_earlier_turns(self, message: BaseMessage) -> bool:
        stored = (t.messages_for(history.LIBRARY) or () for t in self.chat.turns)
        return any(mapping(each.get("data")).get("id") == message.id for t in stored for each in t)

    def _broken_off(self) -> PastTurn | None:
        """Return the chat's last turn, if its graph did not run to its end."""
        last = self.chat.turns[-1] if self.chat.turns else None
        snapshot = last and last.snapshot
        return last if snapshot and snapshot.library and not snapshot.checkpoint else None

    async def _enter_checkpoint_above(self) -> bool:
        """Go on from the checkpoint that the turn above left, if the checkpointer has it."""
        above = self._above
        if not (above and above.thread and above.checkpoint):
            return False
        self._thread = above.thread
        await self._read_state()
        if self._checkpoint != above.checkpoint:
            self._fork_from = above.checkpoint
            state = await self._read_state()
            if state.created_at is None or state.next:
                self._fork_from = ""
                return False
        self._earlier = self._messages()
        return True

    async def _resume(self, deferred: HistorySnapshot) -> Any:
        pause = mapping(deferred.pause)
        self._thread = deferred.thread or str(pause.get("thread"))
        self._asked_by |= _asked_by_in(deferred)
        state = await self._read_state()
        if not (state.interrupts or history.unanswered(self._messages())):
            said = "The graph's checkpointer no longer holds this question, so nothing was run."
            raise ServiceError("expired", said, may_have_landed=False)
        messages = self._messages()
        prompts = [at for at, each in enumerate(messages) if each.type == "human"]
        self._earlier = messages[: max(prompts, default=0)]
        self._show_messages(messages[len(self._earlier) :], is_recap=True)
        self.show(self.progress.resume, pause)
        return _ASK_FIRST

    async def _next_input(self, state: Any) -> Any:
        """Have what the graph waits for decided. Return None if it waits for nothing."""
        self._show_messages(self._messages()[len(self._earlier) :])
        offered = {tool.name for tool in self.request.tools}
        open_calls = history.unanswered(self._messages()).values()
        if not (state.interrupts or any(call["name"] in offered for call in open_calls)):
            return None
        pauses.refuse_among_calls(state, self._messages(), self._asked_by)
        self.store_so_far()
        if state.interrupts:
            decide = partial(
                pauses.answers_to, state.interrupts, self.progress, self._asked_by, self._confirmed
            )
            return Command(resume=await self.ask_the_engine(decide))

        async def run_the_functions() -> dict[str, ToolResult]:
            local = [call for call in self.progress.open() if call.is_local]
            return (await self.progress.decide([], local))[1]

        results = await self.ask_the_engine(run_the_functions)
        answered = [*self._messages(), *(answers := list(map(_as_message, results.items())))]
        return {"messages": [*answers, *history.closing(answered, {})]}

    async def _stream_with_retries(self, given: Any) -> None:
        """Stream the graph. If only a model's request has failed, go on from the checkpoint."""
        errors: list[ServiceError] = []
        while True:
            try:
                await self._stream(given)
                return
            except Exception as raised:
                errors.append(failures.error_for(raised))
                only_asked = self._graph.asking >= set(self._nodes_running.values())
                wait = partial(self.sink.wait_to_retry, errors)
                await self._read_state()
                if not (only_asked and await self.ask_the_engine(wait)):
                    raise
            self._nodes_running.clear()
            self.show(self.progress.answer_with, self._text())
            given = None

    async def _stream(self, given: Any) -> None:
        config = {**self._config(), "callbacks": [Watcher(self, self._asked_by)]}
        self._fork_from = ""
        stream = self._graph.compiled.astream(
            given,
            config,
            context=self._context,
            stream_mode=["messages", "tasks", "updates", "values"],
            subgraphs=True,
        )
        async for inside, mode, data in stream:
            if mode == "messages":
                self._show_chunk(*data)
            elif mode == "updates":
                self._show_update(data)
            elif mode == "values" and not inside:
                self._values = _as_mapping(data)
                self._streamed_answer = self._values.get("structured_response")
            elif mode == "tasks" and not inside:
                self._show_node(data)

    def _config(self) -> JsonObject:
        checkpoint = {"checkpoint_id": self._fork_from} if self._fork_from else {}
        return {"configurable": {"thread_id": self._thread, "checkpoint_ns": "", **checkpoint}}

    async def _read_state(self) -> Any:
        state = await self._graph.compiled.aget_state(self._config())
        self._values = _as_mapping(state.values)
        self._checkpoint = state.config["configurable"].get("checkpoint_id", "")
        return state

    def _messages(self) -> list[BaseMessage]:
        return list(convert_to_messages(self._values.get("messages") or []))

    def _text(self) -> str:
        known = {each.id for each in self._earlier} - {None}
        messages = self._messages()
        own = (
            [m for m in messages if m.id not in known] if known else messages[len(self._earlier) :]
        )
        return "\n\n".join(filter(None, (m.text for m in own if isinstance(m, AIMessage))))

    def _show_chunk(self, chunk: Any, about: JsonObject) -> None:
        is_inside_a_tool = about.get("langgraph_node") in self._graph.stock - self._graph.asking
        if not isinstance(chunk, AIMessage) or is_inside_a_tool:
            return
        self.may_have_acted = True
        for block in chunk.content_blocks if isinstance(chunk.content, list) else ():
            if block["type"] == "reasoning" and block.get("reasoning"):
                self.show(self.progress.think, chunk.id, block["reasoning"])
        self.show(self.progress.say, chunk.id, str(chunk.text))

    def _show_update(self, updates: Any) -> None:
        for update in mapping(updates).values():
            for each in update if isinstance(update, list | tuple) else [update]:
                messages = mapping(each).get("messages")
                self._show_messages(messages if isinstance(messages, list) else [messages])

    def _show_node(self, task: JsonObject) -> None:
        name, is_own = task["name"], task["name"] not in self._graph.stock
        if "result" not in task:
            self._nodes_running[task["id"]] = name
            self.may_have_acted |= name not in self._graph.asking
            if is_own:
                self.show(self.progress.steps.begin, task["id"], name, "")
        elif not task.get("error"):
            self._nodes_running.pop(task["id"], None)
            if is_own and not task.get("interrupts"):
                self._nodes_run[name] = None
                self.show(self.progress.steps.end, task["id"])

    def _show_messages(self, messages: list[Any], is_recap: bool = False) -> None:
        """Show the calls, results, pictures and sources in whole messages, each once."""
        progress = self.progress
        earlier = {each.id for each in self._earlier} - {None}
        # Some models use one id again, and an old result must not pass for the new call's.
        last_shown = {
            call["id"]: at
            for at, message in enumerate(messages)
            for call in getattr(message, "tool_calls", ())
            if (message.id, call["id"]) in self._shown
        }
        for at, message in enumerate(messages):
            if not isinstance(message, AIMessage | ToolMessage) or message.id in earlier:
                continue
            if isinstance(message, ToolMessage):
                if at < last_shown.get(message.tool_call_id, 0):
                    continue
                status = "failed" if message.status == "error" else "completed"
                self.show(progress.end_call, message.tool_call_id, str(message.text), status)
            elif is_recap:
                self.show(progress.say, message.id, str(message.text))
            for call in getattr(message, "tool_calls", ()):
                if self._is_new((message.id, call["id"])) and not self._is_the_answer(call):
                    self._show_call(call)
            for block in message.content_blocks if isinstance(message.content, list) else ():
                self._show_block(dict(block), is_recap)

    def _show_call(self, call: Any) -> None:
        arguments = json.dumps(history.as_json(call["args"]), ensure_ascii=False)
        self.show(self.progress.begin_call, str(call["id"]), call["name"], arguments)

    def _show_block(self, block: JsonObject, is_recap: bool) -> None:
        if block["type"] == "image" and block.get("base64") and not is_recap:
            url = f"data:{block.get('mime_type')};base64,{block['base64']}"
            if self._is_new(hash(url)):
                self.show(self.progress.show_picture, url)
        for note in block.get("annotations") or ():
            if note.get("type") == "citation":
                self.show(self.progress.cite, {n: note[n] for n in ("title", "url") if note.get(n)})

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._shown
        self._shown.add(thing)
        return is_new

    def _is_the_answer(self, call: Any) -> bool:
        """Say whether the call only hands over the typed answer."""
        return call["name"] in self._graph.answer_tools

    def _show_answer(self) -> None:
        if any(getattr(each, "invalid_tool_calls", None) for each in self._messages()[-1:]):
            raise failures.broken_arguments()
        # A checkpoint finds a class by its name, so it cannot restore one from inside a function.
        typed = self._streamed_answer or self._values.get("structured_response")
        if typed is not None and (own := self._graph.own_schema):
            self.show(self.progress.answer_with, own.answer_for(typed))
        elif typed is not None:
            self.show(self.progress.answer_with, fenced(dumped(typed), "json"))
        elif text := self._text():
            self.show(self.progress.answer_with, text)


_ASK_FIRST = object()  # in place of an input: the graph is already paused


def _asked_by_in(snapshot: HistorySnapshot | None) -> dict[str, str]:
    asked_by = mapping(mapping(snapshot and snapshot.pause).get("asked_by"))
    return {interrupt: str(call) for interrupt, call in asked_by.items()}


def _as_mapping(values: Any) -> Mapping[str, Any]:
    return values if isinstance(values, Mapping) else getattr(values, "__dict__", {})


def _as_message(result: tuple[str, ToolResult]) -> ToolMessage:
    call_id, outcome = result
    blocks: list[Any] = [{"type": "text", "text": outcome.text}]
    blocks += map(history.as_block, outcome.pictures)
    status = "error" if outcome.failed else "success"
    return ToolMessage(
        blocks if outcome.pictures else outcome.text, tool_call_id=call_id, status=status
    )
