"""The code works on copies, and the names that it makes belong to the turn that made them."""

import json
import threading
from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from niu_jupyter import Chat
from tests.code.conftest import SALES
from tests.support.model import running
from tests.support.scripted import shown
from tests.support.waiting import TIMEOUT, until

Named = namedtuple("Named", "a")


@dataclass(frozen=True, slots=True)
class Frozen:
    a: list


class Model(BaseModel):
    a: list


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: pd.DataFrame({"a": [1, None]}), "data.dropna(inplace=True)"),
        (lambda: pd.DataFrame({"a": [1, 2]}), "data.loc[0, 'a'] = 9"),
        (lambda: pd.DataFrame({"a": [1, 2]}, dtype="Int64"), "data.a.values[0] = 9"),
        (lambda: pd.DataFrame({"a": [1, 2]}, dtype="category"), "data.a.values[0] = 2"),
        (lambda: pd.DataFrame({"a": [1, 2]}), "data.a.array[0] = 9"),
        (lambda: pd.Series([1, 2], dtype="Int64"), "data.values[0] = 9"),
        (lambda: pl.DataFrame({"a": [1, 2]}), "data[0, 'a'] = 9"),
        (lambda: np.arange(3), "view = data[1:]\nview += 1"),
        (lambda: pd.DataFrame({"a": [[1], None]}, index=[0, 0]), "data.a.iloc[0].append(2)"),
        (lambda: pd.Series([{"a": 1}]), "data[0]['a'] = 2"),
        (lambda: np.array([[1], []], dtype=object), "data[0].append(2)"),
        (lambda: SimpleNamespace(a=pd.Series([1, None])), "data.a = data.a.dropna()"),
        (lambda: Frozen([1]), "data.a.append(2)"),
        (lambda: Model(a=[1]), "data.a = []"),
        (lambda: Named([1]), "data.a.append(2)"),
        (lambda: {"a": [1]}, "data['a'].append(2)"),
        (lambda: [1], "def grow():\n    data.append(2)\ngrow()"),
    ],
)
def test_a_change_in_place_reaches_only_the_chats_copy(model, make, change):
    chat, data = Chat(model="m", base_url=model.url), make()
    turn = chat.ask(running(change), python={"data": data}, allow="python")
    assert repr(data) == repr(make()) != repr(chat.variables["data"])
    assert "you changed your own copy of data" in turn.text
    assert "changed its copy of data" in shown(turn, "text/plain")


@pytest.mark.parametrize(
    ("first", "users", "second", "wanted"),
    [
        ("sales['big'] = True", "sales.loc[0, 'total'] = 1", "sales.total.sum()", "3.0"),
        ("sales['total'] *= 2", "sales = sales.head(1)", "sales.total.sum()", "7.0"),
        ("sales['total'] *= 2", SALES, "sales.total.sum()", "18.0"),
        ("sales.head()", "sales.index.name = 'at'", "sales.index.name", "at"),
    ],
)
def test_the_code_gets_what_the_user_has_changed_since(notebook, first, users, second, wanted):
    notebook.ask("a", first)
    notebook.execute("mine", users)
    assert notebook.ask("b", f"print({second})").text.startswith(f"Results: {wanted}")


@pytest.mark.parametrize(
    "source",
    [
        "pd.DataFrame({'x': [{'tags': np.array(['a', 'b'])}] * 3})",
        "pd.Series([np.array([{'tags': np.arange(2)}] * 2)] * 3)",
        "pd.DataFrame({'x': [np.nan] * 3}).to_records()",
        "pl.DataFrame({'x': pl.Series([range(2)] * 3, dtype=pl.Object)})",
        "np.ma.masked_invalid([1, 2, np.nan])",
        "[float('nan'), {1}, bytearray(2)]",
    ],
)
def test_a_value_that_is_hard_to_compare_is_not_taken_for_changed(notebook, source):
    notebook.execute("mine", f"import numpy as np, polars as pl\ndata = {source}")
    assert "changed" not in notebook.ask("a", "len(data)").text
    notebook.ask("b", "data = data[:2]")
    assert notebook.ask("c", "print(len(data))").text.startswith("Results: 2")


def test_the_code_gets_the_users_new_order_of_categories(notebook):
    notebook.execute("mine", "sizes = pd.Series(['s', 'l'], dtype='category')")
    notebook.ask("a", "len(sizes)")
    notebook.execute("more", "sizes = sizes.cat.reorder_categories(['s', 'l'])")
    assert "[0, 1]" in notebook.ask("b", "print(sizes.cat.codes.tolist())").text


def test_rewording_goes_back_to_the_names_of_the_turn_above(notebook):
    notebook.ask("a", "kept = [1]")
    notebook.ask("b", "kept.append(2)\nextra = 1")
    turn = notebook.ask("b", "kept, 'extra' in globals()")
    assert turn.text == "Results: [[1], false]"
    assert turn.chat.variables == {"kept": [1]}


def test_a_recorded_turn_has_no_variables_and_says_how_to_get_them(notebook):
    notebook.ask("a", "clean = sales.dropna()")
    notebook.restart()
    with pytest.raises(KeyError, match="%niu keep clean"):
        notebook.ask("a", "clean = sales.dropna()").chat.variables["clean"]


STEPS = "sales = sales.dropna()", "open('refunds', 'w').write(str(len(sales)))"


async def one_step_a_round(messages, _):
    results = [part for each in messages for part in each.parts if part.part_kind == "tool-return"]
    if len(results) < len(STEPS):
        yield {0: DeltaToolCall("python", json.dumps({"code": STEPS[len(results)]}))}
    else:
        yield "Done."


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("is_one_turn", [False, True])
def test_deferred_code_runs_on_the_data_it_was_written_for_or_not_at_all(
    notebook, tmp_path, is_restarted, is_one_turn
):
    def run_all(flags):
        if is_one_turn:
            notebook.variables.setdefault(
                "agent", Agent(FunctionModel(None, stream_function=one_step_a_round))
            )
            notebook.magic("use agent --python --on-action yes")
            return notebook.run("a", "Refund the valid ones.", flags)
        notebook.ask("a", STEPS[0])
        return notebook.ask("b", STEPS[1], flags=flags)

    notebook.execute("rule", "def some(action): return 'refund' not in str(action.tools) or None")
    assert run_all("--defer --on-action some").status == "deferred"
    if is_restarted:
        notebook.restart()
    last = run_all("").tool_calls[-1]
    if is_restarted:
        assert (last.ran, "was not run" in last.result) == (False, True)
        assert not (tmp_path / "refunds").exists()
    else:
        assert (tmp_path / "refunds").read_text() == "2"


def test_code_that_waits_for_another_chats_does_not_run_once_it_is_stopped(model, tmp_path):
    began, may_end = threading.Event(), threading.Event()
    names = {"began": began, "may_end": may_end, "ran": tmp_path / "ran"}

    def start(code):
        chat = Chat(model="m", base_url=model.url)
        return chat.ask(running(code), python=names, allow="python", wait=False)

    first = start(f"began.set()\nmay_end.wait({TIMEOUT})")
    assert began.wait(TIMEOUT)
    second = start("ran.touch()")
    until(lambda: second.tool_calls and second.tool_calls[0].action)
    second.cancel()
    may_end.set()
    first.wait()
    start("1").wait()
    assert not (tmp_path / "ran").exists()


def test_code_that_narrows_a_lost_name_further_does_not_run_on_the_users_value(notebook):
    notebook.ask("a", "sales = sales.dropna()")
    notebook.restart()
    notebook.ask("a", "sales = sales.dropna()")
    turn = notebook.ask("b", "sales = sales[sales.region == 'n']\nprint(len(sales))")
    assert (turn.tool_calls[0].ran, "Make it again first" in turn.text) == (False, True)


@pytest.mark.parametrize("has_a_page", [False, True])
def test_run_all_after_naming_a_journal_starts_the_chat_anew(notebook, tmp_path, has_a_page):
    if has_a_page:
        notebook.show({"set-up": (), "a": (running("sales.total *= 10\nsales.total.sum()"),)})
    for name in ("first", "second", "second"):
        notebook.python("top", "1")
        notebook.magic(f"journal {tmp_path / name}.niu.jsonl")
        turn = notebook.ask("a", "sales.total *= 10\nsales.total.sum()")
        assert turn.text.split()[1] == "90.0"
