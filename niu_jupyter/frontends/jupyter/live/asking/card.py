"""One card on which a person decides."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .....core import forms
from .....core.errors import UsageError
from .....core.phrases import Phrase
from .....core.text import visible
from .....core.turn import replies
from .....core.turn.actions import NO, PLAN, QUESTION, YES, Reply
from .....core.turn.state import Asking
from .....engine.turn.run import Run
from .....runtime import loop
from .....view import parts
from .....view.language import say, translated
from .....view.markup import literal, tag
from .....view.words import failures, wording
from ..widgets import INPUT_SETTLES, Widgets, put
from .form import Form

_CARD = ("niu-block", "niu-card")
_CLICKS_WAIT = Phrase("While another cell runs, clicks wait for it to end. The last one counts.")
_MOVED = Phrase("The cards have moved. One moment…")
_MISSED = Phrase("The cards moved as you clicked. Click again.")


class Card:
    """The widgets for one ask: what the agent wants, any inputs, and the buttons that decide it.

    `about` is a caption that says which turn is asking. A card is `held` for a moment after the
    cards have moved, and ignores clicks meanwhile.
    """

    def __init__(
        self,
        widgets: Widgets,
        run: Run,
        asking: Asking,
        about: str,
        repaint: Callable[[], None],
        held: bool,
    ) -> None:
        self.widgets = widgets
        self.settled_at: float | None = None
        self.folded = False
        self._held = held
        self._missed = False
        self._run = run
        self._asking = asking
        self._repaint = repaint
        self._problem = ""
        self._choice: bool | None = None  # the yes or no that was clicked, until it is sent
        self._clicks_wait = False
        self._clicked_at = 0.0
        ask = asking.ask
        self._form = Form(widgets)
        self._fields = forms.fields_of(ask.schema)
        self._refusal_seen: object = None
        self._picked: object = None
        choices = forms.few_choices(self._fields) if ask.answerable and ask.kind == QUESTION else ()
        for field in () if choices else self._fields:
            self._form.add(field)
        self._picks = [
            widgets.button(visible(label), partial(self._pick, value), disabled=held)
            for label, value in choices
        ]
        if ask.takes_free_text:
            self._form.add_text_box("text", say("Your answer"))
        elif ask.kind == PLAN:
            self._form.add_text_box("text", say("Feedback (optional)"))
        self._buttons = {
            yes: widgets.button(
                translated(words[ask.kind][0]),
                partial(self._click, yes),
                button_style="primary" if yes else "",
                disabled=held,
            )
            for yes, words in ((True, YES), (False, NO))
            if ask.answerable and ask.kind in words and not (yes and choices)
        }
        if not ask.answerable:
            self._buttons[False] = widgets.button(say("Stop"), self._stop, disabled=held)
        self._status = widgets.html()
        self._outcome = widgets.html()
        self._edit = [widgets.button(say("Edit"), self._begin_editing)] if ask.editable else []
        self._defer_buttons = (
            [widgets.button(say("Later"), self._defer_the_rest)] if run.can_defer else []
        )
        row = (
            *self._picks,
            *self._buttons.values(),
            *self._edit,
            *self._defer_buttons,
            self._outcome,
        )
        self._row = widgets.make("HBox", "niu-buttons", children=row)
        body = widgets.html(parts.ask(ask, about) + (self._label() if choices else ""))
        children = (body, *self._form.children, self._status, self._row)
        self.box = widgets.make("Box", *_CARD, children=children)

    @property
    def has_inputs(self) -> bool:
        return bool(self._form.inputs)

    def fold(self) -> None:
        """Hide this card, without removing its widgets from the page."""
        self.folded = True
        put(self.box, "_dom_classes", (*_CARD, "niu-away"))

    def paint(self, clicks_wait: bool, held: bool) -> None:
        """Update the buttons, inputs and messages to match the ask's state.

        `clicks_wait` means that the kernel may hear a click only after another cell has ended.
        """
        asking = self._asking
        self._clicks_wait = clicks_wait
        self._held = held
        locked = asking.stage != "open" or asking.reply is not None
        for button in self._edit:
            put(button, "disabled", locked or held or self.has_inputs)
        for widget in self._form.inputs:
            put(widget, "disabled", locked)
        for button in self._picks:
            put(button, "disabled", asking.stage != "open" or held)
        for yes, button in self._buttons.items():
            other_in_doubt = asking.reply is not None and asking.reply.yes != yes
            put(button, "disabled", asking.stage != "open" or other_in_doubt or held)
        if not locked and asking.error is not self._refusal_seen:  # the server refused a reply
            self._refusal_seen = asking.error
            self._form.focus()
        problem = self._problem
        if asking.error and not problem:
            problem = failures.failed_send(asking.error, in_doubt=asking.reply is not None)
        hint = (
            tag("small", "niu-dim", translated(_CLICKS_WAIT)) if clicks_wait and not locked else ""
        )
        put(self._status, "value", tag("div", "niu-error", literal(problem)) + hint)
        if asking.unsettled:
            # The explanation goes beside the buttons, where it changes no card's height.
            why = _MISSED if self._missed else _MOVED if held else ""
            put(self._outcome, "value", tag("small", "niu-why", translated(why)))
        elif self.settled_at is None:
            self.settled_at = time.monotonic()
            made = asking.decision
            outcome = wording.decision(made) if made else say("no longer open")
            put(self._outcome, "value", literal(outcome))
            put(self._row, "children", (self._outcome,))
            put(self.box, "_dom_classes", (*_CARD, "niu-settled"))

    def _takes_click(self) -> bool:
        """Return whether a click counts now. A held card asks the person to click again."""
        self._missed = self._held
        self._repaint()
        return not self._held

    def _begin_editing(self) -> None:
        if self.has_inputs or self._asking.stage != "open" or not self._takes_click():
            return
        call = self._asking.ask.tools[0]
        written = json.dumps(call.input, indent=2, ensure_ascii=False)
        if visible(written) != written:  # nothing in the box may be hidden
            written = json.dumps(call.input, indent=2)
        if call.code is not None and visible(call.code) == call.code:
            self._form.add_text_box("code", say("Code to run instead"), call.code)
        else:
            self._form.add_text_box("input", say("Input to run instead, as JSON"), written)
        body, *rest = self.box.children
        put(self.box, "children", (body, *self._form.children, *rest))
        put(self._buttons[True], "description", say("Run edited"))
        loop.get().call_later(INPUT_SETTLES, self._form.focus)  # once the page has drawn the box

    def _defer_the_rest(self) -> None:
        if self._asking.stage == "open" and self._takes_click():
            self._run.defer()

    def _stop(self) -> None:
        if self._takes_click():
            self._run.stop()

    def _label(self) -> str:
        field = self._fields[0]
        title = field.label if "title" in field.schema or field.name != "answer" else ""
        return tag("div", "niu-dim", literal(" · ".join(filter(None, [title, field.description]))))

    def _pick(self, value: object) -> None:
        if not self._held:
            self._picked = value
        self._click(True)

    def _values(self) -> dict[str, Any]:
        return {self._fields[0].name: self._picked} if self._picks else self._form.values()

    def _click(self, yes: bool) -> None:
        if self._asking.stage != "open" or not self._takes_click():
            return
        first = self._choice is None
        self._choice = yes
        if self._clicks_wait:  # a second click, changing this one, may be queued right behind it
            self._clicked_at = time.monotonic()
        if first:
            self._decide()

    def _decide(self) -> None:
        """Send the clicked choice, once no further edit or click can still be on its way."""
        last_input = max(self._form.last_edit, self._clicked_at)
        if (wait := last_input + INPUT_SETTLES - time.monotonic()) > 0:
            loop.get().call_later(wait, self._decide)
            return
        asking = self._asking
        yes = self._choice is True
        self._choice = None
        self._problem = ""
        try:
            if asking.reply and asking.reply.yes == yes and not self._picks:
                reply = asking.reply  # it may have arrived already, so resend it unchanged
            else:
                reply = self._reply(yes)
            self._run.decisions.send(asking.ask.key, replace(reply, by="click"))
        except UsageError as error:
            self._problem = failures.refusal(error) if asking.stage == "open" else ""
            self._repaint()
            values = self._values()
            wrong = (f.name for f in self._fields if forms.check([f], {f.name: values[f.name]})[1])
            self._form.focus(next(wrong, None))

    def _reply(self, yes: bool) -> Reply:
        asking = self._asking
        values = self._values()
        if asking.ask.kind == QUESTION and yes:
            return replies.answer(
                asking.ask, values["text"] if asking.ask.takes_free_text else values
            )
        if yes and asking.ask.editable and self.has_inputs:
            if "code" in values:
                return replies.edited(asking.ask, values)
            return replies.edited_as_json(asking.ask, values["input"])
        return Reply(yes, values["text"] if asking.ask.kind == PLAN else "")
