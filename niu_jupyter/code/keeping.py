"""Turns a chat's runs into code that gives the same values and charts with no model."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..core.calls.code import SETTINGS, CodeRun, Statement
from ..core.text import printable

_SHOW_FIGURES = "import matplotlib.pyplot as plt\nplt.show()"


def as_one_cell(runs: Sequence[CodeRun]) -> str:
    """Return the runs' code as one cell, in which each still shows its own value and figures."""
    last = len(runs) - 1
    pieces = [piece(runs, at, goes_on=at < last) for at in range(len(runs))]
    return "\n\n".join(filter(None, [opening(runs, imports=False), *pieces]))


def piece(runs: Sequence[CodeRun], at: int, goes_on: bool) -> str:
    """Return one run's code. With `goes_on`, more code follows in the same cell or script."""
    run = runs[at]
    lines = [_displayed(each) if goes_on else each.source for each in run.statements]
    resets = _reset_before(runs, at)
    lines[:0] = [f"{name} = {_copy_of(f'_as_given[{name!r}]', name, runs)}" for name in resets]
    if goes_on and run.has_figures:
        lines.append(_SHOW_FIGURES)
    return printable("\n".join(lines)).strip("\n")


def opening(runs: Sequence[CodeRun], imports: bool = True) -> str:
    """Return what must run first. With `imports`, also what the user's notebook gave it."""
    borrowed = {name: line for run in runs for name, line in run.borrowed.items()}
    lines = sorted(filter(None, borrowed.values())) if imports else []
    if imports and (needed := [name for name, line in borrowed.items() if not line]):
        lines.append(f"# Make these here, as your notebook does: {', '.join(needed)}")
    if renewed := sorted({name for run in runs for name in run.renewed if _is_read(name, runs)}):
        lines.append(
            f"# You changed {', '.join(renewed)} during the chat. Here all steps get one value,\n"
            "# so some results may differ from the chat's."
        )
    if split := sorted({n for run in runs for n in run.read_as_the_users if _is_read(n, runs)}):
        lines.append(
            f"# In the chat, your own functions read your {', '.join(split)}. Here they read what\n"
            "# this code makes of it, so some results may differ from the chat's."
        )
    if names := sorted({name for at in range(len(runs)) for name in _reset_before(runs, at)}):
        lines += [
            "# The chat began again from these, after a restart or after you had changed them.",
            "from copy import deepcopy",
            f"_as_given = dict({', '.join(f'{n}={_copy_of(n, n, runs)}' for n in names)})",
        ]
    return printable("\n".join(lines))


def leading_to(runs: Sequence[CodeRun], names: Collection[str]) -> list[CodeRun]:
    """Return the runs with only the statements on which these names' values depend."""
    needed = set(names)
    sliced: list[CodeRun] = []
    for at, run in reversed(list(enumerate(runs))):
        kept: list[Statement] = []
        for statement in reversed(run.statements):
            if not needed.isdisjoint(statement.writes):
                kept.insert(0, replace(statement, is_shown=False))
                needed -= _replaced_by(statement)
                needed |= (set(statement.reads) - _replaced_by(statement)) | {SETTINGS}
        sliced.insert(0, replace(run, statements=tuple(kept), has_figures=False))
        needed -= _the_users_again(runs, at)
    return sliced


def _is_read(name: str, runs: Sequence[CodeRun]) -> bool:
    return any(name in each.reads for run in runs for each in run.statements)


def _the_users_again(runs: Sequence[CodeRun], at: int) -> set[str]:
    """Return the names that earlier runs had changed, and that this run got from the user."""
    lost = (name for run in runs[:at] for name in run.changed if runs[at].starts_anew)
    return {*runs[at].taken_back, *lost}


def _reset_before(runs: Sequence[CodeRun], at: int) -> list[str]:
    """Return the names that kept code has to put back before this run."""
    if not (names := _the_users_again(runs, at)):
        return []
    written = (name for run in runs[:at] for each in run.statements for name in each.writes)
    return sorted(names.intersection(written, (n for run in runs[at:] for n in run.borrowed)))


def _copy_of(source: str, name: str, runs: Sequence[CodeRun]) -> str:
    """Return code for a copy of the value, unless the chat shared it, as it does a connection."""
    return source if any(name in run.shared for run in runs) else f"deepcopy({source})"


def _replaced_by(statement: Statement) -> set[str]:
    """Return the name that a plain assignment sets, if its earlier value plays no part."""
    try:
        (node,) = ast.parse(statement.source).body
    except (SyntaxError, ValueError):
        return set()
    if not (isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name)):
        return set()
    # A function that it calls may read the earlier value too.
    value = ast.unparse(node.value)
    return set() if target.id in value or statement.calls_own_code else {target.id}


def _displayed(statement: Statement) -> str:
    """Return the statement so that it shows its value in the middle of a cell too."""
    if not statement.is_shown:
        return statement.source
    try:
        (node,) = ast.parse(statement.source).body
    except (SyntaxError, ValueError):  # a magic
        return statement.source
    comments = statement.source.split("\n")[: node.lineno - 1]
    value = ast.get_source_segment(statement.source, node) or ""
    is_bare_tuple = isinstance(getattr(node, "value", None), ast.Tuple)
    return "\n".join([*comments, f"display(({value}))" if is_bare_tuple else f"display({value})"])
