"""Token counts for text: tiktoken once its vocabulary is loaded, and an estimate from bytes until then."""

import asyncio
import os
from functools import cache
from itertools import batched
from pathlib import Path
from typing import NamedTuple
lazy import hashlib
lazy from base64 import b64decode

lazy import httpx
lazy import tiktoken

from deepctx.settings.paths import get_cache_directory

VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"
VOCABULARY_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
# The pre-tokenization that is part of the definition of cl100k_base.
SPLIT_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
DOWNLOAD_TIMEOUT_SECONDS = 30
CHUNK_CHARS = 8192  # a longer run of spaces makes tiktoken panic
MAX_ENCODED_CHARS = 400_000  # encoding more would block the event loop
ASCII_CHARS_PER_TOKEN = 4
TOKENS_PER_TWO_BYTE_CHAR = 0.45  # Cyrillic or Greek, for example
TOKENS_PER_FURTHER_BYTE = 0.6  # brings CJK, at three bytes, to about one token for each character


class TokenCounts(NamedTuple):
    """Tokens of ASCII and of other text. Models differ most on the second, so each is calibrated separately."""

    ascii_tokens: float
    non_ascii_tokens: float

    @property
    def total(self) -> float:
        """Both kinds together."""
        return self.ascii_tokens + self.non_ascii_tokens


class Tokenizer:
    """Counts tokens with or without the vocabulary."""

    def __init__(self) -> None:
        self._encoding: tiktoken.Encoding | None = None

    def count_tokens(self, text: str) -> TokenCounts:
        """Return the uncalibrated size of `text`."""
        estimate = _estimate_from_bytes(text)
        if self._encoding is None or not 0 < len(text) <= MAX_ENCODED_CHARS:
            return estimate
        chunks = (text[start : start + CHUNK_CHARS] for start in range(0, len(text), CHUNK_CHARS))
        scale = sum(len(self._encoding.encode_ordinary(chunk)) for chunk in chunks) / estimate.total
        return TokenCounts(estimate.ascii_tokens * scale, estimate.non_ascii_tokens * scale)

    async def load(self, offline: bool) -> bool:
        """Load the vocabulary, downloading it unless `offline`. Return whether it is now in use."""
        path = get_vocabulary_path()
        if not offline and not await asyncio.to_thread(_is_valid_vocabulary, path):
            await _download_vocabulary(path)
        if await asyncio.to_thread(_is_valid_vocabulary, path):
            self._encoding = await asyncio.to_thread(_load_encoding, path)
        return self._encoding is not None


def get_vocabulary_path() -> Path:
    """Return the path at which tiktoken looks for its cached vocabulary."""
    directory = Path(os.environ.get("TIKTOKEN_CACHE_DIR") or get_cache_directory() / "tiktoken")
    return directory / hashlib.sha1(VOCABULARY_URL.encode()).hexdigest()


def _estimate_from_bytes(text: str) -> TokenCounts:
    if text.isascii():
        return TokenCounts(len(text) / ASCII_CHARS_PER_TOKEN, 0.0)
    ascii_chars = len(text.encode("ascii", "ignore"))
    other_chars = len(text) - ascii_chars
    further_bytes = len(text.encode(errors="surrogatepass")) - ascii_chars - 2 * other_chars
    other_tokens = TOKENS_PER_TWO_BYTE_CHAR * other_chars + TOKENS_PER_FURTHER_BYTE * further_bytes
    return TokenCounts(ascii_chars / ASCII_CHARS_PER_TOKEN, other_tokens)


def _is_valid_vocabulary(path: Path) -> bool:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() == VOCABULARY_SHA256
    except OSError:
        return False


async def _download_vocabulary(path: Path) -> None:
    try:
        async with asyncio.timeout(DOWNLOAD_TIMEOUT_SECONDS), httpx.AsyncClient() as client:
            response = await client.get(VOCABULARY_URL)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(response.raise_for_status().content)
    except httpx.HTTPError, OSError:
        pass  # counting falls back to bytes


@cache
def _load_encoding(path: Path) -> tiktoken.Encoding:
    """`tiktoken.get_encoding` finds a local file only through a variable, which every command would inherit."""
    fields = path.read_bytes().split()
    ranks = {b64decode(token): int(rank) for token, rank in batched(fields, 2, strict=True)}
    return tiktoken.Encoding("cl100k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
