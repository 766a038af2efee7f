"""%%niuchat --each and --schema, in a real kernel."""

import re
from itertools import count
from threading import Event

import pytest

from tests.support.kernel import Kernel
from tests.support.scripted import START, action, completed, sse
from tests.support.waiting import TIMEOUT

GOOD, BAD = '{"priority": 2}', '{"priority": "high"}'
EACH = "%%niuchat --each df --schema Ticket -o results {}\nsay {{{{ text }}}}"
SETUP = """import pandas as pd, pydantic
class Ticket(pydantic.BaseModel):
    priority: int
"""


@pytest.fixture
def agent(server, kernel):
    """Says what stands after "say" in a prompt. To a repair it says the next part after "|"."""
    chats, scripts = count(), {}
    server.on("POST /chats", lambda request: request.reply({"id": f"c{next(chats)}"}))

    def stream(request):
        if said := re.match(r"say (.*)", request.json["content"]):
            scripts[request.path] = said[1].split("|")
        text = server.instead or scripts[request.path].pop(0)
        if text == "down":
            return request.stream(START, sse("error", code="upstream_error", retryable=True))
        if text == "hang":
            return request.stream(START, server.awaits("cancel"), sse("cancelled"))
        if text == "late":
            server.go.wait(TIMEOUT)
            text = GOOD
        return request.stream(START, completed(text, usage={"total_tokens": 10}))

    server.on("POST .*/stream", stream)
    server.instead, server.go = "", Event()
    server.sent = lambda: len(server.posts("stream"))
    kernel.use(server.url)
    kernel.run(SETUP)
    return server


def each(kernel, *texts, flags=""):
    kernel.run(f"df = pd.DataFrame({{'text': {list(texts)!r}}})")
    return kernel.start_from_page(EACH.format(flags), "the batch's cell")


def again(kernel):
    kernel.finish(kernel.start_from_page(EACH.format(""), "the batch's cell"))


def said(cell):
    return cell.text + cell.error


def statuses(kernel):
    return kernel.value("results.to_frame().niu_status.tolist()")


@pytest.mark.parametrize("flags", ["", "--plain"])
def test_rows_become_a_frame_and_the_results_show_as_a_summary(kernel, agent, flags):
    cell = kernel.finish(each(kernel, GOOD, f"{BAD}|{GOOD}", f"{BAD}|No.", flags=flags))
    assert cell.status == "ok", cell.error
    assert "2 of 3 completed · 1 failed" in cell.text
    assert re.search("row 2: .*bad_shape", cell.text)
    assert any(each["msg_type"] == "comm_open" for each in cell.messages) == (not flags)
    assert kernel.value("results.to_frame().priority.fillna(0).astype(int).tolist()") == [2, 2, 0]
    summary = "<Results: 2 of 3 completed, 1 failed, 50 tokens>"
    assert kernel.run("results").outputs == [{"text/plain": summary}]


def test_a_dry_run_shows_the_first_prompts_and_touches_nothing(kernel, agent, tmp_path):
    kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    text = kernel.finish(each(kernel, *"abcde", flags="--dry-run")).text
    assert "5 prompts would go" in text
    assert re.findall(r"row (\d)\nsay (\w)", text) == [("0", "a"), ("1", "b"), ("2", "c")]
    assert "priority" in text
    assert (agent.posts("chats"), agent.sent()) == ([], 0)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert not kernel.value("'results' in globals()")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--each dff -o r", "df"),
        ("--each df --schema Tiket -o r", "Ticket"),
        ("--each df --schema df -o r", "schema"),
        ("--each Ticket -o r", "frame"),
        ("--eech df -o r", "--each"),
        ("--each df", "-o results"),
        ("--each df -o r --max-failure 3", "--max-failures"),
        ("--each df -o r --max-tokens 2k", "1 or more, not '2k'"),
        ("--each df -o r --concurrency 0", "--concurrency"),
        ("--each df -o r --rpm fast", "rpm must be a number"),
        ("--each df -o r {{ txet }}", "text"),
        ("--max-tokens 5", "Add --each"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(kernel, agent, line, advice):
    kernel.run("df = pd.DataFrame({'text': ['a']})")
    cell = kernel.run(f"%%niuchat {line}\nsay {{{{ text }}}}")
    assert (cell.status, agent.sent()) == ("error", 0)
    assert advice in said(cell)
    assert "Traceback" not in said(cell)


@pytest.mark.parametrize(
    ("flag", "text"), [("--max-failures 1", f"{BAD}|{BAD}"), ("--max-tokens 2_0", GOOD)]
)
def test_a_brake_stops_the_notebook_and_retry_goes_on(kernel, agent, flag, text):
    cell = kernel.finish(each(kernel, text, text, GOOD, flags=f"--concurrency 1 {flag}"))
    assert cell.status == "error"
    assert "results.retry()" in said(cell)
    assert statuses(kernel)[2] == "not_sent"
    agent.instead = GOOD
    kernel.run("results.retry()")
    assert statuses(kernel) == ["completed"] * 3


@pytest.mark.parametrize("how", ["Stop", "interrupt"])
def test_after_a_stop_the_advised_retry_asks_the_rest(kernel, agent, how):
    cell = each(kernel, GOOD, "hang", GOOD, flags="--concurrency 1")
    kernel.until(lambda: agent.sent() == 2)
    if how == "Stop":
        kernel.click("Stop")
    else:
        kernel.interrupt()
    assert "results.retry()" in said(kernel.finish(cell))
    agent.instead = GOOD
    kernel.run("results.retry()")
    assert (statuses(kernel), agent.sent()) == (["completed"] * 3, 4)


def test_with_a_journal_no_row_is_sent_twice_nor_one_that_a_retry_mended(kernel, agent, tmp_path):
    kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    kernel.finish(each(kernel, GOOD, f"{BAD}|{GOOD}", f"{BAD}|{BAD}"))
    again(kernel)
    assert (statuses(kernel), agent.sent()) == (["completed", "completed", "failed"], 5)
    agent.instead = GOOD
    kernel.run("results.retry()")
    again(kernel)
    assert (statuses(kernel), agent.sent()) == (["completed"] * 3, 6)


def test_nor_where_the_front_end_sends_no_cell_ids(kernel, agent, tmp_path):
    kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}\nfrom niu_jupyter import ask_many")
    twice = f"rounds = [ask_many([{f'say {GOOD}'!r}]) for _ in range(2)]"
    for _ in range(2):
        kernel.run(twice)
    assert kernel.value("len({each[0].chat_id for each in rounds})") == agent.sent() == 2


def test_a_schema_alone_in_the_background_and_across_a_repair(kernel, agent):
    cell = kernel.run(f"%%niuchat --schema Ticket --background -o turn\nsay {BAD}|late")
    kernel.shows("valid integer")
    agent.go.set()
    kernel.until(lambda: "correction" in cell.text and GOOD in cell.text)
    assert kernel.value("turn.value.priority") == 2


def test_a_schema_may_be_a_list(kernel, agent):
    cell = kernel.run(f"%%niuchat --schema list[Ticket] -o turn\nsay [{GOOD}]")
    assert cell.status == "ok", said(cell)
    assert kernel.value("turn.value == [Ticket(priority=2)]")


@pytest.mark.parametrize("journal", [False, True])
def test_the_advice_for_a_bad_shape_gives_a_value(kernel, agent, tmp_path, journal):
    if journal:
        kernel.run(f"%niu journal {tmp_path / 'j.niu.jsonl'}")
    cell = kernel.run(f"%%niuchat --schema Ticket -o turn\nsay {BAD}|{BAD}")
    assert "bad_shape" in said(cell)
    agent.instead = GOOD
    kernel.run(re.search(r"(?m)^  (%niu \w+(?: --force)?)", cell.text)[1])
    assert kernel.value("turn.value.priority") == 2


def test_a_click_on_a_card_that_has_just_moved_is_refused_aloud(kernel, sandbox):
    kernel.run("rows = [{'n': 8841}, {'n': 8842}]")
    cell = kernel.start("%niuchat --each rows -o r Where is order {{ n }}? Tell the customer.")
    kernel.shows("2 waiting for you")
    kernel.click("Approve")
    other = kernel.find("Approve")
    kernel.until(lambda: kernel.widgets[other]["disabled"])
    kernel.press(other)
    kernel.shows("Click again")
    kernel.click("Reject")
    assert re.search("approved gmail_send[^:]*: 1", kernel.finish(cell).text)
    assert re.search("rejected gmail_send[^:]*: 1", cell.text)


def test_loading_imports_neither_pydantic_nor_narwhals():
    with Kernel() as kernel:
        assert kernel.run("%load_ext niu_jupyter\nimport sys").status == "ok"
        assert kernel.value("[n for n in ('pydantic', 'narwhals') if n in sys.modules]") == []


def test_going_on_after_a_bad_shape_with_effects_keeps_the_schema(kernel, server):
    server.on(
        "POST .*/stream",
        lambda r: r.stream(START, action(), server.awaits("approve-tool"), completed(BAD)),
        lambda r: r.stream(START, completed(BAD)),
        lambda r: r.stream(START, completed(f"[{GOOD}]")),
    )
    kernel.use(server.url)
    kernel.run(SETUP)
    cell = kernel.run("%niuchat --schema list[Ticket] --allow gmail_send -o turn Go")
    assert "bad_shape" in cell.text
    assert "%niu retry" not in cell.text
    kernel.run(re.search(r"%niuchat .*", cell.text)[0])
    assert kernel.value("turn.value[0].priority") == 2
