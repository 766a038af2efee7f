"""The names that a chat's code runs in, and the states of them that a chat can go back to.

A chat that is reworded branches. All its branches share one dictionary, since the functions that
the code has defined hold on to it, and each checks out its own state before its code runs.
"""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from . import copies
from .settings import Settings

STATES_KEPT = 20
_ABSENT = object()


@dataclass
class _State:
    values: dict[str, Any] = field(default_factory=dict)  # the chat's own, and copies of the user's
    own: set[str] = field(default_factory=set)  # the names that the code has set or changed
    users: dict[str, Any] = field(default_factory=dict)  # the user's objects, when code last ran
    settings: Settings = field(default_factory=dict)
    mentions: dict[str, set[str]] = field(default_factory=dict)  # of each function and class


class Workspace:
    """One dictionary of names, in the state after the run whose id is `at`."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self.at = ""
        self.state = _State()
        self._saved: dict[str, _State] = {}
        self._compared_with: dict[str, Any] = {}  # a copy of each of the state's values

    def has(self, run_id: str) -> bool:
        return run_id == self.at or run_id in self._saved

    def save(self) -> None:
        """Keep the present state, so that it can be checked out later."""
        # A frame or an array that is compared with is never changed, so states can share it.
        values = self.state.values
        made = {id(v): self._compared_with[n] for n, v in values.items() if copies.is_table(v)}
        self._saved.pop(self.at, None)
        self._saved[self.at] = _copy_of(self.state, made)
        while len(self._saved) > STATES_KEPT:
            del self._saved[next(iter(self._saved))]

    def check_out(self, run_id: str) -> None:
        """Go to the state after that run. `has` must be true of it."""
        if run_id != self.at:
            wanted = self._saved[run_id]
            self.save()
            self.at, self.state = run_id, _copy_of(wanted, {})
            self._compared_with = dict(wanted.values)

    def lend(self, users: Mapping[str, Any], named: Iterable[str]) -> list[str]:
        """Fill `names` with the user's variables and the chat's. The one that was set last holds.

        Each of the user's that the code names is copied. Returns notes for the agent.
        """
        state = self.state
        taken_back = {n for n in state.own & users.keys() if state.users.get(n) is not users[n]}
        state.own -= taken_back
        for name in state.values.keys() - state.own:
            if name in taken_back or not copies.is_same(state.values[name], users.get(name)):
                del state.values[name]
        made = {id(users[n]): state.values[n] for n in state.values.keys() - state.own}
        named = self.reached_from(named)
        for name in (named & users.keys()) - state.values.keys() - state.own:
            self._hold(name, copies.copied(users[name], made))
        state.users = dict(users)
        self.names.clear()
        self.names.update({"__name__": "__main__", "exit": sys.exit, "quit": sys.exit})
        self.names.update({n: v for n, v in users.items() if n not in state.own} | state.values)
        return [
            f"Note: the user has set {name} since your code did, and it is theirs now."
            if name in taken_back
            else f"Note: {name} is what your earlier code made of it, and not the user's {name}."
            for name in sorted(named & users.keys() & (state.own | taken_back))
        ]

    def reached_from(self, named: Iterable[str]) -> set[str]:
        """Return the names, with those that the chat's functions and classes among them mention."""
        reached: set[str] = set()
        waiting = list(named)
        while waiting:
            if (name := waiting.pop()) not in reached:
                reached.add(name)
                waiting += self.state.mentions.get(name, ())
                kind = type(self.state.values.get(name)).__name__
                waiting += [kind] if kind in self.state.mentions else []
        return reached

    def note_changes(self, before: dict[str, Any], reads: set[str]) -> set[str]:
        """Return the names that a statement has set or may have changed, and make them the chat's.

        `before` is a shallow copy of `names` from before it ran.
        """
        state = self.state
        bound = {
            name
            for name in before.keys() | self.names.keys()
            if before.get(name, _ABSENT) is not self.names.get(name, _ABSENT)
            if not name.startswith("__")
        }
        held = reads & state.values.keys()
        unseen = {name for name in held if copies.is_opaque(state.values[name])}
        changed: set[str] = set()
        if unseen or any(map(self._has_changed, held)):
            changed = set(filter(self._has_changed, state.values))  # others may be the same object
        for name in sorted(bound | changed):
            state.values.pop(name, None)
            if name in self.names:
                self._hold(name, self.names[name])
        for name in bound:
            state.mentions.pop(name, None)
            if callable(self.names.get(name)):
                state.mentions[name] = reads
        state.own |= bound | changed
        return bound | changed | unseen

    def _hold(self, name: str, value: Any) -> None:
        self.state.values[name] = value
        self._compared_with[name] = copies.copied(value, {})

    def _has_changed(self, name: str) -> bool:
        return not copies.is_same(self.state.values[name], self._compared_with[name])


def _copy_of(state: _State, made: dict[int, Any]) -> _State:
    return replace(
        state,
        values=copies.copied(state.values, made),
        own=set(state.own),
        settings=dict(state.settings),
        mentions=dict(state.mentions),
    )
