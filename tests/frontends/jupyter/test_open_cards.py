"""Cards while the user runs cells again, reloads, or clicks during other work."""

import re
from contextlib import contextmanager

import httpx
import ipykernel
import pytest

from tests.support.kernel import WIDGET_VIEW, Kernel
from tests.support.scripted import START, action, completed, delta, sse

ORDER = "Where is order 8842? Tell the customer."
HEARS_DURING_CELLS = ipykernel.version_info >= (7,)
CALLBACK = f"""
import ipywidgets, niu_jupyter
go, out, turns = ipywidgets.Button(description="Go"), ipywidgets.Output(), []
ask = lambda _: turns.append(niu_jupyter.Chat().ask({ORDER!r}))
"""


@pytest.fixture
def other_cell(kernel, server):
    """Inside it, the kernel is busy with a cell that is not ours."""

    @contextmanager
    def running(name="first", started=None):
        yield (cell := started or queue(name))
        httpx.post(f"{server.url}/end-{name}", trust_env=False)
        kernel.finish(cell)

    def queue(name):
        server.on(f"GET /{name}", lambda r: (server.awaits(f"end-{name}")(), r.reply({})))
        code = f"import httpx; httpx.get('{server.url}/{name}', trust_env=False, timeout=60)"
        cell = kernel.start(code)
        if name == "first":
            kernel.until(lambda: server.requests)
        return cell

    running.queue = queue
    return running


def references(value):
    if isinstance(value, str):
        return {value.removeprefix("IPY_MODEL_")} if value.startswith("IPY_MODEL_") else set()
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return {found for part in parts for found in references(part)}


def test_running_the_cell_again_brings_its_card_back(kernel, sandbox):
    kernel.start_from_page(f"%%niuchat\n{ORDER}", "order")
    kernel.find("Approve")
    other = kernel.start_from_page("pass", "other")
    again = kernel.start_from_page("print('again')", "order")
    kernel.until(lambda: again.outputs)
    assert WIDGET_VIEW in again.outputs[0]
    kernel.shows("This began before you ran this cell")
    kernel.shows("A new run of this cell is queued, and will ask again.")
    kernel.click("Approve")
    assert "approved gmail_send" in kernel.finish(again).text
    assert (other.outputs, len(sandbox.outbox)) == ([], 1)


def test_a_new_page_gets_the_card_in_its_first_cell_and_then_in_the_cards_own(kernel):
    kernel.start_from_page(f"%%niuchat\n{ORDER}", "order")
    kernel.find("Approve")
    first = kernel.start_from_page("pass", "first", page="reloaded")
    second = kernel.start_from_page("pass", "second", page="reloaded")
    kernel.until(lambda: first.outputs and WIDGET_VIEW in first.outputs[0])
    own = kernel.start_from_page("pass", "order", page="reloaded")
    kernel.until(lambda: own.outputs)
    kernel.click("Reject")
    assert "rejected gmail_send" in kernel.finish(own).text
    assert (first.text, second.outputs) == ("", [])


@pytest.mark.parametrize(("cell_id", "page"), [("order", None), ("other", "reloaded")])
def test_a_card_shows_though_its_cell_was_wiped_while_it_was_queued(
    kernel, other_cell, cell_id, page
):
    with other_cell():
        kernel.start_from_page(f"%%niuchat\n{ORDER}", "order")
        later = kernel.start_from_page("pass", cell_id, page)
    kernel.until(lambda: later.outputs)
    kernel.click("Reject")
    assert "rejected gmail_send" in kernel.finish(later).text


def test_a_background_cell_that_is_run_again_shows_its_card_once(kernel):
    kernel.finish(kernel.start_from_page(f"%%niuchat --background\n{ORDER}", "order"))
    kernel.find("Approve")
    again = kernel.finish(kernel.start_from_page("%%niuchat --background\nCount to 2", "order"))
    kernel.shows("Queued behind")
    assert sum(state.get("description") == "Approve" for state in kernel.widgets.values()) == 1
    kernel.click("Reject")
    kernel.until(lambda: "1, 2." in again.text and "rejected gmail_send" in again.text)


def test_no_open_widget_ever_holds_a_closed_one(sandbox):
    with Kernel(NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as kernel:
        kernel.run("%load_ext niu_jupyter")

        def whole():
            assert references(list(kernel.widgets.values())) <= kernel.widgets.keys()
            return True

        for reloads in (False, True):
            cell = kernel.run(f"%%niuchat --background\n{ORDER}")
            kernel.find("Approve")
            assert not reloads or kernel.load_widgets()
            kernel.click("Reject")
            kernel.until(lambda c=cell: whole() and "rejected" in c.text)
            kernel.until(lambda: whole() and len(kernel.widgets) <= 7 * reloads)  # noqa: B023
        states = kernel.load_widgets()
        assert references(states) <= states.keys()
        assert "rejected gmail_send" in str(states)


@pytest.mark.skipif(not HEARS_DURING_CELLS, reason="ipykernel 6 hears nothing during a cell")
def test_a_click_during_another_cell_acts_at_once(kernel, sandbox, other_cell):
    cell = kernel.run(f"%%niuchat --background\n{ORDER}")
    kernel.find("Approve")
    with other_cell() as busy:
        kernel.click("Approve")
        kernel.until(lambda: "I have written" in cell.text)
        assert (len(sandbox.outbox), busy.reply, busy.idle) == (1, None, False)


@pytest.mark.skipif(HEARS_DURING_CELLS, reason="ipykernel 7 hears every click at once")
def test_where_clicks_wait_the_card_says_so_and_the_last_one_counts(kernel, sandbox, other_cell):
    cell = kernel.run(f"%%niuchat --background\n{ORDER}")
    kernel.shows("clicks wait for it to end")
    with other_cell():
        kernel.click("Approve")
        kernel.click("Reject")
    kernel.until(lambda: "rejected gmail_send" in cell.text)
    assert not sandbox.outbox


def test_an_edit_that_a_click_overtook_is_sent(kernel):
    cell = kernel.start("%%niuchat\nRefund order 8840.")
    kernel.find("Submit")
    kernel.fill("Reason *", value="broken")
    kernel.fill("Amount *", value="2")
    kernel.click("Submit")
    kernel.fill("Amount *", value="25.50")
    assert "| Amount | 25.5 |" in kernel.finish(cell).text


@pytest.mark.skipif(HEARS_DURING_CELLS, reason="ipykernel 7 acknowledges every edit at once")
def test_an_edit_that_the_browser_held_back_is_not_stranded_by_the_next_cell(kernel, other_cell):
    cell = kernel.run("%%niuchat --background\nRefund order 8840.")
    kernel.fill("Reason *", value="broken")
    with other_cell():
        queued = other_cell.queue("second")
        first_edit = kernel.fill("Amount *", value="2")
        kernel.click("Submit")
    with other_cell("second", queued):
        kernel.until(lambda: first_edit.idle)
        kernel.fill("Amount *", value="25.50")
        kernel.until(lambda: "| Amount |" in cell.text)
    assert "| Amount | 25.5 |" in cell.text


@pytest.mark.parametrize("in_subshell", [False, True])
@pytest.mark.parametrize("handler", ["ask", "out.capture()(ask)"])
def test_a_turn_asked_in_a_widgets_callback_can_be_decided(sandbox, handler, in_subshell):
    if in_subshell and not HEARS_DURING_CELLS:
        pytest.skip("ipykernel 6 has no subshells")
    with Kernel(NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as kernel:
        cell = kernel.run(f"%load_ext niu_jupyter\n{CALLBACK}\ngo.on_click({handler})")
        header = {"subshell_id": kernel.new_subshell()} if in_subshell else {}
        click = kernel.press(kernel.find("Go"), **header)
        kernel.press(kernel.find("Approve"), **header)
        kernel.until(lambda: click.idle)
        assert (kernel.value("turns[0].status"), len(sandbox.outbox)) == ("completed", 1)
        if handler == "ask":
            assert "approved gmail_send" in cell.text
        else:
            kernel.shows("approved gmail_send")


def test_a_callbacks_card_with_no_place_shows_under_the_next_cell(sandbox):
    with Kernel(NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as kernel:
        kernel.run(f"{CALLBACK}\ngo.on_click(ask)")
        click = kernel.press(kernel.find("Go"))
        kernel.until(lambda: "Run any cell" in click.printed)
        cell = kernel.start_from_page("pass", "any")
        kernel.until(lambda: cell.outputs)
        kernel.click("Reject")
        assert "rejected gmail_send" in kernel.finish(cell).text


@pytest.mark.parametrize(("flag", "drawer"), [("", "parts"), ("--plain", "plain")])
def test_a_card_that_cannot_be_drawn_stops_its_turn_by_name(kernel, sandbox, flag, drawer):
    kernel.run(f"from niu_jupyter.view import {drawer} as drawer\nask, drawer.ask = drawer.ask, 0")
    cell = kernel.run(f"%%niuchat {flag}\n{ORDER}")
    kernel.run("drawer.ask = ask")
    assert "could not be shown" in cell.text
    assert (cell.error, sandbox.outbox) == ("TurnError: The turn failed (client_error).", [])


def test_plain_stops_asking_once_the_connector_is_connected(kernel, server):
    connected = server.awaits("connected")
    script = [START, action("auth_required", {}), connected, delta("Booked"), completed("Booked")]
    server.streams(*script)
    kernel.use(server.url)
    cell = kernel.start("%%niuchat --plain\nGo")
    kernel.until(lambda: kernel.prompts)
    httpx.post(f"{server.url}/connected", trust_env=False)
    assert "Booked" in kernel.finish(cell).printed
    assert (cell.status, server.posts("actions")) == ("ok", [])


def test_plain_still_cancels_a_connector_with_enter(kernel, server):
    server.streams(
        START, action("auth_required", {}), server.awaits("cancel-auth"), sse("cancelled")
    )
    kernel.use(server.url)
    cell = kernel.start("%%niuchat --plain\nGo")
    kernel.type_in("")
    assert "cancelled connecting" in kernel.finish(cell).printed


def test_a_cell_behind_a_card_says_so_and_offers_it_until_the_turn_ends(kernel):
    kernel.start_from_page(f"%%niuchat\n{ORDER}", "order")
    kernel.find("Approve")
    queued = [kernel.start_from_page(f"print({name!r})", name) for name in "ab"]
    kernel.until(lambda: all(cell.outputs for cell in queued))
    kernel.shows(f"This cell waits for an earlier one: {ORDER}")
    kernel.find("Show its card")
    kernel.click("Reject")
    assert [kernel.finish(cell).text for cell in queued] == ["a\n", "b\n"]


@pytest.mark.parametrize("flags", ["", "--new"])
def test_only_a_click_repeats_a_call_from_before_a_reload(kernel, sandbox, flags):
    def run(page):
        return kernel.start_from_page(f"%%niuchat --allow gmail_send {flags}\n{ORDER}", "a", page)

    kernel.finish(run("first"))
    again = run("reloaded")
    kernel.shows("already approved on")
    assert len(sandbox.outbox) == 1
    kernel.click("Approve")
    kernel.finish(again)
    assert (kernel.finish(run("reloaded")).status, len(sandbox.outbox)) == ("ok", 3)


def test_turns_that_a_reloaded_page_missed_show_in_the_first_cell_that_it_runs(sandbox):
    with Kernel(NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as kernel:
        kernel.run("%load_ext niu_jupyter")
        kernel.start_from_page("%%niuchat\nOrder 8841: tell the customer.", "a")
        mail = kernel.start_from_page(f"%%niuchat --allow gmail_send\n{ORDER}", "b")
        kernel.find("Reject")
        kernel.load_widgets(page="reloaded")
        kernel.click("Reject")  # from the first page, so the new one has seen no widget of ours
        kernel.finish(mail)
        first = kernel.finish(kernel.start_from_page("pass", "c", page="reloaded"))
        assert f"> {ORDER}" in first.text
        assert ("but they have" in first.text, "approved gmail_send" in first.text) == (True, True)
        kernel.run("%niuchat Count to 2")
        number = max(re.findall(r"%niu last (\d+)", str(kernel.widgets)))
        assert "approved gmail_send" in kernel.run(f"%niu last {number}").text


def test_no_turn_starts_in_a_kernel_that_is_ending(kernel, sandbox):
    ends = "get_ipython()._trait_values['exit_now'] = {}"  # without the hook that stops the kernel
    kernel.run(ends.format(True))
    cell = kernel.run(f"%%niuchat --allow gmail_send\n{ORDER}")
    kernel.run(ends.format(False))
    assert (cell.was_stopped, sandbox.outbox) == (True, [])


def test_cells_that_were_queued_before_the_extension_was_loaded_say_so_too(tmp_path):
    with Kernel(cwd=tmp_path) as kernel:
        sources = ["%load_ext niu_jupyter", f"%%niuchat\n{ORDER}", "print('a')", "print('b')"]
        *_, a, b = [kernel.start_from_page(each, str(at)) for at, each in enumerate(sources)]
        kernel.until(lambda: a.outputs and b.outputs)
        kernel.click("Reject")
        assert [kernel.finish(cell).text for cell in (a, b)] == ["a\n", "b\n"]
