"""The commands of %niu that are about the journal, and about finding a chat again."""

from pathlib import Path
from typing import TYPE_CHECKING

from ...core.errors import UsageError
from ...core.text import counted, one_line, visible
from ...core.turn.request import REPAIR_MARK
from ...engine.connection import open_connections
from ...frontends import ipython
from ...frontends.jupyter import screen
from ...view.words import wording
from ..flags import Flags
from ..session import Session

if TYPE_CHECKING:
    from ...journal.opened import OpenJournal

CHATS_LISTED = 40


def journal(session: Session, flags: Flags, file: str) -> None:
    """Run `%niu journal`: record turns in `file` or, with no file, describe the journal in use."""
    if file:
        from ...engine.journaling.notebook_pass import pass_through
        from ...journal.opened import open_journal

        if "." not in Path(file).name:  # such as "off", or a mistyped command
            raise UsageError("Give the journal's file a suffix: %niu journal report.niu.jsonl")
        named = open_journal(Path(file))
        session.settings.journal = named
        with named.lock:
            pass_through(named).start_from_the_top()
        screen.prepare_to_read_the_page()
        is_a_test_run = ipython.kernel() and not screen.has_person()
        if not named.file.path.exists() and not is_a_test_run:
            print(
                visible(
                    f"{wording.VARIES} {file} does not exist yet, so this starts a new journal."
                )
            )
    elif session.settings.journal:
        print("\n".join(map(visible, _contents(session.settings.journal))))
    else:
        print("No journal is in use. Start one with: %niu journal report.niu.jsonl")


def chats(session: Session, flags: Flags, _: str) -> None:
    """Run `%niu chats`: list the chats of the journal and this kernel, with their first prompts."""
    found: dict[str, dict[str, str]] = {}
    for turns in session.settings.journal.chats() if session.settings.journal else ():
        first = turns[0]
        server = first.server.address
        prompt = first.request.prompt
        found[first.chat] = {"id": first.chat, "server": server, "prompt": prompt[:200]}
    for connection in open_connections():
        server = "sandbox" if connection.profile.sandbox else connection.profile.title
        for chat_id, prompt in connection.first_prompts.copy().items():
            found.setdefault(chat_id, {"id": chat_id, "server": server, "prompt": prompt})
    session.bind(flags, rows := list(found.values()))
    if (earlier := len(rows) - CHATS_LISTED) > 0:
        print(f"… {earlier:,} earlier ones; %niu chats -o NAME gives them all.")
    for row in rows[-CHATS_LISTED:]:
        words = (row["id"], row["server"], row["prompt"])
        print(visible("  ".join(one_line(each, 80) for each in words)))
    if not rows:
        print("There is no chat yet.")


def _contents(opened_journal: "OpenJournal") -> list[str]:
    from ...engine.journaling.notebook_pass import pass_through

    known = pass_through(opened_journal)
    with opened_journal.lock:
        entries = opened_journal.read()
        # A repair is part of its turn, as a batch counts it.
        sent = [e for e in entries.in_order if e.sent and REPAIR_MARK not in e.key]
        current = list(filter(entries.counts, sent))
        used = set(known.used())
        unused = sum(entry.id not in used for entry in current)
        chat_count = len(opened_journal.chats())
    held = [f"{counted(len(current), 'turn')} in {counted(chat_count, 'chat')}"]
    if unfinished := sum(not entry.ended for entry in current):
        held.append(f"{unfinished:,} unfinished")
    if len(sent) > len(current):
        held.append(f"and {len(sent) - len(current):,} superseded")
    servers = dict.fromkeys(one_line(entry.server.address, 80) for entry in current)
    path = opened_journal.file.path
    recorded = sum(entry.id in known.played for entry in sent)
    if path.is_relative_to(Path.cwd()):  # the output may be shared
        path = path.relative_to(Path.cwd())
    return [
        f"file         {path}",
        f"holds        {', '.join(held)}",
        f"from         {', '.join(servers) or 'no server yet'}",
        f"this kernel  {recorded:,} recorded, {known.asked:,} asked, {unused:,} not used",
    ]
