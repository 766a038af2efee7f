"""Watches the models and tools inside a graph, before the graph acts on what they give."""

import json
import logging
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt

from ...core.jsons import JsonObject
from ...data.values import ValueWriter
from ..calling.functions import watching
from ..in_kernel import failures
from ..in_kernel.turn import KernelTurn

_ALWAYS_SAY_WHY = ("openai", "anthropic")  # the providers whose whole answers have a finish reason
# LangChain logs what a callback raises. Ours raises on purpose, and the turn shows why.
logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda record: not record.getMessage().startswith("Error in Watcher.on_llm_end callback")
)


class Watcher(BaseCallbackHandler):
    """Counts tokens, fails a node whose model's answer was cut, and keeps results in the budget."""

    raise_error = True
    run_inline = True

    def __init__(self, turn: KernelTurn, asked_by: dict[str, str]) -> None:
        self._turn = turn
        self._asked_by = asked_by  # gains the id of the call in which each interrupt was raised
        self._call_ids: dict[object, str] = {}  # by each running tool's id
        self._watched: dict[object, ExitStack] = {}  # by each running tool's or node's id
        # The pieces of each call's arguments, by the id of the model's run.
        self._arguments: defaultdict[object, dict[object, list[str]]] = defaultdict(dict)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: Any, **about: Any) -> None:
        node = (about.get("metadata") or {}).get("langgraph_node")
        if node and node == about.get("name"):
            self._watch(run_id, node)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: Any, **about: Any) -> None:
        self._call_ids[run_id] = about.get("tool_call_id") or ""
        self._watch(run_id, serialized.get("name", ""))

    def on_chain_end(self, outputs: Any, *, run_id: Any, **_: Any) -> None:
        self._watched.pop(run_id, ExitStack()).close()

    def on_chain_error(self, error: Any, *, run_id: Any, **_: Any) -> None:
        self.on_chain_end(None, run_id=run_id)

    def on_tool_error(self, error: Any, *, run_id: Any, **_: Any) -> None:
        for interrupt in error.args[0] if isinstance(error, GraphInterrupt) else ():
            self._asked_by.setdefault(interrupt.id, self._call_ids[run_id])
        self.on_chain_end(None, run_id=run_id)

    def _watch(self, run_id: object, name: str) -> None:
        self._watched[run_id] = ExitStack()
        self._watched[run_id].enter_context(watching(self._turn.sink, name))

    def on_llm_new_token(self, token: Any, *, run_id: Any, chunk: Any = None, **_: Any) -> None:
        for call in getattr(getattr(chunk, "message", None), "tool_call_chunks", ()):
            place = call["id"] if call["index"] is None else call["index"]
            self._arguments[run_id].setdefault(place, []).append(call["args"] or "")

    def on_llm_end(self, response: Any, *, run_id: Any, **_: Any) -> None:
        self._turn.may_have_acted = True
        arguments = list(map("".join, self._arguments.pop(run_id, {}).values()))
        for generation in (each for choices in response.generations for each in choices):
            if message := getattr(generation, "message", None):
                about = {**(generation.generation_info or {}), **message.response_metadata}
                self._turn.show(self._turn.progress.count, _usage(message, about))
                _refuse_if_cut(about)
                if message.tool_calls and not all(map(_is_json, arguments)):
                    # LangChain completes streamed JSON by guessing, so 12 could run for 1200.
                    raise failures.broken_arguments()

    def on_tool_end(self, output: Any, *, run_id: Any, **_: Any) -> None:
        self.on_chain_end(None, run_id=run_id)
        if not isinstance(output, ToolMessage):
            return
        writer = ValueWriter(self._turn.request.value_budget)
        clipped = writer.clip(f"{output.name}()", str(output.text))
        if writer.shortened:
            blocks = output.content if isinstance(output.content, list) else []
            others = [b for b in blocks if isinstance(b, dict) and b.get("type") != "text"]
            output.content = [{"type": "text", "text": clipped}, *others] if others else clipped
            self._turn.show(self._turn.progress.note_shortened, output.name, writer.shortened)


def _refuse_if_cut(about: JsonObject) -> None:
    incomplete = about.get("incomplete_details") or {}
    reason = about.get("finish_reason") or about.get("stop_reason") or incomplete.get("reason")
    if about.get("normalized_finish_reason") == "refusal":  # OpenAI refuses with a plain "stop"
        reason = "refusal"
    is_unfinished = about.get("model_provider") in _ALWAYS_SAY_WHY and not reason
    failures.refuse_if_cut(reason, is_unfinished and about.get("status") != "completed")


def _is_json(arguments: str) -> bool:
    try:
        json.loads(arguments or "{}", strict=False)
    except ValueError:
        return False
    return True


def _usage(message: Any, about: JsonObject) -> JsonObject:
    counts: JsonObject = {"model": about.get("model_name") or ""}
    if used := getattr(message, "usage_metadata", None):
        counts |= {
            "prompt_tokens": used["input_tokens"],
            "completion_tokens": used["output_tokens"],
            "total_tokens": used["total_tokens"],
        }
    return counts
