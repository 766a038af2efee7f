"""Files that 85ae23a wrote. Never change them: users have their like."""

import pickle
import shutil
from pathlib import Path

import pytest
from pydantic import BaseModel

from niu_jupyter import Chat, UsageError, ask_many
from tests.support.scripted import shown

HERE = Path(__file__).parent
MAIL = "Where is order 8842? Tell the customer."


class Ticket(BaseModel):
    topic: str


def stock(item: str, unit: str = "pieces") -> int:
    """How many are left."""
    raise AssertionError("A recorded turn runs no tool.")


def test_its_journal_plays_with_no_server(tmp_path):
    path = Path(shutil.copy(HERE / "85ae23a.niu.jsonl", tmp_path))
    chat = Chat(journal=path)
    turns = list(map(chat.ask, ["Where is order 8840?", MAIL, "When did it ship?"]))
    turns += (
        Chat(journal=path).ask(prompt)
        for prompt in [
            "Order 8841: tell the customer.",
            "Simulate persistence_failed: Count to 2",
            "Count to 3",
        ]
    )
    agent = Chat(journal=path, protocol="ag-ui")
    turns.append(agent.ask('call [["stock", {"item": "desk"}]]', tools=[stock]))
    turns.append(agent.ask('call [["mail", {"to": "a"}]]'))
    rows = [{"text": "My parcel is late"}, {"text": "I want a refund"}]
    results = ask_many("Classify: {{ text }}", rows=rows, schema=Ticket, journal=path)
    assert all(turn.recorded for turn in [*turns, *results])
    assert list(results.to_frame().topic) == ["shipping", "returns"]
    live = pickle.loads((HERE / "85ae23a.pickle").read_bytes())["turns"]
    assert list(map(facts, turns)) == list(map(facts, live))
    assert path.read_bytes() == (HERE / path.name).read_bytes()


def facts(turn):
    calls = [(call.name, call.input, call.ran) for call in turn.tool_calls]
    return turn.status, turn.text, turn.usage, calls, [(a.approved, a.by) for a in turn.actions]


@pytest.mark.parametrize("times", [0, 1], ids=["as written", "pickled again"])
def test_its_pickles_open_whole(times):
    kept = pickle.loads((HERE / "85ae23a.pickle").read_bytes())
    for _ in range(times):
        kept = pickle.loads(pickle.dumps(kept))
    mail, failed, edited = (kept["turns"][at] for at in (1, 4, 7))
    assert ("approved gmail_send" in shown(mail), mail.actions[0].repeats) == (True, None)
    assert (failed.error.code, edited.tool_calls[0].input) == ("persistence_failed", {"to": "b"})
    assert list(kept["batch"].to_frame().niu_status) == ["completed", "failed"]
    assert kept["typed"].to_frame().value[0]["topic"] == kept["typed"][0].value["topic"]
    assert all(shown(turn, "text/html") and list(turn) for turn in kept["turns"])
    with pytest.raises(UsageError, match="from a pickle"):
        kept["batch"].retry(force=True)
