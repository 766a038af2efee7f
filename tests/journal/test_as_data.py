"""Reading, pruning and forgetting."""

import os
import signal
import subprocess
import sys

import pytest

from niu_jupyter import Chat, ConfigError, Journal
from niu_jupyter.cli import main
from tests.support import agui
from tests.support.waiting import TIMEOUT

MAIL = "Where is order 8842? Tell the customer."
ALLOW = "--allow gmail_send"
KILLED_AT = """
import os, signal, sys
from niu_jupyter import Journal

journal, steps = Journal(sys.argv[1]), int(sys.argv[2])

def count(event, arguments):
    global steps
    if event in ("open", "os.remove", "os.chmod", "os.rename") and "niu.jsonl" in str(arguments[0]):
        steps -= 1
        if not steps:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
journal.forget("8842")
"""


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_turns_and_calls(notebook, path, library):
    notebook.run("a", MAIL, ALLOW)
    notebook.run("a", MAIL, "--fresh")
    turns, calls = Journal(path).turns(library), Journal(path).calls(library)
    assert (list(turns["superseded"]), turns["text"][0][:5], turns["tokens"][0] > 0) == (
        [True, False],
        "Order",
        True,
    )
    assert list(zip(calls["by"], calls["approved"], calls["ran"], strict=True))[2::3] == [
        ("allow", True, True),
        ("nobody", False, False),
    ]


def test_a_missing_file_is_an_error(path):
    with pytest.raises(ConfigError, match="no journal at"):
        Journal(path)


@pytest.mark.parametrize(
    "remove", [lambda j: j.forget("CUSTOMER16@"), lambda j: j.prune(before="2999-01-01")]
)
def test_a_removed_approval_is_still_a_repeat(notebook, path, sandbox, remove):
    notebook.run("a", MAIL, ALLOW)
    assert len(remove(Journal(path)).prompts) == 1
    assert (
        remove(Journal(path)).prompts,
        "8842?" in path.read_text(),
        len(Journal(path).turns()),
    ) == ([], False, 0)
    notebook.restart()
    again = notebook.run("b", MAIL, ALLOW)
    assert (again.recorded, again.actions[0].by, len(sandbox.outbox)) == (False, "nobody", 1)


def test_a_report_says_that_approvals_leave_the_audit(notebook, path):
    notebook.run("a", MAIL, ALLOW)
    notebook.run("a", MAIL, "--fresh")
    assert "1 of them approved a call" in repr(Journal(path).prune(dry_run=True))


@pytest.mark.parametrize("stored", ["Jos\u00e9", "Jose\u0301"])
def test_forget_reads_both_forms_of_an_accent_and_not_our_own_words(notebook, path, stored):
    notebook.run("a", f"Hello {stored}")
    sought = ("JOS\u00c9", "Jose\u0301", "manual")
    assert [len(Journal(path).forget(each, dry_run=True).prompts) for each in sought] == [1, 1, 0]


def test_other_turns_stay_recorded_and_a_chat_that_saw_a_removed_one_is_left(notebook, path):
    first = notebook.run_all({"a": ("Count to 1",), "b": ("Where is order 8841?",)})
    notebook.run_all({"c": ("Count to 2", "--new")})
    notebook.run_all({"c": ("Count to 2", "--new --fresh")})
    before = path.read_bytes()
    assert (Journal(path).prune(dry_run=True).prompts, path.read_bytes()) == (
        ["Count to 2"],
        before,
    )
    Journal(path).prune()
    Journal(path).forget("8841")
    turns = notebook.run_all(
        {"a": ("Count to 1",), "new": ("Count to 3",), "c": ("Count to 2", "--new")}
    )
    assert [turn.recorded for turn in turns.values()] == [True, False, True]
    assert turns["new"].chat_id != first["a"].chat_id


def test_text_is_found_in_a_file_and_in_state_and_a_deferred_call_survives(server, connect, path):
    def answer(request):
        state = {
            "rows": ["x" * 3000],
            "name": ["José", "José", "Ann", "Ann"][len(server.requests) - 1],
        }
        ending = agui.ASKS if len(server.requests) == 4 else agui.DONE
        request.stream(agui.event("STATE_SNAPSHOT", snapshot=state), ending)

    server.on("POST /", answer)
    connect(protocol="'ag-ui'")
    (file := path.with_name("list.csv")).write_text("Zoë")
    chat = Chat(journal=path)
    for prompt in ("One", "Two", "Three"):
        chat.ask(prompt)
    Chat(journal=path).ask("Four", files=file, defer=True)
    assert Journal(path).forget("zoë", dry_run=True).prompts == ["Four"]
    assert Journal(path).forget("josé").prompts == ["One", "Two"]
    assert (len(Journal(path).calls()), "Jos" in path.read_text()) == (1, False)
    assert Journal(path).prune(before="2999-01-01").prompts == ["Three"]


@pytest.mark.slow
def test_a_rewrite_that_is_killed_at_any_step_loses_nothing(notebook, path):
    notebook.run_all({"a": (MAIL, ALLOW), "b": ("Count to 1", "--new")})
    before = path.read_bytes()
    for step in range(1, 30):
        path.write_bytes(before)
        command = [sys.executable, "-c", KILLED_AT, path, str(step)]
        ending = subprocess.run(command, env=os.environ, timeout=TIMEOUT, check=False).returncode
        assert path.read_bytes() == before or list(Journal(path).turns().prompt) == ["Count to 1"]
        if ending != -signal.SIGKILL:
            break
    assert (ending, step > 4, path.read_bytes() != before) == (0, True, True)


def test_the_command(notebook, path, capsys):
    sides = []
    for _ in range(2):
        notebook.restart()
        notebook.run("a", f"=1+1 {MAIL}", ALLOW)
        sides.append(path.read_bytes())
        path.unlink()
    path.write_bytes(b"".join(sides))
    capsys.readouterr()
    main(["journal", "show", str(path)])
    assert "was approved 2 times, as on both sides of a merge" in capsys.readouterr().out
    main(["journal", "calls", str(path)])
    assert ",'=1+1 Where" in capsys.readouterr().out
    main(["journal", "forget", str(path), "8842"])
    assert "Removed 2 turns" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="a date"):
        main(["journal", "prune", str(path), "--before", "soon"])
