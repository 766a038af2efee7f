import re
import shutil
from pathlib import Path

import nbformat
from playwright.sync_api import expect

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
ORDER = "Where is order 8842? Tell the customer."


def test_run_all_leaves_the_first_tutorials_output_in_view_on_a_small_screen(lab):
    lab.page.set_viewport_size({"width": 1366, "height": 700})
    lab.open(NOTEBOOKS / "01-first-chat.ipynb")
    lab.run_all()
    expect(lab.button("Approve")).to_be_attached()
    lab.screenshot("first-tutorial")
    expect(lab.page.locator(".niu-count")).to_be_in_viewport()
    lab.button("Approve").click()
    expect(lab.output(2)).to_contain_text("completed | I have written")


def test_the_approvals_tutorial_by_clicking(lab):
    def card(text):
        return lab.page.locator(".niu-card:not(.niu-settled)", has_text=text)

    lab.open(NOTEBOOKS / "02-approvals-plans-forms.ipynb")
    lab.run_all()
    card("customer15").get_by_role("button", name="Reject").click()
    card("Follow this plan?").get_by_label("Feedback").press_sequentially("Sorry for the wait.")
    lab.screenshot("plan")
    card("Follow this plan?").get_by_role("button", name="Approve").click()
    expect(card("Run all 2 of these tools?")).to_contain_text("Sorry for the wait.")
    card("Run all 2").get_by_role("button", name="Approve").click()
    card("draft the refund").get_by_label("Reason").fill("Broken")
    card("draft the refund").get_by_role("button", name="Submit").click()
    card("service's own UI").get_by_role("button", name="Cancel").click()
    expect(lab.output(8)).to_contain_text("The outbox holds 3 mails.")


def test_the_batch_tutorial_under_run_all(lab):
    lab.open(NOTEBOOKS / "03-your-data-and-batches.ipynb")
    expect(lab.output(-1)).to_contain_text("completion_tokens")
    lab.run_all()
    expect(lab.output(-1)).not_to_contain_text("completion_tokens")  # the stored output is gone
    expect(lab.output(-1)).to_contain_text("completion_tokens", timeout=90_000)
    expect(lab.output(10)).to_contain_text("Ticket(topic='other', article=None)")
    expect(lab.output(11)).to_contain_text("3 not sent")
    expect(lab.output(12)).to_contain_text("6 of 6 completed")
    expect(lab.output(15)).to_contain_text("'warranty', 'other']")
    lab.output(11).scroll_into_view_if_needed()
    lab.screenshot("batch-tutorial")


def test_a_background_turn_and_a_batch_under_run_all(lab):
    lab.create(
        f"%%niuchat --background -o turn\n{ORDER}",
        f"from niu_jupyter import ask_many\nturns = ask_many(['Count to 3'] * 5 + [{ORDER!r}])",
        "%%niuchat --new --code\nWrite code:\n```csv\ncity,sales\nOslo,1\n```",
    )
    lab.run_all()
    expect(lab.output(2)).to_contain_text("5 of 6 completed")
    expect(lab.output(2).locator(".niu-card")).to_contain_text("prompt 5: Where is order")
    lab.screenshot("batch")
    lab.output(1).get_by_role("button", name="Reject").click()
    expect(lab.output(1)).to_contain_text("sandbox · no model")
    expect(lab.output(1).locator(".niu-live")).to_have_count(0)
    lab.output(2).get_by_role("button", name="Approve").click()
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(5)
    cells = lab.save().cells
    assert "rejected gmail_send" in cells[1].outputs[0].data["text/plain"]
    assert "6 of 6 completed" in cells[2].outputs[0].data["text/plain"]
    assert (cells[4].source, cells[4].execution_count) == (
        "df.groupby('city')['sales'].sum()",
        None,
    )


def test_the_own_server_tutorial_under_run_all(lab):
    lab.page.set_viewport_size({"width": 1200, "height": 1300})
    lab.open(NOTEBOOKS / "05-your-own-server.ipynb")
    lab.command("notebook:clear-all-cell-outputs")
    expect(lab.output(6)).to_be_empty()
    lab.run_all()
    expect(lab.output(6)).to_contain_text("confirmed = true is safe", timeout=60_000)
    expect(lab.output(11)).to_contain_text("--allow", timeout=60_000)
    expect(lab.output(3)).to_contain_text('read.new_chat_id = "conversation.uuid"')
    expect(lab.output(4)).to_contain_text("authorization: Bearer [key hidden]")
    lab.output(4).scroll_into_view_if_needed()
    lab.screenshot("doctor-and-wire")


def test_the_agent_tutorial_under_run_all(lab):
    lab.open(NOTEBOOKS / "07-your-own-agent.ipynb")
    lab.command("notebook:clear-all-cell-outputs")
    expect(lab.output(9)).to_be_empty()
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible(timeout=60_000)
    lab.click(lab.button("Approve"))
    expect(lab.output(3)).to_have_text(re.compile(r"\[\('lamp', 10\)\]"))
    expect(lab.output(7)).to_contain_text("This is no sandbox", timeout=60_000)
    lab.click(lab.output(7).get_by_role("button", name="Edit"))
    lab.click(lab.output(7).locator("textarea"))
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.type(".upper()")
    lab.screenshot("python-card")
    lab.click(lab.button("Run edited"))
    expect(lab.output(7)).to_contain_text("The result: LAMP", timeout=60_000)
    expect(lab.output(7).locator("img")).to_have_count(1)
    lab.screenshot("python-done")
    expect(lab.output(9)).to_contain_text("longer: 1.00 right, 0 asked", timeout=60_000)


def test_the_analysis_tutorial_and_keeping_its_code(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 1500})
    tutorial = nbformat.read(NOTEBOOKS / "09-explore-data.ipynb", 4)
    kept = tutorial.cells[-3].source
    tutorial.cells[-3].source = "%niu keep mass"
    del tutorial.cells[-2:]
    lab.open(tutorial)
    shutil.copy(NOTEBOOKS / "penguins.csv", lab.path.parent)
    lab.command("notebook:clear-all-cell-outputs")
    lab.run_all()
    for cell in (2, 3, 4):
        expect(approve := lab.output(cell).get_by_role("button", name="Approve")).to_be_visible(
            timeout=60_000
        )
        lab.click(approve)
    expect(lab.page.locator(".jp-CodeCell .cm-content").last).to_contain_text("pivot_table")
    expect(lab.output(3).get_by_role("cell", name="5485.0")).to_be_visible()
    expect(lab.output(4).locator("img")).to_have_count(1)
    lab.output(3).scroll_into_view_if_needed()
    lab.screenshot_in_both_themes("analysis")
    assert lab.save().cells[-1].source == kept
