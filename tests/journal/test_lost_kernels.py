"""A real kernel is killed at each point of a turn, and its cell is run again in a new one."""

import os
import signal

import pytest

from tests.support.kernel import Kernel
from tests.support.scripted import START, action, answer, completed, delta, line
from tests.support.waiting import until

pytestmark = pytest.mark.slow

CELL = "%%niuchat -o turn\nMail the report"
CHAT = line("chat", chat={"id": "c1"})
DONE = line("done", messages=[{"id": "m", "role": "assistant", "content": "Sent"}])

with_and_without_a_person = pytest.mark.parametrize("attended", [True, False])


class Notebook:
    def __init__(self, server, folder):
        self.server, self.path, self.kernel = server, folder / "n.niu.jsonl", None

    def restart(self):
        self.kill()
        self.kernel = Kernel(cwd=self.path.parent)
        self.kernel.run(f"%load_ext niu_jupyter\n%niu journal {self.path.name}")
        self.pid = self.kernel.value("__import__('os').getpid()")
        return self.kernel

    def kill(self):
        if self.kernel:
            os.kill(self.pid, signal.SIGKILL)  # a shutdown would interrupt the turn first
            self.kernel.__exit__()
            self.kernel = None

    def sent(self):
        turns = self.server.posts("/stream") + self.server.posts("/agents/")
        return len(turns), [post.json["approved"] for post in self.server.posts("approve-tool")]

    def finishes_on_a_decision(self):
        def decided(request):
            self.server.rows[:] = [answer("Sent" if request.json["approved"] else "Not sent")]
            request.reply({})

        self.server.on("POST .*/approve-tool", decided)

    def is_recorded(self, text):
        """Its cell now costs no request."""
        requests = len(self.server.requests)
        self.kernel.run("%reload_ext niu_jupyter\n" + FORGET + f"%niu journal {self.path.name}")
        self.kernel.run(CELL, attended=False)
        assert self.kernel.value("turn.recorded, turn.text") == (True, text)
        assert len(self.server.requests) == requests


FORGET = "from niu_jupyter.journal.opened import forget_journals; forget_journals()\n"


@pytest.fixture
def notebook(server, connect, tmp_path):
    connect()
    server.rows.append(answer("", usage=None))
    notebook = Notebook(server, tmp_path)
    yield notebook
    notebook.kill()


def advised(cell, start):
    lines = (cell.text + cell.error).splitlines()
    return next(each.strip() for each in lines if each.strip().startswith(start))


def at_the_card(notebook):
    notebook.server.streams(START, action(), notebook.server.silence)
    notebook.restart().start(CELL)
    notebook.kernel.find("Approve")


def after_the_click(notebook):
    at_the_card(notebook)
    notebook.server.on("POST .*/approve-tool", lambda _: notebook.server.silence())
    notebook.kernel.click("Approve")
    until(lambda: notebook.server.posts("approve-tool"))
    notebook.kill()
    notebook.finishes_on_a_decision()


@with_and_without_a_person
def test_before_the_send_it_is_sent_once(server, notebook, attended):
    server.on("POST /chats", lambda _: server.silence(), lambda r: r.reply({"id": "c1"}))
    server.streams(START, completed("Sent"))
    notebook.restart().start(CELL)
    until(lambda: server.posts("/chats"))
    assert "Sent" in notebook.restart().run(CELL, attended).text
    assert notebook.sent() == (1, [])
    notebook.is_recorded("Sent")


@with_and_without_a_person
@pytest.mark.parametrize("arrived", [True, False])
def test_during_the_send_it_is_sought_by_its_key(server, notebook, attended, arrived):
    server.on("POST .*/stream", lambda _: server.silence())
    notebook.restart().start(CELL)
    first = until(lambda: server.posts("/stream"))[0]
    server.rows[:] = [answer("Sent", metadata=first.json["metadata"])] if arrived else []
    server.streams(START, completed("Sent"))
    cell = notebook.restart().run(CELL, attended)
    assert notebook.sent() == (1, [])
    if not arrived:
        assert notebook.kernel.value("turn.error.code") == "interrupted"
        assert advised(cell, "%niu replay")
        assert "Sent" in notebook.kernel.run("%niu replay", attended).text
        assert notebook.sent() == (2, [])
    notebook.is_recorded("Sent")


@with_and_without_a_person
def test_mid_text_the_answer_is_read_from_the_history(server, notebook, attended):
    server.streams(START, delta("Partial"), server.silence)
    notebook.restart().start(CELL)
    notebook.kernel.shows("Partial")
    server.rows[:] = [answer("Whole")]
    cell = notebook.restart().run(CELL, attended)
    assert "Whole" in cell.text
    assert "kernel was lost" in cell.text
    assert notebook.sent() == (1, [])
    notebook.is_recorded("Whole")


def test_a_card_that_waited_is_shown_again_however_often_it_is_lost(notebook):
    at_the_card(notebook)
    notebook.finishes_on_a_decision()
    for _ in range(2):
        cell = notebook.restart().start(CELL.replace("-o", "--allow gmail_send -o"))
        notebook.kernel.find("Approve")
        notebook.kernel.shows("a@b.c")
        assert notebook.sent() == (1, [])
    notebook.kernel.click("Approve")
    assert "Sent" in notebook.kernel.finish(cell).text
    assert notebook.sent() == (1, [True])
    notebook.is_recorded("Sent")
    assert notebook.kernel.value("[(a.approved, a.by) for a in turn.actions]") == [(True, "click")]


def test_with_nobody_there_that_card_is_rejected_and_the_advised_rule_works(server, notebook):
    at_the_card(notebook)
    notebook.finishes_on_a_decision()
    cell = notebook.restart().run(CELL, attended=False)
    assert notebook.sent() == (1, [False])
    assert "--allow-unattended gmail_send" in cell.text
    server.streams(START, action(), server.awaits("approve-tool", 2), completed("Sent"))
    notebook.restart().run(CELL.replace("-o", "--allow-unattended gmail_send -o"), attended=False)
    assert notebook.sent() == (2, [False, True])


@with_and_without_a_person
def test_a_decision_that_arrived_is_not_sent_again(server, notebook, attended):
    after_the_click(notebook)
    server.rows[:] = [answer("Sent")]
    assert "approved gmail_send" in notebook.restart().run(CELL, attended).text.lower()
    assert notebook.sent() == (1, [True])
    notebook.is_recorded("Sent")


def test_a_decision_that_did_not_arrive_is_sent_again_only_by_a_person(notebook):
    after_the_click(notebook)
    notebook.restart().run(CELL.replace("-o", "--allow-unattended gmail_send -o"), attended=False)
    assert notebook.kernel.value("turn.status") == "failed"
    assert notebook.sent() == (1, [True])
    cell = notebook.restart().start(CELL)
    notebook.kernel.shows("kernel was lost while this was being sent")
    assert notebook.sent() == (1, [True])
    notebook.kernel.click("Approve")
    assert "Sent" in notebook.kernel.finish(cell).text
    assert notebook.sent() == (1, [True, True])
    notebook.is_recorded("Sent")


def test_the_advice_to_cancel_and_go_on_works_and_stays_recorded(server, notebook):
    after_the_click(notebook)
    cell = notebook.restart().run(CELL, attended=False)
    assert advised(cell, "%niu cancel")
    assert notebook.kernel.run("%niu cancel").status == "ok"
    assert [post.json for post in server.posts("/cancel")] == [{"message_id": 9}]
    server.streams(START, completed("Went on"))
    assert "Went on" in notebook.kernel.run(advised(cell, "%niuchat")).text
    assert [post.path for post in server.posts("/stream")] == [server.posts("/stream")[0].path] * 2
    assert (len(server.posts("/chats")) - 4, notebook.sent()) == (1, (2, [True]))


@with_and_without_a_person
@pytest.mark.parametrize("heard", [(), (CHAT, line("delta", text="Partial"))], ids=["send", "text"])
def test_ndjson_cannot_look_up_so_it_names_fresh(server, connect, notebook, attended, heard):
    connect(protocol="'ndjson'", agent="'desk'")
    server.lines(*heard, server.silence)
    notebook.restart().start(CELL)
    until(lambda: server.requests)
    if heard:
        notebook.kernel.shows("Partial")
    server.lines(CHAT, DONE)
    cell = notebook.restart().run(CELL, attended)
    assert notebook.kernel.value("turn.error.code") == "interrupted"
    assert advised(cell, "--fresh")
    assert len(server.requests) == 1
    assert "Sent" in notebook.kernel.run(CELL.replace("-o", "--fresh -o"), attended).text
    assert notebook.sent() == (2, [])
    notebook.is_recorded("Sent")


def test_a_lost_turn_is_waited_for_only_once(server, notebook):
    server.streams(START, delta("Partial"), server.silence)
    notebook.restart().start(CELL)
    notebook.kernel.shows("Partial")
    looks = []
    for _ in range(2):
        notebook.restart()
        server.requests.clear()
        notebook.kernel.run(CELL, attended=False)
        looks.append(len(server.requests))
    assert looks[0] > looks[1]


def test_a_killed_batch_on_the_built_in_sandbox_ends_at_once(notebook):
    cell = "from niu_jupyter import ask_many\nturns = ask_many([{!r}] * 2, profile='sandbox')"
    cell = cell.format("Where is order 8842? Tell the customer.")
    notebook.restart().start(cell)
    until(lambda: notebook.path.exists() and notebook.path.read_text().count('"asked"') == 2)
    notebook.restart().run(cell, attended=False)
    assert notebook.kernel.value("{t.error and t.error.code for t in turns}") <= {
        "interrupted",
        None,
    }
