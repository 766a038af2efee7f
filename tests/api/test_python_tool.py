"""The tool that runs an agent's code, and toolsets."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

from niu_jupyter import Chat, UsageError
from niu_jupyter.api.python_tool import WithPython
from niu_jupyter.code.analysis import Analysis, Occasion
from niu_jupyter.core.secrets import masked
from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.model import running
from tests.support.scripted import shown
from tests.support.waiting import until

MCP_SERVER = Path(__file__).parents[1] / "backends" / "in_kernel" / "mcp_server.py"
SALES = pd.DataFrame({"region": ["north", "south"], "total": [731, 269]})


@pytest.fixture
def reopen(model, tmp_path):
    def reopen():
        connection.close_all()
        forget_journals()
        return Chat(model="m", base_url=model.url, journal=tmp_path / "j.niu.jsonl")

    return reopen


def ask(chat, code, names=None, **options):
    options = options or {"allow": "python"}
    return chat.ask(running(code), python={"sales": SALES} if names is None else names, **options)


def told(model):
    return str([each for each in model.requests[-1].json["messages"] if each["role"] == "user"][-1])


@pytest.mark.parametrize(
    ("code", "result", "ran"),
    [
        ("print('sum')\nsales.total.sum()", "sum\n1000", True),
        ("print('a')\n1 / 0", "line 2, in <module>\n    1 / 0", None),
        ("raise SystemExit(3)", "SystemExit: 3", None),
        ("def f(:", "SyntaxError", False),
        ("print('x' * 10**6)", "of 1,000,000 characters", True),
    ],
)
def test_what_goes_back(reopen, model, code, result, ran):
    (call,) = ask(reopen(), code).raise_for_status().tool_calls
    assert (result in call.result, call.ran) == (True, ran)
    assert ("shape (2, 2)" in told(model), "731" in told(model)) == (True, False)


def test_with_nobody_there_nothing_runs(reopen, tmp_path):
    ask(reopen(), "ran.touch()", {"ran": tmp_path / "ran"}, allow="other")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UsageError, match="needs a notebook"):
        reopen().ask("Hi", python=True)


def test_of_two_values_for_a_name_the_later_holds_and_the_agent_is_told(model):
    chat = Chat(model="m", base_url=model.url)
    ask(chat, "sales = 5")
    assert ask(chat, "sales").text.startswith("Results: 5\nNote: sales is what your earlier code")
    again = {"sales": 7}
    assert ask(chat, "sales", again).text.startswith("Results: 7\nNote: the user has set sales")
    assert ask(chat, "sales", again).text == "Results: 7"


def test_exit_ends_only_the_code(kernel, model):
    kernel.run("from niu_jupyter import Chat")
    chat = f"Chat(model='m', base_url={model.url!r})"
    prompt = running("exit()\n'went on'")
    assert "SystemExit" in kernel.value(f"{chat}.ask({prompt!r}, python=True, allow='python').text")


def test_code_cannot_print_a_key_from_the_environment(monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "other-3f9a1c7e5b2d8046")
    code = "import os\nos.environ['OTHER_API_KEY']"
    tools = WithPython([], 1_000, {}, None)
    result = tools.call(tools.check("python", {"code": code}), Occasion(Analysis()))
    assert masked(result.text) == "[key hidden]"


def test_an_agents_tool_cannot_show_a_key_from_the_environment(model, monkeypatch):
    def look():
        return os.environ["THIRD_TOKEN"]

    monkeypatch.setenv("THIRD_TOKEN", "third-8d2e6a0c4f1b7395")
    turn = Chat(agent=Agent("openai-chat:gpt-4o", tools=[look])).ask('call [["look", {}]]')
    assert turn.text == "Results: [key hidden]"


def test_names_belong_to_the_chat_and_a_recorded_turn_runs_no_code(reopen, model, tmp_path):
    names = {"sales": SALES}
    code = f"sales = 5\nopen({str(tmp_path / 'ran')!r}, 'a').write('x')"
    ask(chat := reopen(), code, names)
    assert (ask(chat, "sales + 1", names).text[:10], "gone" in told(model)) == ("Results: 6", False)
    assert ask(chat := reopen(), code, names).recorded
    assert "This code was not run" in ask(chat, "len(sales)", names).text
    assert ("are gone" in told(model), (tmp_path / "ran").read_text()) == (True, "x")
    assert names["sales"] is SALES


def test_changed_data_is_asked_anew(reopen):
    changed = SALES.assign(total=[1, 2])
    turns = [
        ask(reopen(), "len(sales)", {"sales": each}) for each in (SALES, changed, SALES.copy())
    ]
    assert [turn.recorded for turn in turns] == [False, False, True]


def test_a_figure_goes_to_the_agent_and_into_the_output(reopen, model):
    code = "from matplotlib.figure import Figure\nfig = Figure()\nfig.subplots().plot([1])\nfig"
    for _ in range(2):
        turn = ask(chat := reopen(), code)
        assert shown(turn, "text/html").count('<img src="data:image/png') == 1
    chat.ask("And?")
    assert ["data:image/png" in str(each.json) for each in model.requests] == [False, True, True]


@pytest.fixture
def notebook(kernel, model):
    kernel.run(f"%niu use m {model.url}")
    yield kernel
    kernel.run("%niu connect sandbox\n%reload_ext niu_jupyter")


def test_in_a_kernel_it_runs_on_the_main_thread(notebook, tmp_path):
    notebook.run("import sqlite3; db = sqlite3.connect(':memory:')\ndef yes(action): return True")
    code = "made = db.execute('select 41 + 1').fetchone()\nmade[0]"
    cell = notebook.run(f"%%niuchat --python --on-action yes --code --raw\n{running(code)}")
    assert ("Results: 42" in cell.text, notebook.value("'made' in dir()")) == (True, False)
    endless = f"open({str(tmp_path / 'began')!r}, 'w').close()\nwhile True: pass"
    cell = notebook.start(f"%%niuchat --python --allow python -o turn\n{running(endless)}")
    until((tmp_path / "began").exists)
    notebook.interrupt()
    notebook.finish(cell)
    assert notebook.value("turn.status, turn.tool_calls[0].ran") == ("cancelled", None)


def test_an_edit_under_plain(notebook):
    notebook.run("def double(n: int): return 2 * n")
    cell = notebook.start('%%niuchat --plain --tools double\ncall [["double", {"n": 1}]]')
    for typed in ("e", '{"n": "x"}', "e", '{"n": 4}'):
        notebook.type_in(typed)
    notebook.finish(cell)
    assert ("do not fit" in cell.printed, "Results: 8" in cell.printed) == (True, True)


def test_a_rejection_under_plain_takes_a_reason(notebook):
    notebook.run("def double(n: int): return 2 * n")
    cell = notebook.start('%%niuchat --plain --tools double\ncall [["double", {"n": 1}]]')
    assert "r rejects with a reason" in notebook.type_in("r")["prompt"]
    notebook.type_in("Use 4")
    assert "The user's reason: Use 4" in notebook.finish(cell).printed


@pytest.mark.slow
def test_each_call_to_an_mcp_server_needs_a_decision(model, tmp_path):
    arguments = [str(MCP_SERVER), str(sent := tmp_path / "sent")]
    shop = MCPToolset(StdioTransport(sys.executable, arguments, log_file=tmp_path / "log"))
    prompt = 'call [["stock", {}], ["mail", {"to": "ann"}], ["mail", {"to": "bob"}]]'
    turn = Chat(model="m", base_url=model.url).ask(
        prompt,
        tools=shop,
        read_only="stock",
        on_action=lambda card: card.tools[0].input["to"] == "bob",
    )
    assert [(call.ran, call.action.by) for call in turn.tool_calls] == [
        (True, "read_only"),
        (False, "on_action"),
        (True, "on_action"),
    ]
    assert sent.read_text() == "bob\n"
