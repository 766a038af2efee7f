"""Where turns go: the server, model or agent that the settings choose, and the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ...config import choice
from ...core.chat.cells import CellRun
from ...core.errors import ConfigError, is_not_set_up
from ...engine.connection import Connection, connect
from ...engine.turn.options import Journaling
from ...frontends import ipython
from ...frontends.jupyter import screen
from . import arguments

if TYPE_CHECKING:
    from ...journal.opened import OpenJournal

_NO_SERVER = "Its turns came from a server, and none is set here. Run %niu connect to ask."
_KEYWORDS = (
    *("profile", "base_url", "api_key", "protocol", "agent", "journal"),
    *("model", "instructions", "settings", "deps", "agent_version", "price"),
)


@dataclass(frozen=True)
class Destination:
    """An open connection, with the keywords that chose it."""

    connection: Connection
    own_journal: "OpenJournal | None" = None
    no_server: str = ""  # why no server is set; used if a journal has a real server's turns
    keywords: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Destination":
        """Open the connection and the journal that `Chat`'s keywords choose.

        A keyword may be missing. `api_key` must be a `Secret`.
        """
        keywords = {name: given.get(name) for name in _KEYWORDS}
        own = None
        if path := arguments.path("journal", keywords["journal"]):
            from ...journal.opened import open_journal

            own = open_journal(path)
        connection, no_server = _connected(keywords, own or ipython.configured_journal())
        return cls(connection, own, no_server, keywords)

    def corrected(self) -> "Destination":
        """Return what the same keywords give now, after any change to a key or a profile."""
        return replace(Destination.of(self.keywords), own_journal=self.own_journal)

    def journaling(self, cell: CellRun | None = None) -> Journaling | None:
        """Return the journal for a turn of that cell: its own, that of `%niu journal`, or None."""
        journal = self.own_journal or ipython.configured_journal()
        return Journaling(journal, cell, no_server=self.no_server) if journal else None

    def journaling_here(self) -> Journaling | None:
        """Return `journaling` for the cell that is running."""
        under = self.journaling()
        return under and replace(under, cell=running_cell())


def running_cell() -> CellRun | None:
    """Return the execution of the cell that is running, or None outside a kernel's cell."""
    if not (request := screen.current_request()):
        return None
    cell = str(request.cell_id or "")
    return CellRun(cell, request.id, screen.read_page(request), screen.executions())


def _connected(keywords: dict[str, Any], journal: "OpenJournal | None") -> tuple[Connection, str]:
    """Return the connection, and why no real server is set if none is."""
    names = ("model", "instructions", "settings", "deps", "price")
    local = arguments.local(*map(keywords.get, names))
    agent = keywords["agent"]
    if not isinstance(agent, str | None):
        local = replace(local, agent=agent)
        agent = None
    address = arguments.text("base_url", keywords["base_url"])
    name = arguments.text("profile", keywords["profile"])
    if not (name or address or keywords["api_key"] or local.names_one):
        name = ipython.configured_profile()
    protocol = arguments.text("protocol", keywords["protocol"])
    try:
        chosen = choice.resolve(
            name,
            base_url=address,
            api_key=keywords["api_key"],
            protocol=protocol,
            agent=agent,
            local=local,
            agent_version=arguments.version(keywords["agent_version"]),
        )
    except ConfigError as error:
        if not (is_not_set_up(error) and journal and journal.has_real_server):
            raise
        why = str(error)
    else:
        why = _NO_SERVER if chosen.by_default else ""
        if not (why and journal and journal.has_real_server):
            return connect(chosen), why
    return connect(choice.absent(name, why, protocol, agent)), why
