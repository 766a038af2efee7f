"""A real MCP server, over stdio. It notes each mail in the file that it is given."""

import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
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


@server.tool()
async def book(context: Context) -> str:
    answer = await context.elicit("Where to?", Trip)
    return f"booked {answer.data.city}"


time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)  # as a server that installs itself first
server.run()
