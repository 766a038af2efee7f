"""Puts the agent's questions to a person, with input()."""

from dataclasses import replace

from ...client.engine.run import Run
from ...client.transport import loop
from ...core.errors import UsageError
from ...core.text import visible
from ...core.turn import replies
from ...core.turn.actions import AUTH, NO, PLAN, QUESTION, YES, Reply
from ...core.turn.state import Asking
from ...view import plain, wording
from .withdrawal import Withdrawn, input_while_open


def ask_person(run: Run, asking: Asking, label: str) -> None:
    """One try at settling the action. An empty answer never means yes."""
    if asking.error:
        print(visible(wording.failed_send(asking.error, in_doubt=bool(asking.reply))))
    else:
        print(plain.ask(asking.ask, label))
    if not asking.ask.answerable:
        input("Press Enter to stop the turn: ")
        run.stop()
    elif asking.reply and not _agrees("Send it again? No stops the turn."):
        run.stop()
    else:
        try:
            reply = asking.reply or _reply(run, asking)
            loop.run(run.decisions.decide(asking.ask.key, replace(reply, by="input")))
        except Withdrawn:
            print("\nThe turn went on, so there is nothing to cancel.")
        except UsageError as error:
            print(visible(str(error)))


def _reply(run: Run, asking: Asking) -> Reply:
    kind = asking.ask.kind
    if kind == AUTH:
        input_while_open("Press Enter to cancel, unless the turn has gone on: ", run, asking)
        return Reply(False)
    if asking.ask.takes_free_text:
        text = input("Your answer (empty to decline): ")
        return replies.answer(asking.ask, text) if text.strip() else Reply(False)
    verb = "Answer" if kind == QUESTION else YES[kind][0]
    yes = _agrees(f"{verb}? No {NO[kind][0].lower()}s.")
    if kind == QUESTION and yes:
        from ...core import forms
        from . import typed_form

        fields = forms.fields_of(asking.ask.schema)
        return replies.answer(asking.ask, typed_form.fill_in(fields, input))
    return Reply(yes, input("Feedback (optional): ").strip() if kind == PLAN else "")


def _agrees(question: str) -> bool:
    while (answer := input(f"{question} [y/N] ").strip().lower()) not in ("y", "yes"):
        if answer in ("", "n", "no"):
            return False
    return True
