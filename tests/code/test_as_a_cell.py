"""An agent's code behaves, and shows its output, as a cell does."""

import logging
import os
import random
from decimal import Decimal
from pathlib import Path

import pytest

from niu_jupyter.core.calls.code import CodeRun, Output
from niu_jupyter.view import code
from tests.support.model import running
from tests.support.scripted import shown


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("n = 4\n%time m = n + 1\nm", "\n5"),
        ("n = 4\n!echo from-{n}", "from-4"),
        ("import asyncio\nawait asyncio.sleep(0, 'waited')", "waited"),
        ("import subprocess\nprint('a'); subprocess.run(['echo', 'b']); print('c')", "a\nb\nc"),
        ("import os\nos.system('echo from-a-shell');", "from-a-shell"),
        ("print('start', 'x' * 10**6, 'the end')", "the end"),
        ("import matplotlib.pyplot as plt\nplt.hist([1, 2])", "[A picture was shown"),
        ("sales.plot()", "It is attached"),
        ("import plotly.express as px\npx.bar(y=[1])", "interactive output"),
        ("display(sales.style.highlight_max('total'))", "7.0"),
        ("x = 1", "It ran, and showed nothing."),
    ],
)
def test_the_model_is_told_what_the_code_showed(notebook, source, told):
    (call,) = notebook.ask("a", source).tool_calls
    assert (told in call.result, call.ran) == (True, True), call.result


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("sales", "<td>7.0</td>"),
        ("sales.style.highlight_max('total', color='gold')", "background-color:gold"),
        ("from IPython.display import Markdown\nMarkdown('**Up**')", "<strong>Up</strong>"),
        ("sales.plot()", '<img src="data:image/png'),
    ],
)
def test_the_user_sees_ordinary_output_live_and_recorded(notebook, source, html):
    live = notebook.ask("a", source)
    notebook.restart()
    recorded = notebook.ask("a", source)
    assert (live.recorded, recorded.recorded) == (False, True)
    assert html in shown(live, "text/html")
    assert html in shown(recorded, "text/html")


def test_a_plotly_chart_reaches_the_cell(kernel, model):
    kernel.run(f"%niu use m {model.url} --python")
    source = "import plotly.express as px\npx.bar(y=[1, 2]).show()"
    cell = kernel.run(f"%%niuchat --allow python --raw\n{running(source)}")
    assert any("application/vnd.plotly.v1+json" in each for each in cell.outputs)
    assert "You cannot see it" in str(model.requests[-1].json["messages"][-1])


@pytest.mark.parametrize(
    "output",
    [
        Output("html", html='<img src="http://evil.test/a"><script>evil()</script>'),
        Output("html", html='<td onclick="evil()" style="background:url(http://evil.test)">'),
        Output("html", html='<style>@import "http://evil.test";</style><a href="//evil.test">'),
        Output("picture", url="http://evil.test/a.png"),
        Output("picture", url='data:image/png;base64,AA" onerror="evil()'),
    ],
)
def test_a_recorded_output_runs_no_script_and_loads_nothing(output):
    assert "evil" not in code.html(CodeRun("id", "1", outputs=(output,)), is_recorded=True)


def test_the_process_is_left_as_it_was_and_the_chat_keeps_its_own_settings(notebook, tmp_path):
    def settings():
        root = logging.getLogger()
        return Path.cwd(), "MINE" in os.environ, list(root.handlers), root.level, Decimal(1) / 7

    (tmp_path / "below").mkdir()
    before = settings()
    random.seed(1)
    source = """import decimal, logging, os, random
decimal.getcontext().prec = 3
logging.basicConfig(level=1, force=True)
os.chdir('below'); os.environ['MINE'] = 'set'; random.seed(2)"""
    notebook.ask("a", source)
    assert (settings(), random.random()) == (before, random.Random(1).random())
    assert "below set" in notebook.ask("b", "print(os.getcwd(), os.environ['MINE'])").text


def test_the_magic_for_a_folder_moves_only_the_chat(notebook, tmp_path):
    (tmp_path / "below").mkdir()
    turn = notebook.ask("a", "%cd -q below\nimport os\nprint(os.getcwd())")
    assert (str(tmp_path / "below") in turn.text, Path.cwd()) == (True, tmp_path)


def test_a_new_variable_does_not_change_the_list_of_tools(notebook, model):
    notebook.ask("a", "1")
    notebook.execute("between", "later_one = [1]")
    notebook.ask("b", "2")
    first, *_, last = (each.json for each in model.requests)
    assert first["tools"] == last["tools"]
    assert first["messages"] == last["messages"][: len(first["messages"])]
    assert "later_one" in str(last["messages"])
