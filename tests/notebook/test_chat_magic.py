import pytest

from tests.support.kernel import WIDGET_VIEW, Kernel, text_of
from tests.support.scripted import START, delta

ORDER = "Where is order 8842? Tell the customer."


def test_with_no_settings_the_sandbox_starts_and_is_labelled():
    with Kernel() as kernel:
        kernel.run("%load_ext niu_jupyter")
        cell = kernel.run("%%niuchat -o answer\nWhat is the return policy?")
        assert "30 days" in kernel.value("answer.text")
        assert "sandbox · no model" in text_of(cell.outputs[0]["text/html"])


def test_a_key_with_no_address_is_an_error(kernel):
    kernel.run("del os.environ['NIU_BASE_URL']")
    cell = kernel.run("%%niuchat\nHello")
    assert cell.error.startswith("ConfigError: NIU_API_KEY is set but NIU_BASE_URL is not")


def test_cells_continue_one_chat_until_told_otherwise(kernel):
    kernel.run("%%niuchat -o first\nWhere is order 8840?")
    kernel.run("%%niuchat -o second\nWhen did it ship?")
    kernel.run("%%niuchat -o other --new\nCount to 1")
    kernel.run("%%niuchat -o still\nCount to 1")
    kernel.run(f"%%niuchat -o back --chat {kernel.value('first.chat_id')}\nCount to 1")
    ids = kernel.value("[t.chat_id for t in (first, second, back, other, still)]")
    assert ids[0] == ids[1] == ids[2] != ids[3] == ids[4]
    assert "8840" in kernel.value("second.text")


def test_the_output_ends_static_and_its_widgets_close(kernel):
    cell = kernel.start(f"%%niuchat\n{ORDER}")
    kernel.find("Approve")
    assert WIDGET_VIEW in cell.outputs[0]
    kernel.click("Approve")
    (output,) = kernel.finish(cell).outputs
    assert output.keys() == {"text/html", "text/plain"}
    assert "approved gmail_send" in output["text/plain"]
    kernel.until(lambda: not kernel.widgets)


def test_unattended_the_output_is_published_once(kernel):
    cell = kernel.run("%%niuchat\nCount to 50", attended=False)
    kinds = [message["msg_type"] for message in cell.messages]
    assert kinds.count("display_data") == 1
    assert not {"comm_open", "update_display_data"} & set(kinds)
    assert "49, 50." in cell.text


def test_a_failed_turn_is_bound_and_stops_run_all_with_one_line(kernel):
    failing = "%%niuchat -o answer\nSimulate upstream_error: count to 9"
    cell = kernel.start(failing, stop_on_error=True)
    queued = kernel.start("went_on = True")
    assert kernel.finish(cell).error == "TurnError: The turn failed (upstream_error)."
    assert kernel.was_dropped(queued)
    assert kernel.value("answer.status, answer.text") == ("failed", "1, 2, 3, 4,")
    assert "1, 2, 3, 4," in cell.text


@pytest.mark.parametrize("how", ["button", "interrupt"])
def test_stopping_cancels_on_the_server_and_keeps_the_text(kernel, sandbox, how):
    cell = kernel.start(f"%%niuchat -o answer\n{ORDER}")
    kernel.find("Approve")
    kernel.click("Stop") if how == "button" else kernel.interrupt()
    assert kernel.finish(cell).was_stopped
    assert "Standing desk" in cell.text
    assert "may still be running" not in cell.text
    assert kernel.value("answer.status, bool(answer.usage)") == ("cancelled", True)
    assert not sandbox.outbox


def test_stop_is_there_before_the_server_says_anything(kernel, server):
    server.streams(server.awaits("never", 1))
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nHello")
    kernel.until(lambda: server.posts("stream"))
    kernel.click("Stop")
    assert "may still be running" in kernel.finish(cell).text


def test_text_shows_while_the_turn_runs(kernel, server):
    server.streams(
        START, delta("wrong"), delta("**So** far", replace=True), server.awaits("cancel")
    )
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nHello")
    kernel.shows("So far")
    assert cell.status is None
    kernel.click("Stop")
    assert "**So** far" in kernel.finish(cell).text


def test_last_shows_the_turn_again_without_asking(kernel):
    assert "No turn has run" in kernel.run("%niu last").error
    first = kernel.run("%%niuchat\nCount to 3")
    assert kernel.run("%niu last -o again").outputs == first.outputs
    assert kernel.value("len(again.chat.history())") == 2


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("-o 2x", "variable's name"),
        ("--new --chat c", "Keep one"),
        ("--meta x", "name=value"),
        ("--no-stream --allow x", "no approval"),
    ],
)
def test_bad_flags_send_nothing(kernel, server, line, complaint):
    kernel.use(server.url)
    assert complaint in kernel.run(f"%%niuchat {line}\nHello").error
    assert not server.requests
