"""Work with an AI agent from a notebook. The names here are the whole public API."""

from importlib import import_module as _import_module
from os import environ as _environ
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.action import Action
    from .api.batches.asking import ask_many
    from .api.chat import Chat
    from .api.chat_box import ChatBox
    from .api.journal import Journal
    from .api.turn import Turn
    from .core.errors import ConfigError, NiuError, ServiceError, TurnError, UsageError

__all__ = [
    "Action",
    "Chat",
    "ChatBox",
    "ConfigError",
    "Journal",
    "NiuError",
    "ServiceError",
    "Turn",
    "TurnError",
    "UsageError",
    "ask_many",
]

_MODULES = {
    "Action": "api.action",
    "Chat": "api.chat",
    "ChatBox": "api.chat_box",
    "Journal": "api.journal",
    "Turn": "api.turn",
    "ask_many": "api.batches.asking",
}

# Under Voilà, reserve a place on the page now. By the time that a widget's callback asks something,
# the page is drawn and it is too late.
if "VOILA_KERNEL_ID" in _environ:
    _import_module(".frontends.jupyter.voila", __name__).keep_a_place()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that %load_ext costs next to nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_import_module(f".{_MODULES.get(name, 'core.errors')}", __name__), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """Add the `%%niuchat` and `%niu` magics. IPython calls this on `%load_ext niu_jupyter`."""
    _import_module(".notebook.extension", __name__).load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """Remove the magics, stop the turns on screen, and forget any typed key, on `%unload_ext`."""
    _import_module(".notebook.extension", __name__).unload(shell)


def _unpickled(*stored: Any) -> Any:
    """Read a pickled turn or results. Pickles hold this function's name, so it must keep it."""
    return _import_module(".api.unpickling", __name__).load(*stored)
