"""A streamed answer reads as the one-shot rendering does, and costs no more than its length."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niu_jupyter.core.turn.events import Delta, Ended
from niu_jupyter.core.turn.state import TurnState
from niu_jupyter.view import saved
from niu_jupyter.view.markdown import renderer as markdown
from niu_jupyter.view.markdown.pieces import Pieces
from niu_jupyter.view.markdown.settled import Settled
from tests.support.kernel import text_of

SHAPES = {
    "prose": lambda n: "Some **bold** words, `code`, $x^2$ and $5.\n\n" * n,
    "paragraph": lambda n: "Words *that go* on and [on](https://a.b) with no break. " * n,
    "code": lambda n: "```python\n" + "".join(f"x{i} = 'a'  # b\n\n" for i in range(n)) + "```\n",
    "table": lambda n: (
        "| A | B |\n|---|--:|\n" + "".join(f"| {i} | *some words* |\n" for i in range(n))
    ),
    "bullets": lambda n: "".join(f"- item {i}\n  - inner words\n" for i in range(n)),
    "numbers": lambda n: "".join(f"1. the item {i}\n" for i in range(n)),
    "quote": lambda n: "> A quoted paragraph.\n>\n" * n,
}
SMALL = ["# Title\r\n", "Title\n===\n", "$$\na\n\\\\ b\n$$\n", "---\n", "<b>😀</b>\n"]
BLOCK = st.sampled_from(SMALL) | st.builds(
    lambda shape, n: shape(n), st.sampled_from(list(SHAPES.values())), st.integers(1, 120)
)
ANSWERS = st.lists(BLOCK, min_size=1, max_size=4).map("\n\nThen:\n\n".join)
SIZES = st.lists(st.integers(1, 700), min_size=1, max_size=8).filter(lambda s: sum(s) > 30 * len(s))


def cut(text, sizes):
    at = 0
    while at < len(text):
        for size in sizes:
            yield text[at : at + size]
            at += size


def stream(text, sizes):
    """What is on the page in the end, and how much HTML was sent for it."""
    pieces, page, sent = Pieces(), [], 0
    for frame in cut(text, sizes):
        finished, tail = pieces.feed(frame)
        page += finished
        sent += sum(map(len, finished)) + len(tail)
    return "".join(page) + tail, sent


def as_it_reads(html):
    """Joins the parts of one block, as the style sheet does."""
    html = re.sub(r"</p>\n<p class=\"niu-from[^>]*>", " ", html)
    html = re.sub(r"</code></pre>\n<pre class=\"niu-from[^>]*><code>", "", html)
    html = re.sub(r"</tbody>\n</table>\n<table class=\"niu-from[^>]*>\n<tbody>\n", "", html)
    html = re.sub(r"</(ul|ol|blockquote)>\n<\1 [^>]*niu-from[^>]*>\n", "", html)
    return re.sub(r' class="niu-[^"]*"', "", html)


@settings(max_examples=60)
@given(ANSWERS, SIZES)
def test_however_it_is_cut_the_live_answer_reads_as_the_one_shot_rendering(text, sizes):
    assert as_it_reads(stream(text, sizes)[0]) == as_it_reads(markdown.render(text))


INLINE = st.sampled_from(
    [
        *["some plain words "] * 12,
        *(
            " ",
            "\n",
            "\n\n",
            "*",
            "**",
            "_",
            "`",
            "``",
            "~~",
            "$",
            "\\(",
            "\\)",
            "\\",
            "&amp;",
            "語。",
        ),
        *(
            "[",
            "]",
            "[1]",
            '](https://a.b "a ',
            '")',
            "<https://a.b",
            ">",
            "\n\n[1]: https://c.d\n",
        ),
    ]
)


@settings(max_examples=300)
@given(st.lists(INLINE, min_size=10, max_size=40).map("".join), st.integers(3, 40))
def test_each_frame_of_a_piece_is_what_a_whole_parse_would_give(text, size):
    pieces = Pieces(settled := Settled())
    for end in range(size, len(text), size):
        assert pieces.feed(text[end - size : end]) == ([], markdown.render(text[:end]))
    assert markdown.render(text, inline=settled.whole) == markdown.render(text)


def test_what_was_parsed_live_still_counts_against_the_limit(monkeypatch):
    monkeypatch.setattr(markdown, "PARSER_STEPS", 2_000)
    text, pieces = "Some *words* " * 20 + "\n\n", Pieces(settled := Settled())
    assert "<em>" in pieces.feed(text)[1]
    assert markdown.render(text * 40, inline=settled.whole) == markdown.as_plain(text * 40)


@settings(max_examples=30)
@given(ANSWERS, SIZES)
def test_however_it_is_cut_the_finished_output_is_the_one_shot_rendering(text, sizes):
    state = TurnState()
    for part in cut(text, sizes):
        state.apply(Delta(part))
    state.apply(Ended("completed"))
    assert markdown.render(text) in saved.bundle(state)["text/html"]


def test_numbering_goes_on_from_piece_to_piece():
    page, _ = stream(SHAPES["numbers"](200), [50])
    later = re.findall(r'start="(\d+)"[^>]*>\n<li>the item (\d+)', page)
    assert later
    assert all(int(start) == int(item) + 1 for start, item in later)


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_answer_sends_about_ten_times_as_much(shape):
    short, long = (stream(SHAPES[shape](n), [120])[1] for n in (150, 1500))
    assert long < 12 * short


def test_a_parsed_paragraph_keeps_no_token_for_each_word():
    def kept(words):
        return sum(len(token.children or ()) for token in markdown.parse("**a** `b` " * words))

    assert kept(1_000) == kept(1)


HOSTILE = {
    "nesting": ">" * 50_000 + " a",
    "lists": "- " * 5_000 + "a",
    "brackets": "[" * 60_000,
    "one line": "x" * 1_000_000,
    "wide table": "|a" * 3_000 + "|\n" + "|-" * 3_000 + "|\n" + "x\n" * 9_000,
    "one link many times": f"[a]: https://x/{'y' * 9_000}\n\n" + "[a] " * 5_000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_markdown_falls_back_to_plain_text(name):
    text = HOSTILE[name]
    assert markdown.render(text) == markdown.as_plain(text)
    page, sent = stream(text, [20_000])
    assert "niu-plain" in page
    assert text_of(page).strip().endswith(text.strip()[-500:])
    assert sent < 50 * len(text)
