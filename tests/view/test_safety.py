from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niu_jupyter.core.calls.actions import Ask
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.turn.events import Ended
from niu_jupyter.core.turn.state import TurnState
from niu_jupyter.view import parts, plain, saved
from niu_jupyter.view.flow import steps
from niu_jupyter.view.markdown import renderer as markdown
from tests.support.kernel import text_of

HOSTILE = [
    *("<img src=x onerror=alert(1)>", "<script>", "![x](https://h/?q=1)", "[x](javascript:a)"),
    *("<https://h/'\">", '[x](https://h/"onclick="a)', "[r]: data:text/html,x", "[r]", "![r]"),
    *("```", '```"><img>', "$", "$$", "\\(", "\\)", "`", "\n", "\n\n", "|", "|-|", "> ", "&lt;"),
]


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attrs):
        assert tag not in ("img", "script", "style", "iframe", "svg")
        for name, value in attrs:
            assert name in ("class", "style", "href", "title", "target", "rel", "start")
            assert name != "href" or value.startswith(("https://", "http://", "mailto:"))


@given(st.lists(st.sampled_from(HOSTILE), max_size=12).map("".join))
def test_no_text_becomes_something_that_runs_or_fetches(text):
    tool = ToolCall("1", text, text, {text: text})
    ask = Ask("a", "tool_approval", tools=(tool,), plan=text, message=text, url=text, rest=text)
    tree = steps.tree([Step(text, text, text, 1, (tool,), text)], turn_ended=True)
    Inspector().feed(markdown.render(text) + parts.ask(ask, text) + tree)


def test_an_image_in_an_answer_is_a_link():
    assert '<a href="https://h/?q=secret"' in markdown.render("![x](https://h/?q=secret)")


@pytest.mark.parametrize("source", ["$x^2$", "$$x^2$$", r"\(x^2\)", "\\[\nx^2\n\\]"])
def test_maths_is_handed_to_mathjax(source):
    assert text_of(markdown.render(source)).strip() in (r"\(x^2\)", r"\[x^2\]")


def test_prices_stay_prices():
    assert markdown.render("from $5 to $10") == "<p>from <span>$</span>5 to <span>$</span>10</p>\n"


@pytest.mark.parametrize("draw", [parts.ask, plain.ask])
@pytest.mark.parametrize(
    ("hidden", "shown"),
    [("\u202e", "U+202E"), ("\u200b", "U+200B"), ("\u3164", "U+3164"), (" " * 500, "500 blanks")],
)
def test_a_card_hides_nothing_of_a_tools_input(draw, hidden, shown):
    tool = ToolCall("1", "mail", input={"body": f"**a**{hidden}{'z' * 5000}"})
    card = draw(Ask("a", "tool_approval", tools=(tool,)))
    assert shown in card
    assert "**a**" in card
    assert "z" * 5000 in card


def test_an_answer_that_names_a_file_or_moves_the_cursor_stays_text():
    state = TurnState()
    state.apply(Ended("completed", text="pyproject.toml\x1b[2J"))
    bundle = saved.bundle(state)
    assert bundle.keys() == {"text/html", "text/plain"}
    assert bundle["text/plain"] == "pyproject.toml⟨U+001B⟩[2J"
