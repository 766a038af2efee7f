"""Streams a turn with print(), and asks for decisions with input()."""

from ...api.action import Pending
from ...client.engine.run import Run
from ...core.errors import UsageError
from ...core.text import printable, visible
from ...core.turn.actions import AUTH, NO, PLAN, QUESTION, YES, Reply
from ...view import plain, wording
from . import typed_form
from .withdrawal import Withdrawn, input_while_open


class Transcript:
    """Prints what is new each time that it is asked to. Nothing printed is taken back."""

    def __init__(self, run: Run) -> None:
        self._state = run.state
        self._fragments, self._written = run.state.fragments, 0
        self._changes = self._images = 0
        self._said: set[object] = set()
        self._mid_line = False

    def catch_up(self) -> None:
        state = self._state
        changes = state.steps.changes[self._changes :]
        self._changes += len(changes)
        for index in dict.fromkeys(changes):
            if (row := state.steps.rows[index]).finished:
                self._line_once(index, plain.step(row, False))
        self._text()
        for picture in state.images[self._images :]:
            self._images += 1
            self._line_once(picture, plain.image(picture))
        for notice in list(state.notices.values()):
            self._line_once(notice, visible(notice))

    def finish(self) -> None:
        self.catch_up()
        self._line_once("closing", plain.closing(self._state))

    def end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _text(self) -> None:
        fragments = self._state.fragments
        fresh = fragments[self._written if fragments is self._fragments else 0 :]
        text = "".join(fresh)
        if fragments is not self._fragments:
            shown = "".join(self._fragments[: self._written])
            if not text.startswith(shown):
                self.end_line()
                self._write("[The answer was rewritten.]\n")
                shown = ""
            text, self._fragments, self._written = text[len(shown) :], fragments, 0
        self._written += len(fresh)
        self._write(printable(text.replace("\r", "")))

    def _line_once(self, topic: object, line: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.end_line()
            self._write(line + "\n")

    def _write(self, text: str) -> None:
        if text:
            print(text, end="", flush=True)
            self._mid_line = not text.endswith("\n")


def ask_person(run: Run, pending: Pending) -> None:
    """One try at settling the action. An empty answer never means yes."""
    if pending.error:
        print(visible(wording.failed_send(pending.error, in_doubt=bool(pending.reply))))
    else:
        print(plain.ask(pending.ask, run.label))
    if not pending.ask.answerable:
        input("Press Enter to stop the turn: ")
        run.stop()
    elif pending.reply and not _agrees("Send it again? No stops the turn."):
        run.stop()
    else:
        try:
            pending.send(pending.reply or _reply(run, pending)).result()
        except Withdrawn:
            print("\nThe turn went on, so there is nothing to cancel.")
        except UsageError as error:
            print(visible(str(error)))


def _reply(run: Run, pending: Pending) -> Reply:
    kind = pending.ask.kind
    if kind == AUTH:
        input_while_open("Press Enter to cancel, unless the turn has gone on: ", run, pending)
        return Reply(False)
    if pending.takes_free_text:
        text = input("Your answer (empty to decline): ")
        return pending.answer(text) if text.strip() else Reply(False)
    verb = "Answer" if kind == QUESTION else YES[kind][0]
    yes = _agrees(f"{verb}? No {NO[kind][0].lower()}s.")
    if kind == QUESTION and yes:
        return pending.answer(typed_form.fill_in(pending.fields, input))
    return Reply(yes, input("Feedback (optional): ").strip() if kind == PLAN else "")


def _agrees(question: str) -> bool:
    while (answer := input(f"{question} [y/N] ").strip().lower()) not in ("y", "yes"):
        if answer in ("", "n", "no"):
            return False
    return True
