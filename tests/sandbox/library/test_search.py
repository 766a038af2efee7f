"""Every word of a document is found, with the passage that answers."""

import random
from unicodedata import normalize

import pytest

from niu_jupyter.sandbox.library.index import Library

OTHER = (
    "# Heron project\n\n## Deadline\n\nJune 9.\n\n# 会议\n\n我们的会议是在周一。\n\n# काम\n\nदान"
)


def search(document, query):
    return Library([("1", OTHER), ("2", document)]).search(query)


@pytest.mark.parametrize(
    "document",
    [
        "# Pelican project\n\n## Deadline\n\nMarch 3.",
        "# Pelican project #\nIntro.\n## Budget\nNone.\n## Dates\n### Deadline\nMarch 3.",
        "Pelican project\n===\n\nDeadline\n---\nMarch 3.",
        "---\ntitle: x\n---\n# Pelican project\n## Deadline\nMarch 3.",
        "# Pelican project\n```sh\n\n# install\n```\n## Deadline\nMarch 3.",
        "# Pelican project\n~~~~\n~~~\n# install\n~~~~\n## Deadline\nMarch 3.",
    ],
)
def test_a_passage_is_found_by_the_headings_above_it(document):
    best = search(document, "Pelican project deadline")[0]
    assert (best.heading, best.text) == ("Deadline", "March 3.")
    assert best.under.startswith("Pelican project")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("项目的预算为三万元。", "预算是多少"),
        ("我用Python写了猫的故事", "python"),
        ("我用Python写了猫的故事", "猫"),
        ("プロジェクトの締め切りは三月です。", "締め切りはいつ"),
        ("กำหนดส่งงานคือวันที่สามมีนาคม", "ส่งงานเมื่อไร"),
        ("예산은 삼만 원입니다", "예산이 얼마"),
        ("आज का दिन", "दिन"),
        ("Hạn chót là thứ ba", "han chót"),
        ("Die Straße", "STRASSE"),
        ("Η προθεσμία", "ΠΡΟΘΕΣΜΙΑ"),  # noqa: RUF001
        ("كَتَبَ", "كتب"),
        ("Acme™ of\N{SOFT HYPHEN}\N{LATIN SMALL LIGATURE FI}ce", "acme"),
        ("Acme™ of\N{SOFT HYPHEN}\N{LATIN SMALL LIGATURE FI}ce", "office"),
        ("Will leads the team.", "Who is Will?"),
        ("Call IT on 42.", "it"),
        ("The Who played.", "the who"),
    ],
)
def test_words_are_found_in_any_script(text, query, form):
    saved = normalize(form, text)
    assert [hit.text for hit in search(saved, query)] == [saved]
    assert [hit.text for hit in search(text, normalize(form, query))] == [text]


@pytest.mark.parametrize("query", ["दिन", "预算是什么", "What can you do?", '"*', ""])
def test_what_is_not_there_is_not_found(query):
    assert search("You can do it.", query) == []


@pytest.mark.parametrize("seed", range(20))
def test_every_word_of_a_document_is_found(seed):
    chance = random.Random(seed)
    alphabets = ["bcdfgkéñ7", "бвгджй", "कखगिीु्", "กขคงิี่", "预算项目日期", "がぎかきアイ", "예산은원"]
    shapes = ["# {}", "### {}", "{}\n===", "{}\n---", "```\n# {}\n```", "```{}", "- {}", "{}"]
    words, blocks = [], []
    for _ in range(15):
        letters = chance.choice(alphabets)
        some = ["".join(chance.choices(letters, k=9)) for _ in range(chance.choice([1, 2, 2, 150]))]
        words += some
        blocks.append(chance.choice(shapes).format(chance.choice(" -,。").join(some)))
    library = Library([("a", chance.choice(["\n", "\n\n"]).join(blocks))])
    for word in words:
        assert any(word in f"{h.under} {h.heading} {h.text}" for h in library.search(word)), word
