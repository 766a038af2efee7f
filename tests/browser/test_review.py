"""The table of open calls."""

import re
import secrets

from playwright.sync_api import expect

DRAFT = """
import json
from niu_jupyter import ask_many

refunds = []
def refund(order: int, reason: str):
    refunds.append(order)

reasons = ["late", "broken"] * 10 + ["a long story " * 50]
calls = [[["refund", dict(order=n, reason=r)]] for n, r in enumerate(reasons)]
where = dict(model="m", base_url={url!r}, journal={file!r})
results = ask_many(["call " + json.dumps(c) for c in calls], tools=[refund], defer=True, **where)
"""


def test_only_ticked_lines_that_show_whole_are_approved(lab, model):
    draft = DRAFT.format(url=model.url, file=f"{secrets.token_hex(3)}.niu.jsonl")
    lab.create(draft.strip(), "results.review()", "sorted(refunds)")
    lab.run_all()
    expect(lab.button("Tick all 21")).to_be_visible(timeout=60_000)
    expect(lab.button("Approve 0")).to_be_disabled()
    lab.click(lab.output(2).locator(".niu-line", has_text="prompt 1").first.locator("input"))
    expect(lab.button("Approve 1")).to_be_enabled()
    lab.screenshot("review-table")
    lab.click(lab.button("Approve 1"))
    expect(lab.button("Tick all 20")).to_be_visible()
    lab.click(lab.output(2).get_by_placeholder("Filter"))
    lab.page.keyboard.type("story")
    lab.click(lab.button("Tick all 1"))
    expect(lab.button("Reject 1")).to_be_enabled()
    expect(lab.button("Approve 0")).to_be_disabled()
    lab.click(lab.button("Open"))
    expect(lab.button("Approve")).to_be_visible()
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.screenshot("review-clipped")
    lab.command("apputils:change-theme", theme="JupyterLab Light")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "true")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.click(lab.button("Approve"))
    expect(lab.button("Tick all 0")).to_be_visible()
    lab.click(lab.button("Later").first)
    expect(lab.output(3)).to_contain_text("[1, 20]")
    expect(lab.output(2)).to_contain_text("2 of 21 completed · 19 deferred")
    assert len(model.requests) == 23


def test_a_line_that_is_being_edited_runs_only_as_edited(lab, model):
    draft = DRAFT.format(url=model.url, file=f"{secrets.token_hex(3)}.niu.jsonl")
    lab.create(draft.strip(), "results.review()", "0 in refunds, 77 in refunds")
    lab.run_all()
    expect(lab.button("Tick all 21")).to_be_visible(timeout=60_000)
    lab.click(lab.button("Tick all 21"))
    lab.click(lab.button("Open").first)
    lab.click(lab.button("Edit"))
    lab.click(lab.output(2).get_by_label("order"))
    lab.page.keyboard.press("Control+A")
    lab.page.keyboard.type("77")
    lab.screenshot("review-editing")
    lab.click(lab.button("Approve 19"))
    expect(lab.button("Tick all 2")).to_be_visible()
    lab.click(lab.button("Run edited"))
    expect(lab.button("Tick all 1")).to_be_visible()
    lab.click(lab.button("Later").first)
    expect(lab.output(3)).to_contain_text("(False, True)")


def test_a_line_that_approve_left_out_is_not_rejected_with_the_next(lab, model):
    def tick(number):
        line = lab.output(2).locator(".niu-line", has_text=re.compile(rf"prompt {number}(?!\d)"))
        lab.click(line.locator("input"))

    draft = DRAFT.format(url=model.url, file=f"{secrets.token_hex(3)}.niu.jsonl")
    lab.create(draft.strip(), "results.review()", "[results[n].status for n in (1, 19, 20)]")
    lab.run_all()
    expect(lab.button("Tick all 21")).to_be_visible(timeout=60_000)
    lab.click(lab.button("→"))
    tick(19)
    tick(20)
    expect(lab.button("Reject 2")).to_be_enabled()
    lab.click(lab.button("Approve 1"))
    expect(lab.button("Tick all 20")).to_be_visible()
    lab.click(lab.button("←"))
    tick(1)
    expect(lab.button("Reject 1")).to_be_enabled()
    lab.screenshot("review-after-approve")
    lab.click(lab.button("Reject 1"))
    expect(lab.button("Tick all 19")).to_be_visible()
    lab.click(lab.button("Later").first)
    expect(lab.output(3)).to_contain_text("['completed', 'completed', 'deferred']")


def test_sorting_sums_hidden_ticks_and_a_card_at_its_line_and_all_only_once(lab, model):
    draft = DRAFT.format(url=model.url, file=f"{secrets.token_hex(3)}.niu.jsonl")
    lab.page.set_viewport_size({"width": 1280, "height": 800})
    lab.create(draft.strip(), "results.review()", "sorted(refunds)")
    lab.run_all()
    expect(lab.button("Tick all 21")).to_be_visible(timeout=60_000)
    lab.click(lab.button("order"))
    lab.click(lab.button("order ↑"))
    lines = lab.output(2).locator(".niu-line")
    expect(lines.first).to_contain_text("prompt 20")
    for at in (1, 2):
        lab.click(lines.nth(at).locator("input"))
    expect(lab.output(2)).to_contain_text("2 ticked · sum of order: 37")
    lab.click(lines.nth(1).get_by_role("button", name="Open"))
    expect(lab.output(2).locator(".niu-line:nth-child(3) + .niu-card")).to_contain_text("19")
    lab.screenshot_in_both_themes("review-sorted")
    lab.click(lab.output(2).get_by_placeholder("Filter"))
    lab.page.keyboard.type("broken")
    expect(lab.output(2)).to_contain_text("2 ticked · 1 of them hidden by the filter")
    lab.click(lab.button("Approve 2"))
    expect(lab.button("Tick all 9")).to_be_visible()
    lab.click(lab.button("Later").first)
    expect(lab.output(3)).to_contain_text("[18, 19]")

    lab.run_all()
    expect(lab.output(1).get_by_role("button", name="Tick all 19")).to_be_visible()
    lab.click(lab.button("Later").first)
    expect(lab.output(2)).to_contain_text("just left for later")


def test_stop_at_the_table_does_not_open_it_again_for_review(lab, model):
    draft = DRAFT.format(url=model.url, file=f"{secrets.token_hex(3)}.niu.jsonl")
    lab.create(f"{draft.strip()}\nresults.review()")
    lab.run_all()
    expect(lab.button("Tick all 21")).to_be_visible(timeout=60_000)
    lab.click(lab.button("Later").first)
    expect(lab.button("Later")).to_have_count(0)
    lab.run_cell(1)
    expect(lab.button("Tick all 21")).to_be_visible()
    lab.click(lab.button("Stop").first)
    expect(lab.page.get_by_text("just left for later")).to_be_visible()
