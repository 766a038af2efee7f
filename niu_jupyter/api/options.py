"""Turns the keywords that `Chat` and `ask_many` share into a server, a journal and a policy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from ..config import choice
from ..core.errors import ConfigError, is_not_set_up
from ..core.secrets import Secret
from ..engine.connection import Connection, connect
from ..frontends import ipython
from ..frontends.choice import current as current_frontend
from ..frontends.jupyter import screen
from . import arguments

if TYPE_CHECKING:
    from ..journal.replay.journal import Journal
    from ..journal.replay.recording import Use

_NO_SERVER = "Its turns came from a server, and none is set here. Run %niu connect to ask."


@dataclass(frozen=True)
class Destination:
    """Where a chat's turns go."""

    connection: Connection
    journal: "Journal | None" = None  # its own; without one, it takes that of %niu journal
    no_server: str = ""  # why there is none, should a journal hold a real server's turns
    choose_again: Callable[[], "Destination"] | None = field(default=None, repr=False)

    def use(self, fresh: bool, plain: bool = False, waits: bool = True) -> "Use | None":
        """How the cell that now runs uses the journal, if there is one."""
        if not (journal := self.journal or ipython.configured_journal()):
            return None
        from ..journal.replay.matching import CellRun
        from ..journal.replay.recording import Use

        request = screen.current_request()
        cell = CellRun(str(request.cell_id), request.id) if request and request.cell_id else None
        return Use(journal, fresh, current_frontend(plain, waits).attended, cell, self.no_server)

    def corrected(self) -> Connection:
        """What the same choice gives now, after any change to a key or a profile."""
        return self.choose_again().connection if self.choose_again else self.connection


def destination(
    profile: object = None,
    base_url: object = None,
    key: Secret | None = None,
    protocol: object = None,
    agent: object = None,
    journal: object = None,
) -> Destination:
    choose = partial(_chosen, profile, base_url, key, protocol, agent, journal)
    return replace(choose(), choose_again=choose)


def _chosen(
    profile: object,
    base_url: object,
    key: Secret | None,
    protocol: object,
    agent: object,
    journal: object,
) -> Destination:
    name, address = arguments.text("profile", profile), arguments.text("base_url", base_url)
    name = name or (None if address or key else ipython.configured_profile())
    protocol, agent = arguments.text("protocol", protocol), arguments.text("agent", agent)
    own = None
    if path := arguments.path("journal", journal):
        from ..journal.replay.journal import open_journal

        own = open_journal(path)
    in_force = own or ipython.configured_journal()
    try:
        chosen = choice.resolve(name, base_url=address, api_key=key, protocol=protocol, agent=agent)
    except ConfigError as error:
        if not (is_not_set_up(error) and in_force and in_force.has_real_server):
            raise
        why = str(error)
    else:
        why = _NO_SERVER if chosen.by_default else ""
        if not (why and in_force and in_force.has_real_server):
            return Destination(connect(chosen), own, why)
    return Destination(connect(choice.absent(name, why, protocol, agent)), own, why)
