"""The HTML of steps: a tree that folds to one line, with one row for each call."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ...core.calls.steps import Step, ToolCall
from ...core.text import as_text, one_line, visible
from .. import asked
from ..language import say
from ..markup import fold, inert, literal, table, tag
from ..words import wording

# LangChain and LangGraph report these between an agent's real steps.
_INNER = re.compile(r"\w+\.(before|after)_(model|agent)|model|tools|agent|__start__")
LONGEST_SUMMARY = 90


class StepRow(NamedTuple):
    """One line of the tree, and what it opens to, if anything."""

    line: str
    body: str = ""

    @property
    def html(self) -> str:
        return fold(self.line, self.body) if self.body else tag("div", "niu-step", self.line)


def is_shown(step: Step, has_code_runs: bool) -> bool:
    """Say whether a step gets a row. Code that has run shows by itself, with its output."""
    calls = step.tool_calls
    if len(calls) == 1 and calls[0].code is not None:
        return not (has_code_runs and step.finished and not step.refused)
    is_bare = not (calls or step.text) and step.status not in ("failed", "error")
    return not (is_bare and _INNER.fullmatch(step.label.rpartition(" / ")[2]))


def tree(steps: Sequence[Step], turn_ended: bool) -> str:
    """Return the steps folded to one line, or "" if there are none."""
    html = "".join(row.html for step in steps for row in rows(step, turn_ended))
    return html and fold(summary(steps), html, "niu-steps")


def summary(steps: Sequence[Step]) -> str:
    """Return the one line for these steps: how many, and which. A failure shows there too."""
    names = dict.fromkeys(_name(step) for step in steps[:LONGEST_SUMMARY])
    line = literal(f"{wording.steps(len(steps))}: {one_line(', '.join(names), LONGEST_SUMMARY)}")
    if failed := sum(step.status in ("failed", "error") for step in steps):
        said = say("{count:,} failed", "{count:,} failed", count=failed)
        line += " · " + tag("span", "niu-bad", f"✗ {said}")
    return line


def rows(step: Step, turn_ended: bool, most_calls: int | None = None) -> list[StepRow]:
    """Return a step's rows: one, or one for itself and one for each of several calls."""
    mark, style, _ = wording.step_state(step, turn_ended)
    head = tag("span", f"niu-mark niu-{style}", mark)
    said = wording.step_remarks(step, turn_ended)
    remarks = tag("small", "niu-dim", literal(said and f"· {said}"))
    thought = reasoning(step.text) if step.text else ""
    calls = step.tool_calls
    if len(calls) == 1:
        words = literal(_own_label(step))
        return [StepRow(f"{head} {words} {_line(calls[0])} {remarks}", thought + _body(calls[0]))]
    own = [StepRow(f"{head} {literal(wording.step_label(step))} {remarks}", thought)]
    own += [StepRow(f"&emsp; {_line(call)}", _body(call)) for call in calls[:most_calls]]
    if most_calls is not None and (more := len(calls) - most_calls) > 0:
        own.append(StepRow(tag("span", "niu-dim", say("… and {count:,} more", count=more))))
    return own


def reasoning(text: str) -> str:
    """Return a model's reasoning as dimmed text, with its line breaks kept and no Markdown."""
    return f'<div class="niu-thought" style="white-space:pre-wrap">{inert(text)}</div>'


def _own_label(step: Step) -> str:
    """Return the label of a step with one call, without what only repeats the tool's name."""
    return (step.label or step.key).removesuffix(f"Calling {step.tool_calls[0].name}")


def _name(step: Step) -> str:
    if len(step.tool_calls) != 1:
        return wording.step_label(step)
    label = _own_label(step)
    return label + step.tool_calls[0].name if not label or label.endswith(" / ") else label


def _line(call: ToolCall) -> str:
    said = wording.preview(call.input) if call.code is None else one_line(call.code, 70)
    if call.result is not None:
        said += f" → {one_line(as_text(call.result), 40)}"
    return f"<code>{escape(visible(call.name))}</code> {tag('span', 'niu-dim', literal(said))}"


def _body(call: ToolCall) -> str:
    given = wording.value_rows(call.input) if call.code is None else []
    server = [(say("server"), call.server)] if call.server else []
    result = [] if call.result is None else [(say("result"), as_text(call.result, indent=2))]
    traceback = [(say("traceback"), call.traceback)] if call.traceback else []
    values = table([*given, *result, *traceback, *server])
    return (values if call.code is None else asked.code(call.code) + values) or say("no input")
