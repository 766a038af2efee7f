"""Each row's own files, the notebook's variables, and a batch in the background."""

import base64
import sys

import pandas
import pexpect
import pytest
from PIL import Image
from pydantic import BaseModel

from niu_jupyter import Chat, UsageError, ask_many
from tests.support.waiting import TIMEOUT


@pytest.fixture
def notes(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(f"Note {name}")
    return [{"path": tmp_path / f"{name}.txt"} for name in "ab"]


def test_each_row_gets_its_own_file_also_in_a_follow_up(ask, model, notes):
    results = ask("Sum it up.", rows=notes, files="{{ path }}", concurrency=1)
    results[1].chat.ask("And?")
    found = [["Note a" in str(each.json), "Note b" in str(each.json)] for each in model.requests]
    assert found == [[True, False], [False, True], [False, True]]


def test_a_file_is_read_when_its_row_is_sent(ask, model, server, notes):
    def complete(request):
        notes[1]["path"].unlink(missing_ok=True)
        model.complete(request)

    server.on("POST /v1/chat/completions", complete)
    results = ask("Sum it up.", rows=notes, files="{{ path }}", concurrency=1)
    assert [turn.error and turn.error.code for turn in results] == [None, "bad_file"]
    with pytest.raises(UsageError, match=r"row 1 names .* not a file"):
        ask("Sum it up.", rows=notes, files="{{ path }}")


def test_a_journal_asks_a_row_anew_whose_file_has_changed(ask, notes, tmp_path):
    options = {"rows": notes, "files": "{{ path }}", "journal": tmp_path / "j"}
    ask("Sum it up.", **options)
    notes[0]["path"].write_text("Another")
    assert [turn.recorded for turn in ask("Sum it up.", **options)] == [False, True]


@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("how", [("What is {{ photo }}?", ()), ("What is it?", "{{ photo }}")])
def test_a_picture_in_a_column_goes_as_one(ask, model, as_bytes, how):
    photos = [Image.new("RGB", (2, 2), colour) for colour in ("red", "blue", "red")]
    rows = [{"photo": each._repr_png_() if as_bytes else each} for each in photos]
    ask(how[0], rows=rows, files=how[1], concurrency=1, unique=True)
    sent = [each.json["messages"][-1]["content"][-1]["image_url"]["url"] for each in model.requests]
    assert [base64.b64decode(url.partition(",")[2]) for url in sent] == [
        each._repr_png_() for each in photos[:2]
    ]


class Label(BaseModel):
    topic: str


@pytest.mark.parametrize("schema", [None, Label, list[str], dict[str, float]])
@pytest.mark.parametrize("name", ["openai-chat:gpt-4o", "anthropic:claude-sonnet-4-5"])
def test_a_row_sends_what_a_single_turn_does(model, name, schema):
    who = {"model": name, "instructions": "Be brief.", "settings": {"top_p": 0.5, "cache": False}}
    Chat(**who).ask("Hi", schema=schema)
    before = len(model.requests)
    ask_many(["Hi"], schema=schema, **who)
    alone, row = (
        {n: v for n, v in model.requests[at].json.items() if not n.startswith("stream")}
        for at in (0, before)
    )
    assert row == alone


@pytest.fixture
def notebook(kernel, model):
    kernel.run(f"%niu use m {model.url}\nimport pandas as pd\nexamples = 'Like this'")
    kernel.run("df = pd.DataFrame({'Text': list('abc')}); text = 'left over'")
    return kernel


def test_the_magic_takes_a_call_and_the_notebooks_variables(notebook):
    notebook.run("%%niuchat --each df.head(2) -o r\nsay {{ examples }}: {{ Text }}")
    assert notebook.value("[turn.text for turn in r]") == ["Like this: a", "Like this: b"]


@pytest.mark.parametrize(
    ("rows", "prompt", "said"),
    [
        ("df", "{{ examples }}", "names no column"),
        ("df", "{{ Text }} {{ text }}", "text is not defined"),
        ("[dict(examples=1), dict(n=1)]", "{{ examples }} {{ row }}", "examples is not defined"),
        ("df.haed(2)", "{{ Text }}", "--each failed"),
    ],
)
def test_a_variable_never_stands_in_for_a_column(notebook, model, rows, prompt, said):
    assert said in notebook.run(f"%%niuchat --each {rows} -o r\n{prompt}").error
    assert not model.requests


def test_a_batch_in_the_background_keeps_its_cards_under_its_own_cell(notebook):
    notebook.run("def send(to: str): return to")
    prompt = 'call [["send", {"to": "{{ Text }}"} ]]'
    cell = notebook.run(f"%%niuchat --each df[:1] --tools send --background -o r\n{prompt}")
    assert notebook.value("list(r.to_frame().niu_status)") in (["running"], ["waiting"])
    assert "still runs" in notebook.run("r.retry()").error
    notebook.click("Approve")
    assert not notebook.run("r.wait();").outputs
    notebook.until(lambda: "1 of 1 completed" in cell.text)


def test_a_script_shows_a_bar_in_a_terminal():
    program = "from niu_jupyter import ask_many; ask_many(['Count to 3'] * 2, concurrency=1)"
    shown = pexpect.run(f'{sys.executable} -c "{program}"', timeout=TIMEOUT, encoding="utf-8")
    assert "100%|" in shown
    assert "0 of 2 completed" in shown


def test_a_batch_outside_a_notebook_says_when_the_sandbox_answers(model, monkeypatch, caplog):
    ask_many(["Hi"], model="m", base_url=model.url)
    assert "sandbox" not in caplog.text
    monkeypatch.delenv("NIU_BASE_URL", raising=False)
    ask_many(["Classify: I was charged twice"])
    assert "the sandbox's rules make up" in caplog.text


def test_rows_that_differ_only_in_their_files_cannot_be_reordered(ask, tmp_path):
    paths = [tmp_path / folder / "note.txt" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        path.write_text(path.parent.name)
    results = ask("Sum it up", rows=[{"path": each} for each in paths], files="{{ path }}")
    assert len(results.to_frame()) == 2
    results.reverse()
    with pytest.raises(UsageError, match="sorted or changed"):
        results.to_frame()


def test_arithmetic_on_a_nullable_column_does_not_overflow(ask):
    rows = pandas.DataFrame({"price": [300], "units": [200]}, dtype="Int16")
    assert ask("say {{ price * units }}", rows=rows)[0].prompt == "say 60000"
