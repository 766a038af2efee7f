"""What a turn has done so far, and how to finish its job without doing that again.

Commands and their explanations hold no markup and no placeholder, whatever a server has sent.
"""

import re
from collections.abc import Iterable

from ..text import one_line
from .state import TurnState
from .steps import Step

Effects = dict[str, bool]  # each tool's name, and whether it certainly ran

MOST_NAMED = 12

_GO_ON = "Go on with my request ({}). Repeat nothing that is already done."
_RETRY = ("%niu retry", "asks again, as a new turn")
_CANCEL = ("%niu cancel", "stops the turn on the server")


def go_on(prompt: str) -> str:
    """The prompt that asks the agent to finish this one."""
    start, end = _GO_ON.split("{}")
    if prompt.startswith(start) and prompt.endswith(end):
        return prompt
    words = re.findall(r"\w[\w,.:?!'-]*", prompt[:400])
    return _GO_ON.format(one_line(" ".join(words), 60))


def effects_of(steps: Iterable[Step], unapproved: Iterable[str | None] = ()) -> Effects:
    found: Effects = {}
    held_back = set(unapproved) - {None}
    for step in steps:
        for call in () if step.refused else step.tool_calls:
            if step.succeeded or call.id not in held_back:
                found[call.name] = found.get(call.name, False) or step.succeeded
    return found


def effects(state: TurnState) -> Effects:
    """The tools that ran or may have, in this turn and in earlier tries at the same job."""
    approved = [tool for made in state.decisions if made.reply.yes for tool in made.ask.tools]
    asked = {tool.id for ask in state.asks for tool in ask.tools}
    found = effects_of(state.steps.rows, asked - {tool.id for tool in approved})
    for tool in approved:
        found.setdefault(tool.name, False)
    for name, ran in state.earlier_effects.items():
        found[name] = found.get(name, False) or ran
    return found


def safe_to_retry(state: TurnState) -> bool:
    if effects(state):
        return False
    return state.error.retryable if state.error else not state.sent


def next_steps(state: TurnState) -> list[tuple[str, str]]:
    """Commands to run in this order, each with what it does."""
    if not state.ended or state.status == "completed":
        return []
    if safe_to_retry(state):
        return [_RETRY]
    error, so_far = state.error, _so_far(effects(state))
    if error and error.code == "key_reused":
        change = "If this prompt is another job, give it another key."
        return [("%niu history", f"shows what was done under this key{so_far}. {change}")]
    if not state.sent and not so_far:
        return [("%niu retry --force", "asks again once the cause is fixed; nothing has run")]
    if state.chat_id is None:
        check = "so first see in the service's own UI what it did"
        return [("%niu retry --force", f"would repeat this turn, which named no chat, {check}")]
    step = error.next_step if error else "cancel" if state.abandoned else "history"
    if step == "replay" and not state.replayed:
        return [("%niu replay", f"reads the stored result with the same key; no new turn{so_far}")]
    history = ("%niu history", f"shows what happened{so_far or '; this turn may have had effects'}")
    steps = [_CANCEL, history] if step == "cancel" and state.tracked else [history]
    if error and error.code == "too_large":
        return steps
    if state.tracked and state.message_id is None:
        # The agent may never have seen the prompt, so it could not go on with it.
        return [*steps, ("%niu replay", "then finds the turn by its key, or else sends it")]
    return [*steps, (_go_on_command(state), "then asks the agent to finish, in the same chat")]


def refusal(state: TurnState) -> str:
    """Why a retry needs force, and what to do instead."""
    if state.status == "completed":
        return "This turn completed, and may have had effects. retry(force=True) repeats them."
    why = "This turn may have had effects, which a retry would repeat. Instead:"
    if not state.sent and not effects(state):
        why = "The same request would be refused again."
    return "\n".join([why, *as_lines(state)])


def as_lines(state: TurnState) -> list[str]:
    lines = []
    for command, does in next_steps(state):
        takes_the_line = not command.startswith("%niu ")  # a prompt runs to the end of its line
        lines += [f"  {command}", f"    {does}"] if takes_the_line else [f"  {command} {does}"]
    return lines


def _go_on_command(state: TurnState) -> str:
    prompt = go_on(state.prompt)
    if state.magic_flags is None:
        return f'turn.chat.ask("{prompt}")'
    plain_id = re.fullmatch(r"\w[\w.:-]*", state.chat_id or "")
    chat = f"--chat {state.chat_id}" if plain_id else ""
    return " ".join(filter(None, ["%niuchat", state.magic_flags, chat, prompt]))


def _so_far(found: Effects) -> str:
    remarks = []
    for certain, verb in ((True, "already ran"), (False, "may have run")):
        names = [_plain(name) for name, ran in found.items() if ran == certain]
        if len(names) > MOST_NAMED:
            names[MOST_NAMED:] = [f"and {len(names) - MOST_NAMED} more"]
        if names:
            remarks.append(f"{verb}: {', '.join(names)}")
    return f" ({'; '.join(remarks)})" if remarks else ""


def _plain(name: str) -> str:
    return re.sub(r"[^\w./-]", "?", name[:60]) or "a tool"
