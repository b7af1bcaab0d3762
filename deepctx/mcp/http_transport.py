"""The SDK's streamable HTTP transport, with deepctx's headers, login and limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from http import HTTPStatus
from typing import override

import httpx2
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from deepctx.mcp.oauth import ServerLogin
from deepctx.mcp.stdio_transport import MAX_MESSAGE_BYTES, OVERSIZED_MESSAGE_REASON
from deepctx.settings.schema import McpServer


class HttpTransport:
    """Creates the transport, and records the HTTP status, which the SDK's errors omit."""

    def __init__(self, config: McpServer, login: ServerLogin, read_timeout_seconds: float) -> None:
        self.status_error = ""  # describes the status of the last POST, if it was an error
        self._config = config
        self._login = login
        self._read_timeout_seconds = read_timeout_seconds

    async def connect(self, stack: AsyncExitStack) -> Transport:
        """Return a transport whose HTTP client is closed with `stack`."""
        http_client = await asyncio.to_thread(  # the constructor loads the CA certificates
            httpx2.AsyncClient,
            auth=await self._login.create_auth() if self._login.is_applicable else None,
            headers={"Accept-Encoding": "identity"} | self._config.headers,
            timeout=httpx2.Timeout(self._config.timeout, read=self._read_timeout_seconds),
            event_hooks={"response": [self._record_status, _limit_response_size]},
        )
        return streamable_http_client(
            self._config.url,
            http_client=await stack.enter_async_context(http_client),
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        )

    async def _record_status(self, response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        self.status_error = ""
        if response.is_error:
            self.status_error = f"It answered HTTP {response.status_code} {response.reason_phrase}."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self.status_error += " Check its headers."


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    @override
    async def __aiter__(self) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in self._stream:
            byte_count += len(chunk)
            if byte_count > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(OVERSIZED_MESSAGE_REASON)
            yield chunk

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()


async def _limit_response_size(response: httpx2.Response) -> None:
    """The SDK limits the size of each server-sent event, but reads any other response body whole."""
    is_event_stream = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_event_stream and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _SizeLimitedStream(response.stream)
