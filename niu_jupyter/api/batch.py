"""Many prompts at once, each in a chat of its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from ..client import host
from ..client.dialects.dialect import Request
from ..client.engine.delivery import deliver
from ..client.engine.policy import Decider
from ..client.engine.run import Run, Watcher
from ..client.engine.throttle import Throttle
from ..client.transport import loop
from ..client.transport.interrupts import Finish
from ..core.text import one_line
from . import arguments
from .chat import Chat, connection_to, rules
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
) -> list[Turn]:
    """One turn for each prompt, in order. Failed and stopped ones are there too: see `status`."""
    key = arguments.secret(api_key)
    del api_key  # a verbose traceback prints a frame's arguments
    prompts, concurrency = arguments.prompts(prompts), arguments.count("concurrency", concurrency)
    mode, metadata = (
        arguments.text("permission_mode", permission_mode),
        arguments.metadata(metadata),
    )
    policy, turns = rules(allow, allow_unattended, on_action), []
    connection = connection_to(profile, base_url, key, protocol, agent)
    for position, prompt in enumerate(prompts):
        request = Request(prompt, mode, metadata)
        turns.append(Chat._of(connection.conversation(None))._prepare(request, policy))
        turns[-1]._run.label = f"prompt {position}: {one_line(turns[-1].prompt, 80)}"
    if turns:
        _run_to_its_end(Batch([turn._run for turn in turns], concurrency))
    return turns


def _run_to_its_end(batch: "Batch") -> None:
    host.load()
    try:
        host.locate().run_batch(batch)
    except KeyboardInterrupt:  # not raised again, or the results would be lost
        batch.stop()
        with suppress(KeyboardInterrupt):
            batch.finished.result()


class Batch:
    def __init__(self, runs: list[Run], concurrency: int) -> None:
        self.all = runs
        self.outcomes: Counter[str] = Counter()
        self.throttle = Throttle(min(concurrency, len(runs)))
        self.finished: Future[None] = Finish()
        self.watchers: tuple[Watcher, ...] = ()
        self.stopping = False
        self.seconds: float | None = None
        self.warning = ""
        self._active: dict[Run, None] = {}
        self._begun = False

    def start(self) -> None:
        loop.call(self._begin)

    def runs(self) -> list[Run]:
        return list(self._active)

    def stop(self) -> None:
        """From any thread, at any time. A batch that was never started finishes too."""
        self.stopping = True
        for run in self.runs():
            run.stop()
        loop.call(self.throttle.open_wide)
        loop.call(self._begin)

    def _begin(self) -> None:
        if not self._begun:
            self._begun = True
            loop.submit(self._drive())

    async def _drive(self) -> None:
        began = time.monotonic()
        for run in self.all:
            await self.throttle.admit(run)
            self._active[run] = None
            run.stopping |= self.stopping
            run.watchers += (partial(self._changed, run),)
            run.finished.add_done_callback(partial(self._ended, run))
            run.start(partial(deliver, throttle=self.throttle))
        await asyncio.gather(*(asyncio.wrap_future(run.finished) for run in self.runs()))
        self.seconds, self.watchers = time.monotonic() - began, ()
        self.finished.set_result(None)

    def _ended(self, run: Run, _: object) -> None:
        del self._active[run]
        self.outcomes[run.state.status] += 1
        self.warning = self.warning or run.state.notices.get("unconfirmed", "")
        self.throttle.release(run, run.state.status == "completed")
        self._changed(run, False)

    def _changed(self, run: Run, only_text: bool) -> None:
        for watcher in () if only_text else self.watchers:
            watcher(run.state.status != "waiting")  # progress alone need not wake the cell
