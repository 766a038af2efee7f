"""Reads the user's own documents: nothing outside the folder, and nothing hidden."""

import json
import logging
import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from .failure import SettingError

SUFFIXES = (".md", ".markdown", ".txt", ".ipynb")
MOST_ENTRIES = 100_000
MOST_BYTES = 100_000_000
SKIPS_NAMED = 5

_log = logging.getLogger("niu_jupyter")


def documents(folder: Path) -> list[tuple[str, str]]:
    """Each file's path inside the folder, and its text."""
    if not folder.is_dir():
        raise SettingError(
            f"The library {folder} is not a folder. Check NIU_SANDBOX_LIBRARY, or sandbox_library."
        )
    skipped: list[str] = []
    entries = list(islice(_entries(folder, skipped), MOST_ENTRIES + 1))
    files = [
        (p, s.st_size)
        for p, s in entries
        if stat.S_ISREG(s.st_mode) and p.suffix.lower() in SUFFIXES
    ]
    if len(entries) > MOST_ENTRIES or sum(size for _, size in files) > MOST_BYTES:
        raise SettingError(
            f"The library {folder} is past the limit of {MOST_ENTRIES:,} files or "
            f"{MOST_BYTES:,} bytes of documents. Name a smaller folder."
        )
    found = []
    for path, _ in sorted(files):
        name = _storable(path.relative_to(folder).as_posix())
        try:
            found.append((name, _storable(_text(path))))
        except OSError as error:
            skipped.append(f"{name!r}: {error.strerror}")
        except UnicodeError:
            skipped.append(f"{name!r}: not UTF-8; save it again with that encoding")
        except (ValueError, LookupError, TypeError, RecursionError):
            skipped.append(f"{name!r}: not a notebook that Jupyter could open")
    if skipped:
        more = f", and {len(skipped) - SKIPS_NAMED} more" * (len(skipped) > SKIPS_NAMED)
        _log.warning("Left out of the library: %s%s.", ", ".join(skipped[:SKIPS_NAMED]), more)
    if not found:
        raise SettingError(f"The library {folder} has no {', '.join(SUFFIXES)} file to read.")
    return found


def _entries(top: Path, skipped: list[str]) -> Iterator[tuple[Path, os.stat_result]]:
    """Links are never followed, since one could lead outside or to a hidden file."""
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            for path in folder.iterdir():
                if not path.name.startswith(".") and not _flagged_hidden(about := path.lstat()):
                    folders += [path] * stat.S_ISDIR(about.st_mode)
                    yield path, about
        except OSError as error:
            skipped.append(f"{folder.name!r}: {error.strerror}")


def _flagged_hidden(about: os.stat_result) -> bool:
    """As macOS and Windows hide files. Windows' junctions are links too."""
    windows = stat.FILE_ATTRIBUTE_HIDDEN | stat.FILE_ATTRIBUTE_REPARSE_POINT
    flags = getattr(about, "st_flags", 0) & stat.UF_HIDDEN
    return bool(flags or getattr(about, "st_file_attributes", 0) & windows)


def _text(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise UnicodeError  # UTF-16 with no byte order mark
    if path.suffix.lower() != ".ipynb":
        return text
    # Outputs are left out: they may hold data, or the agent's own earlier answers.
    return "\n\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])


def _storable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
