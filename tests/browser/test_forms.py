import nbformat
from playwright.sync_api import expect

from tests.support.scripted import KEY, START, action, completed

REFUND = "%%niuchat -o answer\nRefund order 8840."


def retype(lab, label, text):
    lab.click(lab.page.locator(".niu-live").get_by_label(label))
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.press("Backspace")
    lab.page.keyboard.type(text)


def test_a_typed_form_arrives_whole(lab):
    lab.create(REFUND)
    lab.run_all()
    lab.click(lab.button("Submit"))
    expect(lab.output(1)).to_contain_text("Reason is required")
    lab.click(lab.button("voucher"))
    lab.click(lab.page.get_by_label("apology"))
    retype(lab, "Return received on", "09/31/2026")
    lab.click(lab.button("Submit"))
    expect(lab.output(1)).to_contain_text("Return received on must be a real date")
    lab.screenshot("form")
    retype(lab, "Return received on", "2026-09-03")
    retype(lab, "Reason", "hello world, the keys stick")
    lab.click(lab.button("Submit"))
    answer = lab.output(1).locator(".niu-answer")
    for typed in ("hello world, the keys stick", "74.9", "voucher", "2026-09-03", "apology"):
        expect(answer).to_contain_text(typed)


def test_typing_in_any_field_runs_no_shortcut(lab):
    lab.create(REFUND)
    lab.run_all()
    lab.click(lab.page.get_by_label("Reason"))
    inputs = lab.output(1).locator("input:not([type=checkbox]), select, textarea")
    expect(inputs).to_have_count(3)
    for box in inputs.all():
        lab.click(box)
        lab.page.keyboard.press("Control+a")
        lab.page.keyboard.type("ddaxmb")
        expect(box).to_have_value("ddaxmb")
    expect(lab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(2)


def test_a_saved_notebook_shows_what_was_asked_and_sent(lab, server):
    tags = {"title": "Tags", "type": "array", "items": {"enum": ["a", "b"]}, "default": ["a"]}
    fields = {"note": {"title": "Note", "type": "string", "default": "Hi"}, "tags": tags}
    question = {"message": "Which labels?", "requestedSchema": {"properties": fields}}
    server.streams(
        START,
        action("plan_approval", {"plan": "1. Find the orders\n2. Label them"}),
        server.awaits("respond-plan"),
        action("elicitation", question, "act_2"),
        server.awaits("respond-elicitation"),
        completed("All done."),
    )
    connect = f"import os; os.environ.update(NIU_BASE_URL='{server.url}', NIU_API_KEY='{KEY}')"
    lab.create(connect, "%%niuchat\nGo")
    lab.run_all()
    retype(lab, "Feedback", "Only the late ones")
    lab.click(lab.button("Approve"))
    expect(lab.page.get_by_label("a", exact=True)).to_be_checked()
    retype(lab, "Note", "")
    lab.click(lab.page.get_by_label("a", exact=True))
    lab.click(lab.button("Submit"))
    expect(lab.output(2).locator(".niu-record")).to_have_count(2)
    [sent] = [request.json for request in server.requests if "elicitation" in request.path]
    assert sent["content"] == {"note": "", "tags": []}
    lab.screenshot("record")
    saved = lab.save()
    saved.cells.append(nbformat.v4.new_markdown_cell("Edited, so no longer trusted."))
    lab.open(saved)
    for text in ("Label them", "Only the late ones", "Which labels?", "[]"):
        expect(lab.output(2).get_by_text(text)).to_be_visible()
    expect(lab.output(2).locator("style")).to_have_count(0)
    lab.screenshot("record-untrusted")
