import re
import threading
from functools import partial

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.support.scripted import KEY, MAIL, START, action, completed, delta, sse
from tests.support.waiting import TIMEOUT

ORDER = "%%niuchat -o answer\nWhere is order 8842? Tell the customer."
OUTBOX = "%niuchat What is in the outbox."
RICH = r"""## Totals

It costs from $5 to $10, and grows as $x^2$ or \(y_i\):

$$\sum_{i=1}^n i = \frac{n(n+1)}{2}$$

| Region | Sales |
|---|--:|
| North | 1,200 |

```python
def total(rows):  # all of them
    return sum(row["price"] for row in rows) + 1
```

1. First
2. Second with `code` and [a link](https://example.com)

> A quote.
"""


def connect_to(server):
    return f"import os; os.environ.update(NIU_BASE_URL='{server.url}', NIU_API_KEY='{KEY}')"


@pytest.mark.smoke
def test_run_all_waits_for_a_click_and_the_next_cell_uses_the_answer(lab):
    lab.create(ORDER, "print(answer.status, answer.text.splitlines()[-1])", OUTBOX)
    lab.run_all()
    expect(lab.output(1).locator(".niu-card")).to_contain_text("customer16@example.com")
    expect(lab.output(1).locator(".niu-answer")).to_contain_text("Standing desk")
    expect(lab.output(2)).not_to_contain_text("completed")
    expect(lab.output(1).locator(".niu-card td").first).to_have_css("text-align", "left")
    lab.screenshot("approval-light")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.page.locator("#jupyterlab-splash")).to_have_count(0)
    lab.screenshot("approval-dark")
    lab.command("apputils:change-theme", theme="JupyterLab Light")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "true")
    lab.button("Approve").dblclick()
    expect(lab.output(2)).to_contain_text("completed I have written to customer16@example.com.")
    expect(lab.output(3)).to_contain_text("The outbox holds 1 mail.")
    expect(lab.page.locator(".niu-live")).to_have_count(0)
    lab.screenshot("finished")


def test_stop_keeps_the_partial_text_and_ends_run_all(lab):
    lab.create("%%niuchat\nCount to 5000.", "print('went on')")
    lab.run_all()
    expect(lab.output(1)).to_contain_text("9, 10, 11")
    lab.click(lab.button("Stop"))
    expect(lab.output(1)).to_contain_text("Stopped.")
    expect(lab.output(1)).not_to_contain_text("Error")
    expect(lab.output(1)).to_contain_text("9, 10, 11")
    expect(lab.output(2)).to_be_empty()
    lab.screenshot("stopped")


def test_a_page_reloaded_while_waiting_can_still_approve(lab):
    lab.create(ORDER)
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    lab.reload()
    lab.button("Approve").click()
    expect(lab.output(1)).to_contain_text("I have written to customer16@example.com.")
    expect(lab.output(1)).to_contain_text("%niu last")
    lab.screenshot("reloaded")


def test_a_saved_notebook_reads_whole_with_no_kernel_and_untrusted(lab):
    lab.create(ORDER)
    lab.run_all()
    lab.button("Approve").click()
    expect(lab.output(1)).to_contain_text("I have written")
    expect(lab.page.locator(".niu-live")).to_have_count(0)
    saved = lab.save()
    assert "widget" not in nbformat.writes(saved)
    assert "approved gmail_send" in HTMLExporter().from_notebook_node(saved)[0]
    saved.cells.append(nbformat.v4.new_markdown_cell("Edited, so no longer trusted."))
    lab.open(saved)
    expect(lab.output(1).locator("style")).to_have_count(0)
    for text in ("Searching the library", "Standing desk", "I have written", "approved gmail_send"):
        expect(lab.output(1).get_by_text(text).locator("visible=true").first).to_be_visible()
    lab.screenshot("untrusted")


def test_markdown_looks_the_same_live_and_finished(lab, server):
    step = {"key": "k", "label": "Searching", "status": "completed", "tool_calls": [MAIL]}
    shown = [START, sse("step", steps=[step]), delta(RICH), action()]
    server.streams(*shown, server.awaits("approve-tool"), completed(RICH))
    lab.create(connect_to(server), "%%niuchat\nGo")
    lab.run_all()
    output, places = lab.output(2), []
    for state, live in (("live", 1), ("finished", 0)):
        expect(output.locator(".niu-live")).to_have_count(live)
        expect(output.locator("mjx-container")).to_have_count(3)
        expect(output).to_contain_text("from $5 to $10")
        expect(output.locator(".hl-k").first).to_have_text("def")
        lab.screenshot(f"markdown-{state}")
        top = output.bounding_box()["y"]
        places.append([output.locator(n).bounding_box()["y"] - top for n in ("h2", "blockquote")])
        if live:
            lab.button("Approve").click()
    assert all(abs(live - final) <= 2 for live, final in zip(*places, strict=True)), places


def test_an_opened_node_stays_open_while_steps_update(lab, server):
    step = {"key": "k", "label": "Mailing", "status": "running", "tool_calls": [MAIL]}
    later = [{**step, "status": "completed", "duration": 1200}, {"key": "n", "label": "Next"}]
    first = [START, sse("step", steps=[step]), action(), server.awaits("approve-tool")]
    server.streams(*first, sse("step", steps=later), server.silence)
    lab.create(connect_to(server), "%%niuchat\nGo")
    lab.run_all()
    tree = lab.output(2).locator(".niu-tree").first
    tree.locator("summary").click()
    lab.button("Approve").click()
    expect(tree).to_contain_text("1.2 s")
    expect(tree.locator("td").first).to_be_visible()
    lab.output(2).get_by_label("Steps").first.click()
    expect(tree.locator("td").first).to_be_hidden()


def test_hostile_text_runs_and_fetches_nothing(lab, server):
    bait = f"{server.url}/bait"
    evil = (
        f"<img src='{bait}' onerror='window.hacked=1'><script>window.hacked=1</script>\n\n"
        f"![x]({bait}) [y](javascript:window.hacked=1) <style>@import '{bait}';</style>\n\n"
        f"$\\href{{javascript:window.hacked=1}}{{z}}$ $\\style{{background:url({bait})}}{{z}}$"
    )
    tool = {**MAIL, "name": evil, "server": evil, "input": {evil: evil}}
    field = {"title": evil, "description": evil}
    schema = {"properties": {"a": field, "b": {**field, "enum": [evil]}}}
    schema["properties"] |= {"c": {**field, "type": "boolean", "default": True}}
    server.streams(
        START,
        sse("step", steps=[{"key": evil, "label": evil, "status": evil, "tool_calls": [tool]}]),
        delta(evil),
        action(payload={"tools": [tool]}),
        action("plan_approval", {"plan": evil}, "act_2"),
        action("elicitation", {"message": evil, "requestedSchema": schema}, "act_3"),
        action("elicitation", {"message": evil, "url": "javascript:window.hacked=1"}, "act_4"),
        server.awaits("actions"),
        sse("error", code=evil, message=evil, details={evil: evil}),
    )
    lab.create(connect_to(server), "%%niuchat\nGo")
    lab.run_all()
    output = lab.output(2)
    dangers = output.locator("img, script, iframe, [href^=javascript]")
    expect(output.locator(".niu-card")).to_have_count(4)
    expect(dangers).to_have_count(0)
    lab.button("Reject").first.click()
    expect(output).to_contain_text("TurnError")
    expect(output).to_contain_text("<script>window.hacked=1</script>")
    expect(dangers).to_have_count(0)
    assert lab.page.evaluate("window.hacked") is None
    assert not [request for request in server.requests if "bait" in request.path]


def test_a_long_table_list_and_code_block_read_as_one_while_they_stream(lab, server):
    rows = "".join(f"| row{n}x | {'word ' * (n % 7)} |\n" for n in range(70))
    items = "".join(f"1. item{n}x is one of a long list\n" for n in range(50))
    code = "".join(f"value{n}x = compute('{n}')\n" for n in range(60))
    text = f"| N | Note |\n|---|---|\n{rows}\n{items}\n```python\n{code}```\n\nThe end."
    lines = text.splitlines(keepends=True)
    parts = ["".join(lines[at : at + 8]) for at in range(0, len(lines), 8)]
    # Each part waits until the last is on screen: a block that came in one frame would not be cut.
    seen = threading.Semaphore(0)
    frames = [
        step for part in parts for step in (delta(part), partial(seen.acquire, True, TIMEOUT))
    ]
    server.streams(START, *frames, action(), server.awaits("approve-tool"), completed(text))
    lab.create(connect_to(server), "%%niuchat\nGo")
    lab.run_all()
    answer = lab.output(2).locator(".niu-answer").first
    for part in parts:
        expect(answer).to_contain_text(re.findall(r"\w+\dx|The end", part)[-1])
        if part is not parts[-1]:
            seen.release()
    places = """answer => [...answer.querySelectorAll("td, li, p")].map(part => {
        const box = part.getBoundingClientRect(), origin = answer.getBoundingClientRect();
        return [box.x - origin.x, box.y - origin.y]; })"""
    assert min(answer.locator(name).count() for name in ("table", "ol", "pre")) > 1
    live = answer.evaluate(places)
    answer.locator("table").nth(1).scroll_into_view_if_needed()
    lab.screenshot("long-live")
    seen.release()
    lab.button("Approve").click()
    expect(lab.page.locator(".niu-live")).to_have_count(0)
    expect(answer.locator("table")).to_have_count(1)
    shifts = [
        abs(a - b)
        for pair in zip(live, answer.evaluate(places), strict=True)
        for a, b in zip(*pair, strict=True)
    ]
    assert max(shifts) <= 3
