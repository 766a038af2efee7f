"""A chat as a widget, for people who run no cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import ipywidgets

from ..engine.checks import check
from ..engine.conversation import Attempt
from ..frontends import ipython
from ..frontends.frontend import with_cards, with_output
from ..frontends.jupyter import screen
from ..frontends.jupyter.live.dialogue import Dialogue, Planned
from .action import Decider
from .chat import Chat
from .handles import chat_on, destination_of, follow_the_agents_variable, inner_of
from .options import arguments
from .options.checked import Options
from .turn import Turn, checked_retry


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
        given = {n: list(v) if isinstance(v, Iterator) else v for n, v in own.items()}
        given["allow"] = list(allow) if isinstance(allow, Iterator) else allow
        self._asker = _Asker(chat, given)
        options = self._asker.options_for("?")
        check(inner_of(chat).connection.backend, options.request, options.policy)
        tap = screen.tap()
        self._dialogue = Dialogue(self._asker, clicks_can_wait=bool(tap and tap.must_poll))
        super().__init__([self._dialogue.root])

    @property
    def turns(self) -> list[Turn]:
        """The turns that were sent from this box, oldest first."""
        return list(self._asker.turns)

    def close(self) -> None:
        """Take the box off the page. A turn that still runs is stopped, since its cards go too."""
        super().close()
        if dialogue := self._dialogue:
            self._dialogue = None
            dialogue.close()

    def __repr__(self) -> str:
        return f"<ChatBox of {self._asker.chat!r}>"


class _Asker:
    """Plans the turns of a box, with the options that it was given."""

    def __init__(self, chat: Chat, given: dict[str, Any]) -> None:
        self.chat = chat
        self.turns: list[Turn] = []
        self._given = given

    def options_for(self, prompt: str) -> Options:
        """Return a turn's options. A chat that names no agent takes those of `%niu use` too."""
        keywords = destination_of(self.chat).keywords
        is_default = all(keywords.get(n) is None for n in ("profile", "base_url", "agent", "model"))
        standing = ipython.standing_keywords() if is_default else {}
        given = self._given
        taken = {
            name: value for name, value in standing.items() if given[name] in ((), None, False)
        }
        return Options.of({**given, **taken, "prompt": prompt})

    def plan(self, prompt: str) -> Planned:
        options = self.options_for(prompt)
        follow_the_agents_variable(self.chat)
        journaling = destination_of(self.chat).journaling()  # a click belongs to no cell
        how = options.for_the_engine(attended=True, journaling=journaling)
        return self._add(inner_of(self.chat).plan(options.request, how))

    def plan_retry(self) -> Planned:
        return self._add(checked_retry(inner_of(self.chat), inner_of(self.turns[-1]), False))

    def start_a_new_chat(self) -> None:
        self.chat = chat_on(Chat, destination_of(self.chat))

    def _add(self, attempt: Attempt) -> Planned:
        self.turns.append(Turn(self.chat, attempt))
        with_output.add(attempt.record)
        if attempt.run:
            with_cards.add(attempt.run)
        return attempt.record, attempt.run
