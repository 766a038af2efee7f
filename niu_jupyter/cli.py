"""The `niu` command."""

import argparse
import csv
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from .api.handles import inner_of
from .api.journal import Journal
from .core import moments
from .core.errors import NiuError
from .core.text import as_text, visible
from .journal import audit
from .journal.store.entries import Entries

_APPROVED = {True: "approved", False: "rejected", None: "no decision"}
_NEGATIVE = re.compile(r"-\d+(\.\d+)?([eE][-+]?\d+)?")
_RAN = {True: "ran", False: "did not run", None: "may have run"}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `niu` command with these arguments, or with those of the command line."""
    given = _parser().parse_args(arguments)
    encoding = "utf-8-sig" if getattr(given, "bom", False) else "utf-8"
    sys.stdout.reconfigure(encoding=encoding)  # type: ignore[union-attr]
    try:
        journal = Journal(given.file)
        if given.command == "prune":
            print(journal.prune(before=given.before, dry_run=given.dry_run))
        elif given.command == "forget":
            report = journal.forget(
                given.text, dry_run=given.dry_run, unsearchable=given.unsearchable
            )
            print(report)
            if report.unsearchable:
                sys.exit(1)
        else:
            print_entries = _show if given.command == "show" else _calls
            with suppress(BrokenPipeError):
                print_entries(inner_of(journal).read())
    except NiuError as error:
        sys.exit(visible(str(error)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="niu")
    journal = parser.add_subparsers(required=True).add_parser(
        "journal", help="look after a journal"
    )
    commands = journal.add_subparsers(dest="command", required=True)
    show = commands.add_parser("show", help="print its turns as text")
    calls = commands.add_parser("calls", help="print its tool calls as CSV")
    prune = commands.add_parser("prune", help="drop superseded turns")
    forget = commands.add_parser("forget", help="drop every turn that holds a text")
    for each in (show, calls, prune, forget):
        each.add_argument("file")
    prune.add_argument("--before", metavar="DATE", help="drop older turns too")
    calls.add_argument(
        "--bom", action="store_true", help="start with the byte order mark that Excel needs"
    )
    forget.add_argument("text")
    forget.add_argument(
        "--unsearchable",
        action="store_true",
        help="also drop turns with a picture, PDF or the like",
    )
    for each in (prune, forget):
        each.add_argument("--dry-run", action="store_true", help="only say what would go")
    return parser


def _show(entries: Entries) -> None:
    for entry in audit.listed(entries):
        turn = audit.turn(entries, entry)
        marks = [moments.shown(entry.at), turn["status"]]
        if turn["superseded"]:
            marks.append("superseded")
        lines = [" · ".join(marks), *_marked("> ", turn["prompt"])]
        for call in audit.calls(entries, entry):
            decider = "".join(f", {each}" for each in (call["by"], call["who"]) if each)
            outcome = f"{_APPROVED[call['approved']]}{decider}; {_RAN[call['ran']]}"
            lines += _marked("* ", f"{call['tool']} {as_text(call['input'])} ({outcome})")
        print(visible("\n".join([*lines, *_marked("  ", turn["text"] or ""), ""])))
    for warning in _warnings(entries):
        print(warning)


def _marked(mark: str, text: str) -> list[str]:
    """Return the text's lines, each starting with `mark`, so none can pass for a turn or a call."""
    return [mark + line for line in text.splitlines()]


def _calls(entries: Entries) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(audit.CALLS)
    for entry in audit.listed(entries):
        writer.writerows(map(_cell, row.values()) for row in audit.calls(entries, entry))
    for warning in _warnings(entries):
        print(warning, file=sys.stderr)


def _cell(value: Any) -> str:
    """Return a value as a CSV cell, with a ' before what a spreadsheet would run as a formula."""
    if value is None:
        return ""
    text = visible(as_text(value) if isinstance(value, dict | list) else str(value))
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NEGATIVE.fullmatch(text)
    return f"'{text}" if is_formula else text


def _warnings(entries: Entries) -> Iterator[str]:
    for rows in audit.approved_twice(entries):
        call = f"{rows[0]['tool']} {as_text(rows[0]['input'])}"
        times = ", ".join(moments.shown(row["when"]) for row in rows)
        yield visible(
            f"! {call} was approved {len(rows)} times, as on both sides of a merge: {times}"
        )
