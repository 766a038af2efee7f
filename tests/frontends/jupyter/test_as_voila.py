"""A kernel that is driven as Voilà drives one. tests/browser/test_voila.py has the real thing."""

import pytest

from tests.support.kernel import WIDGET_VIEW, Kernel

pytestmark = pytest.mark.slow

ORDER = "Where is order 8842? Tell the customer."
BACKGROUND = f"%%niuchat --background -o turn\n{ORDER}"
AS_VOILA = (
    "import os, ipykernel; os.environ['VOILA_KERNEL_ID'] = ipykernel.get_connection_file()[-13:-5]"
)


@pytest.fixture
def app(sandbox, tmp_path):
    with Kernel(tmp_path, NIU_BASE_URL=sandbox.url, NIU_API_KEY=sandbox.token) as kernel:
        kernel.run(AS_VOILA, attended=False)
        yield kernel


@pytest.mark.parametrize(
    "waiting",
    [
        "turn.wait()",
        "await turn",
        "%niu last --plain",
        "%%capture\nturn.wait()",
        "%niuchat --plain Count to 3",
        "import threading\n(helper := threading.Thread(target=turn.wait)).start()\nhelper.join()",
    ],
)
def test_no_cell_waits_for_a_card_on_a_page_that_is_not_drawn(app, sandbox, waiting):
    app.run("%load_ext niu_jupyter", attended=False)
    assert WIDGET_VIEW in app.run(BACKGROUND, attended=False).outputs[0]
    app.find("Approve")
    assert app.run(waiting, attended=False).status == "ok"
    assert (app.value("turn.actions[0].by"), sandbox.outbox) == ("nobody", [])


def test_a_callback_whose_card_would_have_no_place_has_nobody(app, sandbox):
    app.run(
        f"""
import ipywidgets
def ask(_):
    from niu_jupyter import Chat
    turns.append(Chat().ask({ORDER!r}))
turns, go = [], ipywidgets.Button(description="Go")
go.on_click(ask)
""",
        attended=False,
    )
    click = app.press(app.find("Go"))
    app.until(lambda: click.idle)
    assert (app.value("turns[0].actions[0].by"), sandbox.outbox) == ("nobody", [])


def test_a_displayed_turn_is_live_only_while_it_runs_and_someone_is_there(kernel, sandbox):
    ask = f"from niu_jupyter import Chat\nturn = Chat().ask({ORDER!r}, wait=False)\nturn"
    assert WIDGET_VIEW not in kernel.run(ask, attended=False).outputs[0]
    kernel.run("turn.cancel()")
    cell = kernel.run(ask)
    kernel.click("Approve")
    kernel.until(lambda: "approved gmail_send" in cell.text)
    again = kernel.run("turn")
    assert "execute_result" in [message["msg_type"] for message in again.messages]
    assert (again.text, len(sandbox.outbox)) == (cell.text, 1)
