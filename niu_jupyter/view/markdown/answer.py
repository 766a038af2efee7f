"""Renders an answer, complete or streaming, with its thinking in a collapsible section."""

from ...core.answers import thinking
from ..flow.steps import reasoning
from ..language import say
from ..markup import fold, inert, tag
from . import renderer
from .pieces import PIECE, Pieces
from .settled import Settled

_TAG_REACH = 40


def live_fold() -> str:
    """Return the empty "thinking" toggle. While it is closed, CSS hides the streamed thinking."""
    return fold(say("thinking"), "", "niu-thinking")


def html(text: str, settled: Settled | None = None) -> str:
    """Return a complete answer as HTML. `settled` reuses what was parsed while it streamed."""
    draft, answer, _ = thinking.split(text)
    title = say("thinking") if answer.strip() else say("thinking, with no answer after it")
    folded = draft.strip() and fold(title, reasoning(draft.strip()), "niu-thinking")
    return tag(
        "div",
        "niu-answer",
        folded + renderer.render(answer, inline=settled.whole if settled else None),
    )


class Streaming:
    """An incremental renderer for an answer, which keeps its thinking apart from its text."""

    def __init__(self) -> None:
        self._fed: list[str] = []
        self.settled = Settled()
        self._recent = ""
        self._still_thinking = False
        self._start_over()

    def _start_over(self) -> None:
        self.has_thinking = False
        self._drafts: list[str] = []
        self._answers: list[str] = []
        self._pieces = Pieces(self.settled)
        self._draft_tail = ""

    def feed(self, text: str) -> tuple[bool, list[str], str]:
        """Add streamed text, and return (withdrawn, newly finished HTML pieces, unfinished HTML).

        `withdrawn` means that the caller must discard all earlier pieces.
        """
        self._fed.append(text)
        recent = self._recent + text
        self._recent = recent[-_TAG_REACH:]
        withdrawn = False
        draft, answer = (text, "") if self._still_thinking else ("", text)
        if thinking.TAG.search(recent):
            draft, answer, self._still_thinking = thinking.split("".join(self._fed))
            old_draft = "".join(self._drafts)
            old_answer = "".join(self._answers)
            goes_on = draft == old_draft if old_answer else draft.startswith(old_draft)
            if goes_on and answer.startswith(old_answer):
                draft = draft[len(old_draft) :]
                answer = answer[len(old_answer) :]
            else:
                withdrawn = True
                self._start_over()
        self._drafts.append(draft)
        self._answers.append(answer)
        self.has_thinking = self.has_thinking or bool(draft.strip())
        return withdrawn, *self._draw(draft, answer)

    def _draw(self, draft: str, answer: str) -> tuple[list[str], str]:
        self._draft_tail += draft
        drawn = tag("span", "niu-thought niu-draft", inert(self._draft_tail))
        if self._still_thinking and len(self._draft_tail) <= PIECE:
            return [], drawn
        self._draft_tail = ""
        finished, tail = self._pieces.feed(answer)
        return [drawn, *finished] if drawn else finished, tail
