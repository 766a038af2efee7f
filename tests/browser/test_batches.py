"""A batch on the page: its progress, its cards and its summary."""

import re

from playwright.sync_api import expect

ORDERS = "rows = [{'order': order} for order in (8839, 8841, 8842)]"
EACH = "%%niuchat --each rows -o results\nWhere is order {{ order }}? Tell the customer."


def middle(target):
    box = target.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_decided_card_folds_and_the_next_takes_no_click_that_was_meant_for_it(lab):
    lab.create(ORDERS, EACH)
    lab.page.set_viewport_size({"width": 640, "height": 1200})
    lab.run_all()
    cards, approve = lab.output(2).locator(".niu-card:visible"), lab.button("Approve")
    expect(approve).to_have_count(3)
    for row in range(3):
        expect(cards.filter(has_text=f"row {row}: Where is order")).to_have_count(1)
    spot, last = middle(approve.first), cards.last.bounding_box()
    lab.page.mouse.dblclick(*spot, delay=80)
    expect(lab.output(2)).to_contain_text("1 of 3 completed")
    assert cards.last.bounding_box() == last
    lab.screenshot("batch-decided")
    lab.page.wait_for_function("document.querySelector('.niu-away')")
    lab.page.mouse.dblclick(*spot)
    expect(cards.first).to_contain_text("The cards have moved")
    lab.screenshot("batch-held")
    expect(approve.first).to_be_enabled()
    expect(cards).to_have_count(2)
    expect(lab.output(2)).to_contain_text("2 waiting for you")
    for left in (1, 0):
        lab.page.mouse.dblclick(*middle(lab.button("Reject").last), delay=80)
        expect(lab.button("Reject")).to_have_count(left)
    expect(lab.output(2)).to_contain_text(re.compile(r"approved gmail_send[^:]*: 1"))
    expect(lab.output(2)).to_contain_text(re.compile(r"rejected gmail_send[^:]*: 2"))


def test_what_is_being_typed_outlives_the_folding_of_a_card_above(lab):
    lab.create(
        "rows = [{'order': 8840}] * 2",
        "%%niuchat --each rows -o results\nRefund order {{ order }}.",
    )
    lab.run_all()
    cards = lab.output(2).locator(".niu-card:visible")
    expect(cards).to_have_count(2)
    lab.click(cards.first.get_by_role("button").last)
    box = cards.last.locator("input[type=text], textarea").last
    box.click()
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.type("half")
    expect(cards).to_have_count(1)
    lab.page.keyboard.type(" typed")
    expect(box).to_have_value("half typed")


def test_the_progress_and_the_summary_say_how_it_stands(lab):
    lab.create(
        "from niu_jupyter import ask_many\n"
        "prompts = ['Count to 30'] * 3 + ['Simulate upstream_error: Count to 9']\n"
        "prompts += ['Count to 30'] * 8\n"
        "results = ask_many(prompts * 9, concurrency=3, max_failures=2)\nresults"
    )
    lab.run_all()
    running = r"1 failed · \d+ waiting to start · [\d,]+ tokens · about \d+ \w+ left"
    expect(lab.output(1)).to_contain_text(re.compile(running))
    lab.screenshot("batch-running")
    expect(lab.output(1)).to_contain_text("<Results: ")
    expect(lab.output(1)).to_contain_text("more than 2 failures")
    lab.screenshot("batch-braked")
