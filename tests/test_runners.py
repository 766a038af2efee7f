import subprocess
import sys

import nbformat
import pytest

from tests.support.lab import notebook_of

pytestmark = pytest.mark.slow

ORDER = "Where is order 8842? Tell the customer."
CELLS = (
    "%load_ext niu_jupyter",
    f"%%niuchat --background\n{ORDER}",
    f"from niu_jupyter import Chat, ChatBox\nturn = Chat().ask({ORDER!r}, wait=False)\nturn",
    "ChatBox(turn.chat)",
    "print(turn.wait().actions[0].by)",
)


@pytest.mark.parametrize(
    "command",
    ["papermill in.ipynb out.ipynb", "nbconvert in.ipynb --execute --to notebook --output out"],
)
def test_a_runner_that_an_app_starts_has_nobody_and_never_hangs(command, tmp_path, monkeypatch):
    monkeypatch.setenv("VOILA_KERNEL_ID", "the-kernel-of-the-app")
    nbformat.write(notebook_of(*CELLS), tmp_path / "in.ipynb")
    subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True, timeout=120)
    cells = nbformat.read(tmp_path / "out.ipynb", 4).cells
    assert cells[0].outputs == []
    assert "rejected gmail_send" in cells[1].outputs[0].data["text/plain"]
    assert cells[4].outputs[0].text == "nobody\n"
