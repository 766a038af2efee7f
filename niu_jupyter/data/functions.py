"""Fingerprints a user's function, so that a journal notices when it changes."""

import dis
import inspect
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from types import CodeType, ModuleType
from typing import Any

from .frames import queried_in

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# An environment variable that is a setting. A key or an address is a handle to the outside world.
_SETTING = re.compile(
    r"(?!\w*(KEY|TOKEN|SECRET|PASS|PWD|AUTH|USER|UR[LI]|HOST|DSN|ENDPOINT|PATH|HOME))[A-Z][A-Z\d_]+"
)


def as_written(function: Any) -> list[Any]:
    """Return a function's fingerprint: its name, source, defaults and closed-over strings."""
    if isinstance(function, partial):
        return [*as_written(function.func), _shown(function.args), _shown(function.keywords)]
    name = getattr(function, "__name__", type(function).__name__)
    called = function if inspect.isroutine(function) else type(function).__call__
    if not (code := getattr(called, "__code__", None)):
        return [name]
    inner = as_written(function.__wrapped__) if hasattr(function, "__wrapped__") else []
    return [
        name,
        _source(code, code.co_filename),
        defaults_of(function),
        _enclosed_texts(called),
        inner,
    ]


def _enclosed_texts(function: Any) -> dict[str, str]:
    """Return the strings in the function's closure that it does not assign to.

    These are typically a factory's arguments. Other outer values are left out: the agent's own run
    may change them, and it would then count as a different agent on every Run All.
    """
    try:
        enclosed = inspect.getclosurevars(function).nonlocals
    except (TypeError, ValueError):
        return {}
    stored = {each.argval for each in dis.get_instructions(function) if "STORE" in each.opname}
    return {n: value for n, value in enclosed.items() if isinstance(value, str) and n not in stored}


def defaults_of(function: Any) -> dict[str, str]:
    """Return each parameter's default as text, or {} if the signature cannot be read."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {
        each.name: _shown(each.default) for each in parameters if each.default is not each.empty
    }


@lru_cache(maxsize=256)
def _source(code: CodeType, _file: str) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        return repr(
            [code.co_names, [c for c in code.co_consts if isinstance(c, str | int | float)]]
        )


def _shown(value: Any) -> str:
    """Return a repr that is stable across restarts: no memory address, and sets sorted."""
    if factory := getattr(value, "default_factory", None):
        return repr(as_written(factory)[:2])
    written = repr(sorted(value, key=repr) if isinstance(value, set | frozenset) else value)
    return type(value).__name__ if " at 0x" in written else written


def is_the_users(thing: Any) -> bool:
    """Say whether a class, a function or a module is the user's own, and not a library's."""
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    module = sys.modules.get(name or "")
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    is_ours = module.__name__.startswith("niu_jupyter")
    is_installed = str(file).startswith(_LIBRARIES) or "site-packages" in str(file)
    return bool(file) and not (is_ours or is_installed)


def is_a_cached_property(kind: type, name: str) -> bool:
    """Say whether the class or one of its bases has a `cached_property` of this name."""
    return any(isinstance(vars(each).get(name), cached_property) for each in kind.__mro__)


@dataclass
class Reach:
    """All that calling something can read: code, and the outer variables that it names."""

    sources: list[str] = field(default_factory=list)
    variables: dict[str, Callable[[], Any]] = field(default_factory=dict)  # each reads it anew
    _seen: set[int | str] = field(default_factory=set)

    def add(self, thing: Any) -> "Reach":
        """Add a function or a class of the user's, or a tuple of them, with those that it names."""
        if id(thing) in self._seen:
            return self
        self._seen.add(id(thing))
        if isinstance(thing, partial):
            self.variables[self._unused("(bound)")] = lambda: [thing.args, thing.keywords]
            self.add(thing.func)
        elif type(thing) is tuple:
            for each in thing:
                self.add(each)
        elif inspect.ismethod(thing):
            self.add(thing.__func__)
            self._add_object(thing.__self__)
        elif inspect.isclass(thing):
            self._add_class(thing)
        elif inspect.isfunction(thing) and is_the_users(thing):
            self._add_function(thing)
        elif not inspect.isroutine(thing):
            self._add_object(thing)
        return self.add(thing.__wrapped__) if "__wrapped__" in _own(thing) else self

    def add_name(self, name: str, value_now: Callable[[], Any], used: Collection[str] = ()) -> None:
        """Add what a name stands for, as code or as a variable.

        Of a user's own module, that is the attributes that are `used`.
        """
        value = value_now()
        is_code = inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, partial)
        if is_code or "__wrapped__" in _own(value):
            self.add(value)
        elif not inspect.ismodule(value):
            self.variables.setdefault(name, value_now)
            self.add(type(value))
            # A digest leaves cached properties out, so those that are filled count by themselves.
            for part in _own(value) if is_the_users(type(value)) else ():
                if is_a_cached_property(type(value), part):
                    self.variables[f"{name}.{part}"] = partial(vars(value).get, part)
        elif is_the_users(value):
            self._add_module(value, used)

    def _unused(self, name: str) -> str:
        """Return the name, with a ' for each other object's attribute that already has it."""
        return self._unused(f"{name}'") if name in self.variables else name

    def _add_module(self, module: ModuleType, used: Collection[str]) -> None:
        for part in sorted(vars(module).keys() & set(used)):
            if (name := f"{module.__name__}.{part}") not in self._seen:
                self._seen.add(name)
                self.add_name(name, partial(getattr, module, part, None), used)

    def _add_object(self, instance: Any) -> None:
        if is_the_users(type(instance)):
            self.add(type(instance))
            for name in _own(instance):
                self.add_name(self._unused(f"self.{name}"), partial(getattr, instance, name, None))

    def _add_class(self, kind: type) -> None:
        for each in filter(is_the_users, kind.__mro__):
            for name, part in list(vars(each).items()):
                part = part.func if isinstance(part, cached_property) else part
                part = getattr(part, "fget", None) or getattr(part, "__func__", part)
                if inspect.isfunction(part):
                    self.add(part)
                elif not name.startswith("_") and isinstance(part, int | float | str | dict | list):
                    self.add_name(f"{each.__name__}.{name}", partial(getattr, each, name, None))

    def _add_function(self, function: Any) -> None:
        code = function.__code__
        if code.co_filename != "<string>":  # as for the methods that a dataclass is given
            self.sources.append(_source(code, code.co_filename))
        self.sources.append(repr(defaults_of(function)))
        attributes = set(_operands_of(code, ("LOAD_ATTR", "LOAD_METHOD")))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.add_name(name, partial(_content_of, cell), attributes)
        named = list(_operands_of(code, ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")))
        texts = [each for each in _operands_of(code, ("LOAD_CONST",)) if type(each) is str]
        named += sorted(queried_in(" ".join(texts), function.__globals__))
        if not {"environ", "getenv"}.isdisjoint([*attributes, *named]):
            for name in filter(_SETTING.fullmatch, texts):
                self.variables[f"${name}"] = partial(os.environ.get, name)
        for name in dict.fromkeys(named):
            if name in function.__globals__:
                self.add_name(name, partial(function.__globals__.get, name), attributes)


def _own(thing: Any) -> dict[str, Any]:
    """Return an object's own attributes, without running any of its code."""
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except AttributeError:
        return {}


def _content_of(cell: Any) -> Any:
    with suppress(ValueError):  # it is not set yet
        return cell.cell_contents


def _operands_of(code: CodeType, operations: tuple[str, ...]) -> Iterator[Any]:
    for each in dis.get_instructions(code):
        if each.opname in operations:
            yield each.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands_of(inner, operations)
