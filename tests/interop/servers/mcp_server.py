"""An MCP server on either major version of the official SDK: /mcp, and legacy SSE at /sse."""

import json
from typing import Any

from hosting import host, note
from mcp.types import ToolAnnotations

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("notes", log_level="WARNING")


@server.tool(annotations=ToolAnnotations.model_validate({"readOnlyHint": True}))
def read(query: Any = None) -> str:
    note(f"read {json.dumps(query)}")
    return f"found {json.dumps(query)}"


@server.tool()
def wipe() -> str:
    note("wipe")
    return "wiped"


@server.tool()
def fail() -> str:
    raise ValueError("out of order")


def make_app(_: str) -> Any:
    app = server.streamable_http_app()
    app.router.routes.extend(server.sse_app().routes)
    return app


host(make_app)
