"""The inside of a chat box: turns stacked above a text box and Send."""

from collections.abc import Callable
from contextvars import copy_context

from ....core.errors import NiuError
from ....core.turn import effects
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
from .widgets import INPUT_SETTLES, Widgets, put


class _TurnInBox(LiveTurn):
    names_commands = False

    def _bundle(self) -> Bundle:
        return saved.bundle(self._run.state, self._answer.settled, commands=False)


class Dialogue:
    """The widgets of a chat box, which runs one turn at a time.

    `plan` turns a typed prompt into a record, and a run unless the turn has already ended. Once
    built, a dialogue is used only on the background loop.
    """

    def __init__(
        self, plan: Callable[[str], tuple[TurnRecord, Run | None]], clicks_can_wait: bool
    ) -> None:
        self._plan = plan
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
            "Text", "niu-typed", placeholder=say("Your message"), continuous_update=False
        )
        self._text.on_msg(lambda *_: self._submit())  # Enter
        self._send = widgets.button(say("Send"), self._submit, button_style="primary")
        row = widgets.make("HBox", "niu-send", children=(self._text, self._send))
        gone = widgets.html(severed.notice(None), "niu-gone")
        # A reversed column stays scrolled to its end, with no script. If the reader has scrolled
        # up, the style sheet snaps back for a moment at each new turn and card.
        both = widgets.make("Box", "niu-stack", children=(self._turns, self._live))
        scroller = widgets.make("Box", "niu-scroller", children=(both,))
        children = (widgets.html(DIALOGUE), scroller, self._problem, row, gone)
        self.root = widgets.make(
            "Box", "niu", "niu-dialogue", "jp-RenderedHTMLCommon", children=children
        )

    def close(self) -> None:
        loop.call(self._context.run, self._close)

    def _submit(self) -> None:
        loop.call(self._context.run, self._send_soon)

    def _send_soon(self) -> None:
        if not self._busy:
            self._set_busy(True)
            # The browser reports Enter before the text that was typed, so wait for the text.
            loop.get().call_later(INPUT_SETTLES, self._send_typed)

    def _send_typed(self) -> None:
        if self._closed:
            return
        try:
            if prompt := self._text.value.strip():
                put(self._problem, "value", "")
                self._start(*self._plan(prompt))
        except NiuError as error:
            put(
                self._problem,
                "value",
                tag("div", "niu-error", literal(failures.for_a_visitor(error))),
            )
        finally:
            self._set_busy(self._view is not None)

    def _start(self, record: TurnRecord, run: Run | None) -> None:
        self._append(parts.prompt(record.request.prompt))
        put(self._text, "value", "")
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
        if record.state.error and effects.safe_to_retry(record.state) and not self._text.value:
            put(self._text, "value", record.request.prompt)
        self._set_busy(False)

    def _append(self, html: str, maths: bool = False) -> None:
        put(self._turns, "children", (*self._turns.children, self._widgets.html(html, maths=maths)))

    def _set_busy(self, busy: bool) -> None:
        self._busy = busy
        put(self._send, "disabled", busy)

    def _close(self) -> None:
        self._closed = True
        self._busy = True
        put(self._live, "children", ())
        self._widgets.close()
        if self._view:
            self._view.job.stop()
