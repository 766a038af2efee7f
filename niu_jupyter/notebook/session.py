"""What the magics remember between cells: the chat on each server, and the last turn."""

import gc
import keyword
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ..api.chat import Chat
from ..api.handles import chat_on, inner_of, take_corrections
from ..api.options.destination import Destination, running_cell
from ..api.results import Results
from ..api.turn import Turn
from ..config import choice
from ..config.local import Local
from ..config.profile import Profile
from ..core.digests import digest_of
from ..core.errors import ConfigError, UsageError
from ..core.secrets import quoted
from ..engine.connection import Connection, close_unused
from ..frontends.jupyter import screen
from .flags import CHAT, SERVER, Flags, price
from .present import present
from .prompt.cells import Recorder

if TYPE_CHECKING:
    from ..engine.journaling.notebook_pass import CellTurns, NotebookPass

Place = tuple[str, ...]  # a profile's name, then its server


class Session:
    """The state that the magics share between cells, and the lookups that turn flags into it.

    `settings` is the `Niu` magics object, which holds the `%config` values and the journal.
    """

    def __init__(self, shell: Any, settings: Any, recorder: Recorder) -> None:
        self.shell = shell
        self.settings = settings
        self.recorder = recorder
        self.last: Turn | None = None
        self.last_batch: Results | None = None  # cleared when a single turn is asked
        self.standing: Flags = {}  # the flags of %niu use, which apply to later cells too
        self.used = ""  # the model or the variable that %niu use has named, with any address
        self.code_added: set[tuple[str, str]] = set()  # by --code: each cell's id, and the code
        self._chats: dict[Place, Chat] = {}
        self._cells_of: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()  # by chat

    @property
    def running_cell_id(self) -> str:
        request = screen.current_request()
        return str(request.cell_id or "") if request else ""

    def point_to_keep(self, error: BaseException | None) -> None:
        """After a NameError for a name that only the last chat has, say how to get it."""
        if not (isinstance(error, NameError) and self.last):
            return
        analysis = inner_of(self.last.chat).analysis()
        if analysis and any(error.name in run.made for run in analysis.runs):
            print(
                f"{error.name} belongs to the chat. To have its code here: %niu keep {error.name}"
            )

    def profile(self, flags: Flags) -> Profile:
        """Return the profile that these flags and the current settings select."""
        return choice.resolve(
            flags.get("--profile") or ("" if "--model" in flags else self.settings.profile),
            protocol=flags.get("--protocol"),
            agent=flags.get("--agent"),
            local=self._local(flags),
            agent_version=flags.get("--agent-version", ""),
        )

    def _local(self, flags: Flags) -> Local:
        model = flags.get("--model", "")
        return Local(model, self.standing.get("--instructions", "") if model else "")

    def with_standing(self, flags: Flags) -> Flags:
        """Add what %niu use has offered, unless the cell goes to a profile of its own."""
        if "--profile" in flags:
            return flags
        names = ("--tools", "--read-only")
        both = {name: [*self.standing.get(name, ()), *flags.get(name, ())] for name in names}
        single = {n: v for n, v in self.standing.items() if n in ("--python", "--on-action")}
        return single | flags | {name: values for name, values in both.items() if values}

    def chat(self, flags: Flags) -> Chat:
        """Return the chat that these flags mean. It becomes current only when a turn is sent."""
        if "--new" in flags and "--chat" in flags:
            raise UsageError("--new starts a chat and --chat joins one. Keep one of them.")
        if not flags.get("--chat", "?").strip():
            raise UsageError("--chat needs the id of a chat, and this one is empty.")
        target = self.destination(flags)
        connection = target.connection
        place = _place(connection)
        chat: Chat | None = self._chats.get(place)
        if entered := self._enter_cell():
            known, here = entered
            lane = lane_of(connection)
            if chat and chat.id and not known.knows(earlier := inner_of(chat).chat):
                # It began before the journal was named, and goes on only below its own cells.
                is_below = here.is_below(self._cells_of.get(earlier, ()))
                known.earlier_chats[lane] = chat if is_below else None
            chat = known.magic_chat(here, lane)
        if "--new" in flags or "--chat" in flags or not chat:
            return chat_on(Chat, target, flags.get("--chat"))
        take_corrections(chat, target)
        return chat

    def _enter_cell(self) -> "tuple[NotebookPass, CellTurns] | None":
        """Return the journal's pass and the running cell's turns, or None with no journal."""
        if not (journal := self.settings.journal):
            return None
        from ..engine.journaling.notebook_pass import pass_through

        cell = running_cell()
        with journal.lock:
            known = pass_through(journal)
            return known, known.enter(cell, journal.read())

    def has_moved(self, chat: Chat) -> bool:
        """Return whether this chat is new only because its profile now names another server."""
        connection = inner_of(chat).connection
        place = _place(connection)
        name = connection.profile.name
        if not name or connection.profile.sandbox or place in self._chats:
            return False
        return any(each[0] == name and held.id for each, held in self._chats.items())

    def destination(self, flags: Flags) -> Destination:
        given = {flag.name[2:].replace("-", "_"): flags.get(flag.name) for flag in SERVER}
        told = self._local(flags).instructions
        return Destination.of({**given, "instructions": told, "price": price(flags)})

    def existing_chat(self, flags: Flags) -> Chat:
        """Return the chat that the flags name, or else the last turn's. It must have an id."""
        named = flags.keys() & {flag.name for flag in (CHAT, *SERVER)}
        chat = self.last.chat if self.last and not named else self.chat(flags)
        with suppress(ConfigError):  # if the settings are now invalid, keep the chat's own
            take_corrections(chat)
        if chat.id is None:
            raise UsageError(
                "There is no chat yet. Ask something, or use %niu chats and --chat ID."
            )
        return chat

    def turn(self, name: str = "") -> Turn:
        """Return the turn in this variable, or the last turn if no name is given."""
        turn = self.shell.user_ns.get(name) if name else self.last
        if isinstance(turn, Turn):
            return turn
        if name:
            raise UsageError(
                f"{quoted(name)} is not a variable that holds a turn. Bind one with -o."
            )
        raise UsageError("No turn has run in this kernel yet. Ask something with %%niuchat.")

    def batch(self, name: str = "") -> Results | None:
        """Return the batch in this variable, or else the last one if nothing was asked since."""
        found = self.shell.user_ns.get(name) if name else self.last_batch
        return found if isinstance(found, Results) else None

    def plain(self, flags: Flags) -> bool:
        return bool(flags.get("--plain", self.settings.plain))

    def check_output(self, flags: Flags) -> None:
        if (name := flags.get("--output")) and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(f"-o needs a variable's name, and {quoted(name)} is not one.")

    def bind(self, flags: Flags, value: object) -> None:
        """Assign the value to the variable that `-o` names, if the flag is given."""
        self.check_output(flags)
        if name := flags.get("--output"):
            self.shell.user_ns[name] = value

    def run(self, turn: Turn, flags: Flags, in_place_of: Turn | None = None) -> None:
        """Run and show a turn, and make it the last turn and its chat the current one.

        `in_place_of` is the turn that this one retries or replays. Without `-o`, the variables that
        held that turn get this one.
        """
        self.bind(flags, turn)
        if in_place_of and "--output" not in flags:
            variables = self.shell.user_ns
            names = [n for n, value in variables.items() if value is in_place_of and n[:1] != "_"]
            variables.update(dict.fromkeys(names, turn))
        self.last = turn
        self.last_batch = None
        if cell := self.running_cell_id:
            self._cells_of.setdefault(inner_of(turn.chat).chat, set()).add(cell)
        place = _place(inner_of(turn.chat).connection)
        entered = None if in_place_of else self._enter_cell()
        lane = lane_of(inner_of(turn.chat).connection)
        holders: list[tuple[dict[Any, Chat], object]] = [(self._chats, place)]
        holders += [(entered[1].magic_handles, lane)] if entered else []
        earlier = [dict(each) for each, _ in holders]
        for each, name in holders:
            each[name] = turn.chat
        try:
            present(inner_of(turn), self.plain(flags), "--background" in flags)
        finally:
            if "--chat" in flags and turn.error and turn.error.status == 404:
                for (each, _), before in zip(holders, earlier, strict=True):  # the id was mistyped
                    each.clear()
                    each.update(before)
                if entered:
                    entered[1].magic_chats.pop(lane, None)

    def close(self) -> None:
        """Stop live turns, forget the chats and journals, and close the connections not in use."""
        screen.release()
        self.last = None
        self.last_batch = None
        self._chats.clear()
        if self.settings.journal:
            from ..journal.opened import forget_journals

            forget_journals()
        choice.disconnect()
        gc.collect()  # a turn that nobody holds must not keep its connection open
        close_unused()


def lane_of(connection: Connection) -> str:
    """Return a digest that names the magics' server, and is the same after a restart."""
    profile = connection.profile
    return digest_of(
        repr(("sandbox", *profile.server[1:]) if profile.sandbox else _place(connection))
    )


def _place(connection: Connection) -> Place:
    return connection.profile.name, *connection.profile.server
