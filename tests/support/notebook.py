"""Runs cells in an IPython shell of this process, with the cell ids that JupyterLab would send."""

from contextlib import contextmanager
from itertools import count

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from niu_jupyter.frontends.jupyter import screen
from niu_jupyter.frontends.jupyter.kernel import CellRequest


class Notebook:
    """Its first cell names the journal. With no person, the requests of one page are one burst."""

    def __init__(self, journal, patch):
        self._journal = journal
        self._numbers = map(str, count())
        self._request = None
        self._burst = None
        self._shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        self.variables = self._shell.user_ns
        self.raised = False
        patch.setattr(screen, "current_request", lambda: self._request)
        self._start()

    def run(self, cell, prompt, flags=""):
        """Return the turn, whether it completed or not."""
        self._enter(cell)
        self.raised = False
        try:
            self._shell.run_cell_magic("niuchat", f"-o turn {flags}", prompt)
        except Exception as error:
            if type(error).__name__ != "TurnError":
                raise
            self.raised = True
        return self.variables.pop("turn")

    def python(self, cell, code):
        self._enter(cell)
        return eval(code, self.variables)

    def run_all(self, cells):
        with self.together():
            self.name_journal()
            return {cell: self.run(cell, *source) for cell, source in cells.items()}

    @contextmanager
    def together(self):
        self._burst = next(self._numbers)
        try:
            yield
        finally:
            self._burst = None

    def magic(self, line):
        self._shell.run_line_magic("niu", line)
        return self.variables

    def restart(self):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        self._start()

    def close(self):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        InteractiveShell.clear_instance()

    def _enter(self, cell):
        number = next(self._numbers)
        self._request = CellRequest(number, self._burst or number, cell, {})

    def name_journal(self):
        self._enter("top")
        self.magic(f"journal '{self._journal}'")

    def _start(self):
        self._shell.extension_manager.load_extension("niu_jupyter")
        self.name_journal()
