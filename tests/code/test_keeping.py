"""The agent's code is handed over, and gives the chat's values with no model."""

import random
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from IPython import get_ipython

from niu_jupyter import UsageError
from tests.code.conftest import SALES
from tests.support.model import running
from tests.support.waiting import TIMEOUT


def kept(notebook, names=""):
    notebook.python("keep", "1")
    notebook.magic(f"keep {names}")
    return get_ipython().rl_next_input


@pytest.fixture(autouse=True)
def next_input(notebook, monkeypatch):
    shell = get_ipython()
    monkeypatch.setattr(shell, "rl_next_input", None, raising=False)


def run_alone(source):
    names = {"display": lambda _: None}
    exec(f"{SALES}\n{source}", names)
    return names


def test_keep_has_the_lines_that_ran_before_an_error(notebook):
    notebook.ask("a", "first = 1\nsecond = first / 0\nthird = 3", "second = first + 1")
    assert kept(notebook) == "first = 1\n\nsecond = first + 1"


def test_keep_with_names_has_only_what_leads_to_them(notebook):
    notebook.ask("a", "clean = sales.dropna()\nother = 5\nclean.head()")
    notebook.ask("b", "clean['double'] = clean.total * 2\nprint(other)")
    notebook.restart()
    notebook.ask("a", "clean = sales.dropna()\nother = 5\nclean.head()")
    assert notebook.ask("b", "clean['double'] = clean.total * 2\nprint(other)").recorded
    assert kept(notebook, "clean") == "clean = sales.dropna()\n\nclean['double'] = clean.total * 2"
    with pytest.raises(UsageError, match="Did you mean clean"):
        kept(notebook, "claen")


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("clean", "clean = sales.dropna()\nclean['total'] = clean.total.fillna(0)"),
        ("clean", "clean = sales.copy()\nclean.loc[clean.total < 0, 'total'] = 0"),
        ("clean", "clean = sales.copy()\nclean.drop_duplicates(inplace=True)"),
        ("r", "r = sales[['region']].astype('category')\nr.region = r.region.cat.as_ordered()"),
        ("fig", "fig, ax = plt.subplots()\nax.plot([1])\nplt.title('A')"),
        ("fig", "fig, axes = plt.subplots(2)\naxes[1].plot([1])\nsales.total.plot()"),
        ("r", "c = sales.copy()\ng = c.groupby('region')\nc['z'] = 3\nr = g['z'].sum()"),
        ("queues", "import queue\nqueues = [queue.Queue()]\nqueues[0].put(1)"),
    ],
)
def test_keep_with_a_name_has_steps_whose_change_cannot_be_seen(notebook, name, code):
    notebook.execute("mine", "import matplotlib.pyplot as plt")
    notebook.ask("a", f"{code}\nother = len(sales)")
    assert kept(notebook, name) == code


@pytest.mark.parametrize("users", [SALES, "sales.loc[0, 'total'] = 1", "sales = sales.head(1)"])
@pytest.mark.parametrize("names", ["", "total"])
def test_kept_code_gives_the_chats_value_after_the_user_has_set_its_frame(notebook, users, names):
    notebook.ask("a", "sales['total'] *= 100")
    notebook.execute("mine", users)
    notebook.ask("b", "unrelated = 1")
    total = notebook.ask("c", "total = sales.total.sum()").chat.variables["total"]
    assert run_alone(f"{users}\n{kept(notebook, names)}")["total"] == total


@pytest.mark.parametrize(
    ("first", "users", "second"),
    [
        ("with open('a', 'w') as f: pass", "f = open('a')\nf.close()", "total = len(f'{1}')"),
        ("total = x = 1", "x = 2", "x = 3\ntotal = x"),
        ("total = x = 1", "x = 2", "for x in [3]:\n    total = x"),
    ],
)
def test_kept_code_needs_no_variable_that_only_shares_a_name(notebook, first, users, second):
    notebook.ask("a", first)
    notebook.execute("mine", users)
    total = notebook.ask("b", second).chat.variables["total"]
    assert run_alone(kept(notebook))["total"] == total


def test_kept_code_does_not_copy_a_handle_that_the_user_has_set(notebook):
    mine = "import threading\nlock = threading.Lock()"
    notebook.ask("a", "lock = None")
    notebook.execute("mine", mine)
    notebook.ask("b", "held = lock.locked()")
    assert run_alone(f"{mine}\n{kept(notebook)}")["held"] is False


def test_keep_says_when_its_code_changes_the_users_data(notebook, capsys):
    notebook.ask("a", "sales['total'] *= 100")
    kept(notebook)
    assert "This code changes your sales" in capsys.readouterr().out


def test_an_exported_script_with_magics_runs_in_plain_python(notebook):
    notebook.ask("a", "first = 20\n%time second = first + 1\nprint(second * 2)")
    notebook.magic("export a.py")
    assert subprocess.check_output([sys.executable, "a.py"], timeout=TIMEOUT).endswith(b"42\n")


def test_two_plots_stay_two_and_a_name_error_points_to_keep(kernel, model):
    kernel.run(f"%niu use m {model.url}\n%niu use --python")
    pieces = "import matplotlib.pyplot as plt\nys = [1, 2]\nplt.plot(ys)", "plt.bar(ys, ys)"
    kernel.run(f"%%niuchat --allow python --raw\n{running(*pieces)}")
    assert "%niu keep ys" in kernel.run("ys").printed
    (payload,) = kernel.run("%niu keep").reply["payload"]
    assert payload["replace"]
    assert sum("image/png" in each for each in kernel.run(payload["text"]).outputs) == 2


def test_code_adds_no_second_copy(notebook):
    notebook.ask("a", "made = 1", flags="--code")
    assert get_ipython().rl_next_input == "made = 1"
    get_ipython().rl_next_input = None
    notebook.restart()
    notebook.ask("a", "made = 1", flags="--code")
    assert get_ipython().rl_next_input is None


def test_a_chat_box_takes_the_tools_of_use(notebook, model):
    notebook.execute("box", "from niu_jupyter import Chat, ChatBox\nbox = ChatBox(Chat())")
    _, run = notebook.variables["box"]._asker.plan("Hi")
    assert [tool.name for tool in run.request.tools] == ["python"]


STATEMENTS = [
    "{a} = sales.dropna()",
    "{a} = {b}",
    "{a} = {b}.copy()",
    "{a}['total'] += {n}",
    "{a}.dropna(inplace=True)",
    "{a} = {b}.head({n})",
    "sales.fillna({n}, inplace=True)",
    "sales = {a}.assign(extra={n})",
    "1 / 0",
    "for n in (1, 0):\n    {a}['total'] += 1 // n",
    "def shift():\n    {a}['total'] -= {n}",
    "shift()",
    "{a}",
]


def any_code(dice):
    def statement():
        a, b = dice.choices(["x", "y", "sales"], k=2)
        return dice.choice(STATEMENTS).format(a=a, b=b, n=dice.randint(1, 3))

    return "\n".join(statement() for _ in range(dice.randint(1, 4)))


@pytest.mark.parametrize("seed", range(12))
def test_any_analysis_is_exported_with_the_chats_values(notebook, seed):
    dice = random.Random(seed)
    cells = {"0": ["x = sales.copy()\ny = sales.head(2)"]}
    turn = notebook.ask("0", *cells["0"])
    for _ in range(6):
        is_reworded = len(cells) > 1 and dice.random() < 0.3
        cell = str(len(cells) - is_reworded)
        cells[cell] = [any_code(dice) for _ in range(dice.randint(1, 2))]
        turn = notebook.ask(cell, *cells[cell])
    frames = {n: v.to_csv() for n, v in turn.chat.variables.items() if hasattr(v, "to_csv")}
    after_live = notebook.variables["sales"].to_csv()

    notebook.restart()
    assert all(notebook.ask(cell, *pieces).recorded for cell, pieces in cells.items())
    assert notebook.variables["sales"].to_csv() == after_live == run_alone("")["sales"].to_csv()
    assert not {"x", "y"} & notebook.variables.keys()

    notebook.magic("export a.py")
    notebook.magic("export a.ipynb")
    nbformat.validate(exported := nbformat.read("a.ipynb", 4))
    as_cells = "\n".join(each.source for each in exported.cells if each.cell_type == "code")
    for source in (Path("a.py").read_text(), as_cells, kept(notebook)):
        names = run_alone(source)
        assert {name: names[name].to_csv() for name in frames} == frames
    for name, value in frames.items():
        assert run_alone(kept(notebook, name))[name].to_csv() == value


def test_kept_code_says_that_the_user_changed_a_variable_between_its_steps(notebook):
    notebook.ask("a", "missing = sales.total.isna().sum()")
    notebook.ask("b", "rows = len(sales)")
    assert "You changed" not in kept(notebook)
    notebook.execute("mine", "sales = sales.dropna()")
    notebook.ask("c", "left = len(sales)")
    assert kept(notebook).startswith("# You changed sales during the chat.")


@pytest.mark.parametrize(
    ("users", "change"),
    [
        ("df = sales", "df.dropna(inplace=True)"),
        ("d = {'a': sales}", "d['a'].dropna(inplace=True)"),
    ],
)
def test_a_second_name_for_a_frame_sees_its_change_as_in_kept_code(notebook, users, change):
    notebook.execute("mine", users)
    notebook.ask("a", change)
    turn = notebook.ask("b", "rows = len(sales)")
    assert turn.chat.variables["rows"] == run_alone(f"{users}\n{kept(notebook)}")["rows"] == 2
    assert len(notebook.variables["sales"]) == 3


@pytest.mark.parametrize(
    "code",
    [
        "import polars as pl\npl.set_random_seed(0)\nr = pl.Series(range(99)).sample(3)",
        "steps = {'a': lambda n: n * rate}\nrate = 2\nr = steps['a'](1)",
    ],
)
def test_keep_with_a_name_has_a_seed_and_what_a_lambda_reads(notebook, code):
    notebook.ask("a", f"{code}\nother = 1")
    assert kept(notebook, "r") == code


def test_the_agent_and_kept_code_say_that_a_users_function_read_the_users_frame(notebook):
    notebook.execute("mine", "def rows():\n    return len(sales)")
    assert "own functions" not in notebook.ask("a", "before = rows()").text
    turn = notebook.ask("b", "sales = sales.dropna()\nafter = rows()")
    assert "the user's own functions read the user's sales" in turn.text
    assert kept(notebook).startswith("# In the chat, your own functions read your sales.")
