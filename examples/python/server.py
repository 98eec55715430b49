"""An MCP server in Python that joins Nacos through nacos-mcp-wrapper-python."""
import os

from nacos_mcp_wrapper.server.nacos_mcp import NacosMCP
from nacos_mcp_wrapper.server.nacos_settings import NacosSettings

nacos = NacosSettings(
    SERVER_ADDR=os.getenv("NACOS_ADDRESS", "127.0.0.1:8848"),
    USERNAME=os.getenv("NACOS_USERNAME"),
    PASSWORD=os.getenv("NACOS_PASSWORD"),
    SERVICE_IP="127.0.0.1",  # in production, an address that the gateway can reach, and the same as host below
)
server = NacosMCP("calculator", nacos_settings=nacos, version="1.0.0", host="127.0.0.1", port=8001)


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers"""
    return a + b


server.run(transport="streamable-http")
