"""One HTTP GET with bounded time and size, and the conversion of its body to text. It is imported lazily."""

import asyncio
import zlib

import httpx
from msgspec import Struct
lazy import html_to_markdown

from deepctx.util.errors import ToolError
from deepctx.util.network import is_loopback_host
from deepctx.util.text import truncate_line
from deepctx.workspace.pdf import PDF_SIGNATURE, extract_pdf_text
from deepctx.workspace.text_files import normalize_text

MAX_URL_CHARS = 4096
MAX_BODY_BYTES = 5 << 20  # after decompression
TIMEOUT_SECONDS = 30.0  # for one request, its body included
_GZIP_WINDOW_BITS = 31
_HEADERS = frozendict(
    {"User-Agent": "deepctx", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "Accept-Encoding": "gzip"}
)
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_TEXT_TYPE_SUFFIXES = ("json", "xml", "javascript", "yaml", "toml", "x-sh")
_OTHER_READABLE_TYPES = ("application/pdf", "application/octet-stream", "")  # the content decides


class WebResponse(Struct):
    """A response, with as much of its body as the limits allowed."""

    status: int
    media_type: str
    encoding: str
    location: str  # of a redirect, as sent
    body: bytearray = bytearray()
    truncation: str = ""  # why the body is incomplete


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """Parse an HTTP or HTTPS URL, relative to any `base`. The permission check and the request share the result."""
    if len(text) > MAX_URL_CHARS:
        raise ToolError(f"Invalid url: it exceeds {MAX_URL_CHARS:,} characters.")
    try:
        url = base.join(text) if base else httpx.URL(text.strip())
        is_valid = url.scheme in ("http", "https") and bool(url.host) and 0 < (url.port or 80) < 1 << 16
    except httpx.InvalidURL, ValueError:
        is_valid = False
    if not is_valid:
        raise ToolError(f"Invalid url {truncate_line(text, 100)}: expected http://HOST/… or https://HOST/….")
    if url.userinfo:
        raise ToolError("Invalid url: it contains a user name or a password.")
    return url


async def download_page(url: httpx.URL) -> WebResponse:
    """Send one request, without cookies or credentials. A redirect is returned, not followed."""
    page = None
    # Loading the certificates blocks. A proxy cannot reach this machine's own servers.
    client = await asyncio.to_thread(httpx.AsyncClient, timeout=None, trust_env=not is_loopback_host(url.host))
    try:
        async with (
            client,
            asyncio.timeout(TIMEOUT_SECONDS),
            client.stream("GET", url, headers=dict(_HEADERS)) as response,
        ):
            page = _read_headers(response)
            if not page.location:
                await _read_body(response, page)
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
        cause = truncate_line(str(error), 200) or type(error).__name__
        if isinstance(error, TimeoutError):
            cause = f"timed out after {TIMEOUT_SECONDS:g} s"
        if page is None or not page.body:
            raise ToolError(f"Cannot fetch from {url.host}: {cause}.") from None
        page.truncation = cause
    return page


def convert_to_text(page: WebResponse) -> str:
    """Return HTML as Markdown, a PDF's text by page, and other text as it is. Blocks."""
    if page.body.startswith(PDF_SIGNATURE):
        if page.truncation:
            raise ToolError(f"The PDF is incomplete: {page.truncation}. Download it with a command, and read the file.")
        return normalize_text(extract_pdf_text("The page", bytes(page.body))).strip()
    text = page.body.decode(page.encoding, "replace")
    if "\0" in text:
        raise ToolError(f"The page is binary, and its content type is {page.media_type or 'missing'}.")
    if page.media_type in _HTML_TYPES:
        options = html_to_markdown.ConversionOptions(extract_metadata=False, skip_images=True, compact_tables=True)
        text = html_to_markdown.convert(text, options).content or ""
    return normalize_text(text).strip()


def _read_headers(response: httpx.Response) -> WebResponse:
    media_type = truncate_line(response.headers.get("Content-Type", "").partition(";")[0].lower(), 80)
    location = response.headers["Location"] if response.has_redirect_location else ""
    return WebResponse(response.status_code, media_type, response.encoding or "utf-8", location)


async def _read_body(response: httpx.Response, page: WebResponse) -> None:
    is_text = page.media_type.startswith("text/") or page.media_type.endswith(_TEXT_TYPE_SUFFIXES)
    if not is_text and page.media_type not in _OTHER_READABLE_TYPES:
        raise ToolError(f"The content type is {page.media_type}, which is not text. Download it with a command.")
    # httpx would decompress each chunk whole, however large the result.
    is_compressed = response.headers.get("Content-Encoding", "").lower() == "gzip"
    decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
    async for chunk in response.aiter_raw():
        capacity = MAX_BODY_BYTES + 1 - len(page.body)
        page.body += decompressor.decompress(chunk, capacity) if is_compressed else chunk[:capacity]
        if len(page.body) > MAX_BODY_BYTES:
            page.truncation = f"it exceeds {MAX_BODY_BYTES >> 20} MB"
            return
        if decompressor.eof:
            return
