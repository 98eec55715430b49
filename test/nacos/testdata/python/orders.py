"""An MCP server that joins Nacos through nacos-mcp-wrapper-python: orders.py NAME VERSION PORT sse|streamable-http

Nacos is set in the environment: NACOS_MCP_SERVER_ followed by SERVER_ADDR, NAMESPACE, USERNAME, PASSWORD and SERVICE_IP.
"""
import sys

from nacos_mcp_wrapper.server.nacos_mcp import NacosMCP

name, version, port, transport = sys.argv[1:]
server = NacosMCP(name, version=version, port=int(port))


@server.tool()
def find_order(order_id: str, with_items: bool = False) -> dict[str, str]:
    """Find one order"""
    return {"id": order_id, "version": version}


@server.tool()
def cancel_order(order_id: str) -> str:
    """Cancel one order"""
    return f"cancelled {order_id}"


server.run(transport=transport)
