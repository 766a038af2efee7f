import pytest

from tests.support.scripted import MAIL, START, action, completed, sse

ORDER = "Where is order 8842? Tell the customer."


def test_a_click_works_with_cells_queued_behind_and_they_keep_their_order(kernel, sandbox):
    kernel.start(f"%%niuchat -o answer\n{ORDER}")
    kernel.start("seen = [answer.status]")
    last = kernel.start("seen.append('last')")
    kernel.shows("customer16@example.com")
    assert not sandbox.outbox
    kernel.click("Approve", times=3)
    kernel.finish(last)
    assert kernel.value("seen") == ["completed", "last"]
    assert len(sandbox.outbox) == 1


def test_reject_sends_no_mail(kernel, sandbox):
    cell = kernel.start(f"%%niuchat\n{ORDER}")
    kernel.click("Reject")
    assert "rejected gmail_send" in kernel.finish(cell).text
    assert not sandbox.outbox


def test_a_plan_takes_feedback_and_each_edit_is_acknowledged(kernel, sandbox):
    cell = kernel.start("%%niuchat\nMake a plan for the delayed orders.")
    edit = kernel.fill("Feedback (optional)", value="Sorry!")
    kernel.until(lambda: edit.idle)
    kernel.click("Approve")
    kernel.shows("Run all 2 of these tools?")
    kernel.click("Approve")
    kernel.finish(cell)
    assert [mail["body"].endswith("Sorry!") for mail in sandbox.outbox] == [True, True]


def test_a_form_is_checked_before_it_is_sent(kernel):
    cell = kernel.start("%%niuchat\nRefund order 8840.")
    kernel.fill("Reason *", value="broken")
    kernel.fill("Amount *", value="900")
    kernel.press(kernel.find("Submit"))
    kernel.shows("Amount must be at most 74.9")
    kernel.fill("Amount *", value="9.5")
    kernel.click("Submit")
    assert "| Amount | 9.5 |" in kernel.finish(cell).text


@pytest.mark.parametrize(
    ("prompt", "shown", "button", "outcome"),
    [
        ("Book a call in my calendar.", "service's own UI", "Cancel", "cancelled connecting"),
        ("Update the payment details.", "pay.example.com/details?shop=", "Submit", "answered"),
        ("Where is my order?", "Which order", "Decline", "declined the question"),
    ],
)
def test_the_other_cards(kernel, prompt, shown, button, outcome):
    cell = kernel.start(f"%%niuchat\n{prompt}")
    kernel.shows(shown)
    kernel.click(button)
    assert outcome in kernel.finish(cell).text


def test_free_text(kernel):
    cell = kernel.start("%%niuchat\nWhere is my order?")
    kernel.fill("Your answer", value="8843")
    kernel.click("Submit")
    assert "Cable tray" in kernel.finish(cell).text


def test_a_post_in_doubt_offers_only_the_same_decision(kernel, server):
    server.streams(START, action(), server.awaits("approve-tool", 2), completed("Done"))
    server.on("POST .*/approve-tool", lambda r: r.reply({}, 502), lambda r: r.reply({}))
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nGo")
    reject = kernel.find("Reject")
    kernel.press(kernel.find("Approve"))
    kernel.shows("may have arrived")
    assert kernel.widgets[reject]["disabled"]
    kernel.click("Approve")
    assert kernel.finish(cell).status == "ok"
    assert [post.json["approved"] for post in server.posts("approve-tool")] == [True, True]


def test_two_cards_at_once(kernel, server):
    other = action(payload={"tools": [{**MAIL, "name": "erase"}]}, action_id="act_2")
    server.streams(START, action(), other, server.awaits("approve-tool", 2), completed("Done"))
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nGo")
    kernel.until(
        lambda: sum(s.get("description") == "Reject" for s in kernel.widgets.values()) == 2
    )
    kernel.click("Reject")
    kernel.until(lambda: server.posts("approve-tool"))
    kernel.shows("rejected erase")
    kernel.click("Approve")
    assert "approved gmail_send · rejected erase" in kernel.finish(cell).text


def test_an_unknown_kind_is_shown_and_can_be_stopped(kernel, server):
    ask = action("sign_contract", {"amount": 5000})
    server.streams(START, ask, server.awaits("cancel"), sse("cancelled", content=""))
    kernel.use(server.url)
    cell = kernel.start("%%niuchat\nGo")
    kernel.shows("sign_contract")
    kernel.shows("5000")
    kernel.click("Stop")
    assert kernel.finish(cell).was_stopped
    assert not server.posts("actions")


@pytest.mark.parametrize(
    ("flags", "mails", "said"),
    [
        ("", 0, "nobody is here to decide"),
        ("--allow other_tool", 0, "nobody is here to decide"),
        ("--allow gmail_send", 1, "approved gmail_send (--allow)"),
        ("--allow-unattended gmail_send", 1, "approved gmail_send (--allow-unattended)"),
    ],
)
def test_with_nobody_there(kernel, sandbox, flags, mails, said):
    assert said in kernel.run(f"%%niuchat {flags}\n{ORDER}", attended=False).text
    assert len(sandbox.outbox) == mails


def test_allow_unattended_still_asks_a_person(kernel, sandbox):
    cell = kernel.start(f"%%niuchat --allow-unattended gmail_send\n{ORDER}")
    kernel.click("Reject")
    kernel.finish(cell)
    assert not sandbox.outbox


def test_plain_streams_text_and_asks_with_input(kernel, sandbox):
    cell = kernel.start(f"%%niuchat --plain\n{ORDER}")
    assert "Approve?" in kernel.type_in("y")["prompt"]
    assert "to: customer16@example.com" in kernel.finish(cell).printed
    assert "I have written to" in cell.printed
    assert not cell.outputs
    assert len(sandbox.outbox) == 1


def test_ask_from_python_shows_its_card(kernel, sandbox):
    cell = kernel.start(f"from niu_jupyter import Chat\nturn = Chat().ask({ORDER!r})")
    kernel.click("Approve")
    assert kernel.finish(cell).text == "approved gmail_send"
    assert len(sandbox.outbox) == 1


def test_other_widgets_wait_their_turn_and_lose_nothing(kernel):
    kernel.run("import ipywidgets; theirs = ipywidgets.Text(description='Theirs')")
    cell = kernel.start(f"%%niuchat\n{ORDER}")
    kernel.find("Approve")
    edit = kernel.fill("Theirs", value="typed")
    kernel.click("Approve")
    kernel.finish(cell)
    kernel.until(lambda: edit.idle)
    assert kernel.value("theirs.value") == "typed"
    kernel.run("for widget in (theirs.layout, theirs.style, theirs): widget.close()")


def test_under_capture_no_card_can_show_so_nothing_waits(kernel, sandbox):
    kernel.run(f"%%capture\n%%niuchat -o answer\n{ORDER}")
    assert (kernel.value("answer.status"), sandbox.outbox) == ("completed", [])
