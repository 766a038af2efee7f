"""Against servers that we did not write."""

import json

import pytest
from matplotlib.figure import Figure

from niu_jupyter import Chat
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.scripted import shown
from tests.support.waiting import next_action

GRAPHS = pytest.mark.parametrize("path", ["langgraph", "langgraph-outcome"])


@pytest.fixture
def chat_on(url):
    return lambda path, **more: Chat(base_url=f"{url}/{path}", protocol="ag-ui", **more)


def call(*calls):
    return f"call {json.dumps(calls)}"


@pytest.mark.parametrize("path", ["pydantic", "langgraph"])
def test_a_chat_remembers_also_through_a_journal(chat_on, path, tmp_path):
    for count in (2, 3):
        chat = chat_on(path, journal=tmp_path / "j.niu.jsonl")
        turns = [chat.ask(f"Hello {number}") for number in range(count)]
        assert [turn.text for turn in turns] == [f"Prompts: {n + 1}" for n in range(count)]
        assert [row["role"] for row in chat.history()] == ["user", "assistant"] * count
        connection.close_all()
        forget_journals()
    assert [turn.recorded for turn in turns] == [True, True, False]


def test_several_approvals_are_each_decided_and_one_is_edited(chat_on, sent):
    def decide(action):
        to = action.tools[0].input["to"]
        return action.approve(input={"to": "z"}) if to == "c" else to == "a"

    prompt = call(*(["mail", {"to": to}] for to in "abc"))
    turn = chat_on("pydantic").ask(prompt, on_action=decide)
    assert (turn.status, sorted(sent), len(turn.exchanges)) == ("completed", ["a", "z"], 2)
    audit = [(each.input["to"], each.ran) for each in turn.tool_calls]
    assert audit == [("a", True), ("b", False), ("z", True)]
    assert "to: c" in shown(turn)
    assert 'Edited to: {"to": "z"}' in shown(turn)


def test_with_nobody_there_nothing_is_approved(chat_on, sent):
    turn = chat_on("pydantic").ask(call(["mail", {"to": "a"}]))
    assert (turn.status, turn.actions[0].by, sent) == ("completed", "nobody", [])


@pytest.mark.parametrize(
    ("path", "prompt"),
    [
        ("pydantic", call(["mail", {"to": "a"}])),
        ("langgraph", "book"),
        ("langgraph-outcome", "book"),
    ],
)
def test_after_a_stop_at_a_card_the_chat_goes_on_and_nothing_runs(chat_on, sent, path, prompt):
    turn = chat_on(path).ask(prompt, wait=False)
    next_action(turn)
    turn.cancel()
    assert (turn.status, turn.chat.ask("Hello").text, sent) == ("cancelled", "Prompts: 2", [])
    assert not any(each.ran is not False for each in turn.tool_calls)


@GRAPHS
def test_langgraph_asks_once_and_has_a_state(chat_on, sent, path):
    turn = chat_on(path).ask("book", on_action=lambda action: action.submit("Lima"))
    assert (turn.text, turn.state["city"], len(turn.actions)) == ("Booked Lima", "Lima", 1)
    assert (turn.chat.ask("Hello").text, sent) == ("Prompts: 2", ["Lima"])


@GRAPHS
def test_a_graph_cannot_take_a_declined_question_for_a_yes(chat_on, sent, path):
    assert (chat_on(path).ask("book").text, sent) == ("Prompts: 1", [])


def test_local_functions_are_checked_decided_and_run_once(chat_on):
    ran = []

    def stock(item: str, shelf: int = 1):
        """How many are left."""
        ran.append(item)
        return {"left": {"desk": 4}[item] * shelf}

    inputs = [{"item": "desk", "shelf": "2"}, {"item": "lamp"}, {"thing": 1}, {"item": "secret"}]
    turn = chat_on("pydantic").ask(
        call(*(["stock", each] for each in inputs)),
        tools=[stock],
        on_action=lambda action: action.tools[0].input["item"] != "secret",
    )
    assert (ran, len(turn.actions)) == (["desk", "lamp"], 3)
    for said in ("{'left': 8}", "KeyError: 'lamp'", "item: Missing required", "rejected this call"):
        assert said in turn.text


def test_a_plot_and_a_file_arrive(chat_on, tmp_path):
    (file := tmp_path / "Report.PDF").write_bytes(b"%PDF-1.4")
    turn = chat_on("pydantic").ask("Look", files=[Figure().subplots(), file])
    assert turn.text == "I see image/png, application/pdf"


def test_an_edit_that_the_server_refuses_gets_no_tick(chat_on, sent):
    prompt = 'call [["mail", {"to": "a"}]]'
    turn = chat_on("pydantic").ask(prompt, on_action=lambda action: action.approve(input={"x": 1}))
    assert (turn.tool_calls[0].ran, sent) == (None, [])
