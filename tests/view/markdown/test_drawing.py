"""No word of an answer vanishes, live or finished."""

import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niu_jupyter.view.markdown import answer
from niu_jupyter.view.markdown.renderer import render
from tests.support.kernel import text_of
from tests.view.markdown.test_pieces import SIZES, as_it_reads, cut, stream

HEAD = "| a | b |\n|---|---|\n"


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (HEAD + "| $P(A|B)$ | 0.75 |", "<td><span>\\(P(A|B)\\)</span></td>\n<td>0.75</td>"),
        (HEAD + "| `a|b` | c |", "<td><code>a|b</code></td>\n<td>c</td>"),
        (HEAD + "| 1 | 2 | 3 |", "<td>2 | 3</td>"),
        (HEAD + "| x<br>y<BR/>z<br />w | `<br>` |", "x<br />\ny<br />\nz<br />\nw"),
        ("| $|x|$ | b |\n|-|-|", "<th><span>\\(|x|\\)</span></th>"),
        ("The <br> tag", "The &lt;br&gt; tag"),
        ("So:\n$$\nA\n=\nB\n$$", "<p>So:</p>\n<div>\\[A\n=\nB\\]</div>"),
        ("So: \\[\nA\n=\nB\n\\].", "<span>\\[A\n=\nB\\]</span>."),
        ("- So:\n  $$\n  A\n  - B\n  $$\n- c", "<div>\\[A\n- B\\]</div>"),
        ("$5% x$ and $2x + 1$", "\\(5\\% x\\)</span> and <span>\\(2x + 1\\)"),
        ("**「重要」**です", "<strong>「重要」</strong>です"),
        ("- שלום", '<ul dir="auto">'),
        ("2019. a\n2024. b", '<li value="2024">b'),
    ],
)
def test_it_looks_as_it_was_meant(text, html):
    assert html in render(text)


@pytest.mark.parametrize(
    "text",
    [
        "Costs $5, or US$ 20",
        "R$ 5 or R$ 6",
        "$5或者$ 6",
        "$HOME/$USER",
        "From $$ to $$$",
        "($) a ($)",
    ],
)
def test_money_is_not_maths(text):
    assert text_of(render(text)).strip() == text


def test_each_citation_links_to_its_source():
    html = render("Yes [1][2].\n\n[1]: https://a.example\n[2]: https://b.example")
    assert re.findall(r'href="https://(.)[^>]*>([^<]*)', html)[:2] == [("a", "[1]"), ("b", "[2]")]


PARTS = [
    *(
        "@",
        " @ ",
        "\n",
        "\n\n",
        "|",
        "|-|-|\n",
        "| @ | @ |\n|-|-|\n",
        "$",
        "$$",
        "\\[ ",
        "\\]",
        "`",
    ),
    *("\n```\n", "\n```py @\n", ": ```py\n", '"""', "[@]", "\n[1]: https://h/@ '@'\n", "[1]"),
    *("\n[^1]: @\n", '[@](https://h "@")', '![@](https://h "@")', "**", "\n- ", "\n> ", "\n=\n"),
    *("<think>", "</think>", "<br>", "<!-- @ -->", "    "),
]


def numbered(text):
    numbers = count()
    return re.sub("@", lambda _: f"w.{next(numbers)}.", text)


@settings(max_examples=400, derandomize=True)
@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join).map(numbered))
def test_no_word_vanishes(text):
    shown = text_of(answer.html(text))
    assert [word for word in re.findall(r"w\.\d+\.", text) if word not in shown] == []


BLOCKS = [
    "Try: ```python\n" + "x = 1\n" * 200 + "```\nThat sets x.",
    "```python\n" + 'a = """\n```\nsome text\n\n```\n\nmore of the text\n"""\n' * 30 + "```",
    "So:\n$$\nA\n=\nB\n- C\n$$\nand so on.\n" * 30,
    HEAD + "| $P(A|B)$ | x<br>y | z |\n" * 60,
    "".join(f"{n}. So:\n   $$\n   A\n   - B\n   $$\n" for n in range(1, 40)),
    "Costs $5, or US$ 20. " * 50,
]


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=3).map("\n\nThen:\n\n".join), SIZES)
def test_the_live_pieces_read_as_the_whole_does(text, sizes):
    assert as_it_reads(stream(text, sizes)[0]) == as_it_reads(render(text))


@pytest.mark.parametrize("size", [1, 7, 300, 9000])
@pytest.mark.parametrize("opener", ["<think>\n", ""])
def test_thinking_is_folded_live(opener, size):
    draft = "Hm, **no**.\n\n" * 90
    live, page = answer.Streaming(), []
    for frame in cut(f"{opener}{draft}</think>\n\nIt is `<think>`.", [size]):
        withdrawn, finished, tail = live.feed(frame)
        page = finished if withdrawn else page + finished
    hidden = r'(?s)<span class="niu-thought niu-draft">(.*?)</span>'
    html = "".join(page) + tail
    assert live.has_thinking
    assert "".join(re.findall(hidden, html)) == draft
    assert re.sub(hidden, "", html) == render("It is `<think>`.")


@pytest.mark.parametrize(
    "text", ["<think><img>", "```a <img>\n```", '[a](https://h "<img>")', HEAD + "|<br><img>|"]
)
def test_thinking_captions_titles_and_cells_stay_text(text):
    assert "<img" not in answer.html(text) + answer.Streaming().feed(text)[2]
