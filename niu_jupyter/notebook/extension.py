"""Registers the magics. It imports little, so that %load_ext is quick."""

import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand
from traitlets import Bool, Unicode

from .flags import CHAT_FLAGS, describe, describe_commands

if TYPE_CHECKING:
    from .session import Session

_CHAT_HELP = f"""Send the cell to the agent and stream its answer.

%%niuchat [flags]
Where is order 8842? Tell the customer.

{describe(CHAT_FLAGS)}
"""
_NIU_HELP = f"""Look after chats and servers. To ask the agent something, use %%niuchat.

{describe_commands()}
"""


@magics_class
class Niu(Magics):
    profile = Unicode("", help="The profile that cells use when they name none.").tag(config=True)
    permission_mode = Unicode("", help="The mode to ask for in place of manual.").tag(config=True)
    plain = Bool(False, help="Use text and input() in place of widgets.").tag(config=True)

    @cached_property
    def session(self) -> "Session":
        from .session import Session

        return Session(self.shell, self)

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
        from .commands import dispatch

        dispatch(self.session, line)

    niuchat.__doc__, niu.__doc__ = _CHAT_HELP, _NIU_HELP


def load(shell: Any) -> None:
    if "Niu" not in shell.magics_manager.registry:
        magics = Niu(shell)
        shell.register_magics(magics)


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop("Niu", None)
    if magics is None:
        return
    for kind, names in magics.magics.items():
        for name in names:
            shell.magics_manager.magics[kind].pop(name, None)
    shell.configurables[:] = [each for each in shell.configurables if each is not magics]
    if screen := sys.modules.get(f"{__package__}.screen"):
        screen.release()
    if config := sys.modules.get("niu_jupyter.client.config"):
        config.disconnect()
