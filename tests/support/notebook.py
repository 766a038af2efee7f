"""Runs cells in an IPython shell of this process, with the cell ids that JupyterLab would send."""

from itertools import count

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from niu_jupyter.frontends.jupyter import screen
from niu_jupyter.frontends.jupyter.kernel import CellRequest


class Notebook:
    def __init__(self, journal, patch):
        self._journal, self._executions, self._request = journal, count(), None
        self._shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        patch.setattr(screen, "current_request", lambda: self._request)
        self._start()

    def run(self, cell, prompt, flags=""):
        """The turn, whether it completed or not."""
        self._request = CellRequest(str(next(self._executions)), "page", cell, {})
        try:
            self._shell.run_cell_magic("niuchat", f"-o turn {flags}", prompt)
        except Exception as error:
            if type(error).__name__ != "TurnError":
                raise
        return self._shell.user_ns.pop("turn")

    def magic(self, line):
        self._shell.run_line_magic("niu", line)
        return self._shell.user_ns

    def restart(self):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        self._start()

    def close(self):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        InteractiveShell.clear_instance()

    def _start(self):
        self._shell.extension_manager.load_extension("niu_jupyter")
        self.magic(f"journal '{self._journal}'")
