"""Turns the keywords that `Chat` and `ask_many` share into a server, a journal and a policy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from ...config import choice
from ...config.local import Local
from ...core.chat.history import Message
from ...core.errors import ConfigError, is_not_set_up
from ...core.secrets import Secret
from ...core.turn.request import Request
from ...engine.connection import connect
from ...engine.conversation import Route, TurnOptions
from ...engine.shared_chat import SharedChat
from ...engine.turn.source import Recording
from ...frontends import ipython
from ...frontends.jupyter import screen
from ...runtime import offline
from . import arguments

if TYPE_CHECKING:
    from ...journal.replay.journal import OpenJournal
    from ...journal.replay.page import CellRun

_NO_SERVER = "Its turns came from a server, and none is set here. Run %niu connect to ask."


@dataclass(frozen=True)
class Destination(Route):
    """The route that the user's settings choose, with their journal."""

    journal: "OpenJournal | None" = None  # its own; without one, it takes that of %niu journal
    no_server: str = ""  # why there is none, should a journal hold a real server's turns
    choose_again: Callable[[], "Destination"] | None = field(default=None, repr=False)

    def corrected(self) -> "Destination":
        again = self.choose_again() if self.choose_again else self
        return replace(self, connection=again.connection, no_server=again.no_server)

    def recording(
        self, chat: SharedChat, request: Request, how: TurnOptions, typed: str
    ) -> Recording | None:
        if not (journal := self.journal or ipython.configured_journal()):
            return None
        from ...journal.replay.recording import plan_turn

        cell = None if how.from_a_widget else running_cell()
        return plan_turn(journal, chat, request, how, cell, self.no_server, typed)

    def recorded_history(self, chat: SharedChat) -> list[Message]:
        journal = self.journal or ipython.configured_journal()
        has_no_server = bool(self.no_server) and bool(journal and journal.has_real_server)
        if not (journal and chat.id and (has_no_server or offline.reason())):
            return []
        from ...journal.replay.restoring import recorded_history

        return recorded_history(journal, chat.id)


def running_cell() -> "CellRun | None":
    from ...journal.replay.page import CellRun

    if not (request := screen.current_request()):
        return None
    if not request.cell_id or not (tap := screen.tap()):
        # A test runner runs each cell once and in order, which is one burst.
        burst = request.id if screen.has_person() else request.page
        return CellRun(str(request.cell_id or ""), request.id, burst)
    return CellRun(str(request.cell_id), request.id, tap.cells.burst_of(request), tap.has_company)


def destination(
    profile: object = None,
    base_url: object = None,
    key: Secret | None = None,
    protocol: object = None,
    agent: object = None,
    journal: object = None,
    local: Local | None = None,
    agent_version: object = None,
) -> Destination:
    again = partial(
        destination, profile, base_url, key, protocol, agent, journal, local, agent_version
    )
    local = local or Local()
    if not isinstance(agent, str | None):
        local = replace(local, agent=agent)
        agent = None
    name = arguments.text("profile", profile)
    address = arguments.text("base_url", base_url)
    name = name or (None if address or key or local.names_one else ipython.configured_profile())
    protocol = arguments.text("protocol", protocol)
    agent = arguments.text("agent", agent)
    version = arguments.version(agent_version)
    own = None
    if path := arguments.path("journal", journal):
        from ...journal.replay.journal import open_journal

        own = open_journal(path)
    in_force = own or ipython.configured_journal()
    try:
        chosen = choice.resolve(
            name,
            base_url=address,
            api_key=key,
            protocol=protocol,
            agent=agent,
            local=local,
            agent_version=version,
        )
    except ConfigError as error:
        if not (is_not_set_up(error) and in_force and in_force.has_real_server):
            raise
        why = str(error)
    else:
        why = _NO_SERVER if chosen.by_default else ""
        if not (why and in_force and in_force.has_real_server):
            return Destination(connect(chosen), own, why, again)
    return Destination(connect(choice.absent(name, why, protocol, agent)), own, why, again)
