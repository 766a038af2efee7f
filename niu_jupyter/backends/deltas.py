"""Joins what a cut between two deltas can split: an emoji, or a key that must be masked."""

from itertools import takewhile

from ..core.secrets import MASK, begun_key, longest_key, masked
from ..core.text import join_surrogates
from ..core.turn.events import Delta


class TextJoiner:
    """Turns streamed text into deltas, and holds back half an emoji or the start of a key."""

    def __init__(self) -> None:
        self.has_text = False
        self._reach = longest_key()
        self._forget()

    def _forget(self) -> None:
        self._before_tail: list[str] = []
        self._half = ""
        self._held = ""
        self._tail = ""
        self._length = 0
        self._length_at_rewrite = 0
        self._key_start_is_out = False

    def delta(self, text: str, replace: bool = False) -> Delta:
        """Return the delta for the next piece of text. With `replace`, the text starts over."""
        self.has_text = self.has_text or bool(text)
        if replace:
            self._forget()
        if self._half or not text.isascii():
            text = self._half + text
            self._half = ""
            if "\ud800" <= text[-1] <= "\udbff":
                self._half = text[-1]
                text = text[:-1]
            text = join_surrogates(text)
        if not self._reach:
            return Delta(text, replace)
        text = masked(self._held + text)
        # Printed text cannot be taken back, so what may become a key waits for the next delta.
        clear = max(0, len(text) - begun_key(self._tail + text))
        self._held = text[clear:]
        text = self._note(text[:clear])
        # A rewrite costs the whole text, so the next one waits until that has doubled.
        if self._key_start_is_out and self._length >= 2 * self._length_at_rewrite:
            return self._rewrite()
        return Delta(text, replace)

    def rest(self) -> Delta | None:
        """Return a last delta for what was held back, or None. Call it however the stream ends."""
        owed = MASK if self._held else "\ufffd" if self._half else ""
        if self._key_start_is_out:
            return Delta(self._rewrite().text + owed, True)
        return Delta(owed) if owed else None

    def _note(self, text: str) -> str:
        """Remember the text, and return it without the rest of a key that began before it."""
        seam = self._tail + text
        if (without_key := masked(seam)) != seam:
            same = (old == new for old, new in zip(self._tail, without_key, strict=False))
            text = without_key[sum(takewhile(bool, same)) :]
            self._key_start_is_out = True
        self._before_tail.append(without_key[: -self._reach])
        self._tail = without_key[-self._reach :]
        self._length += len(text)
        return text

    def _rewrite(self) -> Delta:
        """Return a delta that replaces the whole text, to take back the start of a key."""
        self._key_start_is_out = False
        self._length_at_rewrite = self._length
        return Delta("".join([*self._before_tail, self._tail]), True)
