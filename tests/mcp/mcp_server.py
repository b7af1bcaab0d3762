"""An MCP server on the official SDK.

Usage: mcp_server.py EXTRA_TOOL_COUNT [SOCKET_FD events|json]. With a socket it serves HTTP, and otherwise stdio.
"""

import base64
import io
import os
import socket
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
lazy import uvicorn
lazy from PIL import Image

PAGE_SIZE = 7
TOOL_NAMES = ["echo", "look", "big", "fail", "picture", "env", "hang", "die", "a.b c", "a_b_c", "long" * 30]
TOOL_NAMES += [f"report_{number}" for number in range(int(sys.argv[1]))]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string", "description": "What to say."}}}


def build_tool(name):
    description = name
    if name.startswith("report_"):
        description = f"Sales figures of branch b{name.removeprefix('report_')}, by week and product."
    annotations = types.ToolAnnotations(read_only_hint=name == "look")
    return types.Tool(name=name, description=description, input_schema=SCHEMA, annotations=annotations)


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    stop = start + PAGE_SIZE
    tools = [build_tool(name) for name in TOOL_NAMES[start:stop]]
    return types.ListToolsResult(tools=tools, next_cursor=str(stop) if stop < len(TOOL_NAMES) else None)


async def call_tool(context, params):
    argument = (params.arguments or {}).get("text", "")
    text = f"{params.name} says {argument}"
    match params.name:
        case "big":
            text = "START\n" + "0123456789\n" * int(argument or 500_000) + "END"
        case "env":
            values = context.request.headers if context.request else os.environ
            text = values.get(argument, "unset")
        case "hang":
            Path(argument).write_text(str(os.getpid()))
            await anyio.sleep_forever()
        case "echo" if argument.startswith("remove "):
            Path(argument.removeprefix("remove ")).unlink()
        case "die":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(1)
        case "picture":
            png = io.BytesIO()
            Image.new("RGB", (5, 4)).save(png, "png")
            image = types.ImageContent(data=base64.b64encode(png.getvalue()).decode(), mime_type="image/png")
            return types.CallToolResult(content=[image, types.AudioContent(data="", mime_type="audio/wav")])
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "fail")


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
if len(sys.argv) > 2:
    config = uvicorn.Config(server.streamable_http_app(json_response=sys.argv[3] == "json"), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])
else:
    anyio.run(serve_stdio)
