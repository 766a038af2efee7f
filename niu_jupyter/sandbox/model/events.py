"""Parses a model's server-sent events. httpx-sse would delay events whose lines end in CR."""

import re
from collections.abc import AsyncGenerator, AsyncIterator


async def events(chunks: AsyncIterator[str]) -> AsyncGenerator[tuple[str, str], None]:
    """Yield each event's name and data as soon as its closing blank line arrives."""
    name = ""
    after_cr = False
    data: list[str] = []
    unfinished: list[str] = []
    async for chunk in chunks:
        *ends, rest = re.split(r"\r\n?|\n", chunk.removeprefix("\n") if after_cr else chunk)
        after_cr = chunk.endswith("\r")
        for end in ends:
            line = "".join([*unfinished, end])
            unfinished = []
            field, _, value = line.partition(":")
            if not line:
                yield name or "message", "\n".join(data)
                name = ""
                data = []
            elif field == "data":
                data.append(value.removeprefix(" "))
            elif field == "event":
                name = value.strip()
            elif field == "error":  # older llama.cpp, which goes on to send [DONE]
                raise ValueError(f"its stream ended before the answer did: {value.strip()}")
        unfinished.append(rest)
