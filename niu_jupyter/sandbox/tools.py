"""The tools that an agent can call."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from .failure import SettingError, TurnFailure
from .library.index import Hit, Library

Sources = dict[int, dict[str, Any]]  # by file id


class ToolError(Exception):
    """A tool call that cannot be carried out. The agent gets the message, and the turn goes on."""


@dataclass(frozen=True)
class Signature:
    """What a model is told about a tool: its name, its purpose and its parameters."""

    name: str
    description: str
    parameters: dict[str, str]  # each is required text, with its description

    def check(self, given: Any) -> None:
        """Raise ToolError unless the arguments are exactly the parameters, each as text."""
        fits = isinstance(given, dict) and given.keys() == self.parameters.keys()
        if not fits or not all(isinstance(value, str) for value in given.values()):
            names = ", ".join(self.parameters)
            raise ToolError(f"{self.name} takes a JSON object with exactly these strings: {names}.")


@dataclass(frozen=True)
class ShopTool(Signature):
    """A tool that the sandbox can run.

    `label` is the text of its step. A tool with `has_effect` needs the user's approval.
    """

    server: str
    label: str
    function: Callable[..., Awaitable[Any]]
    has_effect: bool = False

    async def run(self, given: Any, sources: Sources) -> Any:
        """Check the arguments and return the tool's result. A search also adds to `sources`."""
        self.check(given)
        return await self.function(sources, **given)


class ShopTools:
    """The made-up shop's tools: search the documents, look up an order and send a mail.

    The order tool is left out if the library has no orders. Mails only reach `outbox`.
    """

    def __init__(self, library: Library) -> None:
        self.library = library
        self.outbox: list[dict[str, Any]] = []
        tools = [
            ShopTool(
                "search_documents",
                "Search the user's documents by keywords, and get the best passages.",
                {"query": "A few keywords."},
                "sandbox",
                "Searching the library",
                self._search,
            ),
            ShopTool(
                "lookup_order",
                "Get the orders that have this number or this status.",
                {"order": "A number such as 8842, or a status such as delayed."},
                "sandbox",
                "Looking up the order",
                self._orders,
            ),
            ShopTool(
                "gmail_send",
                "Send a mail. It goes to a local outbox and reaches nobody.",
                {"to": "One address.", "subject": "The subject.", "body": "The text."},
                "gmail",
                "Sending a mail",
                self._send,
                has_effect=True,
            ),
        ]
        self.by_name = {t.name: t for t in tools if library.orders or t.name != "lookup_order"}

    async def _search(self, sources: Sources, query: str) -> list[dict[str, Any]]:
        try:
            hits = await asyncio.to_thread(self.library.search, query)
        except SettingError as error:  # the folder has gone, or grown past the limit
            raise TurnFailure("upstream_error", str(error)) from None
        for hit in hits:
            if hit.score > sources.get(hit.file_id, {}).get("score", -1):
                source = {"file_id": hit.file_id, "title": hit.file, "score": hit.score}
                sources[hit.file_id] = {"workspace_id": 1, **source}
        return list(map(_found, hits))

    async def _orders(self, _: Sources, order: str) -> list[dict[str, str]]:
        wanted = order.strip().lower()
        found = [each for each in self.library.orders if wanted in (each["id"], each["status"])]
        if not found:
            raise ToolError(f"There is no order {order}.")
        return found

    async def _send(self, _: Sources, to: str, subject: str, body: str) -> dict[str, str]:
        if not re.fullmatch(r"[^@\s]+@[^@\s]+", to):
            raise ToolError("to must be one mail address.")
        self.outbox.append({"to": to, "subject": subject, "body": body})
        return {"sent_to": to}


def _found(hit: Hit) -> dict[str, str]:
    under = {"under": hit.under} if hit.under else {}
    return {"file": hit.file, **under, "heading": hit.heading, "text": hit.text}
