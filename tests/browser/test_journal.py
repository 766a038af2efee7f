import json
import os
import re
import secrets
import signal
from copy import deepcopy

import pytest
from playwright.sync_api import expect

from niu_jupyter.sandbox.server import service_of
from tests.support.nbval import check_offline

ORDER = "%%niuchat -o answer\nWhere is order 8842? Tell the customer."
FROM_PYTHON = (
    "from niu_jupyter import Chat, ask_many\n"
    "turn = Chat().ask('Where is order 8841? Tell the customer.')"
)
BATCH = "turns = ask_many(['Count to 3', 'Where is order 8839? Tell the customer.'])"
AUDIT = (
    "[(c.input['to'], c.action.by) for t in [answer, turn, *turns] for c in t.tool_calls"
    " if c.name == 'gmail_send' and c.ran]"
)


def create(lab, sandbox, *cells):
    """A notebook with a journal, on a server that outlives its kernel. Gives that server's file."""
    name = secrets.token_hex(3)
    lab.create(
        f"import json, os, pathlib\nserver = pathlib.Path('{name}.json')\n"
        "os.environ.update(json.loads(server.read_text()) if server.exists() else {})\n"
        f"%niu journal {name}.niu.jsonl",
        *cells,
    )
    server = lab.path.with_name(f"{name}.json")
    server.write_text(json.dumps({"NIU_BASE_URL": sandbox.url, "NIU_API_KEY": sandbox.token}))
    return server


def restart(lab, command="runmenu:restart-and-run-all", menu="Run"):
    lab.page.get_by_role("menuitem", name=menu, exact=True).click()
    lab.page.locator(f".lm-Menu [data-command='{command}']").click()
    lab.page.locator(".jp-Dialog .jp-mod-accept").click()


def add_to_cell(lab, index, text):
    lab.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(index).click()
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.type(text)
    lab.page.keyboard.press("Control+Enter")


def marks(lab):
    return lab.page.locator(".niu-recorded")


def turns_on(sandbox):
    return sum(len(chat.turns) for chat in service_of(sandbox).chats.values())


def test_record_restart_edit_and_undo(lab, sandbox):
    create(lab, sandbox, ORDER, "print('recorded:', answer.recorded)")
    lab.run_all()
    lab.click(lab.button("Approve"))
    expect(lab.output(3)).to_contain_text("recorded: False")
    expect(marks(lab)).to_have_count(0)

    restart(lab)
    expect(lab.output(3)).to_contain_text("recorded: True")
    expect(lab.output(2)).to_contain_text("I have written to customer16@example.com.")
    expect(marks(lab)).to_have_count(1)
    assert (turns_on(sandbox), len(sandbox.outbox)) == (1, 1)
    lab.screenshot("journal-recorded")

    add_to_cell(lab, 2, "!")
    expect(lab.output(2).locator(".niu-card")).to_contain_text(re.compile(r"approved.* 20\d\d"))
    lab.screenshot("journal-edited")
    lab.click(lab.button("Reject"))
    expect(lab.output(2)).to_contain_text("I sent no mail")
    expect(lab.page.locator(".niu-live")).to_have_count(0)

    lab.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(2).click()
    lab.page.keyboard.press("Control+z")
    lab.run_all()
    expect(lab.output(2)).to_contain_text("I have written to customer16@example.com.")
    assert (turns_on(sandbox), len(sandbox.outbox)) == (2, 1)


def kill_kernel(lab):
    os.kill(int(lab.output(2).inner_text()), signal.SIGKILL)
    lab.page.locator(".jp-Dialog .jp-mod-accept").click()


def restart_from_the_menu(lab):
    restart(lab, "kernelmenu:restart", "Kernel")


@pytest.mark.parametrize("lose_kernel", [kill_kernel, restart_from_the_menu])
def test_a_card_comes_back_in_the_next_kernel(lab, sandbox, lose_kernel):
    create(lab, sandbox, "print(os.getpid())", ORDER, "print(answer.status, answer.actions[0].by)")
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lose_kernel(lab)
    expect(lab.output(3).get_by_text("Run the cells again")).to_be_visible()
    lab.screenshot("journal-severed")
    lab.page.wait_for_function(
        "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'"
    )
    lab.run_all()
    expect(lab.button("Approve").or_(marks(lab))).to_be_visible()
    assert marks(lab).count() == 0
    expect(lab.output(3)).to_contain_text("This card is read from the journal.")
    lab.screenshot("journal-card-again")
    lab.click(lab.button("Approve"))
    expect(lab.output(4)).to_contain_text("completed click")
    expect(lab.output(3)).to_contain_text("I have written to customer16@example.com.")
    lab.screenshot("journal-card-done")
    assert (turns_on(sandbox), len(sandbox.outbox)) == (1, 1)


def test_a_saved_notebook_passes_nbval_and_opens_with_no_server(lab, sandbox):
    server = create(lab, sandbox, ORDER, FROM_PYTHON, BATCH, AUDIT)
    lab.run_cell(0)
    lab.run_cell(1)
    lab.run_cell(2)
    lab.click(lab.button("Approve"))
    expect(lab.output(2)).to_contain_text("I have written")
    restart(lab)
    for index in (3, 4):
        lab.click(lab.output(index).get_by_role("button", name="Approve", exact=True))
    expect(lab.output(5)).to_contain_text("('customer13@example.com', 'click')")
    expect(lab.page.locator(".niu-live")).to_have_count(0)
    expect(marks(lab)).to_have_count(1)
    saved, journal = lab.save(), server.with_suffix(".niu.jsonl")
    before = journal.read_bytes()
    server.unlink()
    check_offline(lab.path)

    for cell in saved.cells:
        cell.outputs = []
    lab.open(saved)
    lab.run_all()
    expect(lab.output(5)).to_contain_text("('customer13@example.com', 'click')")
    expect(marks(lab)).to_have_count(3)
    lab.screenshot("journal-colleague")
    add_to_cell(lab, 2, "!")
    expect(lab.output(2)).to_contain_text("not_recorded")
    lab.screenshot("journal-missing")
    assert (journal.read_bytes(), len(sandbox.outbox)) == (before, 3)


ORDERS = "Where is order 8842?", "Where is order 8841?", "When is it due?"


def chat_cells(*prompts, flags=""):
    return [f"%%niuchat {flags}\n{prompt}" for prompt in prompts]


def select(lab, index):
    lab.page.locator(".jp-Notebook .jp-CodeCell .jp-InputPrompt").nth(index).click()


def press(lab, *keys):
    for key in keys:
        lab.page.keyboard.press(key)


def type_below(lab, index, source):
    select(lab, index)
    press(lab, "b", "Enter")
    lab.page.keyboard.insert_text(source)
    press(lab, "Control+Enter")


def settle(lab):
    expect(lab.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)


def run_all(lab):
    settle(lab)
    lab.run_all()


@pytest.mark.parametrize("keys", [("d", "d"), ("Control+Shift+ArrowDown",)], ids=["delete", "move"])
def test_a_follow_up_is_about_the_cell_that_now_stands_above_it(lab, sandbox, keys):
    create(lab, sandbox, *chat_cells(*ORDERS))
    lab.run_all()
    expect(lab.output(4)).to_contain_text("8841")
    settle(lab)
    select(lab, 3)
    press(lab, *keys)
    run_all(lab)
    expect(lab.output(3)).to_contain_text("8842")


def test_an_edit_that_was_undone_gets_no_mail(lab, sandbox):
    create(lab, sandbox, *chat_cells(ORDERS[0]))
    for keys, order in (
        ((), "8842"),
        (("Backspace", "Backspace", "1"), "8841"),
        (("Control+z",), "8842"),
    ):
        lab.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(2).click()
        press(lab, "Control+End", *keys)
        run_all(lab)
        expect(lab.output(2)).to_contain_text(order)
    settle(lab)
    type_below(lab, 2, "%%niuchat --allow gmail_send\nPlease notify the customer.")
    expect(lab.output(3)).to_contain_text("I have written")
    assert [mail["subject"] for mail in sandbox.outbox] == ["Your order 8842"]


def test_a_copied_cell_needs_a_person_to_mail_again(lab, sandbox):
    create(lab, sandbox, ORDER.replace("-o answer", "--new --allow gmail_send"))
    lab.run_all()
    expect(lab.output(2)).to_contain_text("I have written")
    settle(lab)
    select(lab, 2)
    press(lab, "c", "v")
    run_all(lab)
    expect(lab.output(3).locator(".niu-card")).to_contain_text(re.compile(r"approved.* 20\d\d"))
    lab.screenshot("journal-copied")
    lab.click(lab.button("Reject"))
    expect(lab.output(3)).to_contain_text("I sent no mail")
    assert len(sandbox.outbox) == 1


ON_8837 = "Where is order 8837?", "Has it shipped?", "When is it due?"


def create_and_run(lab, sandbox, *cells):
    create(lab, sandbox, *cells)
    lab.run_all()
    expect(lab.output(len(cells) + 1)).to_contain_text("sandbox")
    settle(lab)


def retype_the_order(lab, digit):
    lab.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(2).click()
    press(lab, "Control+End", "ArrowLeft", "Backspace", digit)


def restart_and_run(lab, *indexes):
    settle(lab)
    restart_from_the_menu(lab)
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)
    for index in indexes:
        lab.run_cell(index)


def run_below(lab, index):
    select(lab, index)
    lab.page.get_by_role("menuitem", name="Run", exact=True).click()
    lab.page.locator(".lm-Menu [data-command='notebook:run-all-below']").click()


def test_run_below_from_an_inserted_follow_up(lab, sandbox):
    mail = chat_cells("Please notify the customer.", flags="--allow gmail_send")
    last = chat_cells("Where is order 8840?", flags="--new")
    create_and_run(lab, sandbox, *chat_cells(ON_8837[0]), *last)
    select(lab, 2)
    press(lab, "b", "Enter")
    lab.page.keyboard.insert_text(mail[0])
    run_below(lab, 3)
    expect(lab.output(3)).to_contain_text("I have written")
    assert [each["subject"] for each in sandbox.outbox] == ["Your order 8837"]


def test_one_follow_up_after_an_undo_and_a_restart(lab, sandbox):
    create_and_run(lab, sandbox, *chat_cells(*ON_8837[::2]))
    for digit in "97":
        retype_the_order(lab, digit)
        run_all(lab)
        expect(lab.output(3)).to_contain_text(f"883{digit}")
        settle(lab)
    restart_and_run(lab, 0, 1)
    type_below(lab, 3, *chat_cells(ON_8837[1]))
    expect(lab.output(4)).to_contain_text("8837")


def test_a_follow_up_in_the_original_after_its_copy_ran(lab, sandbox):
    create_and_run(lab, sandbox, *chat_cells(*ON_8837[::2]))
    original = lab.save()
    lab.open(deepcopy(original))
    retype_the_order(lab, "9")
    run_all(lab)
    expect(lab.output(3)).to_contain_text("8839")
    settle(lab)
    lab.open(original)
    lab.run_cell(0)
    lab.run_cell(1)
    type_below(lab, 3, "%%niuchat --allow gmail_send\nPlease notify the customer.")
    expect(lab.output(4)).to_contain_text("I have written")
    assert [each["subject"] for each in sandbox.outbox] == ["Your order 8837"]


def test_a_follow_up_after_the_first_cell_got_an_import(lab, sandbox):
    create_and_run(lab, sandbox, *chat_cells(ON_8837[0]))
    add_to_cell(lab, 1, "\nimport math")
    type_below(lab, 2, *chat_cells(ON_8837[2]))
    expect(lab.output(3)).to_contain_text("8837")


def test_a_skipped_cell_is_named_and_the_advice_works(lab, sandbox):
    create_and_run(lab, sandbox, *chat_cells(*ON_8837))
    retype_the_order(lab, "9")
    press(lab, "Control+Enter")
    expect(lab.output(2)).to_contain_text("8839")
    lab.run_cell(4)
    expect(lab.output(4)).to_contain_text("out of date: 'Has it shipped?'")
    lab.screenshot("journal-out-of-date")
    run_below(lab, 3)
    expect(lab.output(4)).to_contain_text("8839")


def test_the_upper_half_of_a_split_batch(lab, sandbox):
    batch = "from niu_jupyter import ask_many\nturns = ask_many(['Count to 1', 'Count to 2'])\n"
    create_and_run(lab, sandbox, f"{batch}len(turns)")
    lab.page.locator(".jp-Notebook .jp-CodeCell .cm-content").nth(2).click()
    press(lab, "Control+End", "Home", "Control+Shift+Minus")
    lab.run_cell(2)
    expect(marks(lab)).to_have_count(1)
    assert turns_on(sandbox) == 2


def test_a_page_that_cannot_be_read_goes_by_the_order_of_runs(lab, sandbox):
    missing = "from niu_jupyter.frontends.jupyter import page\npage._SCRIPT = 'export default {}'"
    create(lab, sandbox, *chat_cells(*ON_8837[::2]))
    notebook = lab.save()
    notebook.cells[0].source += f"\n{missing}"
    lab.open(notebook)
    lab.run_all()
    expect(lab.output(3)).to_contain_text("8837")
    restart_and_run(lab, 0, 1, 3)
    expect(lab.output(3)).to_contain_text("This starts a new chat")
    lab.click(lab.button("Decline"))  # with no history, the agent asks which order is meant
    run_all(lab)
    expect(marks(lab)).to_have_count(2)
