"""Any sequence of running, editing, undoing, inserting, deleting and restarting.

The model shares no code with the journal. It keeps, for each answer, the answers that its chat held
on the server when it was given.
"""

import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from niu_jupyter.sandbox import Sandbox
from tests.support.notebook import Notebook

PROMPTS = st.sampled_from(["Count to 1", "Count to 2", "Order 8842: tell the customer."])
PLACES = st.integers(0, 3)


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sandbox, self.patch = Sandbox(pace=0), pytest.MonkeyPatch()
        self.patch.setenv("NIU_BASE_URL", self.sandbox.url)
        self.patch.setenv("NIU_API_KEY", self.sandbox.token)
        self.folder = tempfile.TemporaryDirectory()
        self.notebook = Notebook(Path(self.folder.name, "j.niu.jsonl"), self.patch)
        self.cells, self.undone, self.ids = [], [], map(str, count())
        self.answers = {}  # by message id: the prompt, and what its chat held before it
        self.chats = {}
        self.above = []  # (cell, message id), as they stand in this kernel
        self.mails = Counter()
        self.last_run = None

    def teardown(self):
        self.notebook.close()
        self.patch.undo()
        self.sandbox.close()
        self.folder.cleanup()

    @initialize(prompts=st.lists(PROMPTS, min_size=1, max_size=3))
    def write(self, prompts):
        self.cells = [(next(self.ids), prompt) for prompt in prompts]
        self.run_all(restart=False)

    def change(self, place, removed, added):
        self.undone.append(self.cells)
        place %= len(self.cells) + (not removed)
        self.cells = [*self.cells[:place], *added(place), *self.cells[place + removed :]]

    @rule(place=PLACES, prompt=PROMPTS)
    def edit(self, place, prompt):
        self.change(place, 1, lambda at: [(self.cells[at][0], prompt)])

    @rule(place=PLACES, prompt=PROMPTS)
    def insert(self, place, prompt):
        self.change(place, 0, lambda _: [(next(self.ids), prompt)])

    @precondition(lambda self: len(self.cells) > 1)
    @rule(place=PLACES)
    def delete(self, place):
        self.change(place, 1, lambda _: [])

    @precondition(lambda self: self.undone)
    @rule()
    def undo(self):
        self.cells = self.undone.pop()

    @rule()
    def restart(self):
        self.notebook.restart()
        self.above = []

    @rule(place=PLACES)
    def run_one(self, place):
        self.run(*self.cells[place % len(self.cells)])
        self.last_run = None

    @rule(restart=st.booleans())
    def run_all(self, restart):
        if restart:
            self.restart()
        from_the_top = not self.above
        turns = [self.run(*cell) for cell in self.cells]
        this_run = self.cells, [turn.message_id for turn in turns]
        if from_the_top and self.last_run and self.last_run[0] == self.cells:
            assert this_run == self.last_run
        self.last_run = this_run if from_the_top else None

    def run(self, cell, prompt):
        cells = [each for each, _ in self.above]
        self.above = self.above[: cells.index(cell)] if cell in cells else self.above
        standing = {message for _, message in self.above}
        matches = {
            message
            for message, (asked, held) in self.answers.items()
            if asked == prompt and standing <= held and message not in standing
        }
        sent = len(self.sandbox.outbox)
        turn = self.notebook.run(cell, prompt, "--allow gmail_send").raise_for_status()
        assert turn.recorded == bool(matches)
        if matches:
            assert turn.message_id in matches
        else:
            held = self.chats.setdefault(turn.chat_id, set())
            assert standing <= held
            self.answers[turn.message_id] = prompt, set(held)
            held.add(turn.message_id)
        for place in (turn.chat_id, cell):
            self.mails[place] += len(self.sandbox.outbox) - sent
            assert self.mails[place] <= 1
        self.above.append((cell, turn.message_id))
        return turn


TestEditing = Editing.TestCase
TestEditing.settings = settings(max_examples=40, stateful_step_count=14)
