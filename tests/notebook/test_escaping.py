"""Other people's text in the outputs that need a running turn."""

from tests.support.hostile import EVIL, assert_inert_html, assert_inert_text
from tests.support.scripted import MAIL, START, action, completed, sse

TOOLS = {"tools": [{**MAIL, "name": EVIL}]}


def refuse_once(server, ending):
    server.streams(START, action(payload=TOOLS), server.awaits("approve-tool", 2), ending)
    replies = (lambda r: r.reply({"message": EVIL}, 400), lambda r: r.reply({}))
    server.on("POST .*/approve-tool", *replies)


def test_a_cards_error_and_outcome(kernel, server):
    refuse_once(server, server.silence)
    kernel.use(server.url)
    cell = kernel.start("%niuchat Go")
    for shown in ("Not sent", "approved <evil>"):
        kernel.press(kernel.find("Approve"))
        kernel.shows(shown)
        assert_inert_html("".join(str(state.get("value")) for state in kernel.widgets.values()))
    kernel.click("Stop")
    kernel.finish(cell)


def test_the_errors_at_a_prompt(kernel, server):
    refuse_once(server, completed("Done"))
    kernel.use(server.url)
    cell = kernel.start("%niuchat --plain Go")
    kernel.type_in("y")
    kernel.type_in("y")
    assert "Not sent" in kernel.finish(cell).text
    assert_inert_text(cell.text)


def test_a_batchs_summary(kernel, server):
    failure = sse("error", code=EVIL, message=EVIL)
    server.streams(START, action(payload=TOOLS), server.awaits("approve-tool"), failure)
    kernel.use(server.url)
    cell = kernel.run("import niu_jupyter; niu_jupyter.ask_many(['Go'], on_action=lambda _: True);")
    assert_inert_html(cell.outputs[-1]["text/html"])
    assert_inert_text(cell.outputs[-1]["text/plain"])
