"""Open cards while a person runs cells again, reloads, restarts, or narrows the window."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert.preprocessors import ClearOutputPreprocessor
from playwright.sync_api import expect

from niu_jupyter.sandbox import Sandbox
from tests.support.scripted import KEY, MAIL, START, action, completed, delta

FIRST_TUTORIAL = Path(__file__).parents[2] / "notebooks" / "01-first-chat.ipynb"
ORDER = "Where is order 8842? Tell the customer."
OPEN_CARD = ".niu-card:not(.niu-settled)"


def connect_to(url, key=KEY):
    return f"import os; os.environ.update(NIU_BASE_URL='{url}', NIU_API_KEY='{key}')"


def decide(lab, word):
    lab.click(lab.page.locator(OPEN_CARD).get_by_role("button", name=word))


def wait_until_idle(lab):
    expect(lab.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)


@pytest.mark.timeout(400)
def test_the_first_tutorial_with_the_mouse_alone(lab):
    notebook, _ = ClearOutputPreprocessor().preprocess(nbformat.read(FIRST_TUTORIAL, 4), {})
    lab.open(notebook)
    answer, printed = lab.output(1), lab.output(2)
    for word, said in (("Approve", "I have written"), ("Reject", "I sent no mail")):
        lab.run_all()
        decide(lab, word)
        expect(printed).to_contain_text(said)

    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.click(lab.button("Stop"))
    expect(answer).to_contain_text("Stopped")

    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.run_all()
    expect(answer).to_contain_text("This began before you ran this cell, and has not ended")
    lab.screenshot("run-all-again")
    decide(lab, "Approve")
    expect(answer).to_contain_text("I have written")
    expect(answer.locator(OPEN_CARD)).to_have_count(1)
    expect(answer.locator(OPEN_CARD)).to_contain_text("already approved in this chat")
    answer.locator(OPEN_CARD).scroll_into_view_if_needed()
    lab.screenshot("run-all-again-second-card")

    for _ in range(2):
        lab.reload()
        expect(answer).to_be_empty()
        lab.run_cell(0)
        expect(lab.output(0).locator(OPEN_CARD)).to_contain_text("customer16@example.com")
    lab.screenshot("reloaded-unsaved")
    decide(lab, "Reject")
    expect(lab.output(0)).to_contain_text("I sent no mail")
    wait_until_idle(lab)

    lab.reload()
    lab.page.locator(".jp-CodeCell .cm-content").nth(2).fill("%niuchat What is in the outbox?")
    lab.run_cell(0)
    lab.run_cell(2)
    expect(printed).to_contain_text("The outbox holds 2 mails.")


def test_a_saved_card_and_the_users_own_widgets_survive_two_reloads(lab):
    lab.create("import ipywidgets; ipywidgets.Button(description='Mine')", f"%%niuchat\n{ORDER}")
    lab.run_all()
    expect(lab.button("Approve")).to_be_visible()
    lab.save()
    lab.reload()
    decide(lab, "Approve")
    expect(lab.output(2)).to_contain_text("%niu last")
    lab.reload()
    expect(lab.output(2)).to_contain_text("I have written to customer16@example.com.")
    expect(lab.output(1).get_by_role("button", name="Mine")).to_be_visible()


def test_after_a_restart_the_card_says_that_it_is_dead_and_its_advice_works(lab):
    with Sandbox(pace=0) as sandbox:
        setup = f"%load_ext niu_jupyter\n{connect_to(sandbox.url, sandbox.token)}"
        lab.create(setup, f"%%niuchat\n{ORDER}", "")
        lab.run_all()
        notice = lab.output(2).locator(".niu-severed")
        expect(lab.button("Approve")).to_be_visible()
        expect(notice).to_be_hidden()
        lab.command("kernelmenu:restart")
        lab.click(lab.page.locator(".jp-Dialog .jp-mod-accept"))
        expect(notice).to_be_visible()
        expect(lab.output(2).locator("button:visible")).to_have_count(0)
        lab.screenshot("restarted")
        commands = re.findall(r"%niu \w+ --chat [\w-]+", notice.inner_text())
        lab.page.locator(".jp-CodeCell .cm-content").nth(3).fill("\n".join([setup, *commands]))
        lab.run_cell(3)
        expect(lab.output(3)).to_contain_text("Agent · cancelled")
        assert not sandbox.outbox


@pytest.mark.parametrize("width", [1100, 480])
def test_a_card_shows_all_of_a_long_input_at_any_width(lab, server, width):
    long = "https://example.com/" + "x" * 150
    tool = {**MAIL, "name": long, "input": {"body": f"See {long} and pay", "k" * 90: [long]}}
    plan = f"| A | B |\n|---|---|\n| {long} | pay |\n\n```\n{long}\n```\n\n- `{long}`"
    asks = [action(payload={"tools": [tool]}), action("plan_approval", {"plan": plan}, "act_2")]
    asks.append(action("elicitation", {"message": long, "url": long}, "act_3"))
    server.streams(START, *asks, server.silence)
    lab.create(connect_to(server.url), "%%niuchat\nGo")
    lab.run_all()
    cards = lab.page.locator(OPEN_CARD)
    expect(cards).to_have_count(3)
    lab.page.set_viewport_size({"width": width, "height": 1400})
    lab.page.wait_for_function(
        """() => [...document.querySelectorAll(".niu-card")].every(card => {
          const all = new Range(); all.selectNodeContents(card);
          const edge = Math.min(card.getBoundingClientRect().right, innerWidth);
          return [...all.getClientRects()].every(box => box.right <= edge); })"""
    )
    lab.screenshot(f"long-input-{width}")


def test_a_background_form_sends_what_was_typed_while_other_cells_run(lab):
    busy = "import threading; threading.Event().wait(60)"
    lab.create("%%niuchat --background\nRefund order 8840.", busy, busy)
    lab.run_all()
    for label, typed in (("Reason", "broken"), ("Amount", "25.50")):
        lab.click(lab.page.get_by_label(label))
        lab.page.keyboard.press("Control+A")
        lab.page.keyboard.type(typed)
    lab.click(lab.button("Submit"))
    expect(lab.output(1).locator(".niu-answer tr", has_text="Amount")).to_contain_text("25.5")
    expect(lab.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(2)


@pytest.mark.parametrize("handler", ["ask", "out.capture()(ask)"])
def test_a_turn_asked_in_a_widgets_callback_shows_its_card_and_its_decision(lab, handler):
    lab.create(
        "import ipywidgets, niu_jupyter\n"
        "go, out = ipywidgets.Button(description='Go'), ipywidgets.Output()\n"
        f"ask = lambda _: niu_jupyter.Chat().ask({ORDER!r})\n"
        f"go.on_click({handler})\nipywidgets.VBox([go, out])"
    )
    lab.run_all()
    lab.click(lab.page.get_by_role("button", name="Go", exact=True))
    decide(lab, "Approve")
    expect(lab.page.locator(".niu-card")).to_have_count(0)
    expect(lab.output(1).first).to_contain_text("approved gmail_send")


@pytest.mark.parametrize("flag", ["", "--plain"])
def test_a_connector_that_is_connected_elsewhere_stops_being_asked_for(lab, server, flag):
    asking = [START, action("auth_required", {}), server.awaits("connected")]
    server.streams(*asking, delta("Booked"), server.awaits("seen"), completed("Booked"))
    lab.create(connect_to(server.url), f"%%niuchat {flag}\nGo", "print('went on')")
    lab.run_all()
    expect(lab.output(2).locator(f"{OPEN_CARD}, .jp-Stdin-input")).to_be_visible()
    lab.page.request.post(f"{server.url}/connected")
    expect(lab.output(2)).to_contain_text("Booked")
    expect(lab.output(2).locator(OPEN_CARD)).to_have_count(0)
    lab.page.request.post(f"{server.url}/seen")
    expect(lab.output(3)).to_contain_text("went on")
    lab.screenshot(f"connected{flag}")
