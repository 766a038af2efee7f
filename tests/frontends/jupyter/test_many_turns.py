import httpx
import pytest

from tests.support.kernel import WIDGET_VIEW
from tests.support.scripted import START, completed

ORDER = "Where is order 8842? Tell the customer."


def test_a_background_turn_frees_the_kernel_and_ends_in_its_own_cell(kernel, sandbox):
    cell = kernel.run(f"%%niuchat --background -o turn\n{ORDER}")
    kernel.find("Approve")
    assert kernel.value("turn.status") == "waiting"
    kernel.click("Approve")
    kernel.until(lambda: WIDGET_VIEW not in cell.outputs[0])
    assert "I have written" in cell.text
    assert len(sandbox.outbox) == 1


@pytest.mark.parametrize("wait", ["turn.wait()", "await turn"])
def test_waiting_keeps_the_buttons_alive(kernel, wait):
    kernel.run(f"%%niuchat --background -o turn\n{ORDER}")
    cell = kernel.start(f"print('waiting', flush=True)\nprint(({wait}).status)")
    kernel.until(lambda: cell.printed)
    kernel.click("Approve")
    assert kernel.finish(cell).printed.split() == ["waiting", "completed"]
    assert not cell.outputs


def test_a_click_made_before_the_wait_begins_is_not_stuck_behind_it(kernel, server):
    server.on("GET /slow", lambda request: (server.awaits("go")(), request.reply({})))
    kernel.run(f"%%niuchat --background -o turn\n{ORDER}")
    kernel.find("Approve")
    kernel.start(f"import httpx; httpx.get('{server.url}/slow', trust_env=False, timeout=30)")
    waiting = kernel.start("print(turn.wait().status)")
    kernel.click("Approve")
    kernel.until(lambda: server.requests)
    httpx.post(f"{server.url}/go", trust_env=False)
    assert kernel.finish(waiting).printed == "completed\n"


def test_one_chat_queues_and_other_chats_run_at_once(kernel):
    kernel.run(f"%%niuchat --background -o first\n{ORDER}")
    kernel.run("%%niuchat --background -o second\nWhen did it ship?")
    kernel.shows("Queued behind an earlier turn")
    assert "1, 2." in kernel.run("%%niuchat --new\nCount to 2").text
    cell = kernel.start("print(second.wait())")
    kernel.click("Reject")
    assert "Order **8842**" in kernel.finish(cell).printed


def test_unattended_a_background_turn_still_leaves_its_output(kernel):
    assert "1, 2." in kernel.run("%%niuchat --background\nCount to 2", attended=False).text


def test_a_batch_shows_its_approvals_in_one_place(kernel, sandbox):
    kernel.run("from niu_jupyter import ask_many")
    cell = kernel.start(f"turns = ask_many(['Count to 1', {ORDER!r}])")
    kernel.shows("prompt 1: Where is order 8842?")
    kernel.shows("1 of 2 completed")
    kernel.click("Approve")
    (output,) = kernel.finish(cell).outputs
    assert "2 of 2 completed" in output["text/plain"]
    assert len(sandbox.outbox) == 1


@pytest.mark.parametrize("how", ["button", "interrupt"])
def test_a_stopped_batch_keeps_what_is_done(kernel, how):
    kernel.run("from niu_jupyter import ask_many")
    cell = kernel.start(f"turns = ask_many(['Count to 1', {ORDER!r}, 'Count to 2'], concurrency=1)")
    kernel.find("Approve")
    kernel.click("Stop") if how == "button" else kernel.interrupt()
    assert "1 of 3 completed · 1 cancelled · 1 not sent" in kernel.finish(cell).text
    assert kernel.value("turns[0].text, turns[2].chat_id") == ("1.", None)


def test_a_second_interrupt_still_keeps_a_batchs_results(kernel, server):
    server.on(
        "POST .*/stream",
        lambda request: request.stream(START, completed("Done")),
        lambda request: request.stream(START, server.silence),
    )
    server.on("POST .*/cancel", lambda request: server.silence())
    kernel.use(server.url)
    kernel.run("from niu_jupyter import ask_many")
    cell = kernel.start("turns = ask_many(['One', 'Two'], concurrency=1)")
    kernel.until(lambda: len(server.posts("/stream")) == 2)
    kernel.interrupt()
    kernel.until(lambda: server.posts("/cancel"))
    kernel.interrupt()
    assert kernel.finish(cell).status == "error"  # which stops Run All
    assert kernel.value("len(turns), turns[0].text") == (2, "Done")


def test_a_queued_turn_shows_the_card_that_it_waits_on_and_that_is_decided_once(kernel, sandbox):
    kernel.run(f"%%niuchat --background\n{ORDER}")
    original = kernel.find("Approve")
    cell = kernel.start("%%niuchat\nCount to 2")
    kernel.shows("This waits on an earlier turn: Where is order 8842?")
    kernel.until(
        lambda: sum(s.get("description") == "Approve" for s in kernel.widgets.values()) == 2
    )
    kernel.click("Approve")
    kernel.press(original)
    assert "1, 2." in kernel.finish(cell).text
    assert len(sandbox.outbox) == 1


def test_cancel_reaches_a_turn_that_no_variable_holds(kernel):
    for _ in range(2):
        kernel.run(f"%%niuchat --background\n{ORDER}")
    said = [kernel.run("%niu cancel").printed for _ in range(3)]
    assert ["Nothing to cancel" in line for line in said] == [False, False, True]


@pytest.mark.parametrize("how", ["Stop", "interrupt"])
def test_a_stopped_batch_returns_its_results_and_stops_run_all(kernel, how):
    kernel.run("from niu_jupyter import ask_many")
    code = 'results = ask_many(["Where is order 8842? Tell the customer."])'
    batch = kernel.start(code, stop_on_error=True)
    below = kernel.start("report = len(results)")
    kernel.find("Approve")
    if how == "Stop":
        kernel.click("Stop")
    else:
        kernel.interrupt()
    kernel.finish(batch)
    assert kernel.was_dropped(below)
    assert "do not run" in batch.printed
    assert kernel.value("results[0].status, 'report' in globals()") == ("cancelled", False)
