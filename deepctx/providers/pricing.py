"""Windows and prices from the genai-prices catalog. Loading it is slow, so each entry is cached on disk."""

import re
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from zlib import crc32
lazy import subprocess

import msgspec
from msgspec import Struct

from deepctx import __version__
from deepctx.providers.base import Prices
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.profiles import HOUR_SECONDS
from deepctx.settings.paths import get_cache_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.files import write_atomically
from deepctx.util.text import sanitize_text

ENTRY_LIFETIME_SECONDS = 30 * 24 * HOUR_SECONDS
LOOKUP_TIMEOUT_SECONDS = 60.0
_HOSTED_MODEL_PATTERN = r"claude|gpt-\d|\bo\d|gemini|deepseek|grok|mistral|kimi|glm|minimax|command"


class CatalogQuery(Struct, frozen=True):
    """The key of a cached entry."""

    versions: str  # of deepctx and of the catalog
    catalog_id: str
    url: str
    model: str


class PriceSchedule(Struct, frozen=True):
    """The prices that apply from `starts_at`. Some vendors' prices follow the time of day."""

    starts_at: float = 0.0
    prices: Prices | None = None
    long_context_threshold: int | None = None
    long_context_prices: Prices | None = None


class CatalogEntry(Struct, frozen=True):
    """A model's window, and its prices until `expires_at`. The default instance stands for an unlisted model."""

    query: CatalogQuery | None = None
    expires_at: float = 0.0
    window: int | None = None
    schedules: tuple[PriceSchedule, ...] = ()  # in chronological order

    def get_schedule(self, now: float) -> PriceSchedule:
        """Return the schedule in effect at `now`, or one without prices."""
        for schedule in reversed(self.schedules):
            if schedule.starts_at <= now:
                return schedule
        return PriceSchedule()


def load_catalog_entry(endpoint: Endpoint, model: str, now: float) -> CatalogEntry:
    """Look up `model`. This blocks for about half a second when the entry is not cached on disk."""
    if _is_self_hosted(endpoint, model):
        return CatalogEntry()
    query = _build_query(endpoint, model)
    path = get_cache_directory() / "catalog" / f"{crc32(msgspec.json.encode(query)):08x}.json"
    with suppress(OSError, msgspec.DecodeError):
        entry = msgspec.json.decode(path.read_bytes(), type=CatalogEntry)
        if entry.query == query and entry.expires_at - ENTRY_LIFETIME_SECONDS <= now < entry.expires_at:
            return entry
    try:
        encoded_entry = _run_lookup_process(query, start_time=now - now % HOUR_SECONDS)
    except OSError, subprocess.SubprocessError:
        return CatalogEntry()
    with suppress(DeepctxError):
        write_atomically(path, encoded_entry, durable=False)
    return msgspec.json.decode(encoded_entry, type=CatalogEntry)


def _is_self_hosted(endpoint: Endpoint, model: str) -> bool:
    if endpoint.profile.is_local:
        return True
    # A loopback server may be a gateway to a hosted model.
    is_hosted_model = endpoint.profile.catalog_id or re.search(_HOSTED_MODEL_PATTERN, model.lower())
    return endpoint.is_loopback and not is_hosted_model


def _build_query(endpoint: Endpoint, model: str) -> CatalogQuery:
    # The modification time identifies the installed catalog without the cost of importing it.
    installed_at = 0.0
    spec = find_spec("genai_prices")
    if spec and spec.origin:
        installed_at = Path(spec.origin).stat().st_mtime
    url = endpoint.hostname if endpoint.is_loopback else endpoint.display_url  # a loopback port identifies no vendor
    return CatalogQuery(f"{__version__} {installed_at}", endpoint.profile.catalog_id, url, sanitize_text(model))


@cache
def _run_lookup_process(query: CatalogQuery, start_time: float) -> bytes:
    command = [sys.executable, "-P", "-m", "deepctx.providers.price_lookup"]  # -P: import nothing from the project
    arguments = msgspec.json.encode((query, start_time))
    result = subprocess.run(command, input=arguments, capture_output=True, check=True, timeout=LOOKUP_TIMEOUT_SECONDS)
    return result.stdout
