"""Puts the agent's questions to a person, with input()."""

from dataclasses import replace

from ...core.calls.actions import AUTH, CONFIRM, PLAN, QUESTION, TOOL, Reply
from ...core.errors import UsageError
from ...core.phrases import Phrase
from ...core.text import visible
from ...core.turn import replies
from ...core.turn.state import Asking
from ...engine.turn.run import Run
from ...runtime import loop
from ...view import plain
from ...view.language import say, translated
from ...view.words import failures, wording
from .withdrawal import Withdrawn, input_while_open

_QUESTIONS = {
    TOOL: Phrase("Approve? No rejects."),
    PLAN: Phrase("Approve? No rejects."),
    QUESTION: Phrase("Answer? No declines."),
    CONFIRM: Phrase("Confirm? No declines."),
}


def ask_person(run: Run, asking: Asking, label: str) -> None:
    """Make one attempt to get a person's reply to an ask, and send it.

    An empty answer never means yes. If the ask is still open afterwards, the caller tries again.
    """
    if asking.error:
        print(visible(failures.failed_send(asking.error, in_doubt=bool(asking.reply))))
    else:
        print(plain.ask(asking.ask, label))
    if not asking.ask.answerable:
        input(say("Press Enter to stop the turn: "))
        run.stop()
    elif asking.reply and not _agrees(say("Send it again? No stops the turn.")):
        run.stop()
    else:
        try:
            reply = asking.reply or _reply(run, asking)
            loop.run(run.decisions.decide(asking.ask.key, replace(reply, by="input")))
        except Withdrawn:
            print("\n" + say("The turn went on, so there is nothing to cancel."))
        except UsageError as error:
            print(visible(failures.refusal(error)))


def _reply(run: Run, asking: Asking) -> Reply:
    kind = asking.ask.kind
    if kind == AUTH:
        input_while_open(say("Press Enter to cancel, unless the turn has gone on: "), run, asking)
        return Reply(False)
    if asking.ask.takes_free_text:
        text = input(say("Your answer (empty to decline): "))
        return replies.answer(asking.ask, text) if text.strip() else Reply(False)
    more = {}
    if asking.ask.editable:
        more["e"] = say("e edits.")
    if asking.ask.takes_a_reason:
        more["r"] = say("r rejects with a reason.")
    said = _choice(" ".join([translated(_QUESTIONS[kind]), *more.values()]), *more)
    if said == "e":
        return _edit(asking)
    if said == "r":
        return Reply(False, input(say("Why not? (optional)") + " ").strip())
    yes = said == "yes"
    if kind == QUESTION and yes:
        from ...core import forms
        from . import typed_form

        fields = forms.fields_of(asking.ask.schema)
        return replies.answer(asking.ask, typed_form.fill_in(fields, input))
    return Reply(yes, input(say("Feedback (optional): ")).strip() if kind == PLAN else "")


def _edit(asking: Asking) -> Reply:
    if asking.ask.tools[0].code is None:
        return replies.edited_as_json(
            asking.ask, input(say("Input to run instead, as JSON") + ": ")
        )
    print(say("Type the code to run instead, and then a line with only a full stop."))
    return replies.edited(asking.ask, {"code": "\n".join(iter(input, "."))})


def _agrees(question: str) -> bool:
    return _choice(question) == "yes"


def _choice(question: str, *more: str) -> str:
    prompt = say("{question} [y/N] ", question=question)
    words = {"": "no", **wording.yes_and_no(), **{each: each for each in more}}
    while (answer := input(prompt).strip().lower()) not in words:
        pass
    return words[answer]
