"""Files that e5bcd1b wrote. Never change them: users have their like."""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from niu_jupyter import Chat, ask_many
from tests.released.types import Total
from tests.support.scripted import shown

HERE = Path(__file__).parent


def plot():
    """Draw the sales."""
    raise AssertionError("A recorded turn runs no tool.")


def refund(order: int):
    """Refund an order."""
    return f"refunded {order}"


@pytest.fixture
def where(model, tmp_path):
    return {"model": "openai-chat:m", "journal": shutil.copy(HERE / "e5bcd1b.niu.jsonl", tmp_path)}


def its_chat(where, **rule):
    chat = Chat(**where, instructions="Be brief")
    return [
        chat.ask("say Hello"),
        chat.ask('call [["plot", {}]]', tools=[plot]),
        chat.ask('call [["refund", {"order": 1}]]', tools=[refund]),
        chat.ask('call [["refund", {"order": 3}]]', tools=[refund], **rule),
    ]


def test_its_journal_plays_with_no_request(where, model):
    turns = its_chat(where, defer=True)
    turns.append(Chat(**where).ask('call [["python", {"code": "n + 1"}]]', python={"n": 1}))
    rows = [{"text": 'say {"total": 4}'}]
    turns += ask_many("{{ text }}", rows=rows, schema=Total, **where)
    assert ({turn.recorded for turn in turns}, model.requests) == ({True}, [])
    assert turns[1].images[0].startswith("data:image/png")
    assert [turns[3].status, turns[4].text, turns[5].value.total] == ["deferred", "Results: 2", 4]


def test_its_deferred_call_goes_on_with_the_whole_chat(where, model):
    resumed = its_chat(where, allow="refund")[-1]
    assert (resumed.text, resumed.tool_calls[0].ran) == ("Results: refunded 3", True)
    (request,) = model.requests
    sent = json.dumps(request.json["messages"])
    assert all(each in sent for each in ("Be brief", "Hello", "image/png", "refunded 2"))
    assert resumed.chat.ask("say Bye").text == "Bye"


def test_its_approval_is_still_a_repeat(where):
    again = Chat(**where).ask('call [["refund", {"order": 1}]]', tools=[refund], allow="refund")
    assert (again.actions[0].by, again.tool_calls[0].ran) == ("nobody", False)


@pytest.mark.parametrize("times", [0, 1], ids=["as written", "pickled again"])
def test_its_pickles_open_whole(times):
    kept = pickle.loads((HERE / "e5bcd1b.pickle").read_bytes())
    for _ in range(times):
        kept = pickle.loads(pickle.dumps(kept))
    hello, drawn, edited, deferred, failed, _ = kept["turns"]
    assert (hello.text, hello.usage["total_tokens"], len(drawn.images)) == ("Hello", 12, 1)
    assert (edited.tool_calls[0].input, edited.actions[0].by) == ({"order": 2}, "on_action")
    assert (deferred.status, failed.error.status) == ("deferred", 400)
    assert all(shown(turn, "text/html") and list(turn) for turn in kept["turns"])
    frame = kept["batch"].to_frame()
    assert (frame.total[0], list(frame.niu_status)) == (4, ["completed", "failed"])
    assert kept["batch"][0].value == Total(total=4)
    assert list(kept["plain"].to_frame().niu_text) == ["One", "Two"]
