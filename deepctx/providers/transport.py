"""HTTP requests to one server. Importing httpx is slow, so this module is imported lazily."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from deepctx import __version__
from deepctx.providers.base import ProviderError
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.errors import AttemptError, parse_http_error
from deepctx.providers.json_values import JsonObject
from deepctx.providers.sse import MAX_EVENT_BYTES, EventDecoder, parse_json_object

CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 600.0
SELF_HOSTED_READ_TIMEOUT_SECONDS = 3600.0  # a CPU server sends nothing while it processes a long prompt
DRAIN_TIMEOUT_SECONDS = 0.25
KEEP_ALIVE_SECONDS = 30.0
MAX_STREAM_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 64 * 2**10
CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

type EventHandler = Callable[[JsonObject], bool]

_parse_url = lru_cache(httpx.URL)  # every step posts to the same one


class Transport:
    """A connection pool for one endpoint. Every network failure is raised as AttemptError."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.has_connected = False
        self._query = endpoint.query
        self._read_timeout = READ_TIMEOUT_SECONDS if endpoint.is_official else SELF_HOSTED_READ_TIMEOUT_SECONDS
        self._proxy_url = get_proxy_url(endpoint)
        headers = {
            "User-Agent": f"deepctx/{__version__}",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
        }
        try:
            self._client = httpx.AsyncClient(
                headers=headers | endpoint.build_headers(),
                timeout=httpx.Timeout(self._read_timeout, connect=CONNECT_TIMEOUT_SECONDS),
                transport=httpx.AsyncHTTPTransport(
                    verify=_create_ssl_context(endpoint),
                    proxy=self._proxy_url,
                    limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS),
                ),
                follow_redirects=False,  # a redirect would send the key to another address
                trust_env=False,
            )
        except ValueError, httpx.InvalidURL:
            raise ProviderError("The proxy variables must hold an http://, https:// or socks5:// address.") from None

    async def fetch_json(
        self, url: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> JsonObject:
        """GET `url`, or POST `body` to it, and parse the response. A header with an empty value is removed."""
        async with self._open_response(url, body, headers or {}) as response:
            return parse_json_object(await _read_body(response))

    async def stream_events(self, url: str, body: bytes, headers: dict[str, str], handle_event: EventHandler) -> None:
        """POST `body`, and pass each event to `handle_event` until that returns True or the stream ends."""
        async with self._open_response(url, body, headers) as response:
            content_type = response.headers.get("content-type", "")
            if content_type.startswith("text/html"):
                raise AttemptError("answered with a web page; check baseUrl", kind="permanent")
            if content_type.startswith("application/json"):
                _dispatch_events(_decode_json_body(await _read_body(response)), handle_event)
            else:
                await _consume_stream(response, handle_event)

    async def close(self) -> None:
        """Close the pooled connections."""
        await self._client.aclose()

    @asynccontextmanager
    async def _open_response(
        self, url: str, body: bytes | None, headers: dict[str, str]
    ) -> AsyncIterator[httpx.Response]:
        with self._translate_errors():
            request = self._build_request(url, body, headers)
            async with _closing_response(await self._send_request(request)) as response:
                self.has_connected = True
                if not response.is_success:
                    error_body = await _read_prefix(response, MAX_ERROR_BYTES)
                    raise parse_http_error(response.status_code, error_body.decode(errors="replace"), response.headers)
                yield response

    def _build_request(self, url: str, body: bytes | None, headers: dict[str, str]) -> httpx.Request:
        if self._query:
            separator = "&" if "?" in url else "?"
            url += separator + self._query
        request = self._client.build_request("POST" if body else "GET", _parse_url(url), content=body, headers=headers)
        for name, value in headers.items():
            if not value:
                del request.headers[name]
        return request

    async def _send_request(self, request: httpx.Request) -> httpx.Response:
        if self.has_connected:
            # A server may close a pooled connection just as it is reused; llama.cpp does so after each stream.
            with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                return await self._client.send(request, stream=True)
        return await self._client.send(request, stream=True)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL, UnicodeError) as error:
            cause = _describe_connection_error(error)
            if self._proxy_url:
                cause += " (through the proxy set in the environment)"
            raise AttemptError(cause, kind="unreachable") from None
        except httpx.TimeoutException:
            raise AttemptError(f"sent no data for {self._read_timeout:g} seconds") from None
        except httpx.HTTPError, OSError:
            raise AttemptError("dropped the connection") from None


def get_proxy_url(endpoint: Endpoint) -> str | None:
    """Return the proxy that the environment sets for `endpoint`. Loopback addresses never use one."""
    if endpoint.is_loopback:
        return None
    url = urlsplit(endpoint.display_url)
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    return proxy


@asynccontextmanager
async def _closing_response(response: httpx.Response) -> AsyncIterator[httpx.Response]:
    try:
        yield response
    finally:
        await response.aclose()
        # The response and its stream refer to each other, which would keep each request's body until a collection.
        response.stream = httpx.ByteStream(b"")


def _dispatch_events(events: Iterable[JsonObject], handle_event: EventHandler) -> bool:
    """Return whether `handle_event` saw the terminal event."""
    return any(handle_event(event) for event in events)


def _decode_json_body(body: bytearray) -> Iterable[JsonObject]:
    """Decode an `application/json` body: an unstreamed reply, or a mislabelled stream."""
    try:
        return [parse_json_object(body)]
    except AttemptError:
        return EventDecoder().feed(bytes(body) + b"\n\n")


async def _consume_stream(response: httpx.Response, handle_event: EventHandler) -> None:
    decoder = EventDecoder()
    async with aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            if response.num_bytes_downloaded > MAX_STREAM_BYTES:
                raise AttemptError(f"sent a stream of more than {MAX_STREAM_BYTES >> 20} MB", kind="permanent")
            if _dispatch_events(decoder.feed(chunk), handle_event):
                await _drain_stream(chunks)
                return
    _dispatch_events(decoder.flush(), handle_event)


async def _drain_stream(chunks: AsyncIterator[bytes]) -> None:
    """Read the response to its end, without which the connection cannot be reused."""
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(DRAIN_TIMEOUT_SECONDS):
            async for _ in chunks:
                pass


async def _read_prefix(response: httpx.Response, max_bytes: int) -> bytearray:
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > max_bytes:
            break
    return data


async def _read_body(response: httpx.Response) -> bytearray:
    data = await _read_prefix(response, MAX_EVENT_BYTES)
    if len(data) > MAX_EVENT_BYTES:
        raise AttemptError(f"sent a response of more than {MAX_EVENT_BYTES >> 20} MB", kind="permanent")
    return data


def _describe_connection_error(error: BaseException) -> str:
    """Describe the innermost cause; the outer exceptions say only that connecting failed."""
    if isinstance(error, httpx.ConnectTimeout):
        return f"no answer in {CONNECT_TIMEOUT_SECONDS:g} seconds"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate verification failed ({error.verify_message}); set SSL_CERT_FILE to trust another CA"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    if isinstance(error, OSError) and error.errno:
        is_resolver_error = error.errno < 0
        return str(error.strerror if is_resolver_error else os.strerror(error.errno)).lower()
    if isinstance(error, ExceptionGroup):
        return _describe_connection_error(error.exceptions[0])
    if cause := error.__cause__ or error.__context__:
        return _describe_connection_error(cause)
    return str(error) or "the connection failed"


def _create_ssl_context(endpoint: Endpoint) -> ssl.SSLContext:
    if endpoint.base_url.startswith("http:"):
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused, and fast to create because it loads no certificates
    with _translate_certificate_errors("SSL_CERT_FILE"):
        context = httpx.create_ssl_context()
    for variable in CA_BUNDLE_VARIABLES:
        if path := os.environ.get(variable):
            with _translate_certificate_errors(variable):
                context.load_verify_locations(path)
    return context


@contextmanager
def _translate_certificate_errors(variable: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProviderError(f"Cannot read the certificates in {variable}: {error.strerror}.") from None
