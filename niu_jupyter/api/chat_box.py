"""A chat as a widget, for people who run no cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import ipywidgets

from ..core.turn.record import TurnRecord
from ..engine.checks import check
from ..engine.turn.run import Run
from ..frontends import ipython
from ..frontends.frontend import with_cards, with_output
from ..frontends.jupyter import screen
from ..frontends.jupyter.live.dialogue import Dialogue
from .action import Decider
from .chat import Chat
from .handles import destination_of, follow_the_agents_variable, inner_of
from .options import arguments
from .options.checked import Options
from .turn import Turn


class ChatBox(ipywidgets.VBox):  # type: ignore[misc]
    """A text box and Send, with the turns and their cards above it. It works under Voilà too.

        ChatBox(Chat())

    `allow`, `read_only`, `on_action`, `tools` and `python` are as for `Chat.ask`, for every turn.
    Where one is not given, a plain `Chat()` has that of `%niu use`.
    """

    _dialogue: Dialogue | None = None

    def __init__(
        self,
        chat: Chat,
        *,
        allow: str | Iterable[str] = (),
        on_action: Decider | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        read_only: str | Iterable[str] = (),
        python: bool | Mapping[str, Any] = False,
    ) -> None:
        if not isinstance(chat, Chat):
            arguments.refuse("chat", "a Chat, as in ChatBox(Chat())", chat)
        own = {"tools": tools, "read_only": read_only, "python": python, "on_action": on_action}
        # An iterator could be read only once.
        self._given = {n: list(v) if isinstance(v, Iterator) else v for n, v in own.items()}
        self._given["allow"] = list(allow) if isinstance(allow, Iterator) else allow
        self._chat = chat
        options = self._options_for("?")
        check(inner_of(chat).connection.backend, options.request, options.policy)
        self._turns: list[Turn] = []
        tap = screen.tap()
        self._dialogue = Dialogue(self._ask, clicks_can_wait=bool(tap and tap.must_poll))
        super().__init__([self._dialogue.root])

    @property
    def turns(self) -> list[Turn]:
        """The turns that were sent from this box, oldest first."""
        return list(self._turns)

    def close(self) -> None:
        """Take the box off the page. A turn that still runs is stopped, since its cards go too."""
        super().close()
        if dialogue := self._dialogue:
            self._dialogue = None
            dialogue.close()

    def __repr__(self) -> str:
        return f"<ChatBox of {self._chat!r}>"

    def _options_for(self, prompt: str) -> Options:
        """Return a turn's options. A chat that names no agent takes those of `%niu use` too."""
        keywords = destination_of(self._chat).keywords
        is_default = all(keywords.get(n) is None for n in ("profile", "base_url", "agent", "model"))
        standing = ipython.standing_keywords() if is_default else {}
        given = self._given
        taken = {
            name: value for name, value in standing.items() if given[name] in ((), None, False)
        }
        return Options.of({**given, **taken, "prompt": prompt})

    def _ask(self, prompt: str) -> tuple[TurnRecord, Run | None]:
        """Plan a turn for a prompt that was typed into the box, and return it unstarted."""
        options = self._options_for(prompt)
        follow_the_agents_variable(self._chat)
        journaling = destination_of(self._chat).journaling()  # a click belongs to no cell
        how = options.for_the_engine(attended=True, journaling=journaling)
        attempt = inner_of(self._chat).plan(options.request, how)
        self._turns.append(Turn(self._chat, attempt))
        with_output.add(attempt.record)
        if attempt.run:
            with_cards.add(attempt.run)
        return attempt.record, attempt.run
