"""Hands an agent's code over to the user: `%niu keep`, `--code`, and the hint on a NameError."""

from collections.abc import Sequence

from ...api.handles import messages_of
from ...api.options.destination import running_cell
from ...api.turn import Turn
from ...code import keeping
from ...core.answers.code import cell_code_in
from ...core.calls.code import CodeRun
from ...core.errors import UsageError, suggest
from ...core.secrets import quoted
from ...core.text import counted, one_line, printable
from ...view.words import wording
from ..flags import Flags
from ..session import Session


def keep(session: Session, flags: Flags, wanted: str) -> None:
    """Run `%niu keep`: replace its cell with the chat's code, or what leads to these names."""
    chat = session.chat(flags)  # under a journal, that of the cell above
    chat = chat if chat.id and session.settings.journal else session.existing_chat(flags)
    runs: Sequence[CodeRun] = [run for message in messages_of(chat) for run in message.code]
    if not any(run.statements for run in runs):
        raise UsageError("No code has run in this chat. Ask with --python, or use --code.")
    if names := wanted.replace(",", " ").split():
        made = list(dict.fromkeys(name for run in runs for name in (*run.made, *run.changed)))
        for name in names:
            if name not in made:
                raise UsageError(f"The chat's code made no {quoted(name)}. {suggest(name, made)}")
        runs = keeping.leading_to(runs, names)
    session.shell.set_next_input(keeping.as_one_cell(runs), replace=True)
    written = {name for run in runs for each in run.statements for name in each.writes}
    if changed := sorted({n for run in runs for n in run.changed if n in run.borrowed} & written):
        print(
            printable(f"This code changes your {', '.join(changed)}. ")
            + "If you have kept it before, delete that cell, and run the cells above again."
        )


def add_code_cell(session: Session, turn: Turn, runs: Sequence[CodeRun]) -> None:
    """Put the code that the agent ran, or else the code in its answer, in a new cell."""
    code, left_out = (keeping.as_one_cell(runs), []) if runs else cell_code_in(turn.text)
    if not code:
        print(f"The answer holds no {'Python' if left_out else 'code'}, so no cell was added.")
    elif _was_added(session, turn, code := printable(code)):
        print(f"{wording.VARIES} No cell was added, since this code has been handed over before.")
    else:
        # A notebook adds only one new cell per cell run, so keep earlier answers' code in it.
        shell = session.shell
        payloads = shell.payload_manager.read_payload()
        earlier = [p["text"] for p in payloads if p.get("source") == "set_next_input"]
        at_the_prompt = getattr(shell, "rl_next_input", None)  # only a terminal has it
        cell = "\n\n".join(filter(None, [*earlier, at_the_prompt, code]))
        shell.set_next_input(cell, replace=False)
    if left_out:
        languages = printable(one_line(", ".join(dict.fromkeys(left_out)), 80))
        print(f"Left out: {counted(len(left_out), 'block')} ({languages}).")


def _was_added(session: Session, turn: Turn, code: str) -> bool:
    """Say whether an earlier run of this cell has added the code, which may be edited by now."""
    cell = running_cell() if session.settings.journal else None
    here = next((each for each in cell.page or () if each.id == cell.id), None) if cell else None
    if here:
        shared = set(filter(None, code.splitlines())) & set(here.source_below.splitlines())
        return code in here.source_below or (turn.recorded and bool(shared))
    added = session.running_cell_id, code
    is_known = added in session.code_added
    session.code_added |= {added} if session.running_cell_id else set()
    return is_known or turn.recorded
