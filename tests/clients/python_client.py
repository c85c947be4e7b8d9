"""Drives toolcell with the official Python SDK, and fails on any wrong answer.

Usage: python_client.py legacy|modern stdio PROGRAM ARG... | http URL | sse URL
"""

import asyncio
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent, TextResourceContents

PERSON = '{"name":"Ada","langs":["ada","python"],"active":true}'
MODERN = "2026-07-28"


def transport(kind: str, target: str, arguments: list[str]) -> Transport:
    if kind == "stdio":
        return stdio_client(StdioServerParameters(command=target, args=arguments))
    headers = {"Authorization": f"Bearer {os.environ['TOOLCELL_TOKEN']}"}
    if kind == "sse":
        return sse_client(target, headers=headers)
    http_client = httpx2.AsyncClient(headers=headers, timeout=60)
    return streamable_http_client(target, http_client=http_client)


async def call(client: Client, tool: str, **arguments: Any) -> tuple[bool, str]:
    result = await client.call_tool(tool, arguments)
    first = result.content[0]
    assert isinstance(first, TextContent), result
    return result.is_error, first.text


async def check_jq(client: Client) -> None:
    names = {tool.name for tool in (await client.list_tools()).tools}
    assert {"jq_filter", "jq_keys", "read_output"} <= names, names

    version = (await client.read_resource("jq://version")).contents[0]
    assert isinstance(version, TextResourceContents), version
    assert version.text.startswith("jq-1.8"), version

    answer = await call(client, "jq_filter", filter_expr=".langs", json_input=PERSON, compact=True)
    assert answer == (False, '["ada","python"]\n'), answer
    answer = await call(client, "jq_filter", filter_expr=".name", json_input=PERSON, raw=True)
    assert answer == (False, "Ada\n"), answer
    answer = await call(client, "jq_keys", json_input=PERSON)
    assert answer == (False, '["active","langs","name"]\n'), answer
    failed, text = await call(client, "jq_filter", filter_expr=".[]", json_input="5")
    assert failed and "Cannot iterate over number" in text, text


async def check_progress(client: Client) -> None:
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    async def note(progress: float, total: float | None, message: str | None) -> None:
        lines.put_nowait(message)

    await client.call_tool("count", {}, progress_callback=note)
    assert [await lines.get() for _ in range(3)] == ["1", "2", "3"]


async def main(era: str, kind: str, target: str, *arguments: str) -> None:
    mode = "legacy" if era == "legacy" else "auto"
    async with asyncio.timeout(120):
        async with Client(transport(kind, target, list(arguments)), mode=mode) as client:
            assert (client.protocol_version == MODERN) == (era == "modern"), client.protocol_version
            await check_jq(client)
            await check_progress(client)
    print("all answers were right")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
