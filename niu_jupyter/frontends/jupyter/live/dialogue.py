"""The inside of a chat box: turns stacked above a text box and Send."""

from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from ....core.errors import NiuError
from ....core.secrets import masked
from ....core.turn import effects, go_on
from ....core.turn.record import TurnRecord
from ....engine.turn.run import Run
from ....runtime import loop
from ....view import parts, saved
from ....view.language import say
from ....view.markup import literal, tag
from ....view.style import DIALOGUE
from ....view.words import failures
from . import severed
from .views import Bundle, LiveTurn
from .widgets import INPUT_SETTLES, Widget, Widgets, put


class _TurnInBox(LiveTurn):
    names_commands = False


Planned = tuple[TurnRecord, Run | None]  # with no run, the turn has ended already


class Asker(Protocol):
    """What a dialogue asks of its chat."""

    def plan(self, prompt: str) -> Planned: ...

    def plan_retry(self) -> Planned: ...

    def start_a_new_chat(self) -> None: ...


class Dialogue:
    """The widgets of a chat box, which runs one turn at a time.

    Once built, it is used only on the background loop.
    """

    def __init__(self, asker: Asker, clicks_can_wait: bool) -> None:
        self._asker = asker
        self._unfinished: TurnRecord | None = None  # the last turn, if it did not complete
        self._clicks_can_wait = clicks_can_wait
        self._context = copy_context()
        self._view: LiveTurn | None = None
        self._busy = False
        self._closed = False
        widgets = Widgets()
        self._widgets = widgets
        self._turns = widgets.make("Box", "niu-stack")
        # The live turn has a box to itself: a page redraws all that follows a dropped child.
        self._live = widgets.make("Box", "niu-stack")
        self._problem = widgets.html()
        self._text = widgets.make(
            "Textarea",
            "niu-typed",
            placeholder=say("Your message"),
            continuous_update=False,
            rows=2,
        )
        self._send = self._button(say("Send"), self._send_soon, button_style="primary")
        self._again = self._button("", self._finish_the_job)
        self._new = self._button(say("New chat"), self._start_anew, "niu-new")
        # Send comes first, so that Tab goes there from the text.
        self._row = row = widgets.make("HBox", "niu-send", children=(self._send, self._new))
        gone = widgets.html(severed.notice(None), "niu-gone")
        # A reversed column stays scrolled to its end, with no script. If the reader has scrolled
        # up, the style sheet snaps back for a moment at each new turn and card.
        both = widgets.make("Box", "niu-stack", children=(self._turns, self._live))
        scroller = widgets.make("Box", "niu-scroller", children=(both,))
        children = (widgets.html(DIALOGUE), scroller, self._problem, self._text, row, gone)
        self.root = widgets.make(
            "Box", "niu", "niu-dialogue", "jp-RenderedHTMLCommon", children=children
        )

    def close(self) -> None:
        loop.call(self._context.run, self._close)

    def _button(self, label: str, action: Callable[[], None], *css: str, **traits: Any) -> Widget:
        def unless_busy() -> None:
            if not self._busy:
                action()

        on_click = partial(loop.call, self._context.run, unless_busy)
        return self._widgets.button(label, on_click, *css, **traits)

    def _send_soon(self) -> None:
        self._set_busy(True)
        # A click can overtake the text that was typed, so wait for the text.
        loop.get().call_later(INPUT_SETTLES, self._try, self._send_typed)

    def _send_typed(self) -> None:
        if prompt := self._text.value.strip():
            self._start(*self._asker.plan(prompt), said=prompt)
            put(self._text, "value", "")

    def _finish_the_job(self) -> None:
        """Retry the last turn if that can repeat nothing, or else ask the agent to go on."""
        if not (record := self._unfinished):
            return
        if _can_be_retried(record):
            self._try(lambda: self._start(*self._asker.plan_retry(), said=""))
        else:
            prompt = go_on.prompt_for(record.request.prompt)
            self._try(lambda: self._start(*self._asker.plan(prompt), said=say("Continue")))

    def _start_anew(self) -> None:
        self._asker.start_a_new_chat()
        put(self._turns, "children", ())
        put(self._problem, "value", "")
        self._offer_to_finish(None)

    def _offer_to_finish(self, record: TurnRecord | None) -> None:
        self._unfinished = record
        if record:
            words = say("Retry") if _can_be_retried(record) else say("Continue")
            put(self._again, "description", words)
        put(self._row, "children", (self._send, *([self._again] if record else []), self._new))

    def _try(self, work: Callable[[], None]) -> None:
        if self._closed:
            return
        try:
            put(self._problem, "value", "")
            work()
        except NiuError as error:
            put(
                self._problem,
                "value",
                tag("div", "niu-error", literal(failures.for_a_visitor(error))),
            )
        finally:
            self._set_busy(self._view is not None)

    def _start(self, record: TurnRecord, run: Run | None, said: str) -> None:
        self._append(parts.prompt(masked(said)))
        self._offer_to_finish(None)
        if not run:
            self._finish(record, saved.bundle(record.state, commands=False))
            return
        view = _TurnInBox(run, list(run.chat.unfinished))
        view.clicks_can_wait = self._clicks_can_wait
        view.in_background = True
        self._view = view
        put(self._live, "children", (view.root,))
        view.follow(lambda bundle: self._finish(record, bundle))
        run.start()

    def _finish(self, record: TurnRecord, bundle: Bundle) -> None:
        self._view = None
        if self._closed:
            return
        self._append(bundle["text/html"], maths=True)
        put(self._live, "children", ())
        self._offer_to_finish(None if record.state.status == "completed" else record)
        self._set_busy(False)

    def _append(self, html: str, maths: bool = False) -> None:
        put(self._turns, "children", (*self._turns.children, self._widgets.html(html, maths=maths)))

    def _set_busy(self, busy: bool) -> None:
        self._busy = busy
        for button in (self._send, self._again, self._new):
            put(button, "disabled", busy)

    def _close(self) -> None:
        self._closed = True
        self._busy = True
        put(self._live, "children", ())
        self._widgets.close()
        if self._view:
            self._view.job.stop()


def _can_be_retried(record: TurnRecord) -> bool:
    return record.state.status == "deferred" or effects.safe_to_retry(record.state)
