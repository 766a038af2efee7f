"""The model-backed agent: it calls the model and runs its tools until there is an answer."""

import json
from typing import Any

from ..failure import TurnFailure
from ..tools import Signature, ToolError
from ..turn import ServedTurn
from .completion import Completion, ModelCall
from .provider import NoTools, Provider

ROUNDS = 10

_SYSTEM = "You help someone who works in a Jupyter notebook. Answer in Markdown, and be brief."
_WITH_TOOLS = (
    " Search their documents before you answer anything that those may cover. "
    "If they reject a tool call or a plan, do not try it again."
)
_INTERRUPTED = {"error": "The turn was stopped. Ask the user whether this call ran."}
_ASK = Signature(
    "ask_user",
    "Ask the user for something that you need and cannot find.",
    {"question": "One short question."},
)
_PLAN = Signature(
    "propose_plan",
    "Before work of several steps, have the user approve a plan.",
    {"plan": "The steps, as a Markdown list."},
)


class ModelAgent:
    """Answers with a model. `turn.notes` keeps each turn's messages, to resend as history."""

    def __init__(self, provider: Provider) -> None:
        self.model = provider.model
        self._provider = provider
        self._takes_tools = True

    def notes_on(self, prompt: str, answer: str) -> list[dict[str, Any]]:
        reply = {"role": "assistant", "content": answer or "(no answer)"}
        return [{"role": "user", "content": prompt}, reply]

    async def respond(self, turn: ServedTurn) -> None:
        turn.notes.append({"role": "user", "content": turn.prompt})
        words: list[str] = []
        try:
            for _ in range(ROUNDS):
                completion = await self._complete(turn, words)
                if not completion.calls:
                    return
                await self._call_tools(turn, completion, words)
            problem = f"{self.model} was still calling tools after {ROUNDS} rounds."
            raise TurnFailure("upstream_error", problem, "too_many_rounds")
        except TurnFailure as failure:
            failure.did_nothing = len(turn.notes) == 1
            raise
        finally:
            # Close with an assistant message, since roles must alternate. If the model produced
            # nothing, drop the prompt: resending one that was refused would fail later turns too.
            if words or len(turn.notes) > 1:
                turn.notes.append({"role": "assistant", "content": "".join(words) or "(no answer)"})
            else:
                turn.notes.clear()

    def _offered(self, turn: ServedTurn) -> dict[str, Signature]:
        may_act = turn.can_ask or turn.trusted
        tools: list[Signature] = [
            t for t in turn.tools.by_name.values() if may_act or not t.has_effect
        ]
        tools += [_ASK, _PLAN] if turn.can_ask else []
        return {tool.name: tool for tool in tools} if self._takes_tools else {}

    async def _complete(self, turn: ServedTurn, words: list[str]) -> Completion:
        def say(text: str) -> None:
            turn.say("\n\n" + text if not words and turn.text else text)
            words.append(text)

        tools = [_schema(tool) for tool in self._offered(turn).values()]
        if not tools:
            turn.skip("tools", f"{self.model} takes no tools, so it cannot search", "skipped")
        earlier = [note for past in turn.earlier if past.ended.is_set() for note in past.notes]
        system = {"role": "system", "content": _SYSTEM + _WITH_TOOLS * bool(tools)}
        try:
            completion = await self._provider.complete(
                [system, *earlier, *turn.notes], tools, say, turn.think
            )
        except NoTools:
            self._takes_tools = False
            return await self._complete(turn, words)
        for name, tokens in completion.usage.items():
            turn.usage[name] = turn.usage.get(name, 0) + tokens
        return completion

    async def _call_tools(self, turn: ServedTurn, completion: Completion, words: list[str]) -> None:
        calls = completion.calls
        offered = self._offered(turn)
        inputs = [_input(call, offered) for call in calls]
        # Record the calls with placeholder results first, so that the model still learns of them if
        # the turn is stopped midway.
        replies = [
            {"role": "tool", "tool_call_id": c.id, "content": json.dumps(_INTERRUPTED)}
            for c in calls
        ]
        message = {
            "role": "assistant",
            "content": "".join(words),
            "tool_calls": list(map(_made, calls, inputs)),
        }
        message |= completion.reasoning_to_return()
        turn.notes += [message, *replies]
        words.clear()

        def reply(at: int, result: Any) -> None:
            replies[at]["content"] = json.dumps(result, ensure_ascii=False)

        ordinary = []
        plan_rejected = False
        for at, (call, given) in enumerate(zip(calls, inputs, strict=True)):
            if isinstance(given, ToolError):
                turn.skip(call.name, f"A bad call of {call.name or 'a tool'}: {given}", "failed")
                reply(at, {"error": str(given)})
            elif call.name == _ASK.name:
                answer = await turn.ask(given["question"])
                reply(at, {"declined": True} if answer is None else {"answer": answer.get("text")})
            elif call.name == _PLAN.name:
                approved, feedback = await turn.propose(given["plan"])
                plan_rejected |= not approved
                reply(at, {"approved": approved, "feedback": feedback})
            else:
                ordinary.append(at)
        if plan_rejected:
            results = [{"error": "Not run, since the plan was rejected."}] * len(ordinary)
        else:
            results = await turn.use(*((calls[at].name, inputs[at]) for at in ordinary))
        for at, result in zip(ordinary, results, strict=True):
            reply(at, result)


def _input(call: ModelCall, offered: dict[str, Signature]) -> Any:
    """Return the call's validated arguments, or a ToolError to send back to the model."""
    if call.name not in offered:
        return ToolError(f"There is no such tool. There are: {', '.join(offered) or 'none'}.")
    try:
        offered[call.name].check(given := json.loads(call.arguments, parse_int=str))
    except (ValueError, RecursionError):
        return ToolError("The arguments are not valid JSON.")
    except ToolError as error:
        return error
    return given


def _made(call: ModelCall, given: Any) -> dict[str, Any]:
    # Servers parse the arguments in the history, and refuse a request that holds broken ones.
    arguments = "{}" if isinstance(given, ToolError) else call.arguments
    function = {"name": call.name or "unnamed", "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def _schema(tool: Signature) -> dict[str, Any]:
    properties = {n: {"type": "string", "description": d} for n, d in tool.parameters.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}
