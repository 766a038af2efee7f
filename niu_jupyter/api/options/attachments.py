"""Turns files and pictures into attachments for a prompt."""

import base64
import io
import mimetypes
import sys
from pathlib import Path
from typing import Any

import filetype

from ...core import limits
from ...core.errors import UsageError
from ...core.secrets import masked
from ...core.turn.request import Attachment
from ...runtime.paths import typed_path

_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine
_TYPES.add_type("text/markdown", ".md")
_TYPES.add_type("image/webp", ".webp")
_TYPES.add_type("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", ".xlsx")
_TYPES.add_type("application/vnd.openxmlformats-officedocument.wordprocessingml.document", ".docx")


def of_file(given: str | Path) -> Attachment:
    """Read a file. Raise UsageError if it is unreadable, too large or holds an API key."""
    path = typed_path(given)
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"Of the files, {masked(str(path))} is not a file. Name one.")
        with path.open("rb") as file:
            data = file.read(limits.ATTACHED_BYTES + 1)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or "it is no path"
        raise UsageError(
            f"Cannot attach {masked(str(path))}: {why}. Check the files' paths."
        ) from None
    if len(data) > limits.ATTACHED_BYTES:
        raise UsageError(f"{path.name} is past the limit of {limits.ATTACHED_BYTES:,} bytes.")
    if masked(as_text := data.decode("latin-1")) != as_text:
        raise UsageError(f"{path.name} holds an API key, so it is not sent. Take the key out.")
    media_type, compressed = _TYPES.guess_type(path.name.lower())
    known = None if compressed else media_type
    if not known or (known.startswith("image/") and known != "image/svg+xml"):
        # A provider refuses a JPEG that is called .png, so a picture is typed by its bytes.
        picture = filetype.image_match(data) if data else None
        known = picture.mime if picture and b"\0" in data else None
    return _attachment(path.name, known or "application/octet-stream", data)


def of_picture(name: str, value: Any) -> Attachment | None:
    """Return a figure or an image as an attachment, or None if the value is no picture."""
    roots = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    figure = getattr(value, "figure", value) if roots & {"matplotlib", "seaborn"} else None
    if figure is not None and hasattr(figure, "savefig"):
        figure.savefig(out := io.BytesIO(), format="png", bbox_inches="tight")
        return _attachment(name, "image/png", out.getvalue())
    from IPython.core.formatters import DisplayFormatter

    ipython = sys.modules["IPython"].get_ipython()
    formatter = ipython.display_formatter if ipython else DisplayFormatter()
    shows_itself = hasattr(type(value), "_ipython_display_")  # asking would draw it in the cell
    shown = {} if shows_itself else formatter.format(value, include=["image/png", "image/jpeg"])[0]
    for media_type in ("image/png", "image/jpeg"):
        if data := shown.get(media_type):
            return _attachment(
                name, media_type, base64.b64decode(data) if isinstance(data, str) else data
            )
    return None


def of_a_cell(name: str, value: Any) -> Attachment:
    """Return the picture in a row's cell, which may be its bytes, or raise UsageError."""
    kind = filetype.image_match(value) if isinstance(value, bytes) and value else None
    if picture := _attachment(name, kind.mime, value) if kind else of_picture(name, value):
        return picture
    raise UsageError(f"{name} must be a file's path or a picture, not this {type(value).__name__}.")


def _attachment(name: str, media_type: str, data: bytes) -> Attachment:
    return Attachment(name, media_type, base64.b64encode(data).decode())
