"""The settings of a turn other than its request: rules, schema, journal and circumstances."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ...backends.base import Toolbox
from ...backends.tapes import Tapes
from ...core.chat.cells import CellRun
from ...core.turn.events import Notice
from ..batches.throttle import Throttle
from .source import TurnIO

if TYPE_CHECKING:
    from ...data.reading import Digests
    from ...journal.opened import OpenJournal


@dataclass(frozen=True)
class Policy:
    """The rules that decide a turn's asks, and the functions that it offers."""

    allow: frozenset[str] = frozenset()
    allow_unattended: frozenset[str] = frozenset()
    # The user's function, given the turn and the ask's key. It may decide, and it may block.
    on_action: Callable[[TurnIO, str], None] | None = None
    toolbox: Toolbox | None = None
    # Tools that have no effect. It is not compared, since it holds even where nothing is asked.
    read_only: frozenset[str] = field(default=frozenset(), compare=False)
    defer: bool = False  # defer the turn at a new ask that no rule decides


class Shape(Protocol):
    """The type that an answer must have."""

    name: str
    json_schema: dict[str, Any]
    has_users_code: bool  # such as a validator, which may block

    def asking(self, prompt: str) -> str:
        """Return the prompt with a request to answer in this type."""

    def repairing(self, problems: str) -> str:
        """Return the prompt that asks the agent to correct these problems."""

    def read(self, answer: str) -> Any:
        """Return the answer as a value, or raise Misfit."""


@dataclass(frozen=True)
class Journaling:
    """The journal that a turn is asked under, and the cell that asks it."""

    journal: "OpenJournal"
    cell: CellRun | None = None
    digests: "Digests | None" = None  # of what its turns can read, made once for a whole batch
    rows: set[str] | None = None  # of a batch: the entries of its rows, as they are planned
    no_server: str = ""  # why no server is set; used if the journal has a real server's turns


@dataclass(frozen=True)
class TurnOptions:
    """How the engine runs one turn."""

    policy: Policy = field(default_factory=Policy)
    shape: Shape | None = None
    notices: tuple[Notice, ...] = ()
    magic_flags: str | None = None
    throttle: Throttle | None = None
    tapes: Tapes | None = None  # where several turns share them
    journaling: Journaling | None = None
    has_no_effects: bool = False  # it is a batch's row whose agent can only answer
    # The rest matters only to a journal.
    is_unique: bool = False  # any answer to the same request will do, even another cell's
    fresh: bool = False
    dry_run: bool = False
    attended: bool = False  # a person is there to decide
    lane: str | None = None  # of a magic: a digest that names its server
    starts_a_chat: bool = False  # a magic's, which follows no cell above
    batch: object = None  # the same for all batches that are asked together
