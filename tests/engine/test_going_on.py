"""Our "Go on" points at a request, and never stands in for it."""

import pytest

from niu_jupyter import Chat
from niu_jupyter.core.turn import go_on
from tests.support.agui import DONE, say
from tests.support.scripted import shown

LONG = "Mail every customer on the list about the new opening hours of 2027, but never ACME"


@pytest.mark.parametrize(
    ("request_", "quoted"),
    [
        ("Mail d@example.com", "Mail d@example.com"),
        ("Add -5% to a/b", "Add -5% to a/b"),
        ('Pay $30 to "Ann" if x < 3', "Pay … to Ann if x … 3"),
        ("Use {{ df }}\nand <b>stop</b>", "Use … df … and …"),
        (f"Refund {'x' * 47} 120000 euros", f"Refund {'x' * 47} …"),
    ],
)
def test_a_word_is_quoted_whole_or_left_out(request_, quoted):
    prompt = go_on.prompt_for(request_)
    assert f"({quoted})" in prompt
    assert go_on.refers_to(prompt, request_)
    assert go_on.prompt_for(prompt) == prompt


def test_the_wording_in_a_released_notebook_still_names_its_request():
    saved = "Go on with my request (Mail d example.com). Repeat nothing that is already done."
    assert go_on.refers_to(saved, "Mail d@example.com")
    assert not go_on.refers_to(saved, "Mail e@example.com")


@pytest.mark.parametrize("options", [{}, {"schema": int}])
@pytest.mark.parametrize(
    ("protocol", "chat_id"), [("sse", None), ("ndjson", None), ("ag-ui", None), ("ag-ui", "lost")]
)
def test_a_chat_with_no_history_is_sent_nothing(server, protocol, chat_id, options):
    agent = "support" if protocol == "ndjson" else None
    chat = Chat(chat_id, base_url=server.url, protocol=protocol, agent=agent)
    turn = chat.ask(go_on.prompt_for(LONG), **options)
    assert (turn.status, server.requests) == ("failed", [])
    assert "in your own words" in shown(turn)
    assert "retry" not in shown(turn)


def test_a_chat_that_holds_the_request_goes_on(server):
    server.on("POST /.*", lambda request: request.stream(say("Done") + DONE))
    chat = Chat(base_url=server.url, protocol="ag-ui")
    chat.ask(LONG)
    assert chat.ask(go_on.prompt_for(LONG)).text == "Done"
    assert server.requests[-1].json["messages"][0]["content"] == LONG
