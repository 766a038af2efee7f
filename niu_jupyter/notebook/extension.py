"""Registers the magics. It imports little, so that %load_ext is quick."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Int, TraitError, Unicode, validate

from ..core.errors import ConfigError
from ..data import DEFAULT_BUDGET
from ..frontends.jupyter import screen
from ..view import language
from . import as_typed, completion, warm_up
from .flags import CHAT_FLAGS, describe, describe_commands
from .prompt.cells import Recorder

if TYPE_CHECKING:
    from .session import Session

_CHAT_HELP = f"""Send the cell to the agent and stream its answer.

%%niuchat [flags]
Which region in {{{{ sales }}}} sold most?

%niuchat [flags] A question on one line?

{{{{ expression }}}} puts a value from the notebook into the prompt or a flag.

{describe(CHAT_FLAGS)}

%config Niu lists the defaults, and %niu the other commands.
"""
_NIU_HELP = f"""Look after chats and servers. To ask the agent something, use %%niuchat.
TURN is a variable that holds a turn; without it, the last one is meant.

{describe_commands()}
"""


class LanguageError(ConfigError, TraitError):
    """Raised for an unknown `Niu.language`.

    It is also a TraitError, because traitlets restores the old value only after one of those.
    """


@magics_class
class Niu(Magics):
    """The `%%niuchat` and `%niu` magics, and their `%config Niu` settings."""

    profile = Unicode("", help="The profile to use where none is named.").tag(config=True)
    permission_mode = Unicode("", help="The mode to ask for in place of manual.").tag(config=True)
    plain = Bool(False, help="Use text and input() in place of widgets.").tag(config=True)
    value_budget = Int(DEFAULT_BUDGET, min=100, help="Characters for one value in a prompt.").tag(
        config=True
    )
    language = Unicode("", help="The language of cards and outputs: en or es.").tag(config=True)

    recorder: Recorder
    language_at_load: str
    journal: Any = None  # the one that %niu journal has named

    @validate("language")
    def _choose_language(self, proposal: Any) -> Any:
        try:
            language.configure(proposal.value)
        except ConfigError as error:
            raise LanguageError(*error.args) from None
        return proposal.value

    @cached_property
    def session(self) -> "Session":
        from .session import Session

        return Session(self.shell, self, self.recorder)

    def standing_keywords(self) -> dict[str, Any]:
        """Return what `%niu use` offers to later turns, as `Chat.ask`'s keywords."""
        from .from_flags import keywords_of_use

        return keywords_of_use(self.session, self.session.standing)

    def after_a_cell(self, outcome: Any) -> None:
        if outcome and "session" in vars(self):
            self.session.point_to_keep(outcome.error_in_exec)

    @no_var_expand
    @line_cell_magic
    def niuchat(self, line: str, cell: str = "") -> None:
        from .chat_magic import niuchat

        niuchat(self.session, line, cell)

    @no_var_expand
    @line_magic
    def niu(self, line: str) -> None:
        if line.strip() in ("", "help", "--help", "-h"):
            print(_NIU_HELP, end="")
            return
        from .niu.commands import dispatch

        dispatch(self.session, line)

    niuchat.__doc__ = _CHAT_HELP
    niu.__doc__ = _NIU_HELP


def load(shell: Any) -> None:
    """Register the magics and their hooks with the shell, unless they are already there."""
    if "Niu" in shell.magics_manager.registry:
        return
    magics = Niu(shell)
    magics.recorder = Recorder(shell)
    magics.language_at_load = magics.language
    shell.register_magics(magics)
    shell.events.register("post_run_cell", magics.after_a_cell)
    as_typed.install(shell)
    completion.install(shell)
    if screen.tap():  # install the tap now, so that it sees every cell that is run again
        warm_up.begin()


def unload(shell: Any) -> None:
    """Undo `load`, and stop any turn that is live on the page."""
    magics = shell.magics_manager.registry.pop("Niu", None)
    if magics is None:
        return
    for kind, names in magics.magics.items():
        for name in names:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables[:] = [each for each in shell.configurables if each is not magics]
    language.configure("")
    # IPython keeps what %config was given, even if it was refused, for the next load.
    shell.config.Niu.language = magics.language_at_load
    magics.recorder.remove()
    shell.events.unregister("post_run_cell", magics.after_a_cell)
    as_typed.remove(shell)
    completion.remove(shell)
    if session := vars(magics).pop("session", None):
        session.close()
    else:
        screen.release()
