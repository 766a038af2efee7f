"""The journal's three promises, for any day of editing, on each protocol.

The oracle shares no code with the journal. It reads the page, and what the agent says that it saw.
"""

import gc
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.notebook import Notebook
from tests.support.scripted import Scripted, shown
from tests.support.witness import Witness, wants_a_mail

SOURCES = st.tuples(st.sampled_from(["Send the mail", "One", "Two"]), st.booleans())
PLACES = st.integers(0, 5)
SEEN_OTHERS = "The agent has also seen other turns"


class Editing(RuleBasedStateMachine):
    """A cell is its id, its prompt, and whether it starts a new chat."""

    def __init__(self, protocol):
        super().__init__()
        self.server = Scripted().__enter__()
        self.agent = Witness(self.server)
        self.patch = pytest.MonkeyPatch()
        for name, value in self.agent.settings(protocol).items():
            self.patch.setenv(name, value)
        self.patch.setattr(
            gc, "collect", lambda: 0
        )  # each restart would spend most of its time there
        self.has_approvals = protocol != "ndjson"
        self.allow = "--allow gmail_send" if self.has_approvals else ""
        self.folder = tempfile.TemporaryDirectory()
        self.notebook = Notebook(Path(self.folder.name, "j.niu.jsonl"), self.patch)
        self.ids = map(str, count())
        self.cells = []
        self.undone = []
        self.paid_for = set()  # each page that has had a Run All
        self.may_mail = []  # the answer of each turn that asked for a mail, and was not recorded

    def teardown(self):
        self.notebook.close()
        self.patch.undo()
        self.server.__exit__()
        self.folder.cleanup()

    @initialize(sources=st.lists(SOURCES, min_size=1, max_size=4))
    def write(self, sources):
        self.cells = [(next(self.ids), *source) for source in sources]

    def change(self):
        self.undone.append(list(self.cells))
        return self.cells

    def at(self, place):
        return place % len(self.cells)

    @rule(place=PLACES, source=SOURCES)
    def edit(self, place, source):
        self.change()[self.at(place)] = (self.cells[self.at(place)][0], *source)

    @rule(place=PLACES, source=SOURCES)
    def insert(self, place, source):
        self.change().insert(place, (next(self.ids), *source))

    @rule(place=PLACES, to=PLACES)
    def move(self, place, to):
        self.change().insert(to, self.cells.pop(self.at(place)))

    @rule(place=PLACES, to=PLACES)
    def copy(self, place, to):
        self.change().insert(to, (next(self.ids), *self.cells[self.at(place)][1:]))

    @rule(place=PLACES)
    def split(self, place):
        """JupyterLab gives the upper half a new id."""
        self.change()[self.at(place)] = (next(self.ids), *self.cells[self.at(place)][1:])

    @precondition(lambda self: len(self.cells) > 1)
    @rule(place=PLACES)
    def delete(self, place):
        del self.change()[self.at(place)]

    @precondition(lambda self: self.undone)
    @rule()
    def undo(self):
        self.cells = self.undone.pop()

    @rule()
    def restart(self):
        self.notebook.restart()

    @rule(place=PLACES)
    def run_one(self, place):
        cell, prompt, is_new = self.cells[self.at(place)]
        self.note(prompt, self.notebook.run(cell, prompt, self.flags(is_new)).raise_for_status())

    @rule(times=st.integers(1, 2))
    def run_all(self, times):
        for _ in range(times):
            requests = len(self.server.requests)
            cells = {cell: (prompt, self.flags(is_new)) for cell, prompt, is_new in self.cells}
            turns = self.notebook.run_all(cells)
            above = ()
            for cell, prompt, is_new in self.cells:
                above = () if is_new else above
                self.note(prompt, turns[cell])
                self.check_what_it_saw(turns[cell], prompt, above)
                above += (turns[cell].text,)
            if tuple(self.cells) in self.paid_for:
                assert len(self.server.requests) == requests
            self.paid_for.add(tuple(self.cells))

    @rule(source=SOURCES, prompt=st.sampled_from(["One", "Two"]))
    def add_a_cell_and_reword_it(self, source, prompt):
        """This leaves a chat with a turn too many, which the other rules seldom do in one day."""
        self.insert(len(self.cells), source)
        self.run_all(1)
        self.edit(-1, (prompt, False))
        self.run_all(1)

    @invariant()
    def no_effect_repeats(self):
        """Only a turn that is asked anew mails. With approvals, only the first of those does."""
        assert self.agent.mails == (self.may_mail[:1] if self.has_approvals else self.may_mail)

    def note(self, prompt, turn):
        if wants_a_mail(prompt) and not turn.recorded:
            self.may_mail.append(turn.text)

    def check_what_it_saw(self, turn, prompt, above):
        """A chain that ran a tool unasked stays in its chat, whatever else that chat holds."""
        asked, seen = self.agent.answers[turn.text]
        if SEEN_OTHERS in shown(turn):
            assert not self.has_approvals
            assert set(above) & set(self.agent.mails)
            seen = tuple(answer for answer in seen if answer in above)
        assert (asked, seen) == (prompt, above)

    def flags(self, is_new):
        return self.allow + " --new" * is_new


@pytest.mark.parametrize("days", [15, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("protocol", ["sse", "ndjson", "ag-ui"])
def test_the_three_promises_hold(protocol, days):
    run_state_machine_as_test(
        lambda: Editing(protocol), settings=settings(max_examples=days, stateful_step_count=25)
    )


@pytest.mark.parametrize("protocol", ["sse", "ndjson", "ag-ui"])
def test_an_edit_below_a_mail_sends_no_second_one(protocol):
    """The shortest day that needs a quote of a mail, so that it is not left to chance."""
    day = Editing(protocol)
    try:
        day.write([("Send the mail", False), ("One", False)])
        day.run_all(1)
        day.edit(1, ("Two", False))
        day.run_all(2)
        day.no_effect_repeats()
        assert len(day.agent.mails) == 1
    finally:
        day.teardown()
