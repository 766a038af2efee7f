import re

import pytest

from niu_jupyter import Chat, ChatBox, UsageError
from tests.support.kernel import text_of
from tests.support.scripted import START, action, completed, delta, sse

ORDER = "Where is order 8842? Tell the customer."
# A timer on the same loop, which can only fire after that of a send.
BEHIND_ANY_SEND = """
from niu_jupyter.frontends.jupyter.live import dialogue
dialogue.loop.run(__import__("asyncio").sleep(dialogue.INPUT_SETTLES))
"""


@pytest.fixture
def box(kernel):
    """Opens a box, and gives the function that types into it."""

    def open_box(arguments="Chat()"):
        cell = kernel.run(f"from niu_jupyter import Chat, ChatBox\nbox = ChatBox({arguments})\nbox")
        assert cell.status == "ok", cell.error
        return lambda text: kernel.edit(text_box(kernel), value=text)

    yield open_box
    kernel.run("box.close(); box.layout.close()")


def text_box(kernel):
    return next(i for i, state in kernel.widgets.items() if state["_model_name"] == "TextareaModel")


def send(kernel, word="Send"):
    kernel.press(kernel.find(word))


def test_sending_twice_quickly_makes_one_turn(kernel, box, server):
    server.streams(START, delta("Wait"), server.awaits("never"))
    kernel.use(server.url)
    type_in, button = box(), kernel.find("Send")
    type_in("One")
    kernel.press(button)
    kernel.press(button)
    kernel.shows("Wait")
    type_in("Two")
    pressed = kernel.press(button)
    kernel.until(lambda: pressed.idle)
    assert kernel.run(BEHIND_ANY_SEND).status == "ok"
    assert kernel.value("[turn.prompt for turn in box.turns]") == ["One"]
    assert kernel.widgets[text_box(kernel)]["value"] == "Two"


def test_send_takes_the_text_that_arrives_just_behind_it(kernel, box):
    type_in = box()
    type_in("Count to 1")
    send(kernel)
    type_in("Count to 12")
    kernel.shows("11, 12")


def test_a_prompt_stays_text_and_is_sent_as_typed(kernel, box, server):
    server.streams(START, completed("Done"))
    kernel.use(server.url)
    box()(typed := "<img src=x onerror=alert(1)> {{ os }}")
    send(kernel)
    kernel.shows("Done")
    assert kernel.value("box.turns[0].prompt") == typed
    values = [str(state.get("value")) for state in kernel.widgets.values()]
    assert typed in map(text_of, values)
    assert not any("<img" in value for value in values)


def test_options_hold_for_every_turn(kernel, box, sandbox):
    type_in = box("Chat(), allow=iter(['gmail_send'])")
    for count, order in enumerate((8842, 8841), 1):
        type_in(f"Where is order {order}? Tell the customer.")
        kernel.press(kernel.find("Send"))
        kernel.shows(f"customer{order - 8826}@example.com.")
        kernel.until(lambda count=count: len(sandbox.outbox) == count)
    assert kernel.value("len({turn.key for turn in box.turns})") == 2


def test_a_message_that_did_nothing_can_be_retried(kernel, box, server):
    server.on(
        "POST .*/stream",
        lambda request: request.reply({}, 401),
        lambda request: request.stream(START, completed("Done")),
    )
    kernel.use(server.url)
    box()("Count to 3")
    send(kernel)
    kernel.shows("Nothing has run, so it is safe to send this again.")
    send(kernel, "Retry")
    kernel.shows("Done")
    assert kernel.value("[turn.prompt for turn in box.turns]")[-1] == "Count to 3"


def test_continue_finishes_the_job_with_one_mail_and_new_chat_forgets_it(kernel, box, sandbox):
    type_in = box()
    type_in(f"Simulate upstream_error after the mail: {ORDER}")
    send(kernel)
    kernel.click("Approve")
    send(kernel, "Continue")
    kernel.until(lambda: kernel.value("[t.status for t in box.turns]") == ["failed", "completed"])
    assert len(sandbox.outbox) == 1
    send(kernel, "New chat")
    type_in("Count to 12")
    send(kernel)
    kernel.shows("11, 12")
    first, second, third = kernel.value("[turn.chat_id for turn in box.turns]")
    assert first == second != third


def test_a_message_that_had_an_effect_is_not_offered_again(kernel, box, server):
    failed = sse("error", code="upstream_error", retryable=True)
    server.streams(START, action(), server.awaits("approve-tool"), failed)
    kernel.use(server.url, NIU_LANGUAGE="es")
    box()("Escribe al cliente")
    send(kernel, "Enviar")
    kernel.click("Aprobar")
    kernel.shows("(puede haberse ejecutado: gmail_send). Si lo envía otra vez, podrían repetirse.")
    kernel.find("Continuar")
    assert kernel.widgets[text_box(kernel)]["value"] == ""
    # The live turn's widgets close a little later, and hold a hidden note with such a command.
    kernel.until(lambda: not re.search("%niu (retry|history)", str(kernel.widgets)))


def test_closing_the_box_stops_its_turn_and_leaves_no_widget(kernel, box, sandbox):
    box()(ORDER)
    send(kernel)
    kernel.find("Approve")
    kernel.run("box.close(); box.layout.close()")
    kernel.until(lambda: not kernel.widgets)
    assert (kernel.value("box.turns[0].wait().status"), sandbox.outbox) == ("cancelled", [])


def test_a_box_that_is_closed_just_after_send_sends_nothing(kernel, box):
    box()("Count to 3")
    kernel.run("box._dialogue._send.click(); box.close()")
    assert kernel.run(BEHIND_ANY_SEND).status == "ok"
    assert kernel.value("box.turns") == []


def test_why_a_message_cannot_leave_stays_text_and_the_message_is_kept(kernel, box, tmp_path):
    journal = tmp_path / "<img src=x>.niu.jsonl"
    box(f"Chat(journal={str(journal)!r})")("Count to 3")
    journal.mkdir()
    send(kernel)
    kernel.shows("<img src=x>")
    assert "<img" not in str(kernel.widgets)
    assert kernel.widgets[text_box(kernel)]["value"] == "Count to 3"
    kernel.find("Send")


def test_a_box_on_a_busy_chat_shows_the_card_that_it_waits_on(kernel, box, sandbox):
    kernel.run(f"from niu_jupyter import Chat\nchat = Chat()\nchat.ask({ORDER!r}, wait=False);")
    box("chat")("What is in the outbox?")
    send(kernel)
    kernel.click("Approve")
    kernel.shows("The outbox holds 1 mail.")


def test_a_mistake_is_refused_when_the_box_is_made(chat, sandbox):
    with pytest.raises(UsageError, match=r"ChatBox\(Chat\(\)\)"):
        ChatBox(Chat)
    with pytest.raises(UsageError, match="allow takes only tool names"):
        ChatBox(chat, allow=True)
    with pytest.raises(UsageError, match="takes no tools"):
        ChatBox(chat, tools=[text_of])
