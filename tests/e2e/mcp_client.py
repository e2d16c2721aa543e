"""Drives a server with the official MCP client: one JSON call a line in, one JSON result a line out.

Usage: mcp_client.py MODE URL, or mcp_client.py MODE PROGRAM for stdio.
"""

import asyncio
import json
import os
import sys

import mcp


async def main(mode: str, target: str) -> None:
    program = mcp.StdioServerParameters(command=target, args=["stdio"], env=dict(os.environ))
    async with mcp.Client(target if target.startswith("http") else program, mode=mode) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, arguments = json.loads(line)
            result = await (client.list_tools() if name == "tools/list" else client.call_tool(name, arguments))
            print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


asyncio.run(main(sys.argv[1], sys.argv[2]))
