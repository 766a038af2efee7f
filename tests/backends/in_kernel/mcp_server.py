"""A real MCP server, over stdio. It notes each mail in the file that it is given."""

import sys
import time
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("shop")


@server.tool()
def mail(to: str) -> str:
    with Path(sys.argv[1]).open("a") as sent:
        print(to, file=sent)
    return "sent"


@server.tool()
def stock() -> int:
    return 4


class Trip(BaseModel):
    city: str


def where_to() -> Elicit[Trip]:
    return Elicit("Where to?", Trip)


@server.tool()
def book(trip: Annotated[Trip, Resolve(where_to)]) -> str:
    return f"booked {trip.city}"


time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)  # as a server that installs itself first
server.run()
