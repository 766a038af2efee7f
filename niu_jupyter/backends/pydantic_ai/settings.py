"""Refuses a model setting that Pydantic AI would pass over without a word."""

from contextlib import suppress
from importlib import import_module

from pydantic_ai.settings import ModelSettings

from ...config.local import Local
from ...core.errors import UsageError, suggest
from ...core.secrets import quoted


def check_names(local: Local) -> None:
    """Raise UsageError for the first unknown name in the settings, with the nearest known one."""
    for name in map(str, local.settings):
        known = _known_names(name.partition("_")[0])
        if name in known:
            continue
        hint = suggest(name, sorted(known))
        if local.model or hint.endswith("?"):  # an agent's own model may have settings of its own
            raise UsageError(
                f"{quoted(name)} in settings is no model setting. {hint} "
                "A field that only your server knows goes in extra_body."
            )


def _known_names(prefix: str) -> set[str]:
    """Return the common settings, with those of the provider whose name they start with."""
    names = set(ModelSettings.__annotations__)
    provider = {"gemini": "google"}.get(prefix, prefix)
    with suppress(ImportError):
        module = import_module(f"pydantic_ai.models.{provider}")
        for title, kind in vars(module).items():
            if title.endswith("ModelSettings"):
                names |= kind.__annotations__.keys()
    return names
