"""What the journal does when cells are moved, copied, split and run out of order."""

import re

import pytest

from niu_jupyter import Chat, ask_many
from niu_jupyter.journal.planning import placing
from niu_jupyter.sandbox.server import service_of
from tests.support.scripted import shown

ALLOW = "--allow gmail_send"
MAIL = "Where is order 8842? Tell the customer."
ORDERS = {"a": ("Where is order 8842?",), "b": ("Where is order 8841?",), "c": ("When is it due?",)}


def only(names, cells=ORDERS):
    return {name: cells[name] for name in names}


def recorded(turns):
    return "".join(cell for cell, turn in turns.items() if turn.recorded)


@pytest.mark.parametrize("order", ["ac", "acb"])
def test_a_follow_up_is_about_the_cell_that_now_stands_above_it(notebook, order):
    assert "8841" in notebook.run_all(ORDERS)["c"].text
    due = notebook.run_all(only(order))["c"]
    assert ("8842" in due.text, due.recorded, due.prompt) == (True, False, "When is it due?")
    assert "chat" not in shown(due)  # how it got there is nothing for the user to act on


def test_offline_an_answer_that_followed_other_turns_is_not_shown(notebook, monkeypatch):
    notebook.run_all(ORDERS)
    monkeypatch.setenv("NIU_OFFLINE", "1")
    due = notebook.run_all(only("ac"))["c"]
    assert (due.error.code, due.text) == ("not_recorded", "")


def test_an_edit_that_was_undone_is_not_in_the_chat(notebook, sandbox):
    for name in "aba":
        notebook.run_all({"a": ORDERS[name]})
    notebook.run("new", "Please notify the customer.", ALLOW)
    assert [mail["subject"] for mail in sandbox.outbox] == ["Your order 8842"]


def test_a_follow_up_that_was_run_alone_joins_its_own_chat_at_run_all(notebook):
    cells = {name: (ORDERS[name][0], "--new") for name in "ab"}
    notebook.run_all(cells)
    assert "8841" in notebook.run("c", *ORDERS["c"]).text
    assert "8842" in notebook.run_all(only("acb", ORDERS | cells))["c"].text


@pytest.mark.parametrize(("ids", "kept"), [("s", "s"), ("am", "a"), ("ma", "m")])
def test_a_cell_that_is_split_or_copied_mails_once(notebook, sandbox, ids, kept):
    source = MAIL, f"--new {ALLOW}"
    notebook.run_all({"a": source})
    assert recorded(notebook.run_all(dict.fromkeys(ids, source))) == kept
    assert len(sandbox.outbox) == 1


def test_a_batch_in_a_second_cell_mails_once(notebook, sandbox):
    notebook.variables["ask_many"] = ask_many
    code = f"ask_many([{MAIL!r}] * 2, allow='gmail_send')"
    notebook.python("a", code)
    copy = notebook.python("b", code)
    assert ([turn.actions[0].by for turn in copy], len(sandbox.outbox)) == (["nobody"] * 2, 2)


def test_with_no_page_a_cell_alone_after_a_restart_says_that_it_starts_anew(notebook):
    notebook.run_all(ORDERS)
    notebook.restart()
    due = notebook.run("c", "When is it due, please?")
    assert ("8841" in due.text, "This starts a new chat" in shown(due)) == (False, True)
    assert recorded(notebook.run_all(ORDERS)) == "abc"


def test_a_chat_that_the_server_forgot_is_quoted_into_a_new_one(notebook, sandbox):
    first = notebook.run_all(only("a"))["a"]
    service_of(sandbox).chats.clear()
    due = notebook.run("c", *ORDERS["c"])
    assert ("8842" in due.text, due.chat_id != first.chat_id) == (True, True)
    assert recorded(notebook.run_all(only("ac"))) == "ac"


def test_a_dry_run_shows_the_quote(notebook, capsys):
    notebook.run_all(ORDERS)
    with pytest.raises(KeyError):  # it binds no turn
        notebook.run("b", "Count to 1", "--dry-run")
    assert "> User: Where is order 8842?" in capsys.readouterr().out


def test_a_quote_keeps_its_budget(notebook, monkeypatch):
    notebook.run_all(ORDERS)
    monkeypatch.setattr(placing, "QUOTE_CHARACTERS", 10)
    assert "saw only a part of them" in shown(notebook.run("c", "Count to 1"))


def test_a_chat_that_ran_a_tool_unasked_is_never_left(notebook, sandbox):
    cells = {"a": (MAIL, "--permission-mode auto"), "b": ("Count to 1",)}
    first = notebook.run_all(cells)["a"]
    edited = notebook.run("b", "Count to 2")
    assert (edited.chat_id, len(sandbox.outbox)) == (first.chat_id, 1)
    assert "also seen other turns" in shown(edited)


def test_nor_is_a_chat_that_was_named(notebook):
    chat_id = Chat(journal=None).ask("Count to 1").chat_id
    notebook.run("a", "Count to 2", f"--chat {chat_id}")
    edited = notebook.run("a", "Count to 3", f"--chat {chat_id}")
    assert (edited.chat_id, "also seen other turns" in shown(edited)) == (chat_id, True)


FAILS = f"Simulate upstream_error after the mail: {MAIL}", f"--new {ALLOW}"


def advised(turn):
    return re.search("Go on .* done.", shown(turn))[0]


def test_go_on_over_the_failed_cell_goes_to_that_chat(notebook):
    failed = notebook.run_all({"a": ORDERS["b"], "b": FAILS})["b"]
    assert notebook.run("b", advised(failed)).chat_id == failed.chat_id


def test_a_failure_that_was_gone_on_with_lets_the_rest_run(notebook):
    failed = notebook.run("a", *FAILS)
    assert notebook.raised
    notebook.run("b", advised(failed)).raise_for_status()
    again = notebook.run("a", *FAILS)
    assert (again.status, again.recorded, notebook.raised) == ("failed", True, False)


def test_a_read_only_tool_needs_no_card_and_is_never_a_repeat(notebook, sandbox):
    turns = [notebook.run(cell, MAIL, "--new --read-only gmail_send") for cell in "ab"]
    assert [turn.actions[0].by for turn in turns] == ["read_only"] * 2


def test_a_recorded_rejection_names_the_way_to_be_asked_again(notebook):
    Chat().ask(MAIL, on_action=lambda _: False)
    notebook.restart()
    assert "--fresh asks again" in shown(notebook.run("a", MAIL), "text/html")


def test_naming_a_journal_says_if_it_is_new(notebook, path, capsys):
    notebook.restart()
    assert "new" in capsys.readouterr().out
    notebook.run("a", "Count to 1")
    capsys.readouterr()
    notebook.restart()
    assert "new" not in capsys.readouterr().out
