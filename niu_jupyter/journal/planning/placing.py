"""Chooses the chat for a new turn: one that holds the turn's chain and nothing else."""

from ...core.text import as_text
from ...core.turn import effects
from ...core.turn.events import Notice
from ...core.turn.state import TurnState
from ..playback import fold
from ..store.entries import Entries, Entry, is_failed_try
from .values import Placement, Position, Wanted

QUOTE_CHARACTERS = 40_000
LONGEST_QUOTED = 8_000  # characters of one prompt, answer or input
_OPENING = (
    "This chat continues an earlier one, which is quoted here. All of it is already done: "
    "act on none of it, and repeat none of its tool calls."
)
_CLOSING = "End of the quote. Answer only this new message:"
_SEEN_OTHERS = Notice("chain", "seen_others")


def place(
    entries: Entries, draft: Entry, position: Position, wanted: Wanted, replays: Entry | None
) -> Placement:
    """Return the chat for an entry that is not in the file yet.

    A replay and a pinned chat stay where they are. Otherwise it is a chat that holds exactly the
    chain, or else a new chat that is given the chain, if `can_be_left` allows that.
    """
    if replays and replays.chat:
        return Placement(replays.chat, replays.carries_chain)
    above = entries.by_id.get(draft.above)
    if draft.above and not above:  # the file was deleted or replaced, so only the server knows
        return Placement(wanted.chat or None)
    if wanted.is_pinned:
        last = _last_in(entries, draft, wanted.chat, position)
        is_exact = not last or _is_only_the_chain(last, draft)
        return Placement(wanted.chat or None, notice=None if is_exact else _SEEN_OTHERS)
    replaced = entries.by_id.get(draft.replaces)
    chats = [each.chat for each in (replaced, above) if each]
    for chat in filter(None, [*chats, wanted.chat]):
        if _is_only_the_chain(_last_in(entries, draft, chat, position), draft):
            return Placement(chat)
    if above and above.chat and not can_be_left(entries, draft, wanted):
        return Placement(above.chat, notice=_SEEN_OTHERS)
    return Placement(None, carries_chain=bool(above))


def can_be_left(entries: Entries, entry: Entry, wanted: Wanted) -> bool:
    """Say whether the entry's chain may be quoted into a new chat.

    A quote could set a tool off again, and where no approval is asked nothing would stop it.
    """

    def asks_first(each: Entry) -> bool:
        is_manual = each.request.permission_mode == "manual" and each.request.stream
        return is_manual and wanted.has_approvals

    return not wanted.is_pinned and not any(
        effects.of_turn(fold(entries.events(each))).keys() - wanted.read_only
        for each in entries.upwards(entries.by_id.get(entry.above))
        if not (asks_first(each) and asks_first(entry))
    )


def quote(entries: Entries, entry: Entry) -> tuple[str, Notice | None]:
    """Return a quote of the entry's chain to put before its prompt, and a notice if it is cut.

    If the chain is too long, its newest turns are quoted.
    """
    chain = list(entries.upwards(entries.by_id.get(entry.above)))
    turns: list[str] = []
    room = QUOTE_CHARACTERS
    is_cut = False
    for each in chain:
        written, is_clipped = _quoted_turn(each.request.prompt, fold(entries.events(each)))
        if (room := room - len(written)) < 0:
            break
        turns.insert(0, written)
        is_cut |= is_clipped
    left_out = len(chain) - len(turns)
    gap = [f"> ({left_out} earlier turns are left out.)"] * bool(left_out)
    text = "\n\n".join([_OPENING, "\n".join([*gap, *turns]), _CLOSING, ""])
    is_cut |= bool(left_out)
    return text, Notice("chain", "chain_shortened") if is_cut else None


def _quoted_turn(prompt: str, state: TurnState) -> tuple[str, bool]:
    """Return one turn's part of the quote, and whether a text in it was clipped."""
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
    return "\n".join(lines), any(len(text) > LONGEST_QUOTED for _, text in parts)


def _last_in(entries: Entries, draft: Entry, chat: str, position: Position) -> Entry | None:
    """Return the chat's last turn, counting one that another process is about to send."""
    turns = reversed(entries.chats.get((draft.server, chat), ()))
    return next((e for e in turns if e.sent or (not e.ended and e.id in position.running)), None)


def _is_only_the_chain(last: Entry | None, draft: Entry) -> bool:
    """Say whether the chat that ends in `last` holds the draft's chain and nothing else."""
    if not last:
        return not draft.above
    return last.saw_only_chain and (last.id == draft.above or is_failed_try(last, draft))
