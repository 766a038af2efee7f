"""Compares an entry with the present: what it read, and the calls that it approved.

A removed entry keeps its approvals as *marks*: digests, with which a reworded call is still known.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...core.digests import digest_of
from ...core.jsons import JsonObject
from ...core.turn.actions import Earlier
from ...core.turn.reads import parts_of
from ...core.turn.steps import ToolCall
from .entries import Entries, Entry

_ABSENT = object()


def changed_reads(entries: Entries, entry: Entry, now: Mapping[str, str]) -> list[str]:
    """Return the names of all that the entry read and that is different now.

    A value that any call has changed is that tool's own state, and is not compared.
    """
    compared = (
        name for name in entry.reads if entries.tools_state.isdisjoint(parts_of(name).variables)
    )
    return [name for name in compared if now.get(name) != entry.reads[name]]


def outdated_state(entries: Entries, entry: Entry, now: Mapping[str, str]) -> list[str]:
    """Return the variables that the entry only read, that a tool changes, and that now differ."""
    found = set()
    for name in entry.reads if entries.tools_state else ():
        read = parts_of(name)
        state = entries.tools_state.intersection(read.variables).difference(entry.changes)
        if state and read.kind == "data" and now.get(name) != entry.reads[name]:
            found |= state
    return sorted(found)


def is_of_data(name: str) -> bool:
    """Say whether a read is of data, and not of the agent's own code or instructions."""
    return parts_of(name).kind in ("data", "shape")


def of(approved: Earlier) -> JsonObject:
    """Return the mark that stands for an approval once its entry is removed."""
    assert approved.call
    return {"at": approved.at, "tool": _tool(approved.call), "gist": _gist(approved.call)}


def approvals_of(
    entries: Entries, entry: Entry, call: ToolCall, any_input: bool
) -> Iterator[Earlier]:
    """Yield the entry's approvals of this tool: with any input, or one that differs in prose."""
    for mark in entry.marks:
        if mark["tool"] == _tool(call) and (any_input or mark["gist"] == _gist(call)):
            yield Earlier(mark["at"], is_alike=True)
    for approved in entries.approved_in(entry):
        earlier = approved.call
        is_same_tool = earlier is not None and earlier.name == call.name
        if earlier and is_same_tool and (any_input or _is_alike(earlier.input, call.input)):
            yield replace(approved, is_alike=earlier.digest != call.digest)


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > 1


def _is_alike(first: Any, second: Any) -> bool:
    """Say whether two inputs differ only where one of them has prose."""
    if isinstance(first, dict) and isinstance(second, dict):
        names = first.keys() | second.keys()
        return all(_is_alike(first.get(n, _ABSENT), second.get(n, _ABSENT)) for n in names)
    if isinstance(first, list) and isinstance(second, list):
        if all(map(_is_prose, [*first, *second])):
            return True
        return len(first) == len(second) and all(map(_is_alike, first, second))
    pair = (first, second)
    if any(map(_is_prose, pair)):
        return all(isinstance(each, str | None) or each is _ABSENT for each in pair)
    return bool(_plain(first) == _plain(second))


def _plain(value: Any) -> Any:
    """Return it without prose, and without differences of spelling such as 30 and 30.0."""
    if isinstance(value, dict):
        return {name: plain for name, each in value.items() if (plain := _plain(each)) is not None}
    if isinstance(value, list):
        return [plain for each in value if (plain := _plain(each)) is not None]
    if isinstance(value, str):
        return None if _is_prose(value) else value.strip().casefold() or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value is _ABSENT else value


def _tool(call: ToolCall) -> str:
    return digest_of(call.name)


def _gist(call: ToolCall) -> str:
    return digest_of(json.dumps([call.name, _plain(call.input)], sort_keys=True))
