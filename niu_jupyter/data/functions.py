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
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .frames import is_frame, library_of, queried_in
from .references import LARGEST_CONTAINER, own_attributes, reachable_from

_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_OUR_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"
_SCALARS = {str, bytes, int, float, bool, Decimal, type(None)}
_SETTINGS_OF_A_CLASS = (int, float, Decimal, str, dict, list, tuple, set, frozenset)
_AGENT_LIBRARIES = ("pydantic_ai", "langchain", "langgraph")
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
    return bool(file) and not _is_installed(str(file))


def is_a_cached_property(kind: type, name: str, counts: Callable[[type], bool] = bool) -> bool:
    """Say whether the class, or a base that `counts`, has a `cached_property` of this name."""
    owners = (each for each in kind.__mro__ if isinstance(vars(each).get(name), cached_property))
    return any(map(counts, owners))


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
            self.add_code_inside(thing)
        return self.add(thing.__wrapped__) if "__wrapped__" in own_attributes(thing) else self

    def add_name(self, name: str, value_now: Callable[[], Any], used: Collection[str] = ()) -> None:
        """Add what a name stands for, as code or as a variable.

        Of a user's own module, that is the attributes that are `used`.
        """
        value = value_now()
        is_code = inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, partial)
        if is_code or "__wrapped__" in own_attributes(value):
            self.add(value)
        elif not inspect.ismodule(value):
            self.variables.setdefault(name, value_now)
            self.add(type(value))
            # A digest leaves cached properties out, so those that are filled count by themselves.
            for part in own_attributes(value):
                if is_a_cached_property(type(value), part, is_the_users):
                    self.variables[f"{name}.{part}"] = partial(vars(value).get, part)
        elif is_the_users(value):
            self._add_module(value, used)

    def add_code_inside(self, holder: Any) -> None:
        """Add the user's functions and classes that it holds, as a dict or an agent may."""
        inside = (each for _, _, each in reachable_from(holder, enters=_may_hold_users_code))
        unbound = (each.__func__ if type(each) is MethodType else each for each in inside)
        codes = (each if type(each) is FunctionType else type(each) for each in unbound)
        for code in {id(each): each for each in codes}.values():
            if code is not type(holder) and is_the_users(code):
                self.add(code)

    def _unused(self, name: str) -> str:
        """Return the name, with a ' for each other object's attribute that already has it."""
        return self._unused(f"{name}'") if name in self.variables else name

    def _add_module(self, module: ModuleType, used: Collection[str]) -> None:
        for part in sorted(vars(module).keys() & set(used)):
            if (name := f"{module.__name__}.{part}") not in self._seen:
                self._seen.add(name)
                self.add_name(name, partial(getattr, module, part, None), used)

    def _add_object(self, instance: Any) -> None:
        if not is_the_users(kind := type(instance)):
            return
        self.add(kind)
        for name in own_attributes(instance):
            # A library's base class fills its own cached properties on first use.
            if not is_a_cached_property(kind, name, lambda base: not is_the_users(base)):
                self.add_name(self._unused(f"self.{name}"), partial(getattr, instance, name, None))

    def _add_class(self, kind: type) -> None:
        for each in filter(is_the_users, kind.__mro__):
            members = getattr(each, "__members__", {}) if issubclass(each, Enum) else {}
            values = {name: member.value for name, member in members.items()}
            values |= {n: f.default for n, f in vars(each).get("__pydantic_fields__", {}).items()}
            self.sources += [f"{n}={v!r}" for n, v in values.items() if _is_a_constant(v)]
            for name, part in list(vars(each).items()):
                part = part.func if isinstance(part, cached_property) else part
                part = getattr(part, "fget", None) or getattr(part, "__func__", part)
                if inspect.isfunction(part):
                    self.add(part)
                elif not name.startswith("_") and isinstance(part, _SETTINGS_OF_A_CLASS):
                    self.add_name(f"{each.__name__}.{name}", partial(getattr, each, name, None))

    def _add_function(self, function: Any) -> None:
        code = function.__code__
        if code.co_filename != "<string>":  # as for the methods that a dataclass is given
            self.sources.append(_source(code, code.co_filename))
        self.sources.append(repr(defaults_of(function)))
        attributes = set(_operands_of(code, ("LOAD_ATTR", "LOAD_METHOD")))
        self.sources += filter(
            None, map(_text_of_users_module, _operands_of(code, ("IMPORT_NAME",)))
        )
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for default in defaults:
            if is_frame(default) or library_of(default) == "numpy":  # its repr is cut short
                self.add_name(self._unused(f"({function.__name__})"), partial(_same, default))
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


def _may_hold_users_code(value: Any) -> bool:
    """Say whether to look inside it. A handle, such as a client, is left alone."""
    kind = type(value)  # since `isinstance` asks the object, which a proxy may answer with an error
    if kind is FunctionType:  # the user's own is read as a whole
        return str(value.__module__).startswith(_AGENT_LIBRARIES)
    if issubclass(kind, dict | list | tuple):
        held = dict.values(value) if issubclass(kind, dict) else value
        return len(held) <= LARGEST_CONTAINER and not set(map(type, held)) <= _SCALARS
    if kind in _SCALARS:
        return False
    is_a_holder = kind in (partial, MethodType, SimpleNamespace)
    return is_a_holder or str(kind.__module__).startswith(_AGENT_LIBRARIES) or is_the_users(kind)


def _is_a_constant(value: Any) -> bool:
    """Say whether its repr is the same in each process, unlike that of a set or of the time."""
    if type(value) in (tuple, list):
        return all(map(_is_a_constant, value))
    return type(value) in _SCALARS or isinstance(value, Enum)


def _text_of_users_module(name: str) -> str:
    """Return the source of a module that a function imports for itself, or "" for a library's."""
    with suppress(ImportError, ValueError, OSError):
        top = find_spec(name.partition(".")[0])
        place = top and (top.origin or next(iter(top.submodule_search_locations or ()), ""))
        if place and Path(place).exists() and not _is_installed(place):
            spec = find_spec(name)
            return Path(spec.origin).read_text(errors="replace") if spec and spec.origin else ""
    return ""


def _is_installed(file: str) -> bool:
    return file.startswith((*_LIBRARIES, _OUR_FOLDER)) or "site-packages" in file


def _same(value: Any) -> Any:
    return value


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
