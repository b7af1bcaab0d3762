"""/mcp, and the commands of the servers' prompts."""

from typing import Any

from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import split_first_word
from deepctx.commands.result import CommandResult, OfferTrust
from deepctx.context.token_estimator import serialize_tool
from deepctx.mcp.catalog import PromptDefinition, normalize_command_name
from deepctx.session.entries import ToolSpec, UserMessage
from deepctx.util.errors import UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import pluralize, truncate_line
lazy from deepctx.mcp.messages import expand_prompt, format_prompt_usage
lazy from deepctx.mcp.server import McpServerHandle

MAX_LISTED_RESOURCES = 20
_VERBS = ("on", "off", "login", "logout")


async def manage_servers(agent: Agent, argument: str) -> CommandResult:
    """List the MCP servers, list what one offers, turn one on or off, or log in to one or out of it."""
    manager = agent.runtime.mcp
    verb, name = split_first_word(argument)
    if verb in _VERBS and name:
        server = manager.get_server(name)
        if verb == "login":
            await manager.log_in(name)
        elif verb == "logout":
            await server.log_out()
        else:
            await manager.set_enabled(name, verb == "on")
        return _describe_servers(agent, [server])
    if verb in _VERBS and argument not in agent.settings.mcp_servers:
        raise UsageError(f"/mcp {verb} needs the name of a server. /mcp lists them.")
    if argument:
        return _describe_servers(agent, [manager.get_server(argument)], with_details=True)
    result = _describe_servers(agent, manager.servers)
    if agent.runtime.loaded_settings.untrusted:
        return replace(result, text=f"{result.text}\n\nThis project's own are not trusted yet.", action=OfferTrust())
    return result


async def build_prompt_message(
    server: McpServerHandle, prompt: PromptDefinition, agent: Agent, argument: str
) -> UserMessage:
    """Get `prompt` from `server`, with the words of `argument` as its arguments."""
    return await expand_prompt(server, prompt, argument, agent.session.redactor.redact)


def _describe_servers(agent: Agent, servers: list[McpServerHandle], *, with_details: bool = False) -> CommandResult:
    statuses = [_build_status(agent, server) for server in servers]
    is_on_demand = agent.runtime.mcp.is_on_demand
    data = {"type": "mcp", "servers": statuses, "on_demand": is_on_demand}
    if not servers:
        text = "No MCP server is set up. Add one to mcpServers in the settings or in .mcp.json."
        return CommandResult(text, data=data)
    rows = [_format_status(status) for status in statuses]
    sections = [format_table([("Server", "State", "Tools", "Tokens", ""), *rows], right_aligned=(2, 3))]
    if with_details:
        sections += [_format_tools(agent, server) for server in servers if server.specs]
        sections += [_format_prompts(server) for server in servers if server.prompts]
        sections += [_format_resources(server) for server in servers if server.resource_uris]
    if is_on_demand:
        size = pluralize(agent.get_context_usage().categories["mcp_tools"], "token")
        sections.append(f"The model looks these tools up when it needs them, so they take {size}.")
    return CommandResult("\n\n".join(sections), data=data)


def _build_status(agent: Agent, server: McpServerHandle) -> dict[str, Any]:
    tokens = sum(_estimate_tool_tokens(agent, spec) for spec in server.specs)
    if server.instructions:
        tokens += agent.metrics.estimate_text_tokens(server.instructions)
    return {
        "name": server.name,
        "state": server.state,
        "tools": len(server.specs),
        "prompts": len(server.prompts),
        "resources": len(server.resource_uris),
        "tokens": tokens,
        "error": server.error,
    }


def _format_status(status: dict[str, Any]) -> tuple[str, ...]:
    name = truncate_line(status["name"], 400)
    return name, status["state"], f"{status['tools']:,}", f"{status['tokens']:,}", truncate_line(status["error"], 400)


def _format_tools(agent: Agent, server: McpServerHandle) -> str:
    rows = [
        (spec.name, f"{_estimate_tool_tokens(agent, spec):,}", truncate_line(spec.description, 80))
        for spec in server.specs
    ]
    return format_table(rows, right_aligned=(1,))


def _format_prompts(server: McpServerHandle) -> str:
    rows = []
    for prompt in server.prompts:
        name = f"{normalize_command_name(server.name)}:{normalize_command_name(prompt.name)}"
        rows.append((f"/{name} {format_prompt_usage(prompt)}", truncate_line(prompt.description, 80)))
    return format_table(rows)


def _format_resources(server: McpServerHandle) -> str:
    lines = [truncate_line(f"@{server.name}:{uri}", 200) for uri in server.resource_uris[:MAX_LISTED_RESOURCES]]
    if len(server.resource_uris) > MAX_LISTED_RESOURCES:
        lines.append(f"and {len(server.resource_uris) - MAX_LISTED_RESOURCES:,} more")
    return "\n".join(lines)


def _estimate_tool_tokens(agent: Agent, spec: ToolSpec) -> int:
    return agent.metrics.estimate_text_tokens(serialize_tool(spec))
