"""Says in which form each attached file goes to a model."""

import base64
from collections.abc import Iterable

from ...core.errors import UsageError
from ...core.text import fenced, one_line
from ...core.turn.request import Attachment

_FOR_ANY_MODEL = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_SOUND_AND_FILM = ("audio/", "video/")
_OFFICE = ("application/vnd.openxmlformats-officedocument.", "application/msword")
_READ_OFFICE_FILES = ("openai", "openai-responses", "bedrock")
# Without this list, a few accents are as likely to be read as another country's letters.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def as_text(file: Attachment) -> str | None:
    """Return a text file with its name, as a model reads it. Return None for any other file."""
    if file.media_type.startswith((*_FOR_ANY_MODEL, *_SOUND_AND_FILM, *_OFFICE)):
        return None
    from charset_normalizer import from_bytes

    reading = from_bytes(base64.b64decode(file.base64), cp_isolation=_ENCODINGS).best()
    return None if reading is None else f"{heading(file)}\n{fenced(str(reading))}"


def heading(file: Attachment) -> str:
    """Return the line that tells the model a file's name."""
    return f"File {file.name}:" if file.name else "A file:"


def refuse_what_cannot_go(files: Iterable[Attachment], model: str, is_at_an_address: bool) -> None:
    """Raise UsageError for a file that the model's API does not take. An agent names no model."""
    provider = "" if is_at_an_address else model.partition(":")[0]
    taken: tuple[str, ...] = (*_FOR_ANY_MODEL, *_SOUND_AND_FILM)
    if not model or provider in _READ_OFFICE_FILES:
        taken += _OFFICE
    for file in files:
        if not file.media_type.startswith(taken) and as_text(file) is None:
            raise UsageError(
                f"Nothing was sent, because this model cannot read {one_line(file.name, 80)}. "
                "Save it as text, CSV, PDF, PNG or JPEG."
            )
