"""Answers of a given shape and size, the same on every run."""

import random
from itertools import count

WORDS = ["order", "**refund**", "customer", "the", "of", "`invoice`", "a", "delayed", "is", "to"]


def answer(shape, size):
    lines, length = [], 0
    for line in globals()[f"_{shape}"](random.Random(0)):
        lines.append(line)
        if (length := length + len(line)) >= size:
            return "".join(lines)[:size]
    raise AssertionError


def _words(chance, number):
    return " ".join(chance.choices(WORDS, k=number))


def _prose(chance):
    while True:
        yield f"{_words(chance, chance.randint(30, 70))}.\n\n"


def _code(chance):
    yield "```python\n"
    for number in count():
        yield f"total_{number} = price('{chance.choice(WORDS)}') * {number}  # per order\n"


def _table(chance):
    yield "| Order | Note | Total |\n|---|---|--:|\n"
    for number in count():
        yield f"| {number} | {_words(chance, 4)} | {chance.randint(1, 999)} |\n"


def _mixed(chance):
    for number in count():
        yield f"## Step {number}\n\n"
        for _ in range(3):
            yield f"- {_words(chance, 6)}\n"
        yield f"\n```python\ntotal = price('order') * {number}\nprint(total)\n```\n\n"


def _list(chance):
    while True:
        yield f"- {_words(chance, 8)}\n"
