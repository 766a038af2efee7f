import pytest

from niu_jupyter.sandbox.library.index import Library


@pytest.mark.parametrize(
    ("prompt", "file", "said"),
    [
        ("What is the return policy?", "returns.md", "30 days"),
        ("My card was charged twice", "billing.md", "one hold"),
        ("How do I reset a password?", "accounts.md", "one hour"),
        ("Where is order #8839?", "orders.csv", "is delayed"),
    ],
)
def test_answers_come_from_the_library(chat, prompt, file, said):
    turn = chat.ask(prompt)
    assert said in turn.text
    assert turn.sources[0]["title"] == file
    assert 0 < turn.sources[0]["score"] <= 1


@pytest.mark.parametrize("prompt", ["Write a poem about the sea", 'NEAR(" * AND', "?"])
def test_asked_what_it_cannot_do_it_says_what_it_can(chat, prompt):
    turn = chat.ask(prompt)
    assert "I have no model" in turn.text
    assert not turn.sources


def test_an_unknown_order_is_a_failed_step_and_no_mail(chat, sandbox):
    turn = chat.ask("Where is order 1? Tell the customer.", allow="gmail_send")
    assert (turn.steps[-1].status, sandbox.outbox) == ("failed", [])
    assert "There is no order 1." in turn.text


def test_a_better_match_scores_higher():
    library = Library([("a", "red apples and pears"), ("b", "red apples"), ("c", "plums")])
    hits = library.search("red apples pears")
    assert hits[0].file == "a"
    assert "c" not in [hit.file for hit in hits]
    assert hits[0].score > library.search("red apples kiwis")[0].score
