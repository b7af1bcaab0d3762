"""One connection to an MCP server. Importing this module loads the SDK."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Literal

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.session import ClientRequestContext
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from msgspec.structs import replace

from deepctx import __version__
from deepctx.mcp.catalog import Catalog
from deepctx.mcp.content import convert_prompt_result, convert_resource_result, convert_tool_result
from deepctx.mcp.elicitation import Elicitor
from deepctx.mcp.http_transport import HttpTransport
from deepctx.mcp.launch_context import LaunchContext
from deepctx.mcp.listing import list_prompts, list_resource_uris, list_tools, watch_list_changes
from deepctx.mcp.oauth import ServerLogin
from deepctx.mcp.remote_tool import JsonObject
from deepctx.mcp.stdio_transport import StdioTransport
from deepctx.session.entries import UserMessage
from deepctx.settings.schema import McpServer
from deepctx.tools.base import ToolOutcome
from deepctx.util.errors import ToolError
from deepctx.util.text import truncate_line

CALL_TIMEOUT_SECONDS = 600.0
_LIST_CHANGE_NOTIFICATIONS = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)

# Without a handler, Python would print the SDK's warnings over the screen.
for _logger_name in ("mcp", "client"):
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


class McpConnection:
    """One client session, over stdio or streamable HTTP. It is not reused after it has closed or failed.

    A request raises ConnectionError if the connection is lost, PermissionError if it needs a login, and ToolError if
    only that request failed.
    """

    def __init__(
        self,
        name: str,
        config: McpServer,
        launch_context: LaunchContext,
        login: ServerLogin,
        stdio: StdioTransport | None,
        on_catalog: Callable[[Catalog], None],
        on_failure: Callable[[str], None],
    ) -> None:
        """`on_catalog` receives every version of the server's lists. Neither callback is called after `close`."""
        self._config = config
        self._launch_context = launch_context
        self._login = login
        self._on_catalog = on_catalog
        self._on_failure = on_failure
        self._stdio = stdio  # None for an HTTP server
        self._http = HttpTransport(config, login, CALL_TIMEOUT_SECONDS)
        self._elicitor = Elicitor(name, launch_context.questions)
        self._elicitation_lock = asyncio.Lock()  # the questions of two forms must not alternate
        self._cancel_scope = anyio.CancelScope()
        self._client: Client | None = None  # set after the handshake
        self._catalog: Catalog | None = None
        self._list_changed = asyncio.Event()

    async def run(self) -> None:
        """Connect, and stay connected until `close`. The SDK's client must be entered and exited in one task."""
        timer = asyncio.get_running_loop().call_later(self._config.timeout, self._check_startup)
        try:
            with self._cancel_scope:
                try:
                    await self._run_client("auto")
                except Exception:
                    if self._client or not (self._stdio and self._stdio.exit_reason):
                        raise
                    await self._run_client("legacy")  # servers on older SDKs exit when they get server/discover
        except Exception as error:
            self._report_failure(self._describe_error(error))
        finally:
            timer.cancel()

    def close(self) -> None:
        """Make `run` disconnect and return."""
        self._cancel_scope.cancel()

    async def call_tool(self, name: str, arguments: JsonObject) -> ToolOutcome:
        """Return the result, which may itself report a failure."""
        with self._translate_errors() as client:
            result = await client.call_tool(name, arguments, CALL_TIMEOUT_SECONDS)
        return await asyncio.to_thread(convert_tool_result, result)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> UserMessage:
        """Return the prompt's messages as one."""
        with self._translate_errors() as client:
            result = await client.get_prompt(name, arguments)
        return await asyncio.to_thread(convert_prompt_result, result)

    async def read_resource(self, uri: str) -> UserMessage:
        """Return the resource as the attachments and images of a message."""
        with self._translate_errors() as client:
            result = await client.read_resource(uri)
        return await asyncio.to_thread(convert_resource_result, result)

    async def _run_client(self, mode: Literal["auto", "legacy"]) -> None:
        async with self._open_client(mode) as client, anyio.create_task_group() as task_group:
            self._client = client
            task_group.start_soon(watch_list_changes, client, self._list_changed.set)
            while True:
                self._list_changed.clear()
                catalog = replace(
                    self._catalog or Catalog(instructions=client.instructions or ""),
                    tools=await list_tools(client),
                    prompts=await list_prompts(client),
                )
                self._publish_catalog(catalog)  # only completion needs the resources, so startup does not wait
                self._publish_catalog(replace(catalog, resource_uris=await list_resource_uris(client)))
                await self._list_changed.wait()

    @asynccontextmanager
    async def _open_client(self, mode: str) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            if self._stdio is None:
                transport = await self._http.connect(stack)
            else:
                transport = self._stdio.connect(self._handle_exit)
            client = Client(
                transport,
                mode=mode,
                client_info=types.Implementation(name="deepctx", version=__version__),
                read_timeout_seconds=max(CALL_TIMEOUT_SECONDS, self._config.timeout),
                message_handler=self._handle_message,
                list_roots_callback=None if _has_directory_argument(self._config) else self._list_roots,
                elicitation_callback=self._handle_elicitation,
                validate_tool_results=False,
                cache=None,
            )
            yield await stack.enter_async_context(client)

    @contextmanager
    def _translate_errors(self) -> Iterator[Client]:
        assert self._client
        self._http.status_error = ""
        try:
            yield self._client
        except OAuthError as error:
            raise PermissionError(self._login.record_error(error)) from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise ConnectionError(self._format_failure(self._describe_error(error))) from None
        except RequestTimeoutError:
            raise ToolError(f"The server did not answer within {CALL_TIMEOUT_SECONDS:g} s.") from None
        except MCPError as error:
            # From 2026-07-28, HTTP 400 also accompanies an ordinary error such as an unknown resource.
            if self._http.status_error and error.code != types.INVALID_PARAMS:
                # Such as a session id that a restarted server no longer knows.
                raise ConnectionError(f"{self._http.status_error} {error}") from None
            raise ToolError(f"The server answered with an error: {error}") from None
        except (ValueError, RuntimeError) as error:  # a malformed result, or endless requests for input
            raise ToolError(f"The server's answer is invalid: {truncate_line(str(error), 200)}") from None

    def _publish_catalog(self, catalog: Catalog) -> None:
        if catalog != self._catalog and not self._cancel_scope.cancel_called:
            self._catalog = catalog
            self._on_catalog(catalog)

    async def _handle_message(self, message: object) -> None:
        if isinstance(message, _LIST_CHANGE_NOTIFICATIONS):
            self._list_changed.set()

    async def _list_roots(self, context: ClientRequestContext) -> types.ListRootsResult:
        directory = self._launch_context.get_project_directory()
        root = types.Root.model_validate({"uri": directory.as_uri(), "name": truncate_line(directory.name, 255)})
        return types.ListRootsResult(roots=[root])

    async def _handle_elicitation(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        message = self._launch_context.redactor.redact(params.message)
        async with self._elicitation_lock:
            if isinstance(params, types.ElicitRequestURLParams):
                response = await self._elicitor.request_url(message, params.url)
            else:
                response = await self._elicitor.request_form(message, params.requested_schema)
        return types.ElicitResult(action=response.action, content=response.content)

    def _check_startup(self) -> None:
        if self._catalog is None:
            self._report_failure(f"It did not list its tools within {self._config.timeout:g} s.")

    def _handle_exit(self, reason: str) -> None:
        if self._client:  # an exit during the handshake makes that fail, and `run` decides whether to retry
            self._report_failure(reason)

    def _report_failure(self, reason: str) -> None:
        if not self._cancel_scope.cancel_called:
            self._on_failure(self._format_failure(reason))

    def _describe_error(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, OAuthError):
            return self._login.record_error(error)
        return self._http.status_error or str(error) or type(error).__name__

    def _format_failure(self, reason: str) -> str:
        stderr_tail = ""
        if self._stdio:
            reason = self._stdio.exit_reason or reason
            stderr_tail = self._stdio.get_stderr_tail()
        sentence = reason.rstrip(".") + "."
        return f"{sentence} It printed: {stderr_tail}" if stderr_tail else sentence


def _has_directory_argument(config: McpServer) -> bool:
    """Such a server gets no roots: server-filesystem would replace the directories that the user chose with them."""
    return any(Path(config.cwd, argument).is_dir() or argument.startswith("~") for argument in config.args if argument)
