"""Compares the chain that a turn would follow with what the page shows above it."""

from itertools import pairwise

from ...core.errors import UsageError
from ...core.text import one_line
from ...core.turn import go_on
from ...core.turn.events import Notice
from ..store.entries import Entries, Entry
from .values import CellAbove

PROMPT_SHOWN = 60


def differences(entries: Entries, cells: tuple[CellAbove, ...]) -> list[Notice]:
    """Return a notice for each way in which the agent's view differs from the page.

    `cells` are those above the turn, from the top. Raises UsageError if one of them shows an
    answer that rests on a turn which the page now shows differently.
    """
    start = max((at for at, cell in enumerate(cells) if cell.starts_a_chat), default=0)
    chat = cells[start:]
    found: dict[str, str] = {}
    for cell in chat:
        if cell.lacks_its_turn or cell.is_edited:
            found.setdefault("not_run" if cell.lacks_its_turn else "edited_above", cell.words)
    for upper, lower in pairwise([None, *(cell for cell in chat if cell.last)]):
        if lower and not lower.starts_a_chat and (code := _gap(entries, cells, upper, lower)):
            found.setdefault(*code)
    return [
        Notice(f"page {code}", code, {"prompt": one_line(words, PROMPT_SHOWN)})
        for code, words in found.items()
    ]


def _gap(
    entries: Entries, cells: tuple[CellAbove, ...], upper: CellAbove | None, lower: CellAbove
) -> tuple[str, str] | None:
    """Return a code and a prompt if the lower cell's turn did not follow the upper cell's."""
    chain = list(entries.upwards(entries.by_id.get(lower.last)))
    own = [entry for entry in chain if entry.id in lower.turns]
    # A cell of Python shows no turn, so after a restart only its entry says that it had one.
    unknown = {cell.id for cell in cells if cell.is_unknown}
    seen = [entry for entry in chain[len(own) :] if entry.cell not in unknown]
    followed = seen[0] if seen else None
    expected = entries.by_id.get(upper.last) if upper else None
    if not own or followed is expected or (upper and not expected) or _goes_on(own[-1]):
        return None
    if followed and not any(followed.id in cell.turns for cell in cells):
        if expected and expected not in seen:
            raise UsageError(
                f"Nothing was sent, because a cell above is out of date: "
                f"{one_line(own[-1].request.prompt, PROMPT_SHOWN)!r}. Its answer followed a turn "
                "that has changed since. Select that cell, and Run Selected Cell and All Below."
            )
        return "rests_on_deleted", followed.request.prompt
    return ("not_seen", expected.request.prompt) if expected else None


def _goes_on(entry: Entry) -> bool:
    """Say whether it is our "Go on", which follows the turn that it names, wherever that stands."""
    return go_on.is_one(entry.request.prompt)
