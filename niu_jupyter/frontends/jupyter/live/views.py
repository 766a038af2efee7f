"""Live output: widgets that follow a job until it ends, and then give way to static output."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import copy_context
from functools import partial

from ....core.errors import described
from ....core.phrases import Phrase
from ....core.text import one_line, visible
from ....engine.batches.batch import Job, first_record_of
from ....engine.turn.run import Run
from ....runtime import loop
from ....runtime.interrupts import Finish
from ....view import parts, saved
from ....view.language import say, translated
from ....view.style import LIVE
from . import severed
from .asking.cards import Cards
from .clock import clock
from .flow import LiveFlow
from .widgets import Widget, Widgets, put

Bundle = dict[str, str]

CLOSED_AT_ONCE = 48
_RELOADED = Phrase("The page was reloaded, so this output will not be saved.")
_TO_SAVE = Phrase("%niu last {number} gives one that is.")
_ASKS_AGAIN = Phrase("A new run of this cell is queued, and will ask again.")
_MAY_ASK_AGAIN = Phrase("A new run of this cell is queued. It asks again if the cell has changed.")
_BROUGHT_BACK = Phrase(
    "This began before you ran this cell, and has not ended. Decide it, or stop it."
)


# The jobs whose output could not be saved because of a reload. `%niu last N` shows the Nth again.
unsaved: list[Job] = []


class Live(ABC):
    """The base of all live output: a Stop button, a banner and cards around what a subclass draws.

    It is built in the cell's thread. From `follow` on, it is painted only on the background loop.
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reloaded = False
        self.is_homeless = False  # its cell was run from a page that is gone
        self.keeps_widgets = False  # its place on the page cannot take static output
        self.in_background = False
        self.has_magics = False  # whether advice may name the magics
        self.clicks_can_wait = False  # the kernel hears nothing while someone else's cell runs
        self.finished = Finish()
        self._from_earlier = False
        self._is_run_again = False
        self._failed_to_paint = False
        self._carried: tuple[Widget, ...] = ()
        self._reminders: dict[bool, Widget] = {}
        self._only_text = False  # whether only the answer's text changed since the last frame
        self._context = copy_context()
        widgets = Widgets()
        self._widgets = widgets
        self._sheet = widgets.html(LIVE)
        self._banner = widgets.html()
        self._stop = widgets.button(
            say("Stop"), job.stop, "niu-stop", tooltip=say("Cancel on the server")
        )
        self._cards = Cards(widgets, self._touch)
        children = (self._sheet, self._banner, self._stop, *self._build())
        self.root = widgets.make(
            "Box", "niu", "niu-live", "jp-RenderedHTMLCommon", children=children
        )

    @abstractmethod
    def _build(self) -> tuple[Widget, ...]:
        """Create the subclass's widgets, and return them from top to bottom."""

    @abstractmethod
    def _paint(self, only_text: bool) -> None:
        """Redraw everything but the cards. `only_text` means that only the answer has changed."""

    @abstractmethod
    def _paint_cards(self) -> None:
        """Open, update and remove the cards."""

    @abstractmethod
    def _bundle(self) -> Bundle:
        """Return the static output that replaces the widgets once the job has ended."""

    def follow(self, publish: Callable[[Bundle], None]) -> None:
        """Paint until the job ends, then hand the static output to `publish`."""
        self.job.watchers.add(self._touch)
        loop.call(self._touch)
        self.job.finished.then(lambda: loop.call(self._context.run, self._finish, publish))

    def brought_back(self, is_run_again: bool) -> None:
        """Mark this output as shown again under a later request, so that its banner says so."""
        self._from_earlier = True
        self._is_run_again |= is_run_again
        loop.call(self._touch)

    def carry(self, widget: Widget) -> None:
        """Show a widget that belongs to something else below this output. Call it on the loop."""
        if widget not in self._carried and (self.reloaded or not self.finished.is_set):
            self._carried += (widget,)
            put(self.root, "children", (*self.root.children, widget))

    def reminder(self, with_card: bool) -> Widget:
        """Return the widget that tells a queued cell that it waits for this job's card.

        It shows the card itself if `with_card`, and otherwise a button that reveals it. All queued
        cells share the same widget.
        """
        if with_card not in self._reminders:
            said = say("This cell waits for an earlier one: {prompt}", prompt=_title(self.job))
            line = self._widgets.html(parts.notice(said))
            with_cards = (self._sheet, line, self._cards.box)
            box = self._widgets.make(
                "Box", "niu", "niu-live", "niu-behind", "jp-RenderedHTMLCommon"
            )
            show = partial(put, box, "children", with_cards)
            button = self._widgets.button(say("Show its card"), show)
            box.children = with_cards if with_card else (self._sheet, line, button)
            self._reminders[with_card] = box
        return self._reminders[with_card]

    def named(self, bundle: Bundle) -> Bundle:
        """Return the bundle with the prompt above it, for display outside the job's own cell."""
        head = saved.page(parts.prompt(_title(self.job)), f"> {visible(_title(self.job))}\n")
        return {kind: head[kind] + bundle[kind] for kind in head}

    def go_to_background(self) -> None:
        self.in_background = True
        loop.call(self._touch)

    def _touch(self, only_text: bool = False) -> None:
        """Ask the clock to repaint this output in its next frame."""
        self._only_text = self._only_text and only_text
        clock.request(self._frame, self._context)

    def _frame(self) -> None:
        if self.job.finished.is_set:
            return
        only_text = self._only_text
        self._only_text = True
        self._cards.clicks_wait = self.clicks_can_wait and self.in_background
        self._paint_cards()
        try:
            if not only_text:
                put(
                    self._banner,
                    "value",
                    severed.notice(self.job, self.has_magics) + self._origin_notice(),
                )
            self._paint(only_text)
        except Exception as error:  # raising would skip the other views in this frame
            if not self._failed_to_paint:
                self._failed_to_paint = True
                logging.getLogger("niu_jupyter").error("Cannot draw: %s", described(error))

    def _origin_notice(self) -> str:
        said = [_BROUGHT_BACK] if self._from_earlier else []
        if self._is_run_again:
            said.append(
                _MAY_ASK_AGAIN if first_record_of(self.job).state.opened.journaled else _ASKS_AGAIN
            )
        is_away = self._from_earlier or self.is_homeless
        notice = parts.notice(" ".join(map(translated, said)))
        return notice + (parts.prompt(_title(self.job)) if is_away else "")

    def _finish(self, publish: Callable[[Bundle], None]) -> None:
        at_once = 0 if self.in_background else CLOSED_AT_ONCE
        try:
            bundle = self._bundle()
            publish(_marked_as_earlier(self.named(bundle)) if self._from_earlier else bundle)
            self._cards.close(at_once)
            for reminder in self._reminders.values():
                put(reminder, "children", ())
            if self.reloaded or self.keeps_widgets or self._carried:
                # Here the static output cannot replace the widgets, so show it inside one.
                html = (self.named(bundle) if self.is_homeless else bundle)["text/html"]
                final = self._widgets.html(html + self._how_to_save(), maths=True)
                put(self.root, "children", (self._sheet, final, *self._carried))
                self._widgets.close(at_once, but=self.root)
            else:
                self._widgets.close(at_once)
        finally:
            self.finished.set()

    def _how_to_save(self) -> str:
        if not self.reloaded:
            return ""
        said = [translated(_RELOADED)]
        if self.has_magics:
            unsaved.append(self.job)
            said.append(translated(_TO_SAVE, number=len(unsaved)))
        return parts.notice(" ".join(said))


def _title(job: Job) -> str:
    prompt = one_line(first_record_of(job).request.prompt, 120)
    if isinstance(job, Run):
        return prompt
    return say(
        "{prompt} ({count:,} turn)",
        "{prompt} ({count:,} turns)",
        prompt=prompt,
        count=job.totals.rows,
    )


def _marked_as_earlier(bundle: Bundle) -> Bundle:
    said = say("This began before you ran this cell.")
    note = saved.page(parts.notice(said), said + "\n")
    return {kind: note[kind] + bundle[kind] for kind in note}


def _as_earlier(run: Run) -> str:
    return say("This waits on an earlier turn: {prompt}", prompt=one_line(run.request.prompt, 80))


class LiveTurn(Live):
    """The live output of one turn: its steps, answer, pictures, cards and footer.

    `ahead` lists the earlier turns that this one waits for, whose cards are shown here too.
    """

    names_commands = True

    def __init__(self, run: Run, ahead: list[Run]) -> None:
        self._run = run
        self._ahead = ahead
        self._had_cards = False  # in the last frame, so a person may be aiming at one
        super().__init__(run)
        for earlier in self._ahead:
            earlier.watchers.add(self._touch)

    def _build(self) -> tuple[Widget, ...]:
        self._flow = LiveFlow(self._widgets, self.names_commands)
        self._closing = self._widgets.html(parts.closing(self._run.state))
        return *self._flow.boxes, self._cards.box, self._closing

    def _paint(self, only_text: bool) -> None:
        state = self._run.state
        has_cards = bool(self._cards.box.children)
        self._flow.paint(state, only_text, has_cards=has_cards and self._had_cards)
        self._had_cards = has_cards
        if only_text:
            return
        put(self._closing, "value", parts.closing(state, self.names_commands))
        put(self._stop, "disabled", self._run.stopping)

    def _paint_cards(self) -> None:
        self._ahead = [earlier for earlier in self._ahead if not earlier.state.ended]
        self._cards.paint(self._ahead, _as_earlier)
        self._cards.paint([self._run])

    def _bundle(self) -> Bundle:
        return saved.bundle(self._run.state, self._flow.settled, self.names_commands)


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
