"""Reading a server's paginated lists, and following their changes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from deepctx.mcp.catalog import PromptArgument, PromptDefinition
from deepctx.mcp.remote_tool import ToolDefinition
from deepctx.util.errors import DeepctxError

MAX_TOOLS = 5000
MAX_PROMPTS = 1000
MAX_RESOURCES = 5000
OPTIONAL_LIST_TIMEOUT_SECONDS = 10.0
_MIN_RESUBSCRIBE_SECONDS = 1.0
_MAX_RESUBSCRIBE_SECONDS = 60.0


async def list_tools(client: Client) -> tuple[ToolDefinition, ...]:
    """Return all tools. Raise DeepctxError if there are more than `MAX_TOOLS`."""
    if client.server_capabilities.tools is None:
        return ()
    definitions: list[ToolDefinition] = []
    async for page in _iter_pages(client.list_tools):
        for tool in page.tools:
            is_read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            description = tool.description or tool.title or ""
            definitions.append(ToolDefinition(tool.name, description, tool.input_schema, is_read_only))
        if len(definitions) > MAX_TOOLS:
            raise DeepctxError(f"It offers over {MAX_TOOLS:,} tools.")
    return tuple(definitions)


async def list_prompts(client: Client) -> tuple[PromptDefinition, ...]:
    """Return the first `MAX_PROMPTS` prompts. A list that fails or is slow must not cost the server its tools."""
    if client.server_capabilities.prompts is None:
        return ()
    definitions: list[PromptDefinition] = []
    with suppress(MCPError, ValueError), anyio.move_on_after(OPTIONAL_LIST_TIMEOUT_SECONDS):
        async for page in _iter_pages(client.list_prompts):
            for prompt in page.prompts:
                arguments = tuple(PromptArgument(item.name, bool(item.required)) for item in prompt.arguments or ())
                definitions.append(PromptDefinition(prompt.name, prompt.description or prompt.title or "", arguments))
            if len(definitions) >= MAX_PROMPTS:
                break
    return tuple(definitions[:MAX_PROMPTS])


async def list_resource_uris(client: Client) -> tuple[str, ...]:
    """Return the first `MAX_RESOURCES` URIs, for completion. An unlisted resource can still be read."""
    if client.server_capabilities.resources is None:
        return ()
    uris: list[str] = []
    with suppress(MCPError, ValueError), anyio.move_on_after(OPTIONAL_LIST_TIMEOUT_SECONDS):
        async for page in _iter_pages(client.list_resources):
            uris += [str(resource.uri) for resource in page.resources]
            if len(uris) >= MAX_RESOURCES:
                break
    return tuple(uris[:MAX_RESOURCES])


async def watch_list_changes(client: Client, on_change: Callable[[], None]) -> None:
    """From protocol 2026-07-28, changes are sent only on a subscription. Return if the server has none."""
    capabilities = client.server_capabilities
    tools, prompts, resources = (
        bool(capability and capability.list_changed)
        for capability in (capabilities.tools, capabilities.prompts, capabilities.resources)
    )
    if not (tools or prompts or resources):
        return
    delay_seconds = _MIN_RESUBSCRIBE_SECONDS
    while True:
        try:
            async with client.listen(
                tools_list_changed=tools, prompts_list_changed=prompts, resources_list_changed=resources
            ) as subscription:
                on_change()  # changes before the subscription are not replayed
                async for _ in subscription:
                    on_change()
        except ListenNotSupportedError:
            return
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return
        except SubscriptionLost, OAuthError:
            pass
        await anyio.sleep(delay_seconds)
        delay_seconds = min(2 * delay_seconds, _MAX_RESUBSCRIBE_SECONDS)


async def _iter_pages[Page: types.PaginatedResult](request_page: Callable[..., Awaitable[Page]]) -> AsyncIterator[Page]:
    requested_cursors: set[str | None] = set()
    cursor = None
    # The last page has no cursor, and None was requested first. This also stops a server that repeats a cursor.
    while cursor not in requested_cursors:
        requested_cursors.add(cursor)
        page = await request_page(cursor=cursor)
        yield page
        cursor = page.next_cursor or None
