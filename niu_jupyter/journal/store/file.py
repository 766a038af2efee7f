"""The journal's file: JSON Lines that are only ever appended, by any number of processes."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import portalocker

from ...core import limits
from ...core.errors import ConfigError, ServiceError
from ...core.jsons import JsonObject
from ...core.secrets import scrubbed
from .claims import Claims
from .permissions import locks_someone_out, share_like

FORMAT = 2

_START = b'{"niu":'
_AFTER_TORN = "after_torn"  # on a line, it says that the one before was left half written
_CONFLICT_MARKS = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_LAST_TOKEN = re.compile(r"[\w.+\\-]*")
_HALF_CHARACTER = re.compile(rb"\\u[dD]")
_SEAL = 256  # bytes before the read position, by which a file that was replaced gives itself away
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


class Locked(ServiceError):
    """The error for a journal whose lock another process holds."""


class JournalFile:
    """A journal's lines on disk. It reads those that are new, and appends under a lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.draft = path.with_name(f"{path.name}.draft")  # of a rewrite
        self.claims = Claims(path)
        self._position = 0
        self._line = 0
        self._seal = b""
        self._seen: tuple[int, ...] = ()

    def damaged(self, line: int, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}, line {line}: {problem} Nothing was changed.")

    def unreadable(self, error: OSError) -> ConfigError:
        return ConfigError(f"The journal {self.path} cannot be read: {error.strerror}.")

    def rewind(self) -> None:
        """Forget what was read, so that the next read starts at the first line."""
        self._position = 0
        self._line = 0
        self._seal = b""
        self._seen = ()

    def look(self) -> tuple[bool, bool]:
        """Return whether there may be new lines, and whether the file was replaced, as by git.

        A file that was replaced is rewound.
        """
        try:
            about = self.path.stat()
            seen: tuple[int, ...] = (about.st_ino, about.st_size, about.st_mtime_ns)
            if seen == self._seen:
                return False, False
            if about.st_size > limits.JOURNAL_BYTES:
                raise ConfigError(f"{self.path} {_past_the_limit()}")
            with self.path.open("rb") as file:
                file.seek(self._position - len(self._seal))
                replaced = file.read(len(self._seal)) != self._seal
            if self._seen:  # appending keeps the inode, and makes the file longer
                replaced |= about.st_ino != self._seen[0] or about.st_size <= self._seen[1]
        except FileNotFoundError:
            seen = ()
            replaced = bool(self._seen)
        except OSError as error:
            raise self.unreadable(error) from None
        if replaced:
            self.rewind()
        self._seen = seen
        return bool(seen), replaced

    def new_lines(self) -> Iterator[tuple[int, JsonObject, bytes]]:
        """Yield the line number, the record and the text of each line that has not been read.

        A torn line, which a killed writer left half written, is skipped if it is the last or the
        next record confirms it. Any other bad line raises ConfigError.
        """
        with self.path.open("rb") as file:
            file.seek(self._position)
            torn = 0
            for number, line in enumerate(_lines(file), self._line + 1):
                if len(line) > limits.JOURNAL_LINE_BYTES:
                    most = f"{limits.JOURNAL_LINE_BYTES:,} bytes"
                    raise self.damaged(number, f"It is past the limit of {most}. Remove it.")
                if not (text := line.removeprefix(BOM_UTF8).strip()):
                    continue
                if (record := self._parse(text, number)) is None:
                    torn = torn or number
                    continue
                if torn and not record.get(_AFTER_TORN):
                    raise self.damaged(torn, "It is cut short. Restore it, or remove it.")
                yield number, record, text
                if line.endswith(b"\n"):  # or else it is read again, once it is whole
                    self._position = file.tell()
                    self._line = number
                torn = 0
            file.seek(max(0, self._position - _SEAL))
            self._seal = file.read(min(_SEAL, self._position))

    def all_lines(self) -> Iterator[bytes]:
        """Yield each line that is not blank, including those that `new_lines` skips."""
        with self.path.open("rb") as file:
            yield from filter(None, (line.removeprefix(BOM_UTF8).strip() for line in file))

    @contextmanager
    def locked(self) -> Iterator[Callable[[JsonObject], None]]:
        """Take the file's lock without waiting, and yield a function that appends one record.

        Raises Locked if another process has the lock, and ServiceError if a line cannot be written.
        """
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self.path.open("a+b", buffering=0))
                # A lock on Windows shuts readers out too, so there it is on a file of its own.
                beside = self.path.with_name(f"{self.path.name}.lock")
                lock = stack.enter_context(beside.open("ab")) if os.name == "nt" else file
                portalocker.lock(lock, portalocker.LOCK_EX | portalocker.LOCK_NB)
                stack.callback(portalocker.unlock, lock)
                if not self.path.exists() or not os.path.samestat(
                    os.fstat(file.fileno()), self.path.stat()
                ):
                    raise portalocker.AlreadyLocked  # it was replaced just now, so try again
                yield lambda record: self._write(file, scrubbed(record))
        except portalocker.AlreadyLocked:
            said = f"The journal {self.path} is locked by another process."
            raise Locked(
                "journal_unwritable", said, "End that process, or wait for it."
            ).before_any_effect() from None
        except (OSError, portalocker.LockException) as error:
            cause = getattr(error, "strerror", None) or "it cannot be locked"
            raise self._unwritable(f"cannot be written: {cause}.") from None

    def replace(self, lines: Iterable[bytes]) -> None:
        """Replace the whole file with these lines, atomically. The caller holds the lock."""
        draft = self.draft
        try:
            draft.unlink(missing_ok=True)
            draft.touch(0o600)
            with draft.open("wb") as file:
                file.writelines(line + b"\n" for line in lines)
                file.flush()
                os.fsync(file.fileno())
            share_like(self.path, draft)
            if locks_someone_out(self.path, draft):
                raise ConfigError(
                    f"If you rewrote {self.path}, its owner or its group would lose access to it. "
                    "Nothing was changed. Have a member of its group who owns it do this."
                )
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def sync(self) -> None:
        """Block until all that was appended is on the disk."""
        try:
            with self.path.open("ab") as file:
                os.fsync(file.fileno())
        except OSError as error:
            raise self._unwritable(f"cannot be written: {error.strerror}.") from None

    def _write(self, file: BinaryIO, record: JsonObject) -> None:
        size = file.seek(0, os.SEEK_END)
        last_line = _last_line(file)
        if last_line.strip() and not _is_json(last_line):
            record = {**record, _AFTER_TORN: True}
        text = json.dumps({"niu": FORMAT, **record}, ensure_ascii=False, separators=(",", ":"))
        line = text.encode() + b"\n"
        if len(line) > limits.JOURNAL_LINE_BYTES:
            raise self._unwritable(f"takes no line past {limits.JOURNAL_LINE_BYTES:,} bytes.")
        if size + len(line) > limits.JOURNAL_BYTES:
            raise self._unwritable(_past_the_limit())
        if last_line and not last_line.endswith(b"\n"):
            line = b"\n" + line
        while line:
            line = line[file.write(line) :]

    def _unwritable(self, problem: str) -> ServiceError:
        advice = "Make room, or name a journal in a folder that you can write to."
        error = ServiceError("journal_unwritable", f"The journal {self.path} {problem}", advice)
        return error.before_any_effect()

    def _parse(self, text: bytes, number: int) -> JsonObject | None:
        """Return a line's record, or None if it may be the start of a line that was torn."""
        try:
            record = _DECODER.decode(text.decode())
            if _HALF_CHARACTER.search(text):
                record = scrubbed(record)
        except (ValueError, RecursionError) as error:
            is_start = text.startswith(_START) or _START.startswith(text)
            if is_start and _is_at_the_end(error):
                return None
            if text.startswith(_CONFLICT_MARKS):
                problem = "It is a conflict marker. Remove the markers, and keep both sides."
            else:
                problem = "It is not one JSON record in UTF-8. Restore it, or name another file."
            raise self.damaged(number, problem) from None
        version = record.get("niu") if isinstance(record, dict) else None
        if type(version) is not int:
            raise self.damaged(number, "It is not a journal's line. Name another file.")
        if not 1 <= version <= FORMAT:
            problem = f"It has format {version}, and this release reads up to {FORMAT}."
            raise self.damaged(number, f"{problem} Upgrade niu_jupyter.")
        return dict(record)


def _past_the_limit() -> str:
    return f"is past the limit of {limits.JOURNAL_BYTES:,} bytes. Start another journal."


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(limits.JOURNAL_LINE_BYTES + 1):
        yield line
        if not line.endswith(b"\n"):
            return  # its rest may be arriving now, and is no line of its own


def _is_at_the_end(error: Exception) -> bool:
    """Return whether decoding failed only because the line stops early."""
    if isinstance(error, UnicodeDecodeError):
        return error.reason == "unexpected end of data"
    if not isinstance(error, json.JSONDecodeError) or error.msg == "Extra data":
        return False
    in_string = error.msg.startswith("Unterminated string")
    return in_string or bool(_LAST_TOKEN.fullmatch(error.doc, error.pos))


def _last_line(file: BinaryIO) -> bytes:
    """Return the file's last line that is not blank, with any white space after it."""
    size = file.seek(0, os.SEEK_END)
    reach = 4096
    while True:
        file.seek(max(0, size - reach))
        tail = file.read()
        start = tail.rstrip().rfind(b"\n") + 1
        if start or reach >= size:
            return tail[start:]
        reach *= 8


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
