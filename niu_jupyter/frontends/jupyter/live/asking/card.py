"""One card on which a person decides."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from .....core import forms
from .....core.calls.actions import NO, PLAN, QUESTION, YES, Reply
from .....core.errors import UsageError
from .....core.forms.arguments import fields_for
from .....core.phrases import Phrase
from .....core.text import visible
from .....core.turn import replies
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
        self._form = Form(widgets, partial(self._click, True) if ask.kind == QUESTION else None)
        self._reason = Form(widgets, partial(self._click, False))
        if ask.takes_a_reason:
            self._reason.add_line("text", say("Why not? (optional)"))
        self._always = False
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
        can_be_allowed = ask.answerable and ask.can_be_allowed and not run.is_a_row
        allow = say("Allow in this chat")
        self._allow = [widgets.button(allow, self._allow_always)] if can_be_allowed else []
        self._status = widgets.html()
        self._outcome = widgets.html()
        has_fields = ask.editable and isinstance(ask.tools[0].input, dict)
        self._edit = [widgets.button(say("Edit"), self._begin_editing)] if has_fields else []
        self._defer_buttons = (
            [widgets.button(say("Later"), self._defer_the_rest)] if run.can_defer else []
        )
        row = (
            *self._picks,
            *(button for yes, button in self._buttons.items() if yes),
            *self._allow,
            *self._edit,
            *(button for yes, button in self._buttons.items() if not yes),
            *self._defer_buttons,
            self._outcome,
        )
        self._row = widgets.make("HBox", "niu-buttons", children=row)
        body = widgets.html(parts.ask(ask, about) + (self._label() if choices else ""))
        children = (body, *self._form.children, self._status, self._row, *self._reason.children)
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
        for button in self._allow:
            put(button, "disabled", locked or held or not asking.ask.can_be_allowed)
        for widget in (*self._form.inputs, *self._reason.inputs):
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
        if call.code is not None and visible(call.code) == call.code:
            self._form.add_text_box("code", say("Code to run instead"), call.code, "niu-wide")
        else:
            offered = (t.sent_parameters for t in self._run.request.tools if t.name == call.name)
            self._fields = fields_for(call.input, next(offered, {}))
            for field in self._fields:
                self._form.add(field)
        body, *rest = self.box.children
        put(self.box, "children", (body, *self._form.children, *rest))
        put(self._buttons[True], "description", say("Run edited"))
        if len(self._form.inputs) == 1:  # of several, the person may be typing in another by then
            loop.get().call_later(INPUT_SETTLES, self._form.focus)  # once the page has drawn it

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

    def _allow_always(self) -> None:
        self._click(True, always=True)

    def _click(self, yes: bool, always: bool = False) -> None:
        if self._asking.stage != "open" or not self._takes_click():
            return
        self._always = always
        first = self._choice is None
        self._choice = yes
        if self._clicks_wait:  # a second click, changing this one, may be queued right behind it
            self._clicked_at = time.monotonic()
        if first:
            self._decide()

    def _decide(self) -> None:
        """Send the clicked choice, once no further edit or click can still be on its way."""
        last_input = max(self._form.last_edit, self._reason.last_edit, self._clicked_at)
        if (wait := last_input + INPUT_SETTLES - time.monotonic()) > 0:
            loop.get().call_later(wait, self._decide)
            return
        asking = self._asking
        yes = self._choice is True
        self._choice = None
        self._problem = ""
        wrong = self._wrong_fields() if yes and not asking.reply else {}
        self._form.show_problems(wrong)
        self._repaint()
        if wrong:
            return
        try:
            if asking.reply and asking.reply.yes == yes and not self._picks:
                reply = asking.reply  # it may have arrived already, so resend it unchanged
            else:
                reply = replace(self._reply(yes), always=self._always)
            self._run.decisions.send(asking.ask.key, replace(reply, by="click"))
        except UsageError as error:
            self._problem = failures.refusal(error) if asking.stage == "open" else ""
            self._form.focus()

    def _wrong_fields(self) -> dict[str, str]:
        values = self._values()
        checked = {f.name: forms.check([f], {f.name: values[f.name]})[1] for f in self._fields}
        return {name: translated(problems[0]) for name, problems in checked.items() if problems}

    def _reply(self, yes: bool) -> Reply:
        asking = self._asking
        values = self._values()
        if asking.ask.kind == QUESTION and yes:
            return replies.answer(
                asking.ask, values["text"] if asking.ask.takes_free_text else values
            )
        reason = self._reason.values().get("text", "")
        if yes and asking.ask.editable and self.has_inputs:
            changes = forms.check(self._fields, values)[0] if self._fields else values
            edited = replies.edited(asking.ask, {**asking.ask.tools[0].input, **changes})
            return replace(edited, feedback=reason)
        return Reply(yes, values["text"] if asking.ask.kind == PLAN else reason)
