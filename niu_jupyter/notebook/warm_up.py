"""Does the first turn's imports while the kernel is idle, as a person writes the prompt.

They run on the kernel's own loop, a few at a time. On a thread they could deadlock with the
user's imports, or with a fork.
"""

import asyncio
from contextlib import suppress
from importlib import import_module

from ..runtime.interrupts import uninterrupted

PAUSE = 0.02  # seconds between imports, in which a waiting cell can start
MODULES = (
    "httpx",
    "aiohttp",
    "ipywidgets",
    "..engine.conversation",
    "..frontends.jupyter.live.views",
    ".chat_magic",
    "..frontends.jupyter.live.asking.card",
)


def begin(modules: tuple[str, ...] = MODULES) -> None:
    """Schedule these imports on the kernel's loop, one after another with a pause before each."""
    if modules:
        with suppress(RuntimeError):  # this kernel runs its cells outside a loop
            asyncio.get_running_loop().call_later(PAUSE, _step, modules)


def _step(modules: tuple[str, ...]) -> None:
    with uninterrupted(), suppress(Exception):  # the first turn then reports it, in its cell
        import_module(modules[0], __package__)
        begin(modules[1:])
