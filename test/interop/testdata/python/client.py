"""client.py MODE URL TOKEN: uses the gateway with the Python SDK, and prints what happened. MODE is auto or legacy."""

import asyncio
import sys

import httpx2
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


async def accept(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"username": "ann"})


async def call(client: Client, name: str, **arguments: str) -> str:
    try:
        result = await client.call_tool(name, arguments)
    except MCPError as error:
        return str(error.code)
    if result.meta and "mcp-gateway/error" in result.meta:
        return str(result.meta["mcp-gateway/error"]["code"])
    assert isinstance(result.content[0], types.TextContent)
    return result.content[0].text


async def main(mode: str, url: str, token: str) -> None:
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        transport = sse_client(url, headers) if url.endswith("/sse") else streamable_http_client(url, http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=accept) as client:
            print("modern" if client.protocol_version == "2026-07-28" else "legacy")
            print(*sorted(tool.name for tool in (await client.list_tools()).tools))
            for name in ("test_image_content", "test_simple_text", "test_simple_text"):
                print(await call(client, f"go__{name}"))
            print(await call(client, "go__test_elicitation", message="Who?"))


asyncio.run(main(*sys.argv[1:]))
