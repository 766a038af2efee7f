"""Where a cell stands when the page can be read, and what the user is told of the cells above."""

import re

import pytest

from niu_jupyter import UsageError, ask_many
from tests.support.scripted import shown

DUE = ("When is it due?",)
CELLS = {"a": ("Where is order 8837?",), "b": ("Has it shipped?",), "c": DUE}
OTHER = ("Where is order 8839?",)


@pytest.fixture
def ran(notebook):
    notebook.show(CELLS)
    notebook.run_all(CELLS)
    return notebook


def run_shown(notebook, cells, *names):
    notebook.show(cells)
    return [notebook.run(name, *cells[name]) for name in names][-1]


def says_nothing_more(turn):
    return "above" not in shown(turn) and "new chat" not in shown(turn)


def test_run_below_from_an_inserted_cell_follows_the_cell_above_it(notebook):
    cells = {"a": CELLS["a"], "c": DUE, "z": ("Where is order 8840?", "--new")}
    run_shown(notebook, cells, *cells)
    cells = {"a": cells["a"], "new": CELLS["b"], **cells}
    for name in ("new", "c"):
        turn = run_shown(notebook, cells, name)
        assert ("8837" in turn.text, says_nothing_more(turn)) == (True, True)


def test_after_a_restart_a_cell_follows_the_turn_that_the_output_above_names(ran):
    for cells in (CELLS | {"a": OTHER}, CELLS):
        run_shown(ran, cells, *cells)
    ran.restart()
    turn = run_shown(ran, CELLS, "c")
    assert ("8837" in turn.text, turn.recorded, says_nothing_more(turn)) == (True, True, True)


def test_a_copy_of_the_notebook_does_not_change_the_original(ran):
    original = dict(ran.outputs)
    ran.restart()
    run_shown(ran, CELLS | {"a": OTHER}, *CELLS)
    ran.outputs = original
    ran.restart()
    assert "8837" in run_shown(ran, CELLS | {"d": ("Is it late?",)}, "d").text


def test_running_the_first_cell_again_keeps_the_history(ran):
    ran.name_journal()
    assert run_shown(ran, CELLS, "c").recorded


@pytest.mark.parametrize("restart", [False, True])
def test_skipping_a_cell_below_an_edit_sends_nothing_and_names_it(ran, restart, path):
    cells = CELLS | {"a": OTHER}
    run_shown(ran, cells, "a")
    if restart:
        ran.restart()
    before = path.read_bytes()
    with pytest.raises(UsageError, match=r"Nothing was sent.*'Has it shipped\?'.*All Below"):
        run_shown(ran, cells, "c")
    assert path.read_bytes() == before
    assert "8839" in run_shown(ran, cells, "b", "c").text


@pytest.mark.parametrize(
    ("cells", "runs", "says"),
    [
        ({"a": CELLS["a"], "new": OTHER, **CELLS}, "c", "has not run.*8839"),
        (CELLS | {"a": OTHER}, "c", "was edited since it ran.*8839"),
        ({"a": CELLS["a"], "n": OTHER, **CELLS}, "nc", "has not seen this turn above.*8839"),
        ({"b": CELLS["b"], "c": DUE}, "c", "no longer above.*8837"),
    ],
    ids=["not run", "edited", "inserted", "deleted"],
)
def test_the_output_says_how_the_chat_differs_from_the_page(ran, cells, runs, says):
    assert re.search(says, shown(run_shown(ran, cells, *runs)))
    ran.show(cells)
    assert all(map(says_nothing_more, ran.run_all(cells).values()))


def test_the_upper_half_of_a_split_batch_is_not_paid_for_again(notebook):
    notebook.variables["ask_many"] = ask_many
    code = "ask_many(['Count to 1', 'Count to 2'])"
    notebook.show({"whole": ()})
    notebook.python("whole", code)
    notebook.show({"upper": (), "whole": ()})
    assert [turn.recorded for turn in notebook.python("upper", code)] == [True, True]


def test_an_output_that_names_no_known_turn_counts_as_not_run(ran):
    ran.restart()
    ran.outputs["b"] = {"turn": ["<b>"], "server": None}
    assert "has not run" in shown(run_shown(ran, CELLS, "c"))
