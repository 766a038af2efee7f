"""Runs one piece of an agent's code in its chat's names, and says what happened."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any
from uuid import uuid4

from ..core.calls.code import SETTINGS, CodeRun, Output, Statement
from ..core.secrets import scrubbed
from ..core.turn.request import Attachment, ToolResult
from ..data import frames, variables
from ..data.functions import Reach
from ..data.values import ValueWriter
from . import capture, copies, figures, settings, statements
from .analysis import Analysis
from .statements import Parsed

MOST_PICTURES = 8  # that go to the agent
LONGEST_SHOWN = 20_000  # characters of one text that the user is shown
_TOLD_INSTEAD = {
    "chart": "[An interactive output was shown to the user. You cannot see it.]",
    "unshown": "[An interactive output could not be shown. Use matplotlib.]",
}


class Running:
    """One call of the python tool. `written` gives a value as the agent reads it."""

    def __init__(
        self,
        analysis: Analysis,
        users: Mapping[str, Any],
        shell: Any,
        budget: int,
        written: Callable[[str, Any], ToolResult],
        shows_charts: bool,
    ) -> None:
        self._analysis = analysis
        self._users = users
        self._shell = shell
        self._budget = budget
        self._written = written
        self._capture = capture.Capture(shows_charts)
        self._statements: list[Statement] = []
        self._told: dict[int, ToolResult] = {}  # by the id of an output, in place of its text
        self._has_figures = False

    def run(self, code: str) -> ToolResult:
        """Run the code. The result has its record, unless none of it could run."""
        try:
            parsed = statements.parse(code, self._shell)
        except (SyntaxError, ValueError, RecursionError) as error:
            return ToolResult(_traceback(error), failed=True, did_not_run=True)
        analysis = self._analysis
        named = {word for each in parsed for word in each.words}
        if refusal := self._refusal(code, named):
            return ToolResult(refusal, failed=True, did_not_run=True)
        starts_anew = analysis.has_lost_its_names
        workspace = self._workspace = analysis.workspace()
        if analysis.runs and not analysis.this_turn:
            workspace.save()
        workspace.lend(self._users, named)
        own_before = set(workspace.state.own)
        read = variables.read_by(code, workspace.names)
        also_the_users = workspace.reached_from(read) & self._users.keys()
        taken_back, renewed = workspace.take_note_of(also_the_users)
        notes = [
            f"Note: the user has set {name} since your code did, and it is theirs now."
            for name in taken_back
        ]
        notes += [
            f"Note: {name} is what your earlier code made of it, and not the user's {name}."
            for name in sorted(also_the_users & own_before)
        ]
        try:
            with (
                settings.of_the_chat(workspace.state.settings),
                capture.capturing(self._capture, self._shell),
            ):
                self._run_and_draw(parsed)
        finally:  # an interrupt leaves what has run so far
            record = self._record(code, also_the_users - own_before)
            record = replace(
                record,
                starts_anew=starts_anew,
                taken_back=tuple(taken_back),
                renewed=tuple(renewed),
                read_as_the_users=self._read_as_the_users(record),
            )
            analysis.add(record, workspace)
        notes += [
            f"Note: you changed your own copy of {name}. The user's {name} is as it was."
            for name in record.changed
            if name not in own_before
        ]
        notes += [
            f"Note: the user's own functions read the user's {name}, and not your {name}."
            for name in record.read_as_the_users
        ]
        return self._result(record, notes)

    def _read_as_the_users(self, record: CodeRun) -> tuple[str, ...]:
        """Return the names that the chat has changed, which the user's functions read."""
        reach = Reach()
        for name in record.shared:
            reach.add_name(name, partial(self._users.get, name))
        changed = self._workspace.state.own & self._users.keys()
        return tuple(sorted(changed & (reach.variables.keys() - set(record.shared))))

    def _refusal(self, code: str, named: set[str]) -> str:
        """Return why the code must not run, if it would take the user's value for a lost one."""
        analysis = self._analysis
        at_risk = analysis.lost_names() & named
        if analysis.knows_of_a_loss:
            earlier = (each for run in analysis.runs for each in run.statements)
            made_again = (each.writes for each in earlier if each.source.strip() in code)
            at_risk &= variables.read_by(code, self._users)
            at_risk = at_risk.difference(*made_again)
        if not at_risk:
            return ""
        analysis.refused_for |= at_risk
        return (
            f"This code was not run. It uses {', '.join(sorted(at_risk))}, which your earlier code "
            "made or changed, and that is lost. The user's variables are as they were before it. "
            "Make it again first."
        )

    def _run_and_draw(self, parsed: list[Parsed]) -> None:
        earlier = figures.open_numbers()
        failure = None
        try:
            for statement in parsed:
                self._run_statement(statement)
        except (Exception, SystemExit) as error:
            failure = Output("error", _traceback(error))
        finally:
            opened = figures.close_those_after(earlier)
        self._has_figures = bool(opened)
        for figure in opened:
            self._draw(figure)
        if failure:
            self._capture.add(failure)

    def _run_statement(self, statement: Parsed) -> None:
        workspace = self._workspace
        before, settings_before = dict(workspace.names), settings.now()
        reads = workspace.reached_from(statement.words)
        source, is_shown = "", False
        try:
            value = statement.run(workspace.names, self._shell)
            source = statement.source
            is_shown = statement.has_a_value and self._show(value)
        finally:
            writes = workspace.note_changes(before, reads)
            is_seeding = not reads.isdisjoint(settings.UNSEEN_SEEDS)
            if is_seeding or settings.differences(settings_before, settings.now()):
                writes.add(SETTINGS)
            if source:
                writes |= statement.names_changed_in_place & workspace.state.values.keys()
            elif writes:
                source = statement.as_failed()
            known = reads & (before.keys() | writes | workspace.names.keys())
            if source:
                calls_own_code = not reads.isdisjoint(workspace.state.mentions.keys() - writes)
                names = tuple(sorted(known)), tuple(sorted(writes))
                self._statements.append(Statement(source, *names, is_shown, calls_own_code))

    def _show(self, value: Any) -> bool:
        """Show the last line's value as a cell does. Return whether there was anything to show."""
        if figures.is_of_a_plot(value):
            if figure := figures.outside_pyplot(value):
                self._draw(figure)
            return bool(figure)
        if value is None:
            return False
        formatter = self._shell.display_formatter if self._shell else _own_formatter()
        data, metadata = formatter.format(value)
        if data and self._shell:
            self._shell.display_pub.publish(data, metadata)
        elif data:
            self._capture.display(data)
        is_plain = frames.library_of(value) or isinstance(value, str | list | dict | tuple)
        if data and is_plain and not self._capture.left_out:
            told = self._written("the last value", value)
            self._told |= {} if told.is_unwritten else {id(self._capture.outputs[-1]): told}
        return True

    def _draw(self, figure: Any) -> None:
        try:
            self._capture.display({"image/png": figures.as_png(figure)})
        except Exception as error:  # a figure that cannot be drawn must not lose the rest
            self._capture.add(Output("text", f"A figure could not be drawn: {error}"))

    def _record(self, code: str, borrowed: set[str]) -> CodeRun:
        names = self._workspace.names
        own = self._workspace.state.own
        written = dict.fromkeys(n for each in self._statements for n in each.writes if n in own)
        of_data = [name for name in written if not inspect.ismodule(names.get(name))]
        shown, dropped = ValueWriter(LONGEST_SHOWN), self._capture.dropped
        return CodeRun(
            str(uuid4()),
            code,
            tuple(self._statements),
            tuple(
                replace(each, text=shown.clip_middle("", each.text, dropped.get(id(each), 0)))
                for each in self._capture.outputs
            ),
            made=tuple(n for n in of_data if n in names and n not in self._users),
            changed=tuple(name for name in of_data if name in self._users),
            borrowed={name: _import_of(name, self._users[name]) for name in sorted(borrowed)},
            shared=tuple(
                name for name in sorted(borrowed) if not copies.is_data(self._users[name])
            ),
            has_figures=self._has_figures,
        ).masked(scrubbed)

    def _result(self, record: CodeRun, notes: list[str]) -> ToolResult:
        writer = ValueWriter(self._budget)
        parts: list[str] = []
        pictures: list[Attachment] = []
        shortened: dict[str, str] = {}
        printed: list[str] = []
        dropped: list[int] = []

        def end_of_print() -> None:
            parts.append(writer.clip_middle("what was printed", "\n".join(printed), sum(dropped)))
            printed.clear()
            dropped.clear()

        for output in self._capture.outputs:
            if told := self._told.get(id(output)):
                end_of_print()
                parts.append(told.text)
                shortened |= told.shortened
            elif output.kind == "error":
                end_of_print()
                parts.append(writer.clip_start("the traceback", output.text))
            elif output.kind == "picture":
                printed.append(_attach(output, pictures))
            else:
                printed.append(_TOLD_INSTEAD.get(output.kind, output.text))
                dropped.append(self._capture.dropped.get(id(output), 0))
        end_of_print()
        if left_out := self._capture.left_out:
            parts.append(f"[{left_out} more outputs were not shown to anyone.]")
        text = "\n".join(filter(None, [*parts, *notes])) or "It ran, and showed nothing."
        failed = any(each.kind == "error" for each in record.outputs)
        return ToolResult(text, failed, shortened | writer.shortened, tuple(pictures), record)


def _attach(picture: Output, pictures: list[Attachment]) -> str:
    """Add the picture to those for the agent if it can go, and return what the agent is told."""
    kind, _, encoded = picture.url.removeprefix("data:").partition(";base64,")
    if "svg" in kind or len(pictures) >= MOST_PICTURES:
        return "[A picture was shown to the user. You cannot see it.]"
    pictures.append(Attachment("figure", kind, encoded))
    return "[A picture was shown to the user. It is attached.]"


def _import_of(name: str, value: Any) -> str:
    """Return the line that gives a module this name, or "" for any other value."""
    if not inspect.ismodule(value):
        return ""
    return f"import {name}" if value.__name__ == name else f"import {value.__name__} as {name}"


@cache
def _own_formatter() -> Any:
    from IPython.core.formatters import DisplayFormatter

    return DisplayFormatter()


def _traceback(error: BaseException) -> str:
    """Format the error's traceback, starting at the agent's own code."""
    below = error.__traceback__
    while below and below.tb_frame.f_code.co_filename != statements.FILE:
        below = below.tb_next
    return "".join(traceback.format_exception(type(error), error, below)).rstrip()
