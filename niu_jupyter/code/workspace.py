"""The names that a chat's code runs in, and the states of them that a chat can go back to.

A chat that is reworded branches. All its branches share one dictionary, since the functions that
the code has defined hold on to it, and each checks out its own state before its code runs.
"""

import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..data import frames
from . import copies
from .settings import Settings

STATES_KEPT = 20
_ABSENT = object()


@dataclass
class _State:
    values: dict[str, Any] = field(default_factory=dict)  # the chat's own, and copies of the user's
    own: set[str] = field(default_factory=set)  # the names that the code has set or changed
    # A copy of each of the user's variables whose name the chat holds, as code last saw it.
    users: dict[str, Any] = field(default_factory=dict)
    # The user has changed these since, and no code has read or set them again.
    taken_back: set[str] = field(default_factory=set)  # which the code had changed too
    renewed: set[str] = field(default_factory=set)  # which the code had only read
    settings: Settings = field(default_factory=dict)
    mentions: dict[str, set[str]] = field(default_factory=dict)  # of each function and class
    libraries: dict[str, set[str]] = field(default_factory=dict)  # of the opaque objects in each


class Workspace:
    """One dictionary of names, in the state after the run whose id is `at`."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self.at = ""
        self.state = _State()
        self._users: Mapping[str, Any] = {}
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

    def lend(self, users: Mapping[str, Any], named: Iterable[str]) -> None:
        """Fill `names` with the user's variables and the chat's. The one that changed last holds.

        Each of the user's that the code names is copied.
        """
        state = self.state
        for name in list(state.values.keys() | state.own):
            if name in state.own and name not in users:
                continue
            if not copies.is_same(state.users.get(name, _ABSENT), users.get(name)):
                held = state.values.pop(name, _ABSENT)
                if name in state.own and not copies.is_same(held, users[name]):
                    state.taken_back.add(name)
                elif name not in state.own and name in users:
                    state.renewed.add(name)
                state.own.discard(name)
                state.users.pop(name, None)
        made = {id(users[n]): state.values[n] for n in state.values.keys() - state.own}
        made = {at: each for at, each in made.items() if copies.is_data(each)}
        named = self.reached_from(named)
        unheld = users.keys() - state.values.keys() - state.own
        for name in named & unheld:
            copies.copied(users[name], made)
        for name in unheld:
            if name in named or id(users[name]) in made:  # an alias must see the same changes
                self._hold(name, copies.copied(users[name], made))
                state.users[name] = self._compared_with[name]
        self._users = users
        self.names.clear()
        self.names.update({"__name__": "__main__", "exit": sys.exit, "quit": sys.exit})
        self.names.update({n: v for n, v in users.items() if n not in state.own} | state.values)

    def take_note_of(self, read: set[str]) -> tuple[list[str], list[str]]:
        """Return the names among these that the user has changed, each only once.

        First come those that the code had changed too, and then those that it had only read.
        """
        state = self.state
        found = sorted(state.taken_back & read), sorted(state.renewed & read)
        state.taken_back -= read
        state.renewed -= read
        return found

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
        unseen = self._opaque_within_reach(reads)
        changed: set[str] = set()
        if unseen or any(map(self._has_changed, held)):
            changed = set(filter(self._has_changed, state.values))  # others may be the same object
        # An object of the same library may refer to a changed frame, as a groupby does.
        libraries = {frames.library_of(state.values[name]) for name in changed}
        unseen |= {name for name in state.values if state.libraries[name] & libraries}
        for name in sorted(bound | changed):
            state.values.pop(name, None)
            if name in self.names:
                self._hold(name, self.names[name])
        for name in bound:
            state.mentions.pop(name, None)
            if callable(self.names.get(name)) or "lambda" in reads:  # as in a dict of them
                state.mentions[name] = reads
        for name in (bound & self._users.keys()) - state.users.keys():  # as by a star import
            state.users[name] = copies.copied(self._users[name], {})
        state.own |= bound | changed
        state.taken_back -= bound | changed
        return bound | changed | unseen

    def _opaque_within_reach(self, reads: set[str]) -> set[str]:
        """Return the held names that a statement may have changed unseen.

        One object of a library can change another, as `ax.plot` or `plt.title` changes a figure.
        """
        held = {n: each for n, each in self.state.libraries.items() if n in self.state.values}
        reached = {library for name in reads & held.keys() for library in held[name]}
        modules = (self.names.get(name) for name in reads)
        reached |= {each.__name__.partition(".")[0] for each in modules if inspect.ismodule(each)}
        if "seaborn" in reached or not reads.isdisjoint(("plot", "hist")):
            reached.add("matplotlib")
        return {name for name, libraries in held.items() if libraries & reached}

    def _hold(self, name: str, value: Any) -> None:
        self.state.values[name] = value
        self.state.libraries[name] = copies.libraries_of_opaque(value, set())
        self._compared_with[name] = copies.copied(value, {})

    def _has_changed(self, name: str) -> bool:
        return not copies.is_same(self.state.values[name], self._compared_with[name])


def _copy_of(state: _State, made: dict[int, Any]) -> _State:
    return replace(
        state,
        values=copies.copied(state.values, made),
        own=set(state.own),
        users=dict(state.users),
        taken_back=set(state.taken_back),
        renewed=set(state.renewed),
        libraries=dict(state.libraries),
        settings=dict(state.settings),
        mentions=dict(state.mentions),
    )
