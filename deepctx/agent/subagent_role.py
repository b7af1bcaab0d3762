"""What distinguishes a sub-agent from the main agent: its prompt, its tools and the name on its approvals."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deepctx.mcp.manager import McpManager
from deepctx.permissions.approval import ApprovalHandler, ApprovalRequest, ApprovalResponse
from deepctx.resources.agent_definitions import AgentDefinition
from deepctx.session.entries import Mode, Prefix, ToolSpec
from deepctx.settings.schema import Settings
from deepctx.tools.base import Tool
from deepctx.tools.registry import ToolRegistry
from deepctx.util.markup import wrap_block, wrap_if_tagged

SUBAGENT_PROMPT = """\
You are a sub-agent. Another agent wrote the request, no one can answer questions, and only your last message is \
returned. Make it a complete, concise report: findings with path:line, changes made, and what you could not do."""
READ_ONLY_PROMPT = "You are read-only: you cannot change files, or run code or tests."


class SubagentRole(Struct, frozen=True):
    """`label` names the sub-agent to the user. `settings` are the parent's, with the sub-agent's model."""

    definition: AgentDefinition
    label: str
    settings: Settings

    def restrict_mode(self, parent_mode: Mode) -> Mode:
        """Return the sub-agent's mode, which never allows more than `parent_mode`."""
        return "plan" if self.definition.is_read_only else parent_mode

    def create_registry(self, builtin_tools: Iterable[Tool[Any]], mcp: McpManager) -> ToolRegistry:
        """Register only the tools that the definition allows, so that no other can be called."""
        definition = self.definition
        registry = ToolRegistry(tool for tool in builtin_tools if definition.allows_tool(tool.name))
        excludes_mcp_tools = any(pattern.startswith(("mcp__", "*")) for pattern in definition.disallowed_tools)
        if "*" in definition.tools and not excludes_mcp_tools:
            registry.add_source(mcp)
        else:
            registry.add_source(_SelectedMcpTools(mcp, definition))
        return registry

    def adapt_prefix(self, prefix: Prefix) -> Prefix:
        """Extend the system prompt, and drop the list of skills if the sub-agent cannot load them."""
        definition = self.definition
        paragraphs = [prefix.system, SUBAGENT_PROMPT]
        if definition.is_read_only:
            paragraphs.append(READ_ONLY_PROMPT)
        if definition.restrictions:
            paragraphs.append(
                wrap_if_tagged(f"Calls of these kinds must match a rule: {', '.join(definition.restrictions)}")
            )
        if definition.prompt:
            paragraphs.append(wrap_block("instructions", definition.prompt, agent=definition.name))
        skills = prefix.skills if definition.allows_tool("skill") else ""
        return replace(prefix, system="\n\n".join(paragraphs), skills=skills)

    def label_approvals(self, handler: ApprovalHandler | None) -> ApprovalHandler | None:
        """Wrap `handler` so that each request names the sub-agent."""
        if handler is None:
            return None

        async def request_approval(request: ApprovalRequest) -> ApprovalResponse:
            return await handler(replace(request, agent_name=self.label))

        return request_approval


class _SelectedMcpTools:
    """A `ToolSource` that lists its tools directly, because `mcp_call` would reach the excluded ones too."""

    def __init__(self, mcp: McpManager, definition: AgentDefinition) -> None:
        self._mcp = mcp
        self._definition = definition

    def find_tool(self, name: str) -> Tool[Any] | None:
        return next((tool for tool in self._list_tools() if tool.name == name), None)

    def list_specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.build_spec() for tool in self._list_tools())

    def _list_tools(self) -> list[Tool[Any]]:
        return [tool for tool in self._mcp.list_allowed_tools() if self._definition.allows_tool(tool.name)]
