"""Many prompts at once, each in a chat of its own."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..client.engine import planning
from ..client.engine.batch import Batch
from ..client.engine.throttle import Throttle
from ..core.text import one_line
from ..core.turn.request import Request
from ..frontends import choice, waiting
from . import arguments, options
from .action import Decider
from .chat import chat_on, rules
from .turn import Turn


def ask_many(
    prompts: Iterable[str],
    *,
    concurrency: int = 8,
    allow: str | Iterable[str] = (),
    allow_unattended: str | Iterable[str] = (),
    on_action: Decider | None = None,
    permission_mode: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    profile: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    protocol: str | None = None,
    agent: str | None = None,
    journal: str | Path | None = None,
    fresh: bool = False,
) -> list[Turn]:
    """One turn for each prompt, in order, each in a chat of its own.

    Failed and stopped turns are in the list too: check each `status`. `concurrency` turns run at
    once, and fewer after a 429. Stop or an interrupt cancels the rest and returns what there is.
    The other keywords are those of `Chat` and `Chat.ask`.
    """
    key = arguments.secret(api_key)
    del api_key  # a verbose traceback prints a frame's arguments
    prompts, concurrency = arguments.prompts(prompts), arguments.count("concurrency", concurrency)
    mode, metadata = (
        arguments.text("permission_mode", permission_mode),
        arguments.metadata(metadata),
    )
    policy = rules(allow, allow_unattended, on_action)
    fresh = arguments.switch("fresh", fresh)
    destination = options.destination(profile, base_url, key, protocol, agent, journal)
    use = destination.use(fresh)
    throttle, labels = Throttle(min(concurrency, len(prompts))), {}
    for position, prompt in enumerate(prompts):
        chat, request = destination.connection.conversation(None), Request(prompt, mode, metadata)
        run = planning.new_turn(chat, request, policy, throttle=throttle, journal=use)
        labels[run] = f"prompt {position}: {one_line(run.request.prompt, 80)}"
    turns = [Turn(chat_on(destination, run.conversation), run) for run in labels]
    if turns:
        _run_to_its_end(Batch(labels, throttle))
    return turns


def _run_to_its_end(batch: Batch) -> None:
    """An interrupt stops the batch and is not raised again, or its results would be lost."""
    frontend = choice.current()
    try:
        frontend.open(batch)
        batch.start()
        waiting.wait(frontend, batch)
    except KeyboardInterrupt:
        batch.stop()
    frontend.close(batch)
