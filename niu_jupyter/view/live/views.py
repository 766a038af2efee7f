"""Live output: widgets that follow a job until it ends, and then give way to static output."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context

from ...client.engine.batch import Job
from ...client.engine.run import Run
from ...client.transport import loop
from ...client.transport.interrupts import Finish
from ...core.errors import described
from ...core.phrases import Phrase
from ...core.text import one_line
from .. import parts, saved
from ..language import say, translated
from ..style import LIVE
from . import severed
from .answer import LiveAnswer
from .cards import Cards
from .clock import clock
from .steps import LiveSteps
from .widgets import Column, Widget, Widgets, put

Bundle = dict[str, str]

CLOSED_AT_ONCE = 48
_RELOADED = Phrase(
    "The page was reloaded, so this output will not be saved. %niu last gives one that is."
)
_BROUGHT_BACK = Phrase(
    "This began before you ran this cell, and has not ended. Decide it, or stop it."
)


class Live(ABC):
    """Built in the cell's thread. From `follow` on, it is painted only on the background loop."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reloaded = False
        self.keeps_widgets = False  # its place on the page cannot take static output
        self.in_background = False
        self.clicks_can_wait = False  # the kernel hears nothing while someone else's cell runs
        self.finished: Future[None] = Finish()
        self._from_earlier = self._failed_to_paint = False
        self._only_text = False  # is all that has changed since the last frame
        self._context = copy_context()
        self._widgets = widgets = Widgets()
        self._sheet, self._banner = widgets.html(LIVE), widgets.html()
        self._stop = widgets.button(
            say("Stop"), job.stop, "niu-stop", tooltip=say("Cancel on the server")
        )
        self._cards = Cards(widgets, self._touch)
        children = (self._sheet, self._banner, self._stop, *self._build())
        self.root = widgets.make(
            "Box", "niu", "niu-live", "jp-RenderedHTMLCommon", children=children
        )

    @abstractmethod
    def _build(self) -> tuple[Widget, ...]: ...

    @abstractmethod
    def _paint(self, only_text: bool) -> None:
        """All but the cards."""

    @abstractmethod
    def _paint_cards(self) -> None: ...

    @abstractmethod
    def _bundle(self) -> Bundle: ...

    def follow(self, publish: Callable[[Bundle], None]) -> None:
        """Paint until the job ends, then hand the static output to `publish`."""
        self.job.watchers.add(self._touch)
        loop.call(self._touch)
        self.job.finished.add_done_callback(
            lambda _: loop.call(self._context.run, self._finish, publish)
        )

    def brought_back(self) -> None:
        self._from_earlier = True
        loop.call(self._touch)

    def go_to_background(self) -> None:
        self.in_background = True
        loop.call(self._touch)

    def _touch(self, only_text: bool = False) -> None:
        self._only_text = self._only_text and only_text
        clock.request(self._frame, self._context)

    def _frame(self) -> None:
        if self.job.finished.done():
            return
        only_text, self._only_text = self._only_text, True
        self._cards.clicks_wait = self.clicks_can_wait and self.in_background
        self._paint_cards()
        try:
            if not only_text:
                earlier = parts.notice(translated(_BROUGHT_BACK)) if self._from_earlier else ""
                put(self._banner, "value", severed.notice(self.job) + earlier)
            self._paint(only_text)
        except Exception as error:  # it would cost every other view its frame
            if not self._failed_to_paint:
                self._failed_to_paint = True
                logging.getLogger("niu_jupyter").error("Cannot draw: %s", described(error))

    def _finish(self, publish: Callable[[Bundle], None]) -> None:
        at_once = 0 if self.in_background else CLOSED_AT_ONCE
        try:
            bundle = self._bundle()
            publish(_marked_as_earlier(bundle) if self._from_earlier else bundle)
            self._cards.close(at_once)
            if self.reloaded or self.keeps_widgets:
                # Such a page drops the update above, so widgets are all that it has.
                html = bundle["text/html"] + parts.notice(translated(_RELOADED)) * self.reloaded
                put(self.root, "children", (self._sheet, self._widgets.html(html, maths=True)))
                self._widgets.close(at_once, but=self.root)
            else:
                self._widgets.close(at_once)
        finally:
            self.finished.set_result(None)


def _marked_as_earlier(bundle: Bundle) -> Bundle:
    said = say("This began before you ran this cell.")
    note = saved.page(parts.notice(said), said + "\n")
    return {kind: note[kind] + bundle[kind] for kind in note}


def _as_earlier(run: Run) -> str:
    return say("This waits on an earlier turn: {prompt}", prompt=one_line(run.request.prompt, 80))


class LiveTurn(Live):
    def __init__(self, run: Run, ahead: list[Run]) -> None:
        self._run, self._ahead = run, ahead
        self._pictures = 0
        super().__init__(run)
        for earlier in self._ahead:
            earlier.watchers.add(self._touch)

    def _build(self) -> tuple[Widget, ...]:
        widgets = self._widgets
        self._steps, self._answer = LiveSteps(widgets), LiveAnswer(widgets)
        self._images = Column(widgets, "niu-flow")
        self._closing = widgets.html(parts.closing(self._run.state))
        below = (self._images.box, self._cards.box, self._closing)
        return self._steps.box, self._answer.box, *below

    def _paint(self, only_text: bool) -> None:
        state = self._run.state
        self._answer.paint(state.fragments)
        if only_text:
            return
        self._steps.paint(state.steps, state.ended)
        if fresh := state.images[self._pictures :]:
            self._pictures += len(fresh)
            self._images.append(self._widgets.html("".join(map(parts.image, fresh))))
        put(self._closing, "value", parts.closing(state))
        put(self._stop, "disabled", self._run.stopping)

    def _paint_cards(self) -> None:
        self._ahead = [earlier for earlier in self._ahead if not earlier.state.ended]
        self._cards.paint(self._ahead, _as_earlier)
        self._cards.paint([self._run])

    def _bundle(self) -> Bundle:
        return saved.bundle(self._run.state, self._answer.settled)


class LiveDecisions(Live):
    """Only the cards, for a turn that was asked from Python and has no output of its own."""

    def __init__(self, run: Run) -> None:
        self._run = run
        super().__init__(run)

    def _build(self) -> tuple[Widget, ...]:
        self._summary = self._widgets.html()
        return self._summary, self._cards.box

    def _paint(self, only_text: bool) -> None:
        put(self._summary, "value", parts.decisions(self._run.state))

    def _paint_cards(self) -> None:
        self._cards.paint([self._run])

    def _bundle(self) -> Bundle:
        return saved.decisions(self._run.state)
