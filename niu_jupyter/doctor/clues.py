"""Infers corrections to a profile from a server's replies to a known prompt.

A correction is offered only if exactly one place in the reply fits. The settings that send
decisions are never corrected.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from ..config.wire import Wire

T = TypeVar("T")
Corrections = dict[str, str]  # each setting, with its value

_AN_ID = re.compile(r"(?i:(^|[._])(uu)?id)$|[a-z]Id$")
_A_CHATS_ID = re.compile(r"(?i)(chat|conversation|thread|session)[._]?(uu)?id$")
_A_BARE_ID = re.compile(r"(?i)((data|result)\.)?(uu)?id")
_USER_WORDS = ("user", "human", "customer")
_STATUS_WORDS = ("completed", "complete", "finished", "done", "success", "succeeded")
_LINE_TYPES = {"delta", "done"}


def documents(body: str) -> list[Any]:
    """Parse a reply as one JSON document, or else as one per line, skipping invalid lines."""
    with suppress(ValueError, RecursionError):
        return [json.loads(body)]
    found = []
    for line in body.split("\n"):
        with suppress(ValueError, RecursionError):
            found.append(json.loads(line))
    return found


def event_names(body: str) -> list[str]:
    """Return the plain names of the events in a stream, each once."""
    return list(dict.fromkeys(re.findall(r"(?m)^event: ?([\w.:-]{1,60})\r?$", body)))


def of_new_chat(reply: Any, wire: Wire) -> Corrections:
    """Infer where the chat's id is, from the reply to creating a chat."""
    return _changed(wire, new_chat_id=_chat_id(wire.unwrapped(reply)))


def of_lines(lines: list[Any], wire: Wire, prompt: str) -> Corrections:
    """Infer corrections from a stream of JSON lines, each of which names its type."""
    words: dict[str, set[str]] = {}
    for path, value in (place for line in lines for place in _places(line)):
        if isinstance(value, str):
            words.setdefault(path, set()).add(value)
    if not (kind := _only([path for path, said in words.items() if said >= _LINE_TYPES])):
        return {}
    first = {str(_at(line, kind)): line for line in reversed(lines)}
    texts = _paths(first["delta"], lambda value: isinstance(value, str))
    delta = _only([path for path in texts if path != kind and not _AN_ID.search(path)])
    chat_id = _chat_id(first.get("chat"))
    if isinstance(wire.get(first["delta"], "delta"), str):
        delta = None
    if wire.get(first.get("chat"), "chat_id"):
        chat_id = None
    found = _changed(wire, type=kind, delta=delta, chat_id=chat_id)
    return found | of_rows(first["done"], wire, prompt, None, "")


def of_rows(reply: Any, wire: Wire, prompt: str, message_id: object, key: str) -> Corrections:
    """Infer corrections from a reply that lists the prompt and its answer, as a history does."""

    def holds_prompt(row: Any) -> bool:
        return bool(_paths(row, lambda value: value == prompt))

    def is_the_list(value: Any) -> bool:
        return isinstance(value, list) and len(value) > 1 and any(map(holds_prompt, value))

    rows = wire.unwrapped(reply)
    where = None
    if not isinstance(rows, list):
        where = _only(_paths(rows, is_the_list))
        rows = _at(rows, where) if where else []
    if not is_the_list(rows):
        return {}
    asked = next(filter(holds_prompt, rows))
    others = [row for row in rows if not holds_prompt(row)]
    named = [row for row in others if _paths(row, lambda value: str(value) == str(message_id))]
    answer = _only(named if message_id is not None and named else others)
    role = _only(_paths(asked, lambda value: str(value).lower() in _USER_WORDS))
    ids = _paths(answer, lambda value: message_id is not None and str(value) == str(message_id))
    found = _changed(
        wire,
        messages=where,
        content=_choice(wire, "content", _paths(asked, lambda value: value == prompt)),
        role=role,
        id=_choice(wire, "id", [path for path in ids if _AN_ID.search(path)]),
        usage=_choice(wire, "usage", _paths(answer, lambda value: _has(value, "total_tokens"))),
        status=_choice(wire, "status", _paths(answer, lambda value: value in _STATUS_WORDS)),
        metadata=_choice(wire, "metadata", _holders_of(key, [asked, answer], wire)),
    )
    if role and (word := str(_at(asked, role)).lower()) != str(wire.values["user"]).lower():
        found["values.user"] = word
    if answer is not None and message_id is not None:
        order = "newest_first" if rows.index(answer) < rows.index(asked) else "oldest_first"
        if order != wire.values["history_order"]:
            found["values.history_order"] = order
    return found


def _chat_id(reply: Any) -> str | None:
    paths = _paths(reply, lambda value: type(value) in (int, str))
    return _only([*filter(_A_CHATS_ID.search, paths)] or [*filter(_A_BARE_ID.fullmatch, paths)])


def _holders_of(key: str, rows: list[Any], wire: Wire) -> list[str]:
    def holds(value: Any) -> bool:
        return bool(key) and isinstance(value, dict) and value.get(wire.key_fields[0]) == key

    return list(dict.fromkeys(path for row in rows for path in _paths(row, holds)))


def _changed(wire: Wire, **paths: str | None) -> Corrections:
    return {
        f"read.{name}": path
        for name, path in paths.items()
        if path and wire.read.get(name, path) != path
    }


def _choice(wire: Wire, name: str, paths: list[str]) -> str | None:
    return None if wire.read.get(name) in paths else _only(paths)


def _only(options: list[T]) -> T | None:
    return options[0] if len(options) == 1 else None


def _has(value: Any, name: str) -> bool:
    return isinstance(value, dict) and name in value


def _paths(value: Any, is_wanted: Callable[[Any], bool]) -> list[str]:
    return [path for path, found in _places(value) if is_wanted(found)]


def _places(value: Any, above: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (dotted path, value) for the fields of nested objects.

    Only plain names are followed, so that a line pasted into a profile holds nothing but a path.
    """
    for name, inner in value.items() if isinstance(value, dict) and above.count(".") < 6 else ():
        if re.fullmatch(r"[\w@$-]{1,60}", name, re.ASCII):
            yield above + name, inner
            yield from _places(inner, f"{above}{name}.")


def _at(value: Any, path: str) -> Any:
    return dict(_places(value)).get(path)
