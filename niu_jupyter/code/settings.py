"""Gives an agent's code its own settings of the process, and leaves the user's as they were.

They are the folder, the environment, logging, warnings, random seeds, and the options of decimal,
of matplotlib and of pandas' display. A library that is not imported yet has its defaults.
"""

import decimal
import logging
import os
import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Settings = dict[tuple[str, str], Any]  # by group and name
# The functions that seed Polars and PyTorch. `now` does not read those seeds.
UNSEEN_SEEDS = ("set_random_seed", "manual_seed")
_UNSET = object()
_SET_BY_IPYTHON = ("backend", "backend_fallback", "interactive")


def now() -> Settings:
    """Return all settings as they are."""
    found: Settings = {("environ", name): value for name, value in os.environ.items()}
    with suppress(OSError):  # the folder has been deleted
        found["folder", ""] = Path.cwd()
    root = logging.getLogger()
    found["logging", ""] = list(root.handlers), root.level, root.manager.disable
    found["warnings", ""] = list(warnings.filters)
    found["random", ""] = random.getstate()
    for name in ("prec", "rounding"):
        found["decimal", name] = getattr(decimal.getcontext(), name)
    if numpy := sys.modules.get("numpy.random"):
        found["numpy", ""] = pickle.dumps(numpy.get_state())
    if matplotlib := sys.modules.get("matplotlib"):
        given = dict.items(matplotlib.rcParams)  # its own lookup would choose a backend
        defaults = dict(dict.items(matplotlib.rcParamsOrig))
        found |= {
            ("matplotlib", name): value
            for name, value in given
            if name not in _SET_BY_IPYTHON and value != defaults.get(name)
        }
    if pandas := sys.modules.get("pandas"):
        found |= {("pandas", name): pandas.get_option(name) for name in _PANDAS_OPTIONS}
    return found


_PANDAS_OPTIONS = (
    *("display.max_rows", "display.max_columns", "display.max_colwidth", "display.min_rows"),
    *("display.width", "display.precision", "display.float_format", "plotting.backend"),
)


def differences(before: Settings, after: Settings) -> Settings:
    """Return what has to be set to get from the first to the second."""
    keys = before.keys() | after.keys()
    return {k: after.get(k, _UNSET) for k in keys if before.get(k, _UNSET) != after.get(k, _UNSET)}


@contextmanager
def of_the_chat(own: Settings) -> Iterator[None]:
    """Apply the chat's own settings for the block. Afterwards, `own` has what the block changed."""
    users = now()
    _apply(own)
    try:
        yield
    finally:
        after = now()
        own.clear()
        own.update(differences(users, after))
        _apply(differences(after, users))


def _apply(settings: Settings) -> None:
    for (group, name), value in settings.items():
        with suppress(OSError):  # a folder that is gone
            _SETTERS[group](name, value)


def _set_variable(name: str, value: Any) -> None:
    if value is _UNSET:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _set_logging(_: str, value: Any) -> None:
    root = logging.getLogger()
    root.handlers[:], level, disabled = value
    root.setLevel(level)
    logging.disable(disabled)


def _set_warnings(_: str, filters: Any) -> None:
    warnings.resetwarnings()
    warnings.filters.extend(filters)  # type: ignore[attr-defined]


def _set_numpy(_: str, state: Any) -> None:
    numpy = sys.modules["numpy.random"]
    if state is _UNSET:
        numpy.seed()
    else:
        numpy.set_state(pickle.loads(state))


def _set_matplotlib(name: str, value: Any) -> None:
    matplotlib = sys.modules["matplotlib"]
    matplotlib.rcParams[name] = matplotlib.rcParamsOrig[name] if value is _UNSET else value


def _set_pandas(name: str, value: Any) -> None:
    pandas = sys.modules["pandas"]
    if value is _UNSET:
        pandas.reset_option(name)
    else:
        pandas.set_option(name, value)


_SETTERS: dict[str, Callable[[str, Any], None]] = {
    "environ": _set_variable,
    "folder": lambda _, path: None if path is _UNSET else os.chdir(path),
    "logging": _set_logging,
    "warnings": _set_warnings,
    "random": lambda _, state: random.setstate(state),
    "decimal": lambda name, value: setattr(decimal.getcontext(), name, value),
    "numpy": _set_numpy,
    "matplotlib": _set_matplotlib,
    "pandas": _set_pandas,
}
