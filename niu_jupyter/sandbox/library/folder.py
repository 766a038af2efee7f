"""Reads the user's own documents: nothing outside the folder, and nothing hidden."""

import json
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ...runtime.paths import typed_path
from ..failure import SettingError

SUFFIXES = (".md", ".markdown", ".txt", ".ipynb")
_OTHER_DOCUMENTS = {
    ".csv",
    ".doc",
    ".docx",
    ".htm",
    ".html",
    ".odt",
    ".pdf",
    ".pptx",
    ".rst",
    ".rtf",
    ".tsv",
    ".xls",
    ".xlsx",
}
MOST_ENTRIES = 100_000
MOST_BYTES = 100_000_000
SKIPS_NAMED = 5

_log = logging.getLogger("niu_jupyter")


class Folder:
    """A folder of the user's documents, which can tell what has changed since it was last read."""

    def __init__(self, path: str | Path) -> None:
        # Absolute, since the kernel may change directory. os.path's functions here never raise.
        self.path = typed_path(path).absolute()
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._unlisted: list[str] = []

    def changes(self) -> list[tuple[str, str | None]]:
        """Return the path and text of each file changed since the last call.

        The text is None if the file is gone or no longer readable.
        """
        unlisted: list[str] = []
        stamps = self._scan(unlisted)
        skipped = [problem for problem in unlisted if problem not in self._unlisted]
        changes: list[tuple[str, str | None]] = []
        changes += [(self._name(path), None) for path in self._stamps if path not in stamps]
        for path in sorted(path for path in stamps if stamps[path] != self._stamps.get(path)):
            text = self._read(path, skipped)
            if text is not None or path in self._stamps:
                changes.append((self._name(path), text))
        self._stamps = stamps
        self._unlisted = unlisted
        if skipped:
            if len(skipped) > SKIPS_NAMED:
                skipped[SKIPS_NAMED:] = [f"and {len(skipped) - SKIPS_NAMED} more"]
            _log.warning("Left out of the library: %s.", ", ".join(skipped))
        return changes

    def _scan(self, unlisted: list[str]) -> dict[Path, tuple[int, ...]]:
        if not os.path.isdir(self.path):  # noqa: PTH112
            raise SettingError(
                f"The library {self.path} is not a folder. "
                "Check NIU_SANDBOX_LIBRARY, or sandbox_library."
            )
        entries = list(islice(_entries(self.path, unlisted), MOST_ENTRIES + 1))
        files = {
            path: about
            for path, about in entries
            if stat.S_ISREG(about.st_mode) and path.suffix.lower() in SUFFIXES
        }
        others = Counter(path.suffix.lower() for path, _ in entries)
        for suffix in sorted(others.keys() & _OTHER_DOCUMENTS):
            unlisted.append(f"{others[suffix]:,} of the kind {suffix}: save them as .md or .txt")
        if len(entries) > MOST_ENTRIES or sum(s.st_size for s in files.values()) > MOST_BYTES:
            raise SettingError(
                f"The library {self.path} is past the limit of {MOST_ENTRIES:,} files or "
                f"{MOST_BYTES:,} bytes of documents. Name a smaller folder."
            )
        return {p: (s.st_mtime_ns, s.st_ctime_ns, s.st_size, s.st_ino) for p, s in files.items()}

    def _name(self, path: Path) -> str:
        return _storable(path.relative_to(self.path).as_posix())

    def _read(self, path: Path, skipped: list[str]) -> str | None:
        try:
            return _storable(_text(path))
        except OSError as error:
            problem = error.strerror
        except UnicodeError:
            problem = "not UTF-8; save it again with that encoding"
        except (ValueError, LookupError, TypeError, RecursionError):
            problem = "not a notebook that Jupyter could open"
        skipped.append(f"{self._name(path)!r}: {problem}")
        return None


def _entries(top: Path, skipped: list[str]) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield each visible entry under `top`. Links are not followed: they could lead anywhere."""
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            for path in folder.iterdir():
                try:
                    about = path.lstat()
                except FileNotFoundError:  # an editor's scratch file, gone since the listing
                    continue
                if not path.name.startswith(".") and not _flagged_hidden(about):
                    if stat.S_ISDIR(about.st_mode):
                        folders.append(path)
                    yield path, about
        except OSError as error:
            skipped.append(f"{folder.name!r}: {error.strerror}")


def _flagged_hidden(about: os.stat_result) -> bool:
    """Return whether macOS or Windows flags the file as hidden, or it is a Windows junction."""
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
    return "\n\n".join(map(_cell, json.loads(text)["cells"]))


def _cell(cell: dict[str, Any]) -> str:
    """Return a cell as Markdown. Code is fenced, so that a comment is not read as a heading."""
    source = "".join(cell["source"])
    if cell.get("cell_type") != "code" or not source.strip():
        return source
    fence = "`" + max(re.findall("`{2,}", source), default="``")
    return f"{fence}\n{source}\n{fence}"


def _storable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
