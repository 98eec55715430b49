"""server.py TRANSPORT [PORT]: a server of the Python SDK, which speaks both eras."""

import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("python")


class Who(BaseModel):
    name: str


def ask_who() -> Elicit[Who]:
    return Elicit("Who?", Who)


@server.tool()
async def echo(message: str, context: Context) -> str:
    await context.report_progress(1)
    return f"Echo: {message}"


@server.tool()
def version(context: Context) -> str:
    return str(context.protocol_version)


@server.tool()
def greet(who: Annotated[Who, Resolve(ask_who)]) -> str:
    return f"Hello, {who.name}"


match sys.argv[1:]:
    case ["sse", port]:
        server.run("sse", port=int(port))
    case ["streamable", port]:
        server.run("streamable-http", port=int(port))
    case _:
        server.run("stdio")
