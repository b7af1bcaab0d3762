"""A tool of an MCP server, as a `Tool`."""

import re
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, override

import msgspec
from msgspec import Struct

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.requests import McpRequest
from deepctx.session.entries import ToolCall, ToolSpec
from deepctx.session.history import decode_arguments
from deepctx.tools.base import PreparedCall, Tool, ToolContext, ToolOutcome
from deepctx.tools.placeholders import reject_placeholders
from deepctx.util.text import truncate_line

MAX_NAME_CHARS = 64  # the lowest limit among providers

type JsonObject = dict[str, Any]


class ToolDefinition(Struct, frozen=True):
    """A tool as its server lists it."""

    name: str
    description: str
    schema: JsonObject
    is_read_only: bool


class McpTool(Tool[JsonObject]):
    """Passes the arguments to the server unchanged. The server validates them."""

    def __init__(
        self,
        server_name: str,
        definition: ToolDefinition,
        call_server: Callable[[str, JsonObject], Awaitable[ToolOutcome]],
    ) -> None:
        """`call_server` takes the server's own name for the tool, and the arguments."""
        self.name = build_tool_name(server_name, definition.name)
        self.description = definition.description
        self.is_read_only = definition.is_read_only
        self.server_name = server_name
        self.remote_name = definition.name
        self._schema = definition.schema
        self._call_server = call_server

    @override
    def build_spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._schema, self.server_name)

    @override
    def parse_arguments(self, call: ToolCall) -> JsonObject:
        return decode_arguments(call)

    @override
    async def prepare(self, arguments: JsonObject, context: ToolContext) -> PreparedCall:
        formatted_arguments = msgspec.json.format(msgspec.json.encode(arguments)).decode()
        if not self.is_read_only:
            reject_placeholders(context.settings, formatted_arguments)
        title = f"Call {truncate_line(self.remote_name, 80)} on the MCP server {self.server_name}?"
        request = McpRequest(self.server_name, self.remote_name, self.is_read_only)
        check = PermissionCheck(request, ApprovalRequest(title, formatted_arguments))
        return PreparedCall(partial(self._call_server, self.remote_name, arguments), (check,))


def build_tool_name(server_name: str, remote_name: str) -> str:
    """Return `mcp__SERVER__TOOL` in a form that every provider accepts.

    A name that has to be altered ends in a checksum, so that it is unique and does not depend on the other tools.
    """
    name = f"mcp__{server_name}__{remote_name}"
    valid_name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if valid_name == name and len(name) <= MAX_NAME_CHARS and "__" not in server_name:
        return name
    checksum = zlib.crc32(f"{server_name}\0{remote_name}".encode(errors="replace"))
    suffix = f"_{checksum & 0xFFFFFF:06x}"
    return valid_name[: MAX_NAME_CHARS - len(suffix)] + suffix
