"""Lists tools and makes calls in one session, on either major version of the official SDK.

Arguments, as JSON: a URL or a command, and a list of [tool, arguments].
"""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from typing import Any

import mcp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


async def main(server: str | list[str], calls: list[tuple[str, dict[str, Any]]]) -> None:
    if isinstance(server, list):
        transport = mcp.stdio_client(
            mcp.StdioServerParameters(command=server[0], args=server[1:], env=dict(os.environ))
        )
    else:
        transport = sse_client(server) if server.endswith("/sse") else streamable_http_client(server)
    async with AsyncExitStack() as stack:
        if hasattr(mcp, "Client"):
            client = await stack.enter_async_context(mcp.Client(transport))
        else:
            read, write, *_ = await stack.enter_async_context(transport)
            client = await stack.enter_async_context(mcp.ClientSession(read, write))
            await client.initialize()
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [(await client.call_tool(*call)).model_dump(by_alias=True, mode="json") for call in calls]
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(main(*map(json.loads, sys.argv[1:])))
