"""Building a ModelInfo from the settings, the server, the catalog and the model's name, in that order."""

import math

from msgspec import Struct
from msgspec.structs import replace

from deepctx.providers.base import DEFAULT_MAX_OUTPUT_TOKENS, ModelInfo, Prices
from deepctx.providers.discovery import OLLAMA_DEFAULT_WINDOW, ModelMetadata
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.families import (
    get_gpt_version,
    is_claude,
    is_deepseek,
    is_ollama_cloud_model,
    is_openai_reasoning_model,
    is_text_only,
    uses_thinking_budget,
)
from deepctx.providers.pricing import CatalogEntry, PriceSchedule
from deepctx.providers.profiles import HOUR_SECONDS, MINUTE_SECONDS, Dialect, Profile
from deepctx.settings.schema import Settings

MAX_OUTPUT_TOKENS = 64_000  # some servers reserve credit or window for the whole output limit
HEARTBEAT_TTL_FRACTION = 0.9  # a heartbeat is sent by this fraction of the cache's TTL


class _CacheTier(Struct, frozen=True):
    ttl_seconds: float
    write_multiplier: float | None = None  # of the input price, where that differs from the listed write price


_CLAUDE_CACHE_TIERS = (_CacheTier(5 * MINUTE_SECONDS), _CacheTier(HOUR_SECONDS, write_multiplier=2))
_GPT_5_6_CACHE_TIERS = (_CacheTier(30 * MINUTE_SECONDS), _CacheTier(12 * HOUR_SECONDS, write_multiplier=2.5))
_GPT_5_5_CACHE_TIERS = (_CacheTier(30 * MINUTE_SECONDS), _CacheTier(24 * HOUR_SECONDS))
_GPT_5_CACHE_TIERS = (_CacheTier(5 * MINUTE_SECONDS), _CacheTier(24 * HOUR_SECONDS))


def build_model_info(
    endpoint: Endpoint, dialect: Dialect, metadata: ModelMetadata, entry: CatalogEntry, now: float
) -> ModelInfo:
    """Merge what is known about the model. `now` selects the prices, which may follow the time of day."""
    profile = endpoint.profile.apply_dialect(dialect)
    model = metadata.name
    window_source, window = _choose_window(endpoint, metadata, entry)
    schedule = _choose_schedule(entry.get_schedule(now), metadata.prices)
    cache_tier = _choose_cache_tier(endpoint.settings, _list_cache_tiers(profile, model))
    supports_images = metadata.supports_images
    if supports_images is None:
        supports_images = not is_text_only(model)
    is_known_hosted_model = profile.catalog_id and (endpoint.is_official or entry.window)
    return ModelInfo(
        provider=endpoint.provider,
        name=model,
        window=window,
        window_source=window_source,
        max_output_tokens=min(metadata.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS),
        prices=_apply_cache_tier(schedule.prices, cache_tier),
        long_context_threshold=schedule.long_context_threshold,
        long_context_prices=_apply_cache_tier(schedule.long_context_prices, cache_tier),
        cache_ttl_seconds=cache_tier.ttl_seconds,
        caches_at_breakpoints=_caches_at_breakpoints(profile, model),
        supports_images=supports_images,
        replays_reasoning=_replays_reasoning(profile, model),
        binds_reasoning=_binds_reasoning(profile, model),
        may_truncate=not is_known_hosted_model,
    )


def _choose_window(endpoint: Endpoint, metadata: ModelMetadata, entry: CatalogEntry) -> tuple[str, int]:
    if endpoint.settings.context_window:
        return "settings", endpoint.settings.context_window
    if metadata.window:
        return "server", metadata.window
    if entry.window:
        return "catalog", entry.window
    if endpoint.profile.wire_format == "ollama" and not is_ollama_cloud_model(metadata.name):
        return "default", OLLAMA_DEFAULT_WINDOW
    return "default", endpoint.settings.unknown_model_window


def _choose_schedule(listed: PriceSchedule, server_prices: Prices | None) -> PriceSchedule:
    """Prefer the server's prices, which are newer, unless they confirm the catalog's, which have more detail."""
    if server_prices is None or (listed.prices and math.isclose(listed.prices.input, server_prices.input)):
        return listed
    return PriceSchedule(prices=server_prices)


def _list_cache_tiers(profile: Profile, model: str) -> tuple[_CacheTier, ...]:
    if profile.wire_format == "anthropic" or _is_hosted_claude(profile, model):
        return _CLAUDE_CACHE_TIERS
    gpt_version = get_gpt_version(model)
    if profile.is_local or gpt_version < (5, 0):
        return (_CacheTier(profile.cache_ttl_seconds),)
    if gpt_version >= (5, 6):
        tiers = _GPT_5_6_CACHE_TIERS
    elif gpt_version == (5, 5):
        tiers = _GPT_5_5_CACHE_TIERS
    else:
        tiers = _GPT_5_CACHE_TIERS
    return tiers if profile.wire_format == "responses" else tiers[:1]  # the long TTL is requested only there


def _choose_cache_tier(settings: Settings, tiers: tuple[_CacheTier, ...]) -> _CacheTier:
    """Choose the shortest TTL that the heartbeat and pruning settings allow, because a long one costs more."""
    required_seconds = settings.heartbeat.every / HEARTBEAT_TTL_FRACTION
    if settings.context_pruning.mode != "off":
        required_seconds = max(required_seconds, settings.context_pruning.ttl)
    return next((tier for tier in tiers if tier.ttl_seconds >= required_seconds), tiers[-1])


def _apply_cache_tier(prices: Prices | None, tier: _CacheTier) -> Prices | None:
    if prices is None or tier.write_multiplier is None:
        return prices
    has_write_surcharge = prices.cache_write != prices.input
    if not has_write_surcharge:
        return prices
    return replace(prices, cache_write=prices.input * tier.write_multiplier)


def _binds_reasoning(profile: Profile, model: str) -> bool:
    if get_gpt_version(model) >= (6, 2):
        return profile.wire_format == "responses" or profile.dialect.is_openrouter
    has_signed_thinking = profile.wire_format == "anthropic" or (profile.dialect.is_openrouter and is_claude(model))
    return has_signed_thinking and not (uses_thinking_budget(model) or is_deepseek(model))


def _replays_reasoning(profile: Profile, model: str) -> bool:
    if _binds_reasoning(profile, model) or profile.dialect.requires_reasoning_content:
        return True
    if is_deepseek(model):
        return not profile.is_local
    return profile.wire_format == "responses" and is_openai_reasoning_model(model) and get_gpt_version(model) >= (5, 6)


def _caches_at_breakpoints(profile: Profile, model: str) -> bool:
    if not profile.dialect.supports_cache_options:
        return False
    if get_gpt_version(model) >= (5, 6):
        return profile.wire_format == "responses" or profile.dialect.is_openrouter  # which converts `cache_control`
    return _is_hosted_claude(profile, model)


def _is_hosted_claude(profile: Profile, model: str) -> bool:
    """Local models may have "claude" in their names too, and the Responses format has no `cache_control`."""
    return is_claude(model) and not profile.is_local and profile.wire_format != "responses"
