"""A turn reads from top to bottom, and its cards take one click."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

AGENT = """
import json
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

sent = []

def look_up(order: int):
    return {"order": order, "status": "late", "customer": "ann@example.com"}

def mail(to: str, subject: str, copies: int = 1):
    sent.append((to, subject, copies))
    return "sent"

async def script(messages, info):
    parts = [part for message in messages for part in message.parts]
    at = max(n for n, part in enumerate(parts) if part.part_kind == "user-prompt")
    results = [part.content for part in parts[at:] if part.part_kind == "tool-return"]
    if not results:
        yield "I'll look at the order first."
        yield {0: DeltaToolCall("look_up", json.dumps({"order": 8842}))}
    elif len(results) == 1:
        yield "It is **late**. See https://example.com/8842.\\n\\n- [x] found\\n- [ ] told"
        letter = {"to": "ann@example.com", "subject": parts[at].content}
        yield {0: DeltaToolCall("mail", json.dumps(letter))}
    else:
        yield f"The mail: {results[-1]}"

agent = Agent(FunctionModel(stream_function=script))
%niu use agent --tools look_up,mail --read-only look_up
""".strip()
IN_ORDER = re.compile("look at the order.*1 step: look_up.*is late.*1 step: mail", re.S)


def start(lab, *prompts):
    lab.create(AGENT, *(f"%%niuchat\n{each}" for each in prompts), "sent")
    lab.run_all()
    expect(lab.button("Approve").first).to_be_visible(timeout=60_000)


@pytest.mark.parametrize("size", [(1280, 800), (390, 800)], ids=["laptop", "phone"])
def test_one_click_allows_the_later_calls_and_all_stands_in_order(lab, size):
    lab.page.set_viewport_size({"width": size[0], "height": size[1]})
    start(lab, "Your order is late", "Sorry again")
    expect(lab.output(2)).to_contain_text(IN_ORDER)
    expect(lab.output(3)).to_contain_text("This cell waits for an earlier one")
    lab.button("Approve").scroll_into_view_if_needed()
    lab.screenshot_in_both_themes(f"turn-live-{size[0]}")
    lab.click(lab.button("Allow in this chat"))
    expect(lab.output(4)).to_contain_text("Sorry again")
    expect(lab.output(2)).to_contain_text(IN_ORDER)
    expect(lab.output(3)).to_contain_text("approved mail (allowed in this chat)")
    expect(lab.output(2).get_by_role("link")).to_have_text("https://example.com/8842")
    expect(lab.output(2).get_by_text("status").first).to_be_hidden()
    lab.output(2).scroll_into_view_if_needed()
    lab.screenshot_in_both_themes(f"turn-done-{size[0]}")
    saved = lab.save()
    saved.cells.append(nbformat.v4.new_markdown_cell("Edited, so no longer trusted."))
    lab.open(saved)
    expect(lab.output(2)).to_contain_text(IN_ORDER)
    lab.output(2).scroll_into_view_if_needed()
    lab.screenshot(f"turn-untrusted-{size[0]}")


def test_a_reason_reaches_the_agent_and_an_edit_is_a_field_for_each_argument(lab):
    start(lab, "First", "Second")
    lab.click(lab.output(2).get_by_label("Why not?"))
    lab.page.keyboard.type("She knows already\n")
    expect(lab.output(2)).to_contain_text("The user's reason: She knows already")
    lab.click(lab.output(3).get_by_role("button", name="Edit"))
    lab.click(lab.output(3).get_by_label("copies"))
    lab.page.keyboard.type("two")
    lab.click(lab.button("Run edited"))
    expect(lab.output(3).locator(".niu-wrong")).to_contain_text("copies must be a whole number")
    expect(lab.output(3).get_by_label("copies")).to_be_focused()
    lab.screenshot("edit")
    lab.page.keyboard.press("Control+a")
    lab.page.keyboard.type("2")
    lab.click(lab.button("Run edited"))
    expect(lab.output(4)).to_contain_text("[('ann@example.com', 'Second', 2)]")
    expect(lab.output(3)).to_contain_text(re.compile("copies.*The agent had proposed", re.S))
    lab.screenshot("edited")


def test_stop_stays_in_view_and_is_one_calm_line(lab):
    lab.page.set_viewport_size({"width": 700, "height": 500})
    lab.create("%%niuchat\nCount to 1000", "print('went on')")
    lab.run_all()
    expect(lab.output(1)).to_contain_text("400,", timeout=60_000)
    lab.output(1).locator(".niu-foot").scroll_into_view_if_needed()
    expect(lab.button("Stop")).to_be_in_viewport()
    lab.screenshot("stop-in-view")
    lab.click(lab.button("Stop"))
    expect(lab.output(1).get_by_text("Stopped.")).to_be_visible()
    expect(lab.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)
    expect(lab.output(1)).not_to_contain_text(re.compile("TurnError|effects"))
    expect(lab.output(2)).to_be_empty()


def test_a_notebook_that_was_saved_at_a_card_says_so(lab):
    start(lab, "First")
    expect(lab.page.get_by_text("saved while the turn still ran")).to_be_hidden()
    saved = lab.save()
    lab.open(saved)
    expect(lab.page.get_by_text("saved while the turn still ran")).to_be_visible()


def test_a_card_comes_back_after_a_reload_that_is_too_slow_for_the_control_comm(lab):
    deaf = "import ipywidgets\nown = ipywidgets.IntSlider()\n"
    deaf += "ipywidgets.Widget._handle_control_comm_msg = lambda *_: None"
    lab.create(deaf, "%%niuchat\nWhere is order 8842? Tell the customer.")
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    lab.reload()
    lab.click(lab.button("Approve"))
    expect(lab.output(2)).to_contain_text("I have written")
