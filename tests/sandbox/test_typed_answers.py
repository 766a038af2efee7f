"""The built-in agent under a schema."""

import pytest
from pydantic import BaseModel


class Ticket(BaseModel):
    topic: str
    article: str | None


@pytest.mark.parametrize(
    ("text", "topic", "article", "turns"),
    [("I was charged twice", "billing", "Double charges", 1), ("Bravo", "other", None, 2)],
)
def test_it_classifies_the_text_alone_and_corrects_a_null(chat, text, topic, article, turns):
    assert chat.ask(f"Classify: {text}", schema=Ticket).value == Ticket(
        topic=topic, article=article
    )
    assert len(chat.usage()) == turns


@pytest.mark.parametrize("prompt", ["Classify: Bravo", "Count to 3"])
def test_it_makes_up_nothing_to_fit_another_schema(chat, prompt):
    assert chat.ask(prompt, schema=dict[str, int]).error.code == "bad_shape"
