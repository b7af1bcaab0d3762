"""Lookup of tools by name."""

from collections.abc import Iterable
from typing import Any, Protocol

from deepctx.session.entries import ToolCall, ToolSpec
from deepctx.tools.aliases import resolve_tool_alias
from deepctx.tools.base import Tool


class ToolSource(Protocol):
    """A set of tools that changes at run time, such as the tools of the MCP servers."""

    def find_tool(self, name: str) -> Tool[Any] | None:
        """Return the tool called `name`, whether or not its spec is offered."""

    def list_specs(self) -> tuple[ToolSpec, ...]:
        """Return the specs to offer, in a stable order."""


class ToolRegistry:
    """The tools of one agent: a fixed list, followed by the tools of each source."""

    def __init__(self, tools: Iterable[Tool[Any]]) -> None:
        """Register `tools`, whose order is the order of their specs in a request."""
        self._tools = {tool.name: tool for tool in tools}
        self._sources: list[ToolSource] = []

    def add_source(self, source: ToolSource) -> None:
        """Register the tools of `source`. They cannot shadow a tool that is already registered."""
        self._sources.append(source)

    def find_tool(self, name: str) -> Tool[Any] | None:
        """Return the tool called `name` here or by another agent, or None if it is unknown."""
        if name in self._tools:
            return self._tools[name]
        for source in self._sources:
            tool = source.find_tool(name)
            if tool is not None:
                return tool
        return self._tools.get(resolve_tool_alias(name))

    def list_specs(self) -> tuple[ToolSpec, ...]:
        """Return the specs to offer. They are part of the cached prompt prefix, so their order is stable."""
        specs = [tool.build_spec() for tool in self._tools.values() if tool.is_offered]
        for source in self._sources:
            specs.extend(source.list_specs())
        return tuple(specs)

    def is_read_only(self, call: ToolCall) -> bool:
        """Return whether `call` may run concurrently with other read-only calls. An unknown tool changes nothing."""
        tool = self.find_tool(call.name)
        return tool is None or tool.is_read_only
