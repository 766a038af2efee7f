"""Every place where other people's text reaches the page or a terminal keeps it as text."""

import pytest

from niu_jupyter.core import forms
from niu_jupyter.core.calls.actions import Ask, Reply
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.chat.history import Message
from niu_jupyter.core.errors import ServiceError
from niu_jupyter.core.turn.events import Ended, Image, Notice
from niu_jupyter.frontends.jupyter.live.asking.form import Form
from niu_jupyter.frontends.jupyter.live.widgets import Widgets
from niu_jupyter.frontends.terminal import typed_form
from niu_jupyter.frontends.terminal.transcript import Transcript
from niu_jupyter.view import conversation, markup, parts, plain, saved
from niu_jupyter.view.markdown import renderer as markdown
from niu_jupyter.view.words import advice
from tests.support.hostile import EVIL, assert_inert_html, assert_inert_text
from tests.support.states import deciding, folded

URL = 'https://h/"><evil>\u202e\x1b'
CALL = ToolCall("1", EVIL, EVIL, {EVIL: EVIL}, EVIL)
STEP = Step(EVIL, EVIL, EVIL, 1, (CALL,), "<evil>")
SCHEMA = {
    "properties": {
        "text": {"title": EVIL, "description": EVIL, "default": EVIL, "type": "string"},
        "choice": {"title": EVIL, "enum": [EVIL, "b"], "default": EVIL},
    }
}
ASKS = [
    Ask("1", "tool_approval", tools=(CALL,), rest=EVIL),
    Ask("2", "plan_approval", plan=EVIL),
    Ask("3", "elicitation", message=EVIL, schema=SCHEMA, url=URL),
    Ask("4", "auth_required", connector=EVIL),
    Ask("5", EVIL, url=EVIL),
]


@pytest.fixture(params=["failed", "cancelled"])
def state(request, monkeypatch):
    monkeypatch.setattr(advice, "next_steps", lambda _: [(EVIL, EVIL)])
    reply = Reply(False, EVIL, {"text": EVIL}, by=EVIL)
    state = folded(event for ask in ASKS for event in deciding(ask, ask.answerable and reply))
    state.apply(Notice("topic", "callback_failed", {"error": EVIL}))
    state.apply(Notice("other", EVIL, {EVIL: EVIL}))
    state.apply(Image(URL, trusted=False))
    error = ServiceError(EVIL, EVIL, EVIL, request_id=EVIL, details={EVIL: EVIL})
    state.apply(
        Ended(
            request.param,
            text="<evil>\x1b",
            error=error if request.param == "failed" else None,
            steps=(STEP,),
            sources=[{"title": EVIL}],
            usage={"model": EVIL},
        )
    )
    return state


@pytest.mark.parametrize("output", [saved.bundle, saved.decisions])
def test_a_finished_turn(state, output):
    bundle = output(state)
    assert_inert_html(bundle["text/html"])
    assert_inert_text(bundle["text/plain"])


def test_a_turn_in_a_terminal(state, capsys):
    Transcript(state).finish()
    assert_inert_text(capsys.readouterr().out)


@pytest.mark.parametrize("ask", ASKS)
def test_a_card(ask):
    assert_inert_html(parts.ask(ask, EVIL))
    assert_inert_text(plain.ask(ask, EVIL))


def test_a_form():
    widgets = Widgets()
    form = Form(widgets)
    for field in forms.fields_of(SCHEMA):
        form.add(field)
    widgets.close(at_once=100)
    assert_inert_html("".join(child.value for child in form.children if child not in form.inputs))
    for box in form.inputs:
        for pasted in (box.description, *getattr(box, "options", ())):
            assert not set("<>\u202e\x1b") & set(pasted)
        assert_inert_text(box.value)


def test_a_typed_form(capsys):
    lines = iter(["", "wrong", "b"])
    typed_form.fill_in(forms.fields_of(SCHEMA), lambda prompt: print(prompt) or next(lines))
    assert_inert_text(capsys.readouterr().out)


def test_the_history_and_the_usage():
    ended = Ended("failed", error=ServiceError(EVIL, ""), steps=(STEP,))
    messages = [Message(EVIL, "user", "<evil>\x1b"), Message(1, EVIL, "<evil>\x1b", ended=ended)]
    bundle = conversation.history(EVIL, messages)
    assert_inert_html(bundle["text/html"])
    assert_inert_text(bundle["text/plain"])
    assert_inert_text(conversation.usage([{"model": EVIL}]))


@pytest.mark.parametrize(
    "text",
    [
        "<evil>",
        "`<evil>`",
        "![<evil>](https://h)",
        "```\n<evil>\n```",
        "```python\n'<evil>'\n```",
        "$<evil>$",
        ">" * 40 + " <evil>",
    ],
)
def test_an_answer(text):
    assert_inert_html(markdown.render(text))


def test_an_address_cannot_leave_its_attribute():
    address = "https://h/&quot;&gt;&lt;evil&gt;"
    assert f'href="{address}" title="{address}"' in markup.link('https://h/"><evil>')
    assert f'src="{address}"' in parts.image(Image('https://h/"><evil>', trusted=True))


@pytest.mark.parametrize("address", ["javascript:alert(1)", "data:text/html,x", "file:///etc"])
def test_only_web_and_mail_addresses_become_links(address):
    assert "<a" not in markup.link(address) + markdown.render(f"[x]({address})")


def test_mathjax_gets_no_delimiter_from_a_label_and_no_link_from_an_answer():
    assert markup.literal(r"$a\(") == r"<span>$</span>a<span>\</span>("
    assert "<code>" in markdown.render(r"$\href{https://h}{x}$")
