"""Several processes that ask the same things of one journal, at the same moment."""

import os
import subprocess
import sys

import pytest

from niu_jupyter.sandbox.server import service_of
from tests.support.notebook import Notebook
from tests.support.waiting import TIMEOUT

MAIL = "Where is order 8842? Tell the customer."
PRELUDE = "from niu_jupyter import Chat, ask_many; import aiohttp; print(flush=True); input()"


def together(count, code, sandbox, path):
    env = {**os.environ, "NIU_BASE_URL": sandbox.url, "NIU_API_KEY": sandbox.token}
    command = [sys.executable, "-c", f"{PRELUDE}; journal = {str(path)!r}; print({code})"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [subprocess.Popen(command, env=env, **pipes) for _ in range(count)]
    for each in started:
        each.stdout.readline()
    for each in started:
        print(file=each.stdin, flush=True)
    return {each.communicate(timeout=TIMEOUT)[0].splitlines()[-1] for each in started}


@pytest.mark.parametrize(
    ("code", "turns", "mails"),
    [
        (f"Chat(journal=journal).ask({MAIL!r}, allow='gmail_send').text", 1, 1),
        ("sorted(t.message_id for t in ask_many(['Hi'] * 30, journal=journal))", 30, 0),
    ],
    ids=["turn", "batch"],
)
def test_all_get_one_answer_that_is_paid_for_once(sandbox, path, code, turns, mails):
    assert len(together(4, code, sandbox, path)) == 1
    assert sum(len(chat.turns) for chat in service_of(sandbox).chats.values()) == turns
    assert len(sandbox.outbox) == mails


def test_the_built_in_sandbox_gets_a_turn_that_another_notebook_added(path, monkeypatch):
    asks = "; ".join(f"chat.ask({each!r})" for each in ("Count to 1", "Where is order 8839?"))
    other = f"from niu_jupyter import Chat; chat = Chat(journal={str(path)!r}); {asks}"
    notebook = Notebook(path, monkeypatch)
    try:
        notebook.run("a", "Count to 1")
        subprocess.run([sys.executable, "-c", other], check=True, timeout=TIMEOUT)
        assert notebook.run("b", "Where is order 8839?").recorded
        assert "8839" in notebook.run("c", "When is it due?").text
    finally:
        notebook.close()
