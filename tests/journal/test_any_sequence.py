"""The journal's three promises, for any day of editing, on each protocol, after every run.

The oracle shares no code with the journal. It reads the page, and what the agent says that it saw.
"""

import gc
import re
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from niu_jupyter import UsageError
from tests.support.notebook import Notebook
from tests.support.scripted import Scripted, shown
from tests.support.witness import Witness, wants_a_mail

SOURCES = st.tuples(st.sampled_from(["Send the mail", "One", "Two"]), st.booleans())
PLACES = st.integers(0, 5)
PROTOCOLS = ["sse", "ndjson", "ag-ui", "model"]
SEEN_OTHERS = "The agent has also seen other turns"
DIFFERS_FROM_THE_PAGE = re.compile("has not run|was edited since|has not seen this|no longer above")
TOOLS = """
shelf = {{"count": {count}}}

def stock():
    return shelf["count"] * {factor}

def gmail_send(to: str, body: str):
    return "Sent."
"""


class Editing(RuleBasedStateMachine):
    """A cell is its id, its prompt, and whether it starts a new chat."""

    def __init__(self, protocol, has_page):
        super().__init__()
        self.server = Scripted().__enter__()
        self.agent = Witness(self.server)
        self.patch = pytest.MonkeyPatch()
        for name, value in self.agent.settings(protocol).items():
            self.patch.setenv(name, value)
        self.patch.setattr(gc, "collect", lambda: 0)  # or a restart spends most of its time there
        self.has_page = has_page
        self.has_approvals = protocol != "ndjson"
        self.allow = "--allow gmail_send" if self.has_approvals else ""
        if protocol == "model":
            self.allow += " --tools stock,gmail_send --read-only stock"
        self.folder = tempfile.TemporaryDirectory()
        self.notebook = Notebook(Path(self.folder.name, "j.niu.jsonl"), self.patch)
        self.ids = map(str, count())
        self.cells = []
        self.undone = []
        self.answers = {}  # by cell: the source that ran, and the answer that it shows
        self.order = []  # with no page: the cells that ran since the journal was named
        self.last = None
        self.paid_for = set()  # each page that has had a Run All
        self.mailed = {}  # by the answer of each turn that mailed: its cell and its prompts
        self.edit_the_tools(1, 1)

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

    @rule(count=st.integers(1, 2), factor=st.sampled_from([1, 10]))
    def edit_the_tools(self, count, factor):
        self.stock = count * factor
        self.notebook.execute("tools", TOOLS.format(count=count, factor=factor))

    @rule()
    def restart(self):
        self.notebook.restart()
        self.order, self.last = [], None

    @rule(place=PLACES, source=SOURCES)
    def run_an_edited_copy(self, place, source):
        """The copy has the same cell ids and the same journal, and another kernel."""
        original = list(self.cells), dict(self.answers), dict(self.notebook.outputs)
        self.restart()
        self.cells[self.at(place)] = (self.cells[self.at(place)][0], *source)
        self.run_all(1)
        self.cells, self.answers, self.notebook.outputs = original
        self.restart()

    @rule(place=PLACES)
    def run_one(self, place):
        if self.run(self.at(place)):
            requests = len(self.server.requests)
            self.run(self.at(place))
            assert len(self.server.requests) == requests

    @rule(place=PLACES)
    def restart_and_run_one(self, place):
        self.restart()
        self.run_one(place)

    @rule(place=PLACES)
    def run_below(self, place):
        all(map(self.run, range(self.at(place), len(self.cells))))

    @rule(place=PLACES)
    def run_above(self, place):
        self.run_from_the_top(self.at(place))

    @rule(times=st.integers(1, 2))
    def run_all(self, times):
        for _ in range(times):
            requests = len(self.server.requests)
            self.run_from_the_top(len(self.cells))
            if (page := (self.stock, *self.cells)) in self.paid_for:
                assert len(self.server.requests) == requests
            self.paid_for.add(page)

    @rule(source=SOURCES, prompt=st.sampled_from(["One", "Two"]))
    def add_a_cell_and_reword_it(self, source, prompt):
        """This leaves a chat with a turn too many, which the other rules seldom do in one day."""
        self.insert(len(self.cells), source)
        self.run_all(1)
        self.edit(-1, (prompt, False))
        self.run_all(1)

    def run_from_the_top(self, end):
        self.notebook.name_journal()
        self.order, self.last = [], None
        for index in range(end):
            turn = self.run(index)
            assert not DIFFERS_FROM_THE_PAGE.search(shown(turn))
            self.check_what_it_saw(turn, self.shown_above(index))

    def run(self, index):
        """Run a cell and check the promises. Return its turn, or None if it was refused."""
        cell, prompt, is_new = self.cells[index]
        requests, mails = len(self.server.requests), len(self.agent.mails)
        if self.has_page:
            cells = {name: (text, self.flags(new)) for name, text, new in self.cells}
            self.notebook.show({"tools": (), **cells})
        elif cell not in self.order:
            self.order.insert(self.order.index(self.last) + 1 if self.last else 0, cell)
        self.last = cell
        self.answers.pop(cell, None)
        try:
            turn = self.notebook.run(cell, prompt, self.flags(is_new)).raise_for_status()
        except UsageError:
            assert (self.has_page, len(self.server.requests)) == (True, requests)
            assert not self.is_up_to_date_above(index)
            return None
        self.answers[cell] = (prompt, is_new), turn.text
        assert self.agent.answers[turn.text][0] == prompt
        assert self.agent.stock_seen.get(turn.text, self.stock) == self.stock
        if self.has_page and DIFFERS_FROM_THE_PAGE.search(shown(turn)):
            assert not self.is_up_to_date_above(index)
        elif self.has_page:
            self.check_what_it_saw(turn, self.shown_above(index))
        elif SEEN_OTHERS not in shown(turn):
            self.check_that_it_follows_the_cell_that_ran_above(cell, is_new, turn)
        if len(self.agent.mails) > mails:
            self.check_the_mail(cell, turn)
        elif turn.text in self.mailed:  # a cell with the same prompts has taken that turn over
            self.mailed[turn.text] = cell, self.mailed[turn.text][1]
        return turn

    def chat_above(self, index):
        start = max((at for at in range(index + 1) if self.cells[at][2]), default=0)
        return range(start, index)

    def shown_above(self, index):
        cells = (self.cells[at][0] for at in self.chat_above(index))
        return tuple(self.answers.get(cell, (None, None))[1] for cell in cells)

    def is_up_to_date_above(self, index):
        for at in self.chat_above(index):
            source, answer = self.answers.get(self.cells[at][0], (None, None))
            if source != self.cells[at][1:] or self.agent.answers[answer][1] != self.shown_above(
                at
            ):
                return False
        return True

    def check_what_it_saw(self, turn, above):
        """A chain that ran a tool unasked stays in its chat, whatever else that chat holds."""
        _, seen = self.agent.answers[turn.text]
        if SEEN_OTHERS in shown(turn):
            assert not self.has_approvals
            assert set(seen) & set(self.agent.mails)
            seen = tuple(answer for answer in seen if answer in above)
        assert seen == above

    def check_that_it_follows_the_cell_that_ran_above(self, cell, is_new, turn):
        at = self.order.index(cell)
        above = self.answers[self.order[at - 1]][1] if at and not is_new else None
        expected = (*self.agent.answers[above][1], above) if above else ()
        assert self.agent.answers[turn.text][1] == expected

    def check_the_mail(self, cell, turn):
        """With approvals, no cell and no run of prompts mails twice, however the mail is worded."""
        prompt, seen = self.agent.answers[turn.text]
        prompts = (*(self.agent.answers[each][0] for each in seen), prompt)
        assert (wants_a_mail(prompt), turn.recorded) == (True, False)
        is_again = any({cell, prompts}.intersection(each) for each in self.mailed.values())
        assert not (self.has_approvals and is_again)
        self.mailed[turn.text] = cell, prompts

    def flags(self, is_new):
        return self.allow + " --new" * is_new


@pytest.mark.parametrize("days", [8, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize("has_page", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_three_promises_hold(protocol, has_page, days):
    """A failing day is not shrunk, since that would take many minutes."""
    run_state_machine_as_test(
        lambda: Editing(protocol, has_page),
        settings=settings(max_examples=days, stateful_step_count=20, phases=[Phase.generate]),
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_edit_below_a_mail_sends_no_second_one(protocol):
    """The shortest day that needs a quote of a mail, so that it is not left to chance."""
    day = Editing(protocol, has_page=True)
    try:
        day.write([("Send the mail", False), ("One", False)])
        day.run_all(1)
        day.edit(1, ("Two", False))
        day.run_all(2)
        assert len(day.agent.mails) == 1
    finally:
        day.teardown()


@pytest.mark.parametrize("has_page", [True, False])
def test_a_cell_with_a_new_id_and_a_new_cell_above_it_sends_no_second_mail(has_page):
    day = Editing("sse", has_page)
    try:
        day.write([("Send the mail", False)])
        day.run_all(1)
        day.split(0)
        day.run_all(1)
        day.insert(0, ("One", False))
        day.restart()
        day.run_all(1)
        assert len(day.agent.mails) == 1
    finally:
        day.teardown()
