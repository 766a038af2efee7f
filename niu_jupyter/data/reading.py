"""Records what turns read from the notebook, as a build tool records a target's inputs."""

import inspect
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..core.calls.reads import ANY_TURN, GONE, INSIDE, PART, ReadName, parts_of
from ..core.calls.steps import PYTHON
from . import variables
from .digests import digest, fields_of
from .functions import Reach, is_the_users

DEPS = "deps"
DEEPEST_HOLDER = 3  # such as a tool that names a dict of functions, which name an agent
LOOKING_SHARE = 10  # of a batch's time, at most one part in this many goes to looking for changes


@dataclass(frozen=True)
class Readable:
    """All in the notebook that a turn's agent could read."""

    functions: Mapping[str, Any] = field(default_factory=dict)  # tools and nodes, by name
    users_names: Mapping[str, Any] = field(default_factory=dict)  # what approved code sees
    is_in_the_kernel: bool = False  # so it has deps and instructions
    deps: Any = None
    instructions: Callable[[], str] = str  # as they come out
    instruction_functions: tuple[Any, ...] = ()
    run_by_any_turn: tuple[Any, ...] = ()  # functions such as a validator or a router


class Digests(Mapping[str, str]):
    """The digest of each thing that can be read, made when it is first asked for.

    The rows of a batch share one, so a large value is read once for all of them.
    """

    def __init__(self, readable: Readable) -> None:
        self.readable = readable
        self.changed: set[str] = set()  # the variables that a call has changed
        self._known: dict[str, str] = {}
        self._reaches: dict[str, Reach] = {}
        self._next_look: dict[str, float] = {}
        self._lock = threading.RLock()

    def __getitem__(self, name: str) -> str:
        with self._lock:
            if name not in self._known:
                self._known[name] = self._digest_now(parts_of(name))
            return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)

    def of_any_turn(self, prompt: str) -> list[str]:
        """Return the names of what a turn reads before any call."""
        readable = self.readable
        users = readable.users_names
        named = {name: users[name] for name in variables.named_in(prompt, users)} if users else {}
        names = [ReadName("shape", PYTHON, (name,)) for name in sorted(variables.offered(named))]
        if readable.run_by_any_turn:
            names += self._of_reader(ANY_TURN)
        if readable.is_in_the_kernel:
            parts = tuple(self._reach("").variables)
            names.append(ReadName("instructions", "", parts))
            names += [ReadName(PART, "", (name,)) for name in parts if len(parts) > 1]
            names += [ReadName("shape", DEPS), *self._of_reader(DEPS)]
        return list(map(str, names))

    def of_call(self, name: str, code: str | None) -> list[str]:
        """Return the names of what a call can read."""
        if code is None:
            known = name in self.readable.functions
            return list(map(str, self._of_reader(name))) if known else []
        users = self.readable.users_names
        named = variables.read_by(code, users)
        modules = {
            name for name in named if inspect.ismodule(users[name]) and is_the_users(users[name])
        }
        paths = re.findall(r"\w+(?:\.\w+)+", code)
        named |= {each for each in paths if each.partition(".")[0] in modules}
        reads = [each for one in sorted(named) for each in self._of_reader(f"{PYTHON}:{one}")]
        missing = sorted(variables.needed_by(code) - users.keys())  # the user may yet make them
        return list(map(str, [*reads, *(ReadName("shape", PYTHON, (n,)) for n in missing)]))

    def look_for_changes(self, names: list[str], is_a_row: bool) -> None:
        """Note which of these values a call has changed."""
        for name in names:
            read = parts_of(name)
            if read.kind != "data" or not self.changed.isdisjoint(read.variables):
                continue
            began = time.monotonic()
            if not is_a_row or began >= self._next_look.get(name, 0):
                if self._digest_now(read) != self[name]:
                    self.changed.update(read.variables[:1])
                self._next_look[name] = began + (time.monotonic() - began) * LOOKING_SHARE

    def _of_reader(self, reader: str, holders: tuple[str, ...] = ()) -> list[ReadName]:
        """Return its code and its variables, and then those of the code inside each variable.

        The latter name their holders too, so that they do not count once one is a tool's state.
        """
        reach = self._reach(reader)
        if holders and not (reach.sources or reach.variables):
            return []
        reads = [ReadName("code", reader, holders)]
        for name in (each for each in reach.variables if each not in holders):
            reads.append(ReadName("data", reader, (name, *holders)))
            if len(holders) < DEEPEST_HOLDER:
                reads += self._of_reader(f"{reader}{INSIDE}{name}", (name, *holders))
        return reads

    def _reach(self, reader: str) -> Reach:
        with self._lock:
            if reader not in self._reaches:
                self._reaches[reader] = self._new_reach(reader)
            return self._reaches[reader]

    def _new_reach(self, reader: str) -> Reach:
        readable = self.readable
        reach = Reach()
        tool, _, path = reader.partition(":")
        variable, *attributes = path.split(".")
        outer, _, holder = reader.rpartition(INSIDE)
        if outer:
            reach.add_code_inside(self._reach(outer).variables[holder]())
        elif reader == DEPS:
            # Each field by itself, since one may be a tool's state and another the customer.
            fields = readable.deps if isinstance(readable.deps, dict) else fields_of(readable.deps)
            reach.add(type(readable.deps))
            for name in fields or ():
                reach.add_name(f"{DEPS}.{name}", partial(_field_of, readable.deps, name))
            if fields is None:
                reach.add_name(DEPS, lambda: readable.deps)
        elif tool == PYTHON and variable in readable.users_names:
            reach.add_name(variable, partial(readable.users_names.get, variable), attributes)
        elif reader in readable.functions:
            reach.add(readable.functions[reader])
        elif reader == ANY_TURN:
            reach.add(readable.run_by_any_turn)
        elif not reader:
            for function in readable.instruction_functions:
                reach.add(function)
        return reach

    def _digest_now(self, read: ReadName) -> str:
        readable = self.readable
        variable = read.variables[0] if read.variables else ""
        try:
            if read.kind == "instructions":
                return digest(readable.instructions())
            if read.kind == "code":
                return digest(self._reach(read.reader).sources)
            if read.kind == "shape" and read.reader == DEPS:
                return digest(list(self._reach(DEPS).variables))
            if read.kind == "shape":
                return digest(variables.kind_and_shape(readable.users_names[variable]))
            return digest(self._reach(read.reader).variables[variable]())
        except KeyError:
            return GONE
        except Exception as error:  # an object of the user's may fail in any way
            return type(error).__name__


def _field_of(deps: Any, name: Any) -> Any:
    return deps.get(name) if isinstance(deps, dict) else getattr(deps, name, None)


class TurnReads:
    """What one turn has read."""

    def __init__(self, digests: Digests, prompt: str, is_a_row: bool) -> None:
        self.digests = digests
        self.found = {name: digests[name] for name in digests.of_any_turn(prompt)}
        self._is_a_row = is_a_row
        self._lock = threading.Lock()

    @contextmanager
    def of_call(self, name: str, code: str | None = None) -> Iterator[None]:
        """Note what a call has read and changed, once it ends. No answer rests on it before."""
        names = self.digests.of_call(name, code)
        before = {each: self.digests[each] for each in names}
        try:
            yield
        finally:
            with self._lock:
                self.found = self.found | before
            if code is None:  # what an agent's code changes is still the user's data
                shared = [n for n in self.found if parts_of(n).first_reader in (DEPS, ANY_TURN)]
                self.digests.look_for_changes(names + shared, self._is_a_row)
