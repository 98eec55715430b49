"""An SSE server that joins Nacos in the legacy layout, through nacos-mcp-wrapper-python 0.3: weather.py NAME PORT"""
import sys

from nacos_mcp_wrapper.server.nacos_mcp import NacosMCP

name, port = sys.argv[1:]
server = NacosMCP(name, host="127.0.0.1", port=int(port))


@server.tool()
def forecast(city: str) -> str:
    """Tell tomorrow's weather"""
    return f"sun in {city}"


server.run(transport="sse")
