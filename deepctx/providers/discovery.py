"""Querying a server for its models, and for the window and capabilities of one of them."""

import re
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from deepctx.providers.base import TOKENS_PER_PRICE_UNIT, Prices
from deepctx.providers.endpoint import Endpoint
from deepctx.providers.errors import AttemptError
from deepctx.providers.families import is_ollama_cloud_model
from deepctx.providers.json_values import JsonObject, encode_json, get_nested, get_objects, get_token_count
lazy from deepctx.providers.transport import Transport

OLLAMA_DEFAULT_WINDOW = 32_768  # a model's full window may not fit in memory
MAX_PLAUSIBLE_PRICE = 1e6

_MODEL_LIST_PATHS = frozendict(anthropic="/v1/models?limit=1000", ollama="/api/tags")
_WINDOW_FIELDS = ("max_input_tokens", "max_model_len", "context_length", "context_window")
_NON_CHAT_MODEL_PATTERN = (
    r"embed|whisper|\btts\b|dall-e|moderation|rerank|transcribe|realtime|gpt-image|imagen|\bveo\b|\bsora\b"
)


class ModelMetadata(Struct, kw_only=True):
    """What the server reported about a model. None means that it did not report the field."""

    name: str = ""
    window: int | None = None
    max_output_tokens: int | None = None
    supports_images: bool | None = None
    prices: Prices | None = None


class ModelDiscovery:
    """Fills in `metadata` as responses arrive, so that a later failure loses none of the earlier answers."""

    def __init__(self, endpoint: Endpoint, transport: Transport, metadata: ModelMetadata) -> None:
        self._endpoint = endpoint
        self._transport = transport
        self._metadata = metadata

    async def fetch_metadata(self) -> None:
        """Query the provider's native endpoints, then its model list for whatever is still unknown."""
        try:
            await self._query_native_endpoints()
        except AttemptError as error:
            if error.kind == "unreachable":
                raise
        is_complete = self._metadata.name and self._metadata.window
        lists_no_windows = self._endpoint.provider == "openai" and self._endpoint.is_official
        if not (is_complete or lists_no_windows):
            await self._query_model_list()

    async def fetch_chat_models(self) -> dict[str, JsonObject]:
        """Return the model list's entries by name, without embedding, audio and image models."""
        path = _MODEL_LIST_PATHS.get(self._endpoint.profile.wire_format, "/models")
        response = await self._transport.fetch_json(self._endpoint.base_url + path)
        models = {}
        for entry in get_objects(response, "data") or get_objects(response, "models"):
            name = str(entry.get("id") or entry.get("name") or "").removeprefix("models/")
            if name and name.isprintable() and not re.search(_NON_CHAT_MODEL_PATTERN, name):
                models[name] = entry
        return models

    @property
    def _quoted_name(self) -> str:
        return quote(self._metadata.name, safe="")

    async def _query_native_endpoints(self) -> None:
        match self._endpoint.provider:
            case "anthropic":
                await self._query_anthropic()
            case "gemini":
                await self._query_gemini()
            case "ollama":
                await self._query_ollama()
            case "llamacpp":
                await self._query_llamacpp()
            case "lmstudio":
                await self._query_lmstudio()

    async def _query_model_list(self) -> None:
        metadata = self._metadata
        models = await self.fetch_chat_models()
        metadata.name = metadata.name or next(iter(models), "")
        if metadata.name in models:
            self._read_model_entry(models[metadata.name])
        is_llamacpp = any(entry.get("owned_by") == "llamacpp" for entry in models.values())
        if is_llamacpp and not metadata.window:
            await self._query_llamacpp()

    async def _query_anthropic(self) -> None:
        url = f"{self._endpoint.base_url}/v1/models/{self._quoted_name}"
        self._read_model_entry(await self._transport.fetch_json(url))

    async def _query_gemini(self) -> None:
        url = f"{self._endpoint.base_url.removesuffix('/openai')}/models/{self._quoted_name}"
        headers = {"x-goog-api-key": self._endpoint.settings.api_key, "Authorization": ""}  # a bearer is rejected here
        entry = await self._transport.fetch_json(url, headers=headers)
        self._metadata.window = get_token_count(entry, "inputTokenLimit") or None
        self._metadata.max_output_tokens = get_token_count(entry, "outputTokenLimit") or None

    async def _query_llamacpp(self) -> None:
        url = f"{self._endpoint.root_url}/props"
        if self._metadata.name:
            url += f"?model={self._quoted_name}"  # in router mode, one server holds several models
        properties = await self._transport.fetch_json(url)
        self._metadata.window = get_token_count(properties, "default_generation_settings", "n_ctx") or None
        self._set_image_support(get_nested(properties, "modalities", "vision"))

    async def _query_lmstudio(self) -> None:
        metadata = self._metadata
        response = await self._transport.fetch_json(f"{self._endpoint.root_url}/api/v1/models")
        for entry in get_objects(response, "models"):
            if entry.get("type") == "embedding":
                continue
            for instance in get_objects(entry, "loaded_instances"):
                if metadata.name in ("", entry.get("key"), instance.get("id")):
                    metadata.name = metadata.name or str(instance.get("id") or entry.get("key") or "")
                    metadata.window = get_token_count(instance, "config", "context_length") or None
                    self._set_image_support(get_nested(entry, "capabilities", "vision"))
                    return

    async def _query_ollama(self) -> None:
        metadata = self._metadata
        base_url = self._endpoint.base_url
        if not metadata.name:
            metadata.name = next(iter(await self.fetch_chat_models()), "")
        running = await self._transport.fetch_json(f"{base_url}/api/ps")
        for entry in get_objects(running, "models"):
            if entry.get("name") in (metadata.name, f"{metadata.name}:latest"):
                metadata.window = get_token_count(entry, "context_length") or None
        details = await self._transport.fetch_json(f"{base_url}/api/show", encode_json({"model": metadata.name}))
        capabilities = details.get("capabilities")
        if isinstance(capabilities, list):
            metadata.supports_images = "vision" in capabilities
        architecture = get_nested(details, "model_info", "general.architecture")
        trained_window = get_token_count(details, "model_info", f"{architecture}.context_length")
        if details.get("remote_host") or is_ollama_cloud_model(metadata.name):
            metadata.window = trained_window or None
        elif not metadata.window:
            metadata.window = _choose_ollama_window(details, trained_window)

    def _read_model_entry(self, entry: JsonObject) -> None:
        metadata = self._metadata
        metadata.window = metadata.window or _read_window(entry)
        metadata.max_output_tokens = (
            get_token_count(entry, "max_output_tokens")
            or get_token_count(entry, "max_tokens")
            or get_token_count(entry, "top_provider", "max_completion_tokens")
            or metadata.max_output_tokens
        )
        modalities = get_nested(entry, "architecture", "input_modalities")
        if isinstance(modalities, list):
            metadata.supports_images = "image" in modalities
        self._set_image_support(get_nested(entry, "capabilities", "image_input", "supported"))
        if self._endpoint.profile.dialect.is_openrouter:
            metadata.prices = _parse_openrouter_prices(entry.get("pricing"))

    def _set_image_support(self, reported_value: Any) -> None:
        if isinstance(reported_value, bool):
            self._metadata.supports_images = reported_value


def _read_window(entry: JsonObject) -> int | None:
    """Return the model's window, or that of OpenRouter's preferred route if it is smaller."""
    model_windows = [get_token_count(entry, field) for field in _WINDOW_FIELDS]
    model_window = next(filter(None, model_windows), None)
    route_window = get_token_count(entry, "top_provider", "context_length")
    return min(filter(None, [model_window, route_window]), default=None)


def _choose_ollama_window(details: JsonObject, trained_window: int) -> int:
    """Return the window to load: the Modelfile's `num_ctx` or the default, up to the trained window."""
    window = OLLAMA_DEFAULT_WINDOW
    if parameter := re.search(r"num_ctx\s+(\d{1,9})", str(details.get("parameters"))):
        window = int(parameter[1])
    return min(window, trained_window or window)


def _parse_openrouter_prices(pricing: Any) -> Prices | None:
    """Convert OpenRouter's dollars per token. It lists -1 where the price depends on the route."""
    try:
        rates = (
            pricing["prompt"],
            pricing["completion"],
            pricing.get("input_cache_read"),
            pricing.get("input_cache_write"),
        )
        prices = [float(rate or pricing["prompt"]) * TOKENS_PER_PRICE_UNIT for rate in rates]
    except TypeError, ValueError, KeyError:
        return None
    if not all(0 <= price < MAX_PLAUSIBLE_PRICE for price in prices):
        return None
    return Prices(*prices)
