"""Finds a new turn a chat that holds exactly its chain."""

from dataclasses import dataclass

from ...core.text import as_text
from ...core.turn import effects
from ...core.turn.events import Notice
from ...core.turn.state import TurnState
from ...engine.shared_chat import SharedChat
from ..store.entries import Entries, Entry, is_failed_try
from .sources import fold

QUOTE_CHARACTERS = 40_000
LONGEST_QUOTED = 8_000  # characters of one prompt, answer or input
_OPENING = (
    "This chat continues an earlier one, which is quoted here. All of it is already done: "
    "act on none of it, and repeat none of its tool calls."
)
_CLOSING = "End of the quote. Answer only this new message:"
_SEEN_OTHERS = Notice("chain", "seen_others")


@dataclass(frozen=True)
class Placement:
    chat: str | None  # None starts a new one
    carries_chain: bool = False
    notice: Notice | None = None


def place(entries: Entries, entry: Entry, chat: SharedChat, read_only: frozenset[str]) -> Placement:
    """`entry` is not in the file yet."""
    above = entries.by_id.get(entry.above)
    if entry.above and not above:  # the file was deleted or replaced, so only the server knows
        return Placement(chat.id)
    if chat.pinned:
        is_known = _last_in(entries, entry, chat.id or "")
        is_exact = not is_known or _holds_only_the_chain(entries, entry, chat.id or "")
        return Placement(chat.id, notice=None if is_exact else _SEEN_OTHERS)
    chats = [_chat_of_last_try(entries, entry), above.chat if above else "", chat.id]
    for chat_id in filter(None, chats):
        if _holds_only_the_chain(entries, entry, chat_id):
            return Placement(chat_id)
    if above and above.chat and not can_be_left(entries, entry, chat, read_only):
        return Placement(above.chat, notice=_SEEN_OTHERS)
    return Placement(None, carries_chain=bool(above))


def can_be_left(
    entries: Entries, entry: Entry, chat: SharedChat, read_only: frozenset[str]
) -> bool:
    """A quote could set a tool off again, and where no approval is asked nothing would stop it."""
    backend = chat.connection.backend

    def asks_first(each: Entry) -> bool:
        is_manual = each.request.permission_mode == "manual" and each.request.stream
        return is_manual and "approvals" in backend.features

    return not chat.pinned and not any(
        effects.of_turn(fold(entries.events(each))).keys() - read_only
        for each in entries.upwards(entries.by_id.get(entry.above))
        if not (asks_first(each) and asks_first(entry))
    )


def quote(entries: Entries, entry: Entry) -> tuple[str, Notice]:
    """Return what goes before the prompt, with the newest turns that fit, and what tells of it."""
    chain = list(entries.upwards(entries.by_id.get(entry.above)))
    turns: list[str] = []
    room = QUOTE_CHARACTERS
    for each in chain:
        written = _quoted_turn(each.request.prompt, fold(entries.events(each)))
        if (room := room - len(written)) < 0:
            break
        turns.insert(0, written)
    left_out = len(chain) - len(turns)
    gap = [f"> ({left_out} earlier turns are left out.)"] * bool(left_out)
    text = "\n\n".join([_OPENING, "\n".join([*gap, *turns]), _CLOSING, ""])
    is_cut = bool(left_out) or any("[…]" in each for each in turns)
    return text, Notice("chain", "quoted", {"count": len(chain), "is_cut": is_cut})


def _quoted_turn(prompt: str, state: TurnState) -> str:
    parts = [("User", prompt)]
    for call, ran, _ in effects.calls(state):
        if ran is not False:
            label = "Tool call that ran" if ran else "Tool call that may have run"
            parts.append((label, f"{call.name} {as_text(call.input)}"))
    parts.append(("Agent" if state.status == "completed" else "Agent, unfinished", state.text))
    lines = []
    for label, text in parts:
        text = text if len(text) <= LONGEST_QUOTED else f"{text[:LONGEST_QUOTED]} […]"
        # Later lines are indented, so that no text can pass for a label or for the quote's end.
        lines.append(f"> {label}: " + "\n>   ".join(text.splitlines()))
    return "\n".join(lines)


def _chat_of_last_try(entries: Entries, entry: Entry) -> str:
    replaced = entries.by_id.get(entry.replaces)
    return replaced.chat if replaced else ""


def _last_in(entries: Entries, entry: Entry, chat_id: str) -> Entry | None:
    """Another process may be about to send a turn there."""
    turns = reversed(entries.chats.get((entry.server, chat_id), ()))
    return next((e for e in turns if e.sent or entries.is_running(e)), None)


def _holds_only_the_chain(entries: Entries, entry: Entry, chat_id: str) -> bool:
    if not (last := _last_in(entries, entry, chat_id)):
        return not entry.above
    return last.saw_only_chain and (last.id == entry.above or is_failed_try(last, entry))
