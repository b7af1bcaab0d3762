"""The server that the settings select: its normalized URL and its authentication headers."""

from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct

from deepctx.providers.profiles import PROFILES, Profile
from deepctx.settings.schema import ProviderName, Settings
from deepctx.util.errors import UsageError
from deepctx.util.network import is_loopback_host

ANTHROPIC_VERSION = "2026-10-21"
COMPATIBLE_ANTHROPIC_VERSION = "2023-06-01"
ANTHROPIC_OAUTH_BETA = "oauth-2025-04-20"  # Anthropic rejects a bearer token without it


class Endpoint(Struct, frozen=True, kw_only=True):
    """A validated server address, with the profile and settings that apply to it."""

    provider: ProviderName
    profile: Profile
    settings: Settings
    base_url: str  # without the query or a trailing slash
    query: str
    hostname: str
    display_url: str  # `base_url` without credentials

    @property
    def is_official(self) -> bool:
        """Whether this is the vendor's own service rather than a gateway or a compatible server."""
        return bool(self.profile.catalog_id) and self.hostname == urlsplit(self.profile.base_url).hostname

    @property
    def is_loopback(self) -> bool:
        """Whether the server runs on this machine."""
        return is_loopback_host(self.hostname)

    @property
    def label(self) -> str:
        """The server's name as the subject of an error message."""
        if self.is_official or self.profile.is_local:
            return self.profile.label
        return f"The server at {self.display_url}"

    @property
    def root_url(self) -> str:
        """The prefix of a local server's native endpoints, which are outside `/v1`."""
        return self.base_url.removesuffix("/v1")

    def build_headers(self) -> dict[str, str]:
        """Return the authentication and version headers that every request carries."""
        if self.profile.wire_format != "anthropic":
            return self._build_bearer_header()
        headers = {"anthropic-version": ANTHROPIC_VERSION if self.is_official else COMPATIBLE_ANTHROPIC_VERSION}
        if self.settings.api_key and not self.settings.auth_token:
            return headers | {"x-api-key": self.settings.api_key}
        if self.is_official:
            headers["anthropic-beta"] = ANTHROPIC_OAUTH_BETA
        return headers | self._build_bearer_header()

    def _build_bearer_header(self) -> dict[str, str]:
        if not self.settings.api_key:
            return {}
        return {"Authorization": f"Bearer {self.settings.api_key}"}


def resolve_endpoint(settings: Settings) -> Endpoint:
    """Combine `settings` with the provider's defaults. Raises UsageError for an invalid URL or key."""
    if settings.provider is None:
        raise UsageError("No provider is set.")
    profile = PROFILES[settings.provider]
    url = settings.base_url.strip() or profile.base_url
    if not url:
        raise UsageError(f"The provider {settings.provider} needs baseUrl (or DEEPCTX_BASE_URL).")
    if not (settings.api_key.isascii() and settings.api_key.isprintable()):
        raise UsageError(f"The API key for {profile.label} contains a non-ASCII or control character. Copy it again.")
    parts = _parse_url(url)
    path = _normalize_path(parts.path, profile)
    host_and_port = parts.netloc.rpartition("@")[2]
    return Endpoint(
        provider=settings.provider,
        profile=profile,
        settings=settings,
        base_url=f"{parts.scheme}://{parts.netloc}{path}",
        query=parts.query,
        hostname=parts.hostname or "",
        display_url=f"{parts.scheme}://{host_and_port}{path}",
    )


def _parse_url(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    raise UsageError("baseUrl must be an address such as http://127.0.0.1:8080/v1.")


def _normalize_path(path: str, profile: Profile) -> str:
    path = path.rstrip("/")
    if profile.wire_format in ("anthropic", "ollama"):
        return path.removesuffix("/v1")  # these formats add their own prefix, but users often include it
    if profile.is_local and not path:
        return "/v1"
    return path
