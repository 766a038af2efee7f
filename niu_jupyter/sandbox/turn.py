"""One turn on the server: the operations available to an agent, and the stored result."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Protocol

from .failure import TurnFailure
from .tools import ShopTools, ToolError

REJECTED = "The user rejected this call, so it did not run."
NOT_ASKED = "This call needs an approval, which cannot be asked here, so it did not run."


class Agent(Protocol):
    """What answers the sandbox's turns: the built-in rules, or a language model."""

    model: str

    async def respond(self, turn: "ServedTurn") -> None:
        """Write the answer into the turn, or raise TurnFailure."""

    def notes_on(self, prompt: str, answer: str) -> list[Any]:
        """Return the `turn.notes` to keep for a restored turn with this prompt and answer."""


class ServedTurn:
    """One prompt and its answer, as the server sees them.

    The agent works through methods such as `say`, `use` and `ask`. Each puts events on the `events`
    queue, which a route streams to the client in its own protocol.
    """

    def __init__(
        self,
        id: int,
        chat_id: str,
        prompt: str,
        tools: ShopTools,
        chat: Sequence["ServedTurn"],
        metadata: dict[str, Any] | None = None,
        connected: bool = False,  # the client's stream can carry action requests
        trusted: bool = False,  # the client waived approvals (permission_mode "auto")
        pictures: bool = False,
    ) -> None:
        self.id = id
        self.chat_id = chat_id
        self.prompt = prompt
        self.asked = prompt  # without any quote of an earlier chat
        self.quoted: list[ServedTurn] = []
        self.tools = tools
        self.metadata = metadata or {}
        self.trusted = trusted
        self.pictures = pictures
        self.can_ask = connected and not trusted
        self.status = "running"
        self.failure: TurnFailure | None = None
        self.usage: dict[str, Any] = {"prompt_tokens": 0, "completion_tokens": 0}
        self.notes: list[Any] = []  # the agent's memory, read by later turns
        self.effects: list[Any] = []  # the input of each call that had a side effect
        self.actions: dict[str, tuple[str, asyncio.Future[Any]]] = {}
        self.events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self.ended = asyncio.Event()
        self._chat = chat
        self._position = len(chat)
        self._connected = connected
        self._created = _now()
        self._words: list[str] = []
        self._steps: list[dict[str, Any]] = []
        self._sources: dict[int, dict[str, Any]] = {}
        self._thought: _Thought | None = None

    @property
    def earlier(self) -> Sequence["ServedTurn"]:
        """The turns before this one, oldest first, with those quoted from an earlier chat."""
        return [
            each for turn in self._chat[: self._position] for each in (*turn.quoted, turn)
        ] + self.quoted

    @property
    def text(self) -> str:
        """The answer so far."""
        return "".join(self._words)

    def start(self, agent: Agent) -> None:
        """Have the agent answer in a background task, which outlives the client's connection."""
        self.usage["model"] = agent.model
        self._task = asyncio.create_task(agent.respond(self))
        self._task.add_done_callback(self._end)

    def restore(self, row: dict[str, Any], agent: Agent) -> None:
        """End the turn as it ended in an earlier sandbox, instead of running it."""
        self._words = [row["content"]]
        self._steps = row["steps"]
        self.status = row["status"]
        self.failure = TurnFailure(*row["error"]) if row.get("error") else None
        counts = {name: n for name, n in row.get("usage", {}).items() if type(n) is int}
        # A client is told nothing of a failed turn's tokens, so they are unknown here.
        self.usage = {**self.usage, **counts, "model": agent.model} if counts else {}
        self.notes = agent.notes_on(self.prompt, self.text)
        ran = [call for s in self._steps if s["status"] == "completed" for call in s["tool_calls"]]
        with_effects = [name for name, tool in self.tools.by_name.items() if tool.has_effect]
        self.effects = [call["input"] for call in ran if call["name"] in with_effects]
        self.ended.set()

    def cancel(self) -> None:
        """Stop the agent, unless the turn has already ended."""
        if not self.ended.is_set():
            self._task.cancel()

    def emit(self, kind: str, data: Any = None) -> None:
        """Queue an event for the route that streams this turn."""
        self.events.put_nowait((kind, data))

    def say(self, text: str, replace: bool = False) -> None:
        """Add text to the answer. With `replace`, discard the answer so far first."""
        self._end_thought()
        if replace:
            self._words.clear()
        self._words.append(text)
        self.emit("delta", {"text": text, "replace": replace})

    def think(self, text: str) -> None:
        """Add text to the current reasoning step, starting one if needed."""
        if not self._thought:
            self._thought = _Thought(self._step("reasoning", "Thinking", "running"))
        self.emit("thinking", text)
        if self._thought.grow(text):
            self._report(self._thought.step, text=self._thought.text)

    async def use(self, *calls: tuple[str, Any], delay: float = 0) -> list[Any]:
        """Run the tool calls and return their results, with {"error": …} for each that failed.

        All calls with side effects share one approval request.
        """
        self._end_thought()
        made = [(self.tools.by_name[name], _tool_call(name, given)) for name, given in calls]
        for tool, call in made:
            call["server"] = tool.server
        guarded = [call for tool, call in made if tool.has_effect and not self.trusted]
        steps = [
            self._step(tool.name, tool.label, "waiting" if call in guarded else "running", call)
            for tool, call in made
        ]
        refusal = NOT_ASKED
        if guarded and self.can_ask:
            approved, _ = await self._await_action("tool_approval", {"tools": guarded})
            refusal = "" if approved else REJECTED
        results = []
        for (tool, call), step in zip(made, steps, strict=True):
            if refusal and call in guarded:
                self._report(step, status="rejected")
                results.append({"error": refusal})
                continue
            began = time.monotonic()
            status = "completed"
            self.emit(
                "tool_call", {"id": call["tool_use_id"], "name": tool.name, "input": call["input"]}
            )
            await asyncio.sleep(delay)
            try:
                results.append(await tool.run(call["input"], self._sources))
                if tool.has_effect:
                    self.effects.append(call["input"])
            except ToolError as error:
                results.append({"error": str(error)})
                status = "failed"
            except TurnFailure:
                self._report(step, status="failed")
                raise
            self.emit("tool", call["tool_use_id"])
            self._report(step, status=status, duration=_milliseconds(began))
        return results

    def skip(self, key: str, why: str, status: str) -> None:
        """Report a step for work that was not done, labelled with the reason."""
        self._end_thought()
        self._step(key, why, status)

    async def propose(self, plan: str | list[str]) -> tuple[bool, str]:
        """Ask the user to approve a plan. Return whether it is approved, and their feedback."""
        if not self.can_ask:
            return self.trusted, ""
        approved, feedback = await self._await_action("plan_approval", {"plan": plan})
        return approved, feedback

    async def ask(self, message: str, **how: Any) -> dict[str, Any] | None:
        """Ask the user a question. Return the answer, or None if they decline or are unreachable.

        `how` is requestedSchema=… for a form, url=… for a link, or empty for free text.
        """
        if not self.can_ask:
            return None
        answer = await self._await_action("elicitation", {"message": message, **how})
        return None if answer is None else dict(answer)

    async def require_connector(self, name: str) -> None:
        """Ask the user to connect a service, and wait until they cancel.

        Cancelling is the only way on, since the sandbox has no UI for connecting.
        """
        if self._connected:
            resolution = "connect_in_ui_or_cancel"
            await self._await_action("auth_required", {"connector": name}, resolution=resolution)

    def prompt_row(self) -> dict[str, Any]:
        """Return the user's message, as it appears in the chat's history."""
        row = {"id": self.id - 1, "chat_id": self.chat_id, "role": "user", "content": self.prompt}
        return {**row, "created_at": self._created, "metadata": self.metadata}

    def row(self) -> dict[str, Any]:
        """Return the agent's message, as it appears in the chat's history."""
        row = {**self.prompt_row(), "id": self.id, "role": "assistant", "content": self.text}
        row |= {"status": self.status, "steps": self._steps, "anonymization": None}
        if self.status != "running" and self.usage:
            total = self.usage["prompt_tokens"] + self.usage["completion_tokens"]
            fixed = {"total_tokens": total, "reasoning_tokens": 0, "provider": "SANDBOX"}
            row["usage"] = {**fixed, **self.usage}
            row["sources"] = sorted(self._sources.values(), key=lambda source: -source["score"])
        if self.failure and self.status == "failed":
            row["error"] = self.failure.body()
        return row

    async def _await_action(self, kind: str, payload: dict[str, Any], **more: str) -> Any:
        self._end_thought()
        action_id = f"act_{secrets.token_hex(6)}"
        answer = asyncio.Future[Any]()
        self.actions[action_id] = kind, answer
        self.emit("action", {"kind": kind, "action_id": action_id, "payload": payload, **more})
        return await answer

    def _step(self, key: str, label: str, status: str, *calls: dict[str, Any]) -> dict[str, Any]:
        self._steps.append({"key": key, "label": label, "timestamp": _now(), "tool_calls": calls})
        self._report(self._steps[-1], status=status)
        return self._steps[-1]

    def _report(self, step: dict[str, Any], **changes: Any) -> None:
        step.update(changes)
        self.emit("step", dict(step))

    def _end_thought(self) -> None:
        if thought := self._thought:
            self._thought = None
            took = _milliseconds(thought.began)
            self._report(thought.step, status="completed", text=thought.text, duration=took)

    def _end(self, task: asyncio.Task[None]) -> None:
        self._end_thought()
        self.status = "cancelled" if task.cancelled() else "completed"
        if error := None if task.cancelled() else task.exception():
            if not isinstance(error, TurnFailure):
                error = TurnFailure("upstream_error", f"The agent raised {type(error).__name__}.")
            self.failure = error
            self.status = "completed" if error.stored else "failed"
        self.emit("end")
        self.ended.set()


class _Thought:
    """A reasoning step in progress. Updates resend all its text, so they wait for 10% growth."""

    def __init__(self, step: dict[str, Any]) -> None:
        self.step = step
        self.text = ""
        self.began = time.monotonic()

    def grow(self, text: str) -> bool:
        """Add the text, and return whether it is time to send an update."""
        self.text += text
        return len(self.text) > 1.1 * len(self.step.get("text", ""))


def _tool_call(name: str, given: Any) -> dict[str, Any]:
    return {"tool_use_id": f"call_{secrets.token_hex(6)}", "name": name, "input": given}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _milliseconds(since: float) -> int:
    return round((time.monotonic() - since) * 1000)
