import secrets
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from tests.support.lab import click, notebook_of, screenshot, serve_voila
from tests.support.waiting import until

ORDER = "Where is order 8842? Tell the customer."
EXAMPLE = Path(__file__).parents[2] / "examples" / "support-desk.ipynb"
WRITTEN = "I have written to customer16@example.com."
BUTTON = """
import ipywidgets
from niu_jupyter import Chat
go, out = ipywidgets.Button(description="Go"), ipywidgets.Output()
display(go, out)
"""


@pytest.fixture(scope="module")
def voila_server(tmp_path_factory):
    with serve_voila(folder := tmp_path_factory.mktemp("voila")) as address:
        yield folder, address


@pytest.fixture
def app(browser, voila_server, sandbox):
    """Opens these cells as an app, on this test's sandbox."""
    folder, address = voila_server
    page = browser.new_page(viewport={"width": 900, "height": 800})
    # Its page asks public hosts for fonts.
    page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())

    def open_app(*cells):
        server = f"NIU_BASE_URL={sandbox.url!r}, NIU_API_KEY={sandbox.token!r}"
        notebook = notebook_of(f"import os; os.environ.update({server})")
        notebook.cells += [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells]
        nbformat.write(notebook, path := folder / f"app-{secrets.token_hex(3)}.ipynb")
        page.goto(f"{address}/{path.name}", timeout=90_000)
        return page

    yield open_app
    page.goto("about:blank")  # on which Voilà ends the kernel
    page.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_background_turns_stream_on_after_the_page_is_drawn(app, sandbox):
    page = app(
        "%load_ext niu_jupyter",
        f"%%niuchat --background\n{ORDER}",
        "%%niuchat --background --new --profile sandbox\nCount to 9000.",
        "%%niuchat --background --new\nCount to 3.",
    )
    counting = page.locator(".niu-live", has_text="9, 10, 11").locator(".niu-answer").first
    expect(counting).to_be_visible()
    expect(counting).not_to_have_text(counting.inner_text())
    click(button(page, "Stop").nth(1))
    expect(page.locator("body")).to_contain_text("Stopped")
    screenshot(page, "voila-background")
    click(button(page, "Approve"))
    expect(page.locator("body")).to_contain_text(WRITTEN)
    expect(page.locator("body")).to_contain_text("approved gmail_send")
    expect(page.get_by_text("1, 2, 3", exact=False)).to_have_count(2)
    expect(page.locator("body")).not_to_contain_text("reloaded")
    assert len(sandbox.outbox) == 1


@pytest.mark.parametrize(
    "callback",
    [
        f"out.capture()(lambda _: display(Chat().ask({ORDER!r}, wait=False)))",
        f"lambda _: display(Chat().ask({ORDER!r}, wait=False))",
        f"lambda _: out.append_stdout(Chat().ask({ORDER!r}).text)",
    ],
    ids=["displayed in an Output", "displayed", "waited for"],
)
def test_a_turn_from_a_callback_has_working_cards(app, sandbox, callback):
    page = app(BUTTON, f"go.on_click({callback})")
    click(button(page, "Go"))
    expect(page.locator(".niu-card")).to_contain_text("customer16@example.com")
    if "display" in callback:
        expect(page.locator(".niu-live .niu-answer").first).to_contain_text("Standing desk")
    screenshot(page, "voila-callback")
    click(button(page, "Approve"))
    expect(page.locator("body")).to_contain_text(WRITTEN)
    assert len(sandbox.outbox) == 1


def test_a_cell_that_waits_never_holds_the_page_back_and_says_what_to_use(app, sandbox):
    page = app(
        "%load_ext niu_jupyter",
        f"%%niuchat --background\n{ORDER}",
        "%%niuchat --plain\nWhere is order 8841? Tell the customer.",  # queued behind that card
    )
    expect(page.locator("body")).to_contain_text("Use %%niuchat --background, a ChatBox")
    expect(page.get_by_text("rejected gmail_send")).to_have_count(4)  # each notice and footer
    expect(button(page, "Approve")).to_have_count(0)
    screenshot(page, "voila-blocking")
    assert sandbox.outbox == []


def test_the_example_app(app, sandbox):
    page = app(*nbformat.read(EXAMPLE, 4).cells)
    click(page.get_by_placeholder("Your message"))
    page.keyboard.type(ORDER)
    button(page, "Send").dblclick()
    expect(page.locator(".niu-card")).to_contain_text("customer16@example.com")
    screenshot(page, "voila-box-card")
    click(button(page, "Approve"))
    expect(button(page, "Send")).to_be_enabled()
    click(page.get_by_placeholder("Your message"))
    page.keyboard.type("What is in the outbox?")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("body")).to_contain_text("The outbox holds 1 mail.")
    expect(page.locator(".niu-prompt")).to_have_text([ORDER, "What is in the outbox?"])
    screenshot(page, "voila-box")
    assert len(sandbox.outbox) == 1


@pytest.mark.parametrize("size", [(900, 800), (375, 667)], ids=["desktop", "phone"])
def test_the_example_in_spanish_keeps_its_card_and_text_box_in_view(app, size):
    page = app("os.environ['NIU_LANGUAGE'] = 'es'", *nbformat.read(EXAMPLE, 4).cells)
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    expect(page.get_by_role("heading", name="Atención al cliente")).to_be_visible()
    for prompt in [
        *["¿Dónde está el pedido 8841?"] * 3,
        "¿Dónde está el pedido 8842? Avisa al cliente.",
    ]:
        expect(page.get_by_role("button", name="Enviar")).to_be_enabled()
        click(page.locator(".niu-typed textarea"))
        page.keyboard.type(prompt)
        click(button(page, "Enviar"))
        expect(page.locator(".niu-typed textarea")).to_have_value("")
    approve = page.get_by_role("button", name="Aprobar")
    expect(approve).to_be_in_viewport(ratio=1)
    expect(page.locator(".niu-typed textarea")).to_be_in_viewport(ratio=1)
    screenshot(page, f"voila-{size[0]}")
    click(approve)
    expect(page.get_by_text("He escrito a")).to_be_in_viewport()


def test_a_reader_who_scrolled_up_is_brought_to_the_next_card_and_can_reach_stop(app):
    page = app("from niu_jupyter import Chat, ChatBox\nChatBox(Chat(profile='sandbox'))")
    page.set_viewport_size({"width": 375, "height": 667})

    def send(prompt):
        expect(button(page, "Send")).to_be_enabled()
        click(page.locator(".niu-typed textarea"))
        page.keyboard.type(prompt)
        click(button(page, "Send"))
        expect(page.locator(".niu-typed textarea")).to_have_value("")

    def scroll_to_the_top():
        page.locator(".niu-scroller").hover()
        first = page.locator(".niu-prompt").first
        until(lambda: page.mouse.wheel(0, -5_000) or first.bounding_box()["y"] > 0)
        expect(first).to_be_in_viewport()

    for _ in range(3):
        send("Where is order 8841?")
    expect(button(page, "Send")).to_be_enabled()
    scroll_to_the_top()
    send(ORDER)
    expect(button(page, "Approve")).to_be_in_viewport(ratio=1)
    click(button(page, "Reject"))
    send("Count to 9000.")
    expect(page.locator(".niu-live")).to_contain_text("200, 201", timeout=60_000)
    expect(button(page, "Stop")).to_be_in_viewport(ratio=1)
    screenshot(page, "voila-stop")
    click(button(page, "Stop"))
    expect(page.get_by_text("Stopped")).to_be_in_viewport()


def test_a_wrong_setting_is_told_to_the_visitor(app):
    page = app("os.environ['NIU_BASE_URL'] = 'example.com'", *nbformat.read(EXAMPLE, 4).cells)
    expect(
        page.get_by_text("Tell whoever runs it: The server's address has no scheme")
    ).to_be_visible()
    screenshot(page, "voila-wrong")
