"""The state and the life cycle of one MCP server."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from deepctx.mcp.catalog import Catalog, PromptDefinition
from deepctx.mcp.launch_context import LaunchContext
from deepctx.mcp.remote_tool import JsonObject, McpTool
from deepctx.session.entries import ToolSpec, UserMessage
from deepctx.settings.schema import McpServer
from deepctx.tools.base import ToolOutcome
from deepctx.util.errors import DeepctxError, ToolError, UsageError
from deepctx.util.text import sanitize_text, truncate_line
lazy from deepctx.mcp.connection import McpConnection
lazy from deepctx.mcp.oauth import ServerLogin
lazy from deepctx.mcp.stdio_transport import StdioTransport

MAX_DESCRIPTION_CHARS = 4096
MAX_INSTRUCTIONS_CHARS = 8192
MAX_ERROR_CHARS = 400
# The slow ones. The SDK's own imports are lazy too, so most of its server side is never loaded.
_SDK_MODULES = ("mcp.types.methods", "mcp.client.client", "mcp.client.oauth", "httpx2")


class McpServerHandle:
    """One configured server. A background task holds its connection."""

    def __init__(
        self, name: str, config: McpServer, launch_context: LaunchContext, on_change: Callable[[McpServerHandle], None]
    ) -> None:
        """Start in the state "off". `on_change` is called when the server lists its tools or fails."""
        self.name = name
        self.config = config
        self.state: Literal["starting", "ready", "failed", "off"] = "off"
        self.error = ""
        self.tools: tuple[McpTool, ...] = ()  # kept after a crash, so that the cached prompt prefix stays valid
        self.instructions = ""  # likewise
        self.prompts: tuple[PromptDefinition, ...] = ()
        self.resource_uris: tuple[str, ...] = ()
        self._launch_context = launch_context
        self._on_change = on_change
        self._startup_finished = asyncio.Event()
        self._startup_finished.set()
        self._connection: McpConnection | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._generation = 0  # the task of an earlier start may still be running

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        """The specs of all tools, including those that a rule denies."""
        return tuple(tool.build_spec() for tool in self.tools)

    @cached_property
    def _login(self) -> ServerLogin:
        return ServerLogin(self.name, self.config, self._launch_context.add_secrets)

    def start(self) -> None:
        """Connect in the background, in place of any current connection."""
        self._drop_connection()
        self.state = "starting"
        self.error = ""
        self._startup_finished.clear()
        task = asyncio.create_task(self._run_connection(self._generation))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        """Withdraw the tools and begin to disconnect. `wait_until_stopped` waits for the process to exit."""
        self._drop_connection()
        self.state = "off"
        self.error = ""
        self._apply_catalog(Catalog())
        self._startup_finished.set()

    async def wait_until_started(self) -> None:
        """Wait until the state is no longer "starting"."""
        await self._startup_finished.wait()

    async def wait_until_stopped(self) -> None:
        """Wait until every connection task has finished."""
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def call_tool(self, remote_name: str, arguments: JsonObject) -> ToolOutcome:
        """Call a tool. A call that the server crashes on is never repeated."""
        advice = "\nThe call may have taken effect. The next one restarts the server."
        async with self._use_connection(advice) as connection:
            return await connection.call_tool(remote_name, arguments)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> UserMessage:
        """Return a prompt as one message, not yet sanitized."""
        async with self._use_connection() as connection:
            return await connection.get_prompt(name, arguments)

    async def read_resource(self, uri: str) -> UserMessage:
        """Return a resource as the attachments and images of a message, not yet sanitized."""
        async with self._use_connection() as connection:
            return await connection.read_resource(uri)

    async def log_in(self, show_url: Callable[[str], object]) -> None:
        """Get tokens through the browser, then connect with them. `show_url` gets the address that is opened."""
        await self._require_login_support()
        try:
            await self._login.log_in(show_url)
        except DeepctxError as error:
            raise DeepctxError(f"The login to {self.name} failed. {self._format_error(str(error))}") from None
        self.start()
        await self.wait_until_started()

    async def log_out(self) -> None:
        """Stop the server, and delete its tokens."""
        await self._require_login_support()
        self.stop()
        self._on_change(self)
        await self._login.log_out()

    async def _require_login_support(self) -> None:
        await _import_sdk()
        if not self._login.is_applicable:
            raise UsageError(f"The MCP server {self.name} has no login: it is a program, or has its own credentials.")

    @asynccontextmanager
    async def _use_connection(self, crash_advice: str = "") -> AsyncIterator[McpConnection]:
        """Restart the server if it has failed. Every failure becomes a ToolError."""
        if self.state == "failed":
            self.start()
        await self.wait_until_started()
        connection = self._connection
        if connection is None or self.state != "ready":
            raise ToolError(f"The MCP server {self.name} is not running. {self.error}".strip())
        try:
            yield connection
        except (ConnectionError, PermissionError) as error:
            if connection is self._connection:
                self._handle_failure(str(error))
            reason = self._format_error(str(error))
            if isinstance(error, PermissionError):
                raise ToolError(f"The MCP server {self.name} refused the request. {reason}") from None
            raise ToolError(f"The MCP server {self.name} stopped: {reason}{crash_advice}") from None
        except ToolError as error:
            raise ToolError(self._clean_text(str(error))) from None

    async def _run_connection(self, generation: int) -> None:
        if self.config.url:
            await self._connect(generation, None)
            return
        stdio = StdioTransport(self.config, self._launch_context)
        try:
            if generation == self._generation:
                with suppress(Exception):  # the connection tries again, and reports the error
                    await stdio.start()  # the server initializes while the SDK loads
            await self._connect(generation, stdio)
        finally:
            await stdio.stop()

    async def _connect(self, generation: int, stdio: StdioTransport | None) -> None:
        await _import_sdk()
        await asyncio.to_thread(self._launch_context.redactor.refresh)
        if generation == self._generation:
            self._connection = McpConnection(
                self.name,
                self.config,
                self._launch_context,
                self._login,
                stdio,
                self._handle_catalog,
                self._handle_failure,
            )
            await self._connection.run()

    def _handle_catalog(self, catalog: Catalog) -> None:
        self._apply_catalog(catalog)
        self.state = "ready"
        self._startup_finished.set()
        self._on_change(self)

    def _apply_catalog(self, catalog: Catalog) -> None:
        tools = {}
        for definition in catalog.tools:
            description = self._clean_text(definition.description)[:MAX_DESCRIPTION_CHARS]
            tool = McpTool(self.name, replace(definition, description=description), self.call_tool)
            tools[tool.name] = tool
        self.tools = tuple(tools[name] for name in sorted(tools))
        self.instructions = self._clean_text(catalog.instructions).strip()[:MAX_INSTRUCTIONS_CHARS]
        self.prompts = tuple(
            replace(prompt, description=self._clean_text(prompt.description)) for prompt in catalog.prompts
        )
        self.resource_uris = tuple(uri for uri in catalog.resource_uris if uri.isprintable())

    def _clean_text(self, text: str) -> str:
        return self._launch_context.redactor.redact(sanitize_text(text))

    def _format_error(self, reason: str) -> str:
        return truncate_line(self._clean_text(reason), MAX_ERROR_CHARS)

    def _handle_failure(self, reason: str) -> None:
        self._drop_connection()
        self.state = "failed"
        self.error = self._format_error(reason)
        self._startup_finished.set()
        self._on_change(self)

    def _drop_connection(self) -> None:
        self._generation += 1
        if self._connection:
            self._connection.close()
            self._connection = None


async def _import_sdk() -> None:
    """It takes half a second, which must not block the event loop."""
    for module_name in _SDK_MODULES:
        await asyncio.to_thread(importlib.import_module, module_name)
