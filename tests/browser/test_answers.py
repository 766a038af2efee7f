from threading import Event

from playwright.sync_api import expect

from tests.support.scripted import KEY, START, completed, delta
from tests.support.waiting import TIMEOUT

ANSWER = """ sure.
</think>
| What | Value |
|---|---|
| $P(A|B)$ | 0.75 |
| `a|b` | x<br>y | extra |

So:
$$
A
=
B
$$
Costs $5, or US$ 20 [1][2]. **「重要」**です

مرحبا بالعالم!

[1]: https://a.example
[2]: https://b.example
"""


def test_thinking_tables_and_maths_live_and_finished(lab, server):
    answering, ending = Event(), Event()
    draft = "<think>\nA first draft. I am not"
    server.streams(
        *(START, delta(draft), lambda: answering.wait(TIMEOUT)),
        *(delta(ANSWER), lambda: ending.wait(TIMEOUT), completed(draft + ANSWER)),
    )
    lab.create(
        f"import os\nos.environ.update(NIU_BASE_URL={server.url!r}, NIU_API_KEY={KEY!r})",
        "%%niuchat\nGo",
    )
    lab.run_all()
    output = lab.output(2)
    thought = output.get_by_text("A first draft")
    expect(output.get_by_text("thinking", exact=True)).to_be_visible()
    expect(thought).to_be_hidden()
    lab.click(output.get_by_text("thinking", exact=True))
    answering.set()
    expect(output.locator("mjx-container")).to_have_count(2)
    expect(thought).to_be_visible()
    lab.screenshot("answer-live")
    ending.set()
    expect(output.locator(".niu-live")).to_have_count(0)
    expect(output.locator("mjx-container")).to_have_count(2)
    expect(output.get_by_role("cell", name="0.75")).to_be_visible()
    expect(thought).to_be_hidden()
    lab.screenshot("answer-finished")
