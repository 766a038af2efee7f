"""Reads the earlier turns that a client quotes when it continues a chat in a new one."""

import json
import re
from contextlib import suppress
from typing import Any

_QUOTE = re.compile(r"This chat continues an earlier one[^\n]*\n\n((?:>[^\n]*\n)+)\n[^\n]*\n\n")


def split(message: str) -> tuple[list[dict[str, Any]], str]:
    """Return the quoted turns, as `ServedTurn.restore` takes them, and the new prompt."""
    if not (match := _QUOTE.match(message)):
        return [], message
    turns: list[dict[str, Any]] = []
    for line in match[1].replace("\n>   ", "\r").split("\n"):
        label, _, text = line.removeprefix("> ").replace("\r", "\n").partition(": ")
        if label == "User":
            turns.append({"prompt": text, "content": "", "status": "completed", "steps": []})
        elif turns and label.startswith("Agent"):
            turns[-1]["content"] = text
        elif turns and label == "Tool call that ran":
            name, _, given = text.partition(" ")
            with suppress(ValueError):
                call = {"name": name, "input": json.loads(given)}
                turns[-1]["steps"].append({"status": "completed", "tool_calls": [call]})
    return turns, message[match.end() :]
