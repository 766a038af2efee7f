"""A real MCP server, over stdio. It notes each mail in the file that it is given."""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")


@server.tool()
def mail(to: str) -> str:
    with Path(sys.argv[1]).open("a") as sent:
        print(to, file=sent)
    return "sent"


@server.tool()
def stock() -> int:
    return 4


server.run()
