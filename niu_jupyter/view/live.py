"""Live output: widgets that follow a job until it ends, and then give way to static output."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context

from ..client import loop
from ..client.host import Job
from ..client.run import Run
from . import parts, saved
from .cards import Cards
from .clock import clock
from .live_answer import LiveAnswer
from .live_steps import LiveSteps
from .style import LIVE
from .widgets import Column, Widget, Widgets, put

Bundle = dict[str, str]

CLOSED_AT_ONCE = 48
_RELOADED = "The page was reloaded, so this output will not be saved. %niu last gives one that is."


class Live(ABC):
    """Built in the cell's thread. From `follow` on, it is touched only on the background loop."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reloaded = False
        self.in_background = False
        self.finished: Future[None] = Future()
        self._context = copy_context()
        self._widgets = widgets = Widgets()
        self._stop = widgets.button("Stop", job.stop, "niu-stop", tooltip="Cancel on the server")
        self._cards = Cards(widgets, self._touch)
        children = (widgets.html(LIVE), self._stop, *self._build())
        self.root = widgets.make(
            "Box", "niu", "niu-live", "jp-RenderedHTMLCommon", children=children
        )

    @abstractmethod
    def _build(self) -> tuple[Widget, ...]: ...

    @abstractmethod
    def _paint(self) -> None: ...

    @abstractmethod
    def _bundle(self) -> Bundle: ...

    def follow(self, publish: Callable[[Bundle], None]) -> None:
        """Paint until the job ends, then hand the static output to `publish`."""
        self.job.watchers += (self._touch,)
        loop.call(self._touch)
        self.job.finished.add_done_callback(
            lambda _: loop.call(self._context.run, self._finish, publish)
        )

    def _touch(self, _: object = None) -> None:
        clock.request(self._frame, self._context)

    def _frame(self) -> None:
        if not self.job.finished.done():
            self._paint()

    def _finish(self, publish: Callable[[Bundle], None]) -> None:
        at_once = 0 if self.in_background else CLOSED_AT_ONCE
        try:
            publish(self._bundle())
            if self.reloaded:
                # A reloaded page drops the update above, so the widgets are all that it has.
                self._paint()
                gone = (self._stop, self._cards.box)
                kept = [child for child in self.root.children if child not in gone]
                put(self.root, "children", (*kept, self._widgets.html(parts.notice(_RELOADED))))
            else:
                self._widgets.close(at_once)
            self._cards.close(at_once)
        finally:
            self.finished.set_result(None)


class LiveTurn(Live):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._pictures = 0
        super().__init__(run)
        # Their cards show here too, since running their cell again has erased their output.
        self._ahead = [earlier for earlier in run.conversation.unfinished if earlier.has_cards]
        for earlier in self._ahead:
            earlier.watchers += (self._touch,)

    def _build(self) -> tuple[Widget, ...]:
        widgets = self._widgets
        self._steps, self._answer = LiveSteps(widgets), LiveAnswer(widgets)
        self._images = Column(widgets, "niu-flow")
        self._closing = widgets.html(parts.closing(self._run.state))
        below = (self._images.box, self._cards.box, self._closing)
        return self._steps.box, self._answer.box, *below

    def _paint(self) -> None:
        state = self._run.state
        self._answer.paint(state.fragments)
        self._steps.paint(state.steps, state.ended)
        if fresh := state.images[self._pictures :]:
            self._pictures += len(fresh)
            self._images.append(self._widgets.html("".join(map(parts.image, fresh))))
        self._ahead = [earlier for earlier in self._ahead if not earlier.state.ended]
        self._cards.paint(self._ahead, "This waits on an earlier turn: ")
        self._cards.paint([self._run])
        put(self._closing, "value", parts.closing(state))
        put(self._stop, "disabled", self._run.stopping)

    def _bundle(self) -> Bundle:
        return saved.bundle(self._run.state)


class LiveDecisions(Live):
    """Only the cards, for a turn that was asked from Python and has no output of its own."""

    def __init__(self, run: Run) -> None:
        self._run = run
        super().__init__(run)

    def _build(self) -> tuple[Widget, ...]:
        self._summary = self._widgets.html()
        return self._summary, self._cards.box

    def _paint(self) -> None:
        self._cards.paint([self._run])
        put(self._summary, "value", parts.decisions(self._run.state))

    def _bundle(self) -> Bundle:
        state = self._run.state
        return saved.page(parts.decisions(state), " · ".join(map(str, state.decisions)))
