"""Allow in this chat, and a rejection's reason."""

import json

import pytest
from pydantic_ai import Agent, Tool

from niu_jupyter import Chat, Journal, UsageError
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import shown
from tests.support.waiting import finished, next_action


@pytest.fixture
def sent():
    return []


@pytest.fixture
def ask(model, sent):
    def mail(to: str):
        sent.append(to)

    def fax(to: str):
        sent.append(f"fax {to}")

    def ask(chat, *calls, **options):
        prompt = f"call {json.dumps([[name, {'to': to}] for name, to in calls])}"
        return chat.ask(prompt, tools=[mail, fax], **options)

    return ask


def allow(action):
    action.approve(always=True)


@pytest.mark.parametrize("has_a_journal", [False, True])
def test_it_covers_later_calls_of_that_tool_in_that_chat_but_no_repeat(
    ask, model, sent, tmp_path, has_a_journal
):
    where = {
        "model": "m",
        "base_url": model.url,
        "journal": tmp_path / "j" if has_a_journal else None,
    }
    ask(chat := Chat(**where), ("mail", "a"), on_action=allow)
    later = ask(chat, ("mail", "b"), ("mail", "a"), ("fax", "c"))
    ask(Chat(**where), ("mail", "d"))
    ask(chat, ("mail", "e"), on_action=lambda _: False)
    assert (sent, [each.by for each in later.actions]) == (
        ["a", "b"],
        ["always", "nobody", "nobody"],
    )
    assert "approved mail (allowed in this chat)" in shown(later, "text/html")


def test_a_recorded_allowance_allows_nothing(ask, model, sent, tmp_path):
    where = {"model": "m", "base_url": model.url, "journal": tmp_path / "j"}
    ask(Chat(**where), ("mail", "a"), on_action=allow)
    forget_journals()
    chat = Chat(**where)
    assert ask(chat, ("mail", "a"), on_action=allow).recorded
    ask(chat, ("mail", "b"))
    assert sent == ["a"]


def test_status_lists_it_and_revoke_ends_it(kernel):
    cell = kernel.start("%%niuchat\nWhere is order 8842? Tell the customer.")
    kernel.click("Allow in this chat")
    kernel.finish(cell)
    assert "gmail_send (until %niu revoke)" in kernel.run("%niu status").printed
    assert (
        "allowed in this" in kernel.run("%%niuchat\nWhere is order 8840? Tell the customer.").text
    )
    assert "gmail_send" in kernel.run("%niu revoke").printed
    cell = kernel.start("%%niuchat\nWhere is order 8839? Tell the customer.")
    kernel.click("Reject")
    kernel.finish(cell)


def test_the_agent_gets_a_reason(ask, model):
    def refund(): ...

    own = Agent("openai-chat:m", tools=[Tool(refund, requires_approval=True)])
    turns = [
        ask(
            Chat(model="m", base_url=model.url), ("mail", "a"), on_action=lambda c: c.reject("Late")
        ),
        Chat(agent=own).ask('call [["refund", {}]]', on_action=lambda card: card.reject("Late")),
    ]
    assert ["reason: Late" in turn.text for turn in turns] == [True, True]


def test_a_reason_that_would_be_lost_is_refused(chat):
    card = next_action(turn := chat.ask("Where is order 8842? Tell the customer.", wait=False))
    with pytest.raises(UsageError, match="no place for a reason"):
        card.reject("Late")
    card.reject()
    finished(turn)


def test_calls_shows_an_edit(ask, model, tmp_path):
    chat = Chat(model="m", base_url=model.url, journal=tmp_path / "j")
    ask(chat, ("mail", "a"), on_action=lambda card: card.approve(input={"to": "b"}))
    ask(chat, ("mail", "c"), allow="mail")
    assert list(Journal(tmp_path / "j").calls().edited) == [True, False]


def test_a_repeat_cannot_start_an_allowance(ask, model, sent, tmp_path):
    where = {"model": "m", "base_url": model.url, "journal": tmp_path / "j"}
    ask(Chat(**where), ("mail", "a"), allow="mail")
    forget_journals()
    turn = ask(Chat(**where), ("mail", "a"), fresh=True, wait=False)
    with pytest.raises(UsageError, match="no repeat"):
        next_action(turn).approve(repeat=True, always=True)
    next_action(turn).reject()
    assert (finished(turn).status, sent) == ("completed", ["a"])
