"""All MCP servers, and the choice of which of their tools the model is offered."""

import asyncio
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec

from deepctx.mcp.catalog import normalize_command_name
from deepctx.mcp.launch_context import LaunchContext
from deepctx.mcp.remote_tool import McpTool
from deepctx.mcp.server import McpServerHandle
from deepctx.mcp.tool_search import McpCallTool, McpSearchTool
from deepctx.permissions.questions import QuestionChannel
from deepctx.permissions.rules import build_rule_set
from deepctx.process.environment import build_child_environment
from deepctx.process.groups import Watchdog
from deepctx.session.entries import Instruction, ToolSpec
from deepctx.settings.schema import Settings
from deepctx.tools.base import Tool
from deepctx.util.errors import UsageError
from deepctx.util.redaction import Redactor
from deepctx.util.text import truncate_line
from deepctx.workspace.mentions import TRAILING_PUNCTUATION, find_mentions

MAX_SCHEMA_TOKENS = 10_000
MAX_SCHEMA_SHARE_OF_WINDOW = 0.1
ON_DEMAND_SERVER_LABEL = "on demand"  # in `ToolSpec.server` of `mcp_search` and `mcp_call`
_BYTES_PER_TOKEN = 4
_URI_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*:"


class ResourceMention(NamedTuple):
    """An `@SERVER:URI` in a user message."""

    server_name: str
    uri: str


class McpManager:
    """Owns the servers, and is the `ToolSource` of their tools."""

    def __init__(self, settings: Settings, cwd: Path, watchdog: Watchdog, questions: QuestionChannel) -> None:
        """Start no server yet."""
        self._context_window = settings.unknown_model_window
        redactor = Redactor(cwd=cwd)
        self._redactors = WeakSet([redactor])
        self._tokens: set[str] = set()
        self._launch_context = LaunchContext(
            watchdog, self._build_environment, redactor, lambda: self._cwd, questions, self._add_tokens
        )
        self._servers: dict[str, McpServerHandle] = {}
        self._removed_servers: list[McpServerHandle] = []  # their processes may still be exiting
        self._on_change: Callable[[], None] = lambda: None
        self._on_notice: Callable[[str], object] = lambda text: None
        self._reported_errors: dict[str, str] = {}  # by server, until it is ready again
        self._search_tool = McpSearchTool(self)
        self._call_tool = McpCallTool(self)
        self.configure(settings, cwd)

    @property
    def servers(self) -> list[McpServerHandle]:
        """The servers in any state, sorted by name."""
        return [self._servers[name] for name in sorted(self._servers)]

    @property
    def is_on_demand(self) -> bool:
        """Whether the specs are so large that `mcp_search` and `mcp_call` are offered instead."""
        spec_bytes = sum(len(msgspec.json.encode(tool.build_spec())) for tool in self.list_allowed_tools())
        spec_bytes += sum(len(server.instructions.encode()) for server in self.servers)
        return spec_bytes / _BYTES_PER_TOKEN > min(self._context_window * MAX_SCHEMA_SHARE_OF_WINDOW, MAX_SCHEMA_TOKENS)

    def configure(self, settings: Settings, cwd: Path) -> None:
        """Use new settings. The set of servers changes at the next `start`."""
        self._settings = settings
        self._cwd = cwd
        self._deny_rules = build_rule_set(settings, cwd).deny
        self._launch_context.redactor.add_values(settings.secrets)

    def register_redactor(self, redactor: Redactor) -> None:
        """Make a session's `redactor` mask the OAuth tokens that are issued after the settings were loaded."""
        self._redactors.add(redactor)
        redactor.add_values(self._tokens)

    def set_context_window(self, tokens: int) -> None:
        """Set the window size that `is_on_demand` is relative to."""
        self._context_window = tokens

    def start(self, on_change: Callable[[], None], on_notice: Callable[[str], object] = lambda text: None) -> None:
        """Start and stop servers in the background, to match the settings. `on_notice` gets a line for the user."""
        self._on_change = on_change
        self._on_notice = on_notice
        configs = self._settings.mcp_servers
        for server in self.servers:
            if configs.get(server.name) != server.config:
                server.stop()
                self._removed_servers.append(self._servers.pop(server.name))
        for name in configs.keys() - self._servers.keys():
            server = McpServerHandle(name, configs[name], self._launch_context, self._handle_server_change)
            self._servers[name] = server
            if not server.config.disabled:
                server.start()

    async def wait_until_ready(self) -> None:
        """Wait until each server has listed its tools, failed or timed out."""
        for server in self.servers:
            await server.wait_until_started()

    async def set_enabled(self, name: str, is_enabled: bool) -> None:
        """Start or stop one server for the rest of this run, and wait for its startup to finish."""
        server = self.get_server(name)
        if not is_enabled:
            server.stop()
        elif server.state in ("off", "failed"):
            server.start()
        self._on_change()
        await server.wait_until_started()

    async def log_in(self, name: str) -> None:
        """Log in to one server through the browser, and wait for it to connect."""
        await self.get_server(name).log_in(lambda url: self._on_notice(f"Log in to {name} in your browser: {url}"))

    async def close(self) -> None:
        """Stop all servers, and wait for their processes to exit."""
        servers = self.servers + self._removed_servers
        for server in servers:
            server.stop()
        await asyncio.gather(*(server.wait_until_stopped() for server in servers))

    def get_server(self, name: str) -> McpServerHandle:
        """Return a server in any state, or raise UsageError."""
        if name not in self._servers:
            raise UsageError(f"There is no MCP server {truncate_line(name, 60)}. /mcp lists them.")
        return self._servers[name]

    def is_server_denied(self, name: str) -> bool:
        """Whether a deny rule covers the whole server, and so its prompts and resources too."""
        return any(rule.matches_mcp_tool(name, "") for rule in self._deny_rules)

    def find_prompt_servers(self, text: str) -> list[str]:
        """Return the configured servers whose prompts have commands that start like `text`. They need not be ready."""
        start = text.lstrip().lower()
        keys_by_name = {name: normalize_command_name(name) for name in self._settings.mcp_servers}
        return [name for name, key in keys_by_name.items() if start.startswith((f"/{key}:", f"/mcp__{key}__"))]

    async def wait_for_prompt(self, text: str) -> None:
        """If `text` may be the command of a prompt, wait until its server has listed its prompts or failed."""
        for name in self._servers.keys() & self.find_prompt_servers(text):
            await self._servers[name].wait_until_started()

    def find_resource_mentions(self, text: str) -> list[ResourceMention]:
        """Return the distinct mentions of a configured server's resources. A URI's scheme tells it from `@path:12`."""
        mentions = []
        for mention in find_mentions(text):
            for name in self._settings.mcp_servers:
                uri = mention.path.removeprefix(f"{name}:")
                if uri == mention.path or not re.match(_URI_SCHEME, uri):
                    continue
                is_listed = name in self._servers and uri in self._servers[name].resource_uris
                if not (is_listed or mention.is_quoted):
                    uri = uri.rstrip(TRAILING_PUNCTUATION)
                mentions.append(ResourceMention(name, uri))
        return list(dict.fromkeys(mentions))

    def list_resource_names(self) -> list[str]:
        """Return `SERVER:URI` for each listed resource that can be mentioned."""
        servers = [server for server in self.servers if not self.is_server_denied(server.name)]
        return [f"{server.name}:{uri}" for server in servers for uri in server.resource_uris]

    def list_instructions(self, specs: Iterable[ToolSpec]) -> tuple[Instruction, ...]:
        """Return the instructions of the servers that `specs` come from, with each server's name as the path."""
        names = {spec.server for spec in specs}
        servers = [server for server in self.servers if server.name in names and server.instructions]
        return tuple(Instruction(server.name, server.instructions) for server in servers)

    def list_tools(self) -> list[McpTool]:
        """Return the tools of all servers, in a stable order."""
        return [tool for server in self.servers for tool in server.tools]

    def list_allowed_tools(self) -> list[McpTool]:
        """Return the tools that no rule denies. The spec of a denied tool would only cost tokens."""
        return [
            tool
            for tool in self.list_tools()
            if not any(rule.matches_mcp_tool(tool.server_name, tool.remote_name) for rule in self._deny_rules)
        ]

    def list_specs(self) -> tuple[ToolSpec, ...]:
        """Return the specs of the allowed tools, or those of `mcp_search` and `mcp_call`."""
        if not self.is_on_demand:
            return tuple(tool.build_spec() for tool in self.list_allowed_tools())
        # All configured servers are named, so that one that starts late or fails does not change the prefix.
        server_names = truncate_line(", ".join(sorted(self._servers)), 1000)
        description = f"{self._search_tool.description} Servers: {server_names}."
        return (
            msgspec.structs.replace(
                self._search_tool.build_spec(), description=description, server=ON_DEMAND_SERVER_LABEL
            ),
            msgspec.structs.replace(self._call_tool.build_spec(), server=ON_DEMAND_SERVER_LABEL),
        )

    def find_tool(self, name: str) -> Tool[Any] | None:
        """Return a tool by name. One that was found with `mcp_search` can also be called directly."""
        if not self._servers:
            return None
        tools: list[Tool[Any]] = [*self.list_tools(), self._search_tool, self._call_tool]
        return next((tool for tool in tools if tool.name == name), None)

    def _build_environment(self) -> dict[str, str]:
        return build_child_environment(self._settings.secrets)

    def _add_tokens(self, tokens: Iterable[str]) -> None:
        if new_tokens := set(tokens) - self._tokens:
            self._tokens |= new_tokens
            for redactor in self._redactors:
                redactor.add_values(new_tokens)

    def _handle_server_change(self, server: McpServerHandle) -> None:
        if server.state == "failed" and server.error != self._reported_errors.get(server.name):
            self._on_notice(f"The MCP server {truncate_line(server.name, 60)} failed. {server.error}")
        self._reported_errors[server.name] = server.error
        self._on_change()
