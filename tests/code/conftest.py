import pytest

from niu_jupyter.engine import connection
from niu_jupyter.journal.opened import forget_journals
from tests.support.model import running
from tests.support.notebook import Notebook

SALES = "import pandas as pd\nsales = pd.DataFrame({'region': list('nns'), 'total': [7, None, 2]})"


@pytest.fixture
def notebook(model, tmp_path, monkeypatch):
    """A notebook with a journal and a frame, whose agent's code is approved."""
    monkeypatch.chdir(tmp_path)
    notebook = Notebook(tmp_path / "j.niu.jsonl", monkeypatch)

    def set_up():
        notebook.execute("set-up", f"{SALES}\ndef yes(action): return True")
        notebook.magic(f"use m {model.url} --python --on-action yes")

    def restart():
        forget_journals()
        connection.close_all()
        Notebook.restart(notebook)
        notebook.execute("set-up", "%reset -f")
        set_up()

    notebook.restart = restart
    notebook.ask = lambda cell, *code, flags="": notebook.run(
        cell, running(*code), f"--raw {flags}"
    )
    set_up()
    yield notebook
    notebook.close()
