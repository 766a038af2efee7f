"""A turn's parts stand in the order in which they happened, live, saved and recorded."""

import pickle
import re

import pytest

from niu_jupyter import Chat
from niu_jupyter.core.calls.steps import Step, ToolCall
from niu_jupyter.core.turn import codec
from niu_jupyter.core.turn.events import Delta, Ended, Steps
from niu_jupyter.core.turn.order import Place
from niu_jupyter.core.turn.record import TurnRecord
from niu_jupyter.journal.opened import forget_journals
from niu_jupyter.view import saved
from niu_jupyter.view.markdown import renderer
from tests.support.kernel import text_of
from tests.support.scripted import START, completed, delta, shown, sse

LOOK = Steps((Step("a", "Calling look", "completed", tool_calls=(ToolCall("1", "look"),)),))
THINK = Steps((Step("b", "Pondering", "completed"),))


def words(*events):
    record = TurnRecord([*events, Ended("completed")])
    stored = TurnRecord(codec.decode(codec.encode(each)) for each in record.storable())
    assert saved.bundle(stored.state) == saved.bundle(record.state)
    found = re.findall(
        r"One|Two|step: look|step: Pondering", saved.bundle(record.state)["text/html"]
    )
    return [each.removeprefix("step: ") for each in found]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([Delta("One"), LOOK, Delta("Two")], "One look Two"),
        ([Delta("One."), THINK, Delta("Two")], "One Pondering Two"),
        ([Delta("One and"), THINK, Delta(" Two")], "Pondering One Two"),
        ([Delta("```\nOne\n"), LOOK, Delta("Two\n```")], "look One Two"),
        ([Delta("| One |\n|-|\n"), LOOK, Delta("| Two |")], "look One Two"),
        ([Delta("One"), LOOK, Delta("Two, all new", replace=True)], "look Two"),
        ([Delta("One"), LOOK, Delta("One Two", replace=True)], "One look Two"),
    ],
)
def test_text_is_cut_only_where_it_can_be(events, expected):
    assert words(*events) == expected.split()


@pytest.mark.parametrize("place", [Place("step", 7, 0), Place("code", 0, 0), Place("step", 0, 99)])
def test_a_stored_order_that_does_not_fit_hides_nothing(place):
    state = TurnRecord([LOOK, Delta("One"), Ended("completed", order=(place,))]).state
    assert re.search("look.*One", text_of(saved.bundle(state)["text/html"]), re.S)


def test_a_recorded_and_a_pickled_turn_keep_their_order(server, connect, tmp_path):
    step = {"key": "a", "status": "completed", "tool_calls": [{"tool_use_id": "1", "name": "look"}]}
    server.streams(
        START, delta("One."), sse("step", steps=[step]), delta(" Two."), completed("One. Two.")
    )
    connect()
    live = Chat(journal=tmp_path / "j").ask("Go")
    forget_journals()
    for turn in (live, Chat(journal=tmp_path / "j").ask("Go"), pickle.loads(pickle.dumps(live))):
        assert re.search("One.*look.*Two", text_of(shown(turn, "text/html")), re.S)
        assert turn.chat_id not in text_of(shown(turn, "text/html"))


def test_a_frameworks_inner_steps_do_not_show():
    names = ["HumanInTheLoopMiddleware.after_model", "model", "Pondering"]
    steps = Steps(tuple(Step(name, name, "completed") for name in names))
    html = saved.bundle(TurnRecord([steps, Ended("completed")]).state)["text/html"]
    assert ("1 step: Pondering" in html, "Middleware" in html) == (True, False)


def test_a_tools_exception_has_its_traceback_for_the_user_alone(model):
    def share():
        return 1 / 0

    turn = Chat(model="m", base_url=model.url).ask(
        'call [["share", {}]]', tools=share, allow="share"
    )
    assert "return 1 / 0" in shown(turn, "text/html")
    assert "return 1 / 0" not in str(model.requests[-1].json)


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("See https://example.com/a_b_c.", ["https://example.com/a_b_c"]),
        ("(http://example.com/x) and `https://example.com`", ["http://example.com/x"]),
        ("run.py, example.com, ftp://example.com, javascript://example.com", []),
    ],
)
def test_a_bare_address_is_a_link(text, links):
    assert re.findall('href="(.*?)"', renderer.render(text)) == links
