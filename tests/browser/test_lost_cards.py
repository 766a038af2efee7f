"""Restarts, reloads and cleared outputs hide no card and no effect."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert.preprocessors import ClearOutputPreprocessor
from playwright.sync_api import expect

from tests.support.waiting import until

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
ORDER = "Where is order 8842? Tell the customer."
OPEN_CARD = ".niu-card:not(.niu-settled)"


def connect_to(sandbox):
    return (
        f"import os; os.environ.update(NIU_BASE_URL='{sandbox.url}', NIU_API_KEY='{sandbox.token}')"
    )


def decide(lab, about, word):
    lab.click(lab.page.locator(OPEN_CARD, has_text=about).get_by_role("button", name=word).first)


@pytest.mark.parametrize("journal", ["", "%niu journal {}.niu.jsonl"], ids=["", "journal"])
def test_a_restart_at_a_card_starts_no_queued_turn(lab, sandbox, journal):
    setup = f"{connect_to(sandbox)}\n{journal.format(id(sandbox))}"
    second = "%%niuchat --new --allow gmail_send\nWhere is order 8841? Tell the customer."
    lab.create(setup, f"%%niuchat\n{ORDER}", second, "print('alive')")
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.command("kernelmenu:restart")
    lab.click(lab.page.locator(".jp-Dialog .jp-mod-accept"))
    expect(lab.output(2).locator(".niu-severed")).to_contain_text("First run %load_ext niu_jupyter")
    lab.wait_until_ready()
    lab.run_cell(4)
    expect(lab.output(4)).to_contain_text("alive")
    assert not sandbox.outbox


def test_a_reload_during_run_all_shows_the_queued_turns_and_repeats_no_mail(lab):
    tutorial = nbformat.read(NOTEBOOKS / "02-approvals-plans-forms.ipynb", 4)
    lab.open(ClearOutputPreprocessor().preprocess(tutorial, {})[0])
    sources = [cell.source for cell in tutorial.cells if cell.cell_type == "code"]
    mails = next(at for at, source in enumerate(sources) if "--allow gmail_send" in source)
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    lab.reload()
    first = lab.output(1)
    expect(first).to_contain_text("are still running")
    decide(lab, "customer15", "Reject")
    expect(first.locator(".niu-prompt").first).to_have_text(sources[mails].splitlines()[-1])
    expect(first).to_contain_text("approved gmail_send (--allow)")
    expect(first.locator(OPEN_CARD)).to_contain_text("Follow this plan?")
    first.locator(OPEN_CARD).scroll_into_view_if_needed()
    lab.screenshot("reloaded-run-all")

    lab.run_cell(mails)
    for about, word in (("plan?", "Reject"), ("refund", "Decline"), ("own UI", "Cancel")):
        decide(lab, about, word)
    expect(lab.output(mails).locator(OPEN_CARD)).to_contain_text("already approved on")
    expect(first).to_contain_text("but they have")
    lab.output(mails).locator(OPEN_CARD).scroll_into_view_if_needed()
    lab.screenshot("reloaded-repeat")
    decide(lab, "already approved", "Reject")
    lab.run_cell(8)
    expect(lab.output(8)).to_contain_text("The outbox holds 1 mail.")

    advised = re.search(r"%niu last \d+", first.inner_text())[0]
    lab.page.locator(".jp-CodeCell .cm-content").nth(8).fill(advised)
    lab.run_cell(8)
    expect(lab.output(8)).to_contain_text("customer15")


@pytest.mark.parametrize("loss", ["notebook:clear-all-cell-outputs", "notebook:delete-cell"])
def test_a_cell_behind_a_lost_card_offers_it(lab, loss):
    lab.create("print('next')", f"%%niuchat\n{ORDER}")
    lab.run_cell(0)
    lab.run_cell(2)
    expect(lab.button("Approve")).to_be_visible()
    lab.command(loss)
    expect(lab.button("Approve")).to_have_count(0)
    lab.run_cell(1)
    expect(lab.output(1)).to_contain_text(f"This cell waits for an earlier one: {ORDER}")
    expect(lab.button("Approve")).to_be_visible()
    lab.screenshot("lost-card")
    lab.command("notebook:clear-all-cell-outputs")
    lab.run_cell(0)
    expect(lab.output(0)).to_contain_text("This cell waits")
    decide(lab, "gmail_send", "Approve")
    expect(lab.output(1)).to_have_text("next")
    until(lambda: [each.output_type for each in lab.save().cells[1].outputs] == ["stream"])


def test_cells_that_were_queued_with_the_card_offer_it_at_a_click(lab):
    lab.create(f"%%niuchat\n{ORDER}", "print('next')")
    lab.run_cell(0)
    expect(lab.page.locator(".jp-InputPrompt", has_text="[1]")).to_be_visible()
    lab.run_all()
    expect(lab.button("Show its card")).to_be_visible()
    lab.screenshot("queued-cell")
    lab.click(lab.button("Show its card"))
    lab.click(lab.output(2).get_by_role("button", name="Approve"))
    expect(lab.output(2)).to_have_text("next")


def test_after_a_refused_submit_the_keys_go_to_the_first_wrong_field(lab):
    lab.create("%%niuchat\nRefund order 8840.")
    lab.run_all()
    lab.click(lab.button("Submit"))
    expect(lab.page.get_by_label("Reason")).to_be_focused()
    lab.page.keyboard.type("damaged")
    lab.click(lab.page.get_by_label("Amount"))
    lab.page.keyboard.type("x")
    lab.click(lab.button("Submit"))
    expect(lab.page.get_by_label("Amount")).to_be_focused()
    lab.page.keyboard.press("Control+A")
    lab.page.keyboard.type("12")
    lab.click(lab.button("Submit"))
    expect(lab.output(1).locator(".niu-answer")).to_contain_text("damaged")


def test_the_first_tutorials_approve_is_in_view_on_a_laptop(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 800})
    tutorial = nbformat.read(NOTEBOOKS / "01-first-chat.ipynb", 4)
    lab.open(ClearOutputPreprocessor().preprocess(tutorial, {})[0])
    lab.page.evaluate("jupyterapp.shell.expandLeft()")
    lab.run_all()
    expect(lab.button("Approve")).to_be_attached()
    lab.screenshot("first-tutorial-laptop")
    expect(lab.button("Approve")).to_be_in_viewport(ratio=1)
