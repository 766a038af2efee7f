"""Turns documents and queries into the same search terms, in any script."""

import re
import unicodedata
from functools import cache

MOST_WORDS = 24
MOST_TERMS = 100

_FILLER = re.compile(
    "a|about|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|had|has|have|how|i|if|in|is"
    "|it|its|me|my|of|on|or|our|please|s|should|t|tell|that|the|their|there|they|this|to|us|was|we"
    "|what|when|where|which|who|why|will|with|would|you|your|[的了是在吗呢什么哪]"
)
_NAME = re.compile(r"\b[A-Z]{2,}\b|(?<=\w )[A-Z][a-z]+")
# Han and Hangul, where one character can be a word.
_DENSE = "\u3005-\u3007\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff"
# With Thai, Lao, Myanmar, Khmer and kana: the scripts in which no space marks a word's end.
_UNSPACED = re.compile(f"[{_DENSE}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]+")
# Accents, Hebrew and Arabic vowel points, and variation selectors: people search without them.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def indexed(text: str) -> str:
    """Return the text normalised for FTS5's ascii tokenizer.

    Scripts without spaces are split into single characters and overlapping pairs.
    """
    return _UNSPACED.sub(lambda run: " ".join(["", *run[0], *_pairs(run[0]), ""]), _folded(text))


def terms(query: str) -> list[str]:
    """Return a query's search terms.

    Filler words are dropped, unless they are capitalised like a name or the query has no others.
    """
    spaced = _UNSPACED.sub(r" \g<0> ", _folded(query))
    words = re.findall("[a-z0-9\x80-\U0010ffff]+", spaced)
    capitals_tell = not (query.isupper() or query.istitle())
    names = {name.lower() for name in _NAME.findall(query) if capitals_tell}
    kept = [word for word in dict.fromkeys(words) if word in names or not _FILLER.fullmatch(word)]
    if words and not kept:
        return [" ".join(words[:MOST_WORDS])]
    pieces = (piece for word in kept[:MOST_WORDS] for piece in _pieces(word))
    return list(dict.fromkeys(pieces))[:MOST_TERMS]


def _pieces(word: str) -> list[str]:
    if len(word) == 1 or not _UNSPACED.match(word):
        return [word]
    singles = [each for each in re.findall(f"[{_DENSE}]", word) if not _FILLER.fullmatch(each)]
    pairs = _pairs(word)
    return [" ".join(pairs), *pairs, *singles]  # the first term matches the exact word


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", "".join(map(_fold, unicodedata.normalize("NFC", text))))


@cache
def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" and character != "\N{ZERO WIDTH SPACE}":
        return ""  # a soft hyphen or a joiner must not split its word
    if category[0] not in "LMN":
        return " "
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", character)).casefold()
    return plain.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
