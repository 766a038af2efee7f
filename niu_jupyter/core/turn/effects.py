"""What a turn has done so far, and whether asking again could do that twice."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace

from ..calls.actions import TOOL
from ..calls.steps import Step, ToolCall
from .events import Effects
from .state import Asking, TurnState


def of_steps(steps: Iterable[Step], unapproved: Iterable[str | None] = ()) -> Effects:
    """Return the tools that these steps ran or may have run, and whether each certainly did.

    Refused steps are left out. So are the calls whose ids are in `unapproved`, unless their step
    succeeded.
    """
    found: Effects = {}
    held_back = set(unapproved) - {None}
    for step in steps:
        for call in () if step.refused else step.tool_calls:
            if step.succeeded or call.id not in held_back:
                found[call.name] = found.get(call.name, False) or step.succeeded
    return found


def of_turn(state: TurnState) -> Effects:
    """Return the tools that ran or may have run, in this turn and in earlier attempts at it.

    Those that are read-only are left out.
    """
    approved = [tool for made in state.decisions if made.reply.yes for tool in made.ask.tools]
    asked = {tool.id for ask in state.asks for tool in ask.tools}
    found = of_steps(state.steps.rows, asked - {tool.id for tool in approved})
    for tool in approved:
        found.setdefault(tool.name, False)
    for name, ran in state.earlier_effects.items():
        found[name] = found.get(name, False) or ran
    return {name: ran for name, ran in found.items() if not _is_read_only(state, name)}


def _is_read_only(state: TurnState, name: str) -> bool:
    """Return whether the user has marked that tool so, on each server that has one."""
    marked = state.opened.read_only
    named = [each for each, _, _ in calls(state) if each.name == name] if marked else []
    return name in marked or (bool(named) and all(each.is_among(marked) for each in named))


def may_have_run(state: TurnState) -> bool:
    """Return whether this turn, or the turn that it replays, may have reached the server."""
    original = state.opened.original
    return state.sent or bool(original and original.sent)


def safe_to_retry(state: TurnState) -> bool:
    """Return whether the turn can be asked again with no risk of repeating an effect.

    This is the only rule for retries that the user has not forced.
    """
    if state.error and state.error.code == "key_reused":
        return False
    if state.opened.has_no_effects:
        return True
    if of_turn(state) or state.has_unseen_effects:
        return False
    # An agent that asks before it acts, and has confirmed a stop, did only what its steps show.
    asks = state.askings.values()
    has_no_leave = all(each.ask.kind == TOOL and not each.reply for each in asks)
    asks_first = bool(asks) or "approvals" in state.opened.features
    if state.status == "cancelled" and state.ended_by_server and asks_first and has_no_leave:
        return True
    return not may_have_run(state) or bool(state.error and state.error.retryable)


def never_left(state: TurnState) -> bool:
    """Return whether a batch's brake or a stop ended the turn before anything was sent."""
    held_back = state.error.code == "not_sent" if state.error else state.status == "cancelled"
    return held_back and not may_have_run(state)


def deferred_asks(state: TurnState) -> list[Asking]:
    """Return the asks that a deferred turn ended on. None was acted on, even if it was decided."""
    if state.status != "deferred":
        return []
    steps = state.steps.rows
    waiting = {call.id for step in steps if step.status == "waiting" for call in step.tool_calls}
    return [
        asking
        for asking in state.askings.values()
        if not asking.reply or any(call.id in waiting for call in asking.ask.tools)
    ]


def outcome(state: TurnState) -> str:
    """Return the turn's status as a batch counts it, which adds "not_sent"."""
    return "not_sent" if never_left(state) else state.status


def calls(state: TurnState) -> list[tuple[ToolCall, bool | None, str | None]]:
    """Return (call, whether it ran, the key of its ask) for each of the turn's tool calls.

    Whether it ran is None if that is unknown. The key is None if the call had no ask.
    """
    asked = [(call, each) for each in list(state.askings.values()) for call in _as_decided(each)]
    waiting: dict[str, deque[tuple[ToolCall, Asking]]] = defaultdict(deque)
    for call, asking in asked:
        waiting[call.id or call.digest].append((call, asking))
    found: list[tuple[ToolCall, Step | None, Asking | None]] = []
    for step in list(state.steps.rows):
        for call in step.tool_calls:
            if same := waiting.get(call.id or "") or waiting.get(call.digest):
                shown, asking = same.popleft()
                found.append((replace(call, input=shown.input), step, asking))
            else:
                found.append((call, step, None))
    found += [(call, None, asking) for left in waiting.values() for call, asking in left]
    return [(call, _ran(state, step, a), a.ask.key if a else None) for call, step, a in found]


def _as_decided(asking: Asking) -> tuple[ToolCall, ...]:
    return (asking.reply and asking.ask.approved_by(asking.reply)) or asking.ask.tools


def _ran(state: TurnState, step: Step | None, asking: Asking | None) -> bool | None:
    """Return whether a call ran, judging by its step and its ask, or None if that is unknown."""
    rejected = bool(asking and asking.stage == "decided" and asking.reply and not asking.reply.yes)
    if step and step.succeeded:
        return None if rejected else True  # a step may complete without a call that was rejected
    is_deferred = state.status == "deferred" and step and step.status == "waiting"
    if rejected or is_deferred or (step and step.refused):
        return False
    never_answered = asking is not None and asking.reply is None
    if never_answered and state.ended_by_server and state.status != "completed":
        return False
    return None
