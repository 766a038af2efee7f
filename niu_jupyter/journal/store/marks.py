"""Compares an entry with the present: what it read, and the calls that it approved.

A removed entry keeps its approvals as *marks*: digests, with which a reworded call is still known.
"""

import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from itertools import islice

from ...core.calls.actions import Earlier
from ...core.calls.likeness import is_alike, without_prose
from ...core.calls.reads import GONE, PART, parts_of
from ...core.calls.steps import ToolCall
from ...core.digests import digest_of
from ...core.jsons import JsonObject
from .entries import COMMON, Entries, Entry


def changed_reads(entries: Entries, entry: Entry, now: Mapping[str, str]) -> list[str]:
    """Return the names of all that the entry read and that is different now.

    A value that any call has changed is that tool's own state, and is not compared.
    """
    reads = {name: parts_of(name) for name in entry.reads}
    compared = [name for name in reads if entries.tools_state.isdisjoint(reads[name].variables)]
    if any(reads[name].kind == "instructions" for name in compared):
        compared = [name for name in compared if reads[name].kind != PART]
    return [name for name in compared if now.get(name) != entry.reads[name]]


def outdated_state(
    entries: Entries,
    entry: Entry,
    now: Mapping[str, str],
    read_only: Container[str],
    unrestored: Container[str],
) -> list[str]:
    """Return the variables that the entry only read, that a tool changes, and that now differ.

    A read-only tool counts as only reading, even if it adds a helper column. That leaves out the
    `unrestored` variables, such as its cache, which differ because a turn above was played.
    """
    found = set()
    for name in entry.reads if entries.tools_state else ():
        read = parts_of(name)
        own = [n for n in entry.changes if n in unrestored or read.first_reader not in read_only]
        state = entries.tools_state.intersection(read.variables[:1]).difference(own)
        if state and read.kind == "data" and now.get(name) != entry.reads[name]:
            found |= state
    return sorted(found)


def changed_data(entries: Entries, entry: Entry, now: Mapping[str, str]) -> list[str]:
    """Return the variables that the entry read, and that have another value now."""
    changed = (name for name in changed_reads(entries, entry, now) if now.get(name) != GONE)
    reads = (read for read in map(parts_of, changed) if read.kind == "data")
    return sorted({variable for read in reads for variable in read.variables[:1]})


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
    gists = _gists(call) if entry.marks else []
    for mark in entry.marks:
        if mark["tool"] == _tool(call) and (any_input or mark["gist"] in gists):
            yield Earlier(mark["at"], is_alike=True)
    for approved in entries.approved_in(entry):
        earlier = approved.call
        is_same_tool = earlier is not None and earlier.name == call.name
        if earlier and is_same_tool and (any_input or is_alike(earlier.input, call.input)):
            yield replace(approved, is_alike=earlier.digest != call.digest)


def approving_in(entries: Entries, cell: str, call: ToolCall) -> list[Entry]:
    """Return the cell's entries that approved a call with this one's gist, whatever their prompts.

    The index is filled only now, since that decodes each entry with an approval.
    """
    while waiting := entries.not_by_gist_yet[cell]:
        entry, _ = waiting.popitem()
        for mark in entry.marks or map(of, entries.approved_in(entry)):
            entries.by_gist[cell, mark["gist"]][entry] = None
    groups = (entries.by_gist.get((cell, gist), {}) for gist in _gists(call))
    return [entry for group in groups for entry in islice(group, COMMON)]


def _gists(call: ToolCall) -> list[str]:
    """Return the call's gist, and each that it would have with one argument left out."""
    given = call.input if isinstance(call.input, dict) else {}
    fewer = ({n: each for n, each in given.items() if n != left_out} for left_out in given)
    return [_gist(call), *(_gist(replace(call, input=each)) for each in fewer)]


def _tool(call: ToolCall) -> str:
    return digest_of(call.name)


def _gist(call: ToolCall) -> str:
    """Return a digest of the call that leaves out its prose and its spelling."""
    return digest_of(json.dumps([call.name, without_prose(call.input)], sort_keys=True))
