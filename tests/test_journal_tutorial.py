"""The journal's tutorial, with the journal that is committed beside it and without."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.lab import notebook_of
from tests.support.nbval import check_offline

pytestmark = pytest.mark.slow

NOTEBOOK = Path(__file__).parent.parent / "notebooks" / "06-journal.ipynb"
JOURNAL = NOTEBOOK.with_suffix(".niu.jsonl")


def run_in(folder):
    notebook = nbformat.read(NOTEBOOK, 4)
    return NotebookClient(notebook, timeout=60, resources={"metadata": {"path": folder}}).execute()


@pytest.mark.parametrize("options", [[], ["-p", "no:niu_jupyter"]], ids=["plugin", "no plugin"])
def test_it_passes_strict_nbval_offline_and_leaves_the_journal_as_it_was(tmp_path, options):
    journal = Path(shutil.copy(JOURNAL, tmp_path))
    check_offline(Path(shutil.copy(NOTEBOOK, tmp_path)), *options)
    assert journal.read_bytes() == JOURNAL.read_bytes()


def test_a_run_that_could_ask_leaves_the_journal_as_it_was(tmp_path):
    journal = Path(shutil.copy(JOURNAL, tmp_path))
    outputs = nbformat.writes(run_in(tmp_path))
    assert journal.read_bytes() == JOURNAL.read_bytes()
    assert tmp_path.name not in outputs


def test_with_no_journal_it_records_one_for_the_next_kernel(tmp_path):
    for recorded in ("False", "True"):
        cells = run_in(tmp_path).cells
        (shown,) = next(cell.outputs for cell in cells if cell.source == "mail.recorded")
        assert shown.data["text/plain"] == recorded


def test_a_notebook_whose_tool_printed_passes_offline_but_not_with_another_print(tmp_path, model):
    tool = "def look():\n    print('Looking')\n"
    ask = """chat.ask('call [["look", {}]] again', tools=look, read_only="look")"""
    notebook = notebook_of(
        f"%load_ext niu_jupyter\n%niu journal j.niu.jsonl\n%niu use m {model.url}\n{tool}",
        '%%niuchat --tools look --allow look\ncall [["look", {}]]',
        f"from niu_jupyter import Chat\nchat = Chat()\nprint({ask}.status)",
    )
    NotebookClient(notebook, timeout=60, resources={"metadata": {"path": tmp_path}}).execute()
    assert nbformat.writes(notebook).count('"Looking') == 2
    nbformat.write(notebook, path := tmp_path / "a.ipynb")
    check_offline(path)
    path.write_text(path.read_text().replace('"completed', '"failed'))
    with pytest.raises(AssertionError, match="Cell 2"):
        check_offline(path)
