"""Runs cells in an IPython shell of this process, with the cell ids that JupyterLab would send."""

from itertools import count

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from niu_jupyter import Turn
from niu_jupyter.api.handles import inner_of
from niu_jupyter.frontends.jupyter import screen
from niu_jupyter.frontends.jupyter.kernel import CellRequest
from niu_jupyter.frontends.jupyter.page import as_page_cell


class Notebook:
    """Its first cell names the journal. The kernel sees no page, until `show` puts one there."""

    def __init__(self, journal, patch):
        self._journal = journal
        self._numbers = map(str, count())
        self._request = None
        self._page = None
        self._executions = {}
        self.outputs = {}  # by cell: the metadata of its output
        self._shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        self.variables = self._shell.user_ns
        self.raised = False
        patch.setattr(screen, "current_request", lambda: self._request)
        patch.setattr(screen, "prepare_to_read_the_page", lambda: None)
        patch.setattr(screen, "read_page", self._read_page)
        patch.setattr(screen, "executions", lambda: self._executions)
        self._start()

    def show(self, cells):
        """Put cells on the page: each a prompt with its flags, or () for one of Python."""
        self._page = {"top": "", **{cell: _source(*parts) for cell, parts in cells.items()}}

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
        turn = self.variables.pop("turn")
        if isinstance(turn, Turn):
            self.outputs[cell] = inner_of(turn).record.output_metadata.get("niu")
        return turn

    def python(self, cell, code):
        self._enter(cell)
        return eval(code, self.variables)

    def execute(self, cell, code):
        self._enter(cell)
        self._shell.run_cell(code).raise_error()

    def run_all(self, cells):
        self.name_journal()
        return {cell: self.run(cell, *source) for cell, source in cells.items()}

    def magic(self, line):
        self._shell.run_line_magic("niu", line)
        return self.variables

    def restart(self, names_the_journal=True):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        self._start(names_the_journal)

    def close(self):
        self._shell.extension_manager.unload_extension("niu_jupyter")
        InteractiveShell.clear_instance()

    def _enter(self, cell):
        number = next(self._numbers)
        self._request = CellRequest(number, "page", cell, {})
        self._executions[cell] = number
        self.outputs.pop(cell, None)

    def _read_page(self, _request):
        return self._page and tuple(
            as_page_cell({"id": cell, "source": source, "turns": [self.outputs.get(cell)]})
            for cell, source in self._page.items()
        )

    def name_journal(self):
        self._enter("top")
        self.magic(f"journal '{self._journal}'")

    def _start(self, names_the_journal=True):
        self._executions = {}
        self._shell.extension_manager.load_extension("niu_jupyter")
        if names_the_journal:
            self.name_journal()


def _source(prompt=None, flags=""):
    return "" if prompt is None else f"%%niuchat {flags}\n{prompt}"
