"""The Provider for every wire format: discovery, then attempts with fallbacks and retries."""

import asyncio
from functools import partial

from msgspec.structs import replace

from deepctx.providers.base import (
    AuthenticationError,
    ModelInfo,
    Provider,
    ProviderError,
    Request,
    RetryScheduled,
    StreamListener,
)
from deepctx.providers.discovery import ModelDiscovery, ModelMetadata
from deepctx.providers.endpoint import Endpoint, resolve_endpoint
from deepctx.providers.error_messages import build_provider_error, format_attempt_error
from deepctx.providers.errors import AttemptError, WrittenToolCallError
from deepctx.providers.fallbacks import Fallback, iter_fallbacks
from deepctx.providers.families import may_emit_think_tags
from deepctx.providers.formats.anthropic import AnthropicEncoder
from deepctx.providers.formats.base import RequestEncoder, StreamParser
from deepctx.providers.formats.chat import ChatEncoder
from deepctx.providers.formats.ollama import OllamaEncoder
from deepctx.providers.formats.responses import ResponsesEncoder
from deepctx.providers.inline_markup import contains_written_call
from deepctx.providers.json_values import JsonObject
from deepctx.providers.model_info import build_model_info
from deepctx.providers.pricing import CatalogEntry, load_catalog_entry
from deepctx.providers.profiles import Dialect, WireFormat
from deepctx.providers.response_builder import ResponseBuilder
from deepctx.providers.retries import (
    MAX_ATTEMPTS,
    MAX_DELAY_SECONDS,
    MAX_FALLBACKS,
    MAX_WRITTEN_CALL_ATTEMPTS,
    get_retry_delay,
)
from deepctx.session.entries import AssistantMessage, Usage, UserMessage
from deepctx.settings.schema import Settings
from deepctx.util.clock import Clock
lazy from deepctx.providers.transport import Transport

DISCOVERY_TIMEOUT_SECONDS = 5.0
MODEL_LIST_TIMEOUT_SECONDS = 15.0
PURPOSE_HEADER = "X-Deepctx-Purpose"
HEARTBEAT_PROMPT = "Reply with one word."
WRITTEN_CALL_REMINDER = UserMessage(text="A tool call written as text does not run. Use the function-calling format.")
WRITTEN_CALL_ADVICE = (
    "the server needs a tool-call parser for this model: --jinja for llama.cpp, --tool-call-parser for vLLM"
)


def create_provider(settings: Settings, clock: Clock) -> Provider:
    """Create the configured provider without any I/O. Raises UsageError for an invalid URL or key."""
    return HttpProvider(resolve_endpoint(settings), clock)


def get_encoder_class(wire_format: WireFormat) -> type[RequestEncoder]:
    """Return the encoder of `wire_format`. Unlike a table, this imports only that format's module."""
    match wire_format:
        case "chat":
            return ChatEncoder
        case "anthropic":
            return AnthropicEncoder
        case "responses":
            return ResponsesEncoder
        case "ollama":
            return OllamaEncoder


class HttpProvider:
    """A model behind an HTTP endpoint. Concurrent requests share its connections, encoder and fallbacks."""

    info: ModelInfo

    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint = endpoint
        self._clock = clock
        self._metadata = ModelMetadata(name=endpoint.settings.model or endpoint.profile.default_model)
        self._catalog_entry = CatalogEntry()
        self._fallback_dialect: Dialect | None = None
        self._transport: Transport | None = None
        self._transport_lock = asyncio.Lock()
        self._discovery_lock = asyncio.Lock()
        self._is_discovered = False
        self._has_replied = False
        self._rebuild_encoder()

    async def discover_model(self) -> None:
        """Complete `info` from the server and the price catalog, once."""
        async with self._discovery_lock:
            if self._is_discovered:
                return
            is_server_up = await self._fetch_metadata()
            self._catalog_entry = await asyncio.to_thread(
                load_catalog_entry, self._endpoint, self._metadata.name, self._clock.now()
            )
            self._rebuild_encoder()
            # A self-hosted server that is still starting is queried again before the next request.
            self._is_discovered = bool(self._metadata.name) and (is_server_up or self._endpoint.is_official)

    async def complete(self, request: Request, report: StreamListener) -> AssistantMessage:
        """Stream one reply to `report`, with fallbacks and retries, and return it. Raises ProviderError."""
        await self._ensure_model()
        reply = await self._stream_with_retries(request, report)
        if not self._has_replied and self._endpoint.profile.is_local and not self._metadata.window:
            # A model that is loaded on demand reports its window only after the first request.
            self._is_discovered = False
            await self.discover_model()
        self._has_replied = True
        return reply

    async def refresh_cache(self, request: Request) -> Usage:
        """Send `request` unstreamed and with the smallest output limit, without retries."""
        await self._ensure_model()
        messages = list(request.messages)
        if not messages or isinstance(messages[-1], AssistantMessage):  # which the server would treat as a prefill
            messages.append(UserMessage(text=HEARTBEAT_PROMPT))
        encoder = self._encoder
        encoded = encoder.encode_request(replace(request, messages=messages, purpose="heartbeat"))
        transport = await self._get_transport()
        try:
            response = await transport.fetch_json(encoder.url, encoded.body, {PURPOSE_HEADER: "heartbeat"})
        except AttemptError as error:
            raise self._build_error(error) from None
        return encoder.parser_class.parse_usage(response)

    async def list_models(self) -> list[str]:
        """Return the names of the chat models that the server offers. Raises ProviderError."""
        discovery = ModelDiscovery(self._endpoint, await self._get_transport(), ModelMetadata())
        try:
            async with asyncio.timeout(MODEL_LIST_TIMEOUT_SECONDS):
                return list(await discovery.fetch_chat_models())
        except TimeoutError:
            message = f"{self._endpoint.label} did not list its models in {MODEL_LIST_TIMEOUT_SECONDS:g} seconds."
            raise ProviderError(message) from None
        except AttemptError as error:
            raise self._build_error(error) from None

    async def close(self) -> None:
        """Close the open connections. A later request opens new ones."""
        transport = self._transport
        self._transport = None
        if transport:
            await transport.close()

    def _rebuild_encoder(self) -> None:
        self._price_schedule = self._catalog_entry.get_schedule(self._clock.now())
        dialect = self._fallback_dialect or self._endpoint.profile.get_dialect(self._metadata.name)
        self._encoder = self._create_encoder(self._metadata, dialect)
        self.info = self._encoder.info

    def _create_encoder(self, metadata: ModelMetadata, dialect: Dialect) -> RequestEncoder:
        info = build_model_info(self._endpoint, dialect, metadata, self._catalog_entry, self._clock.now())
        wire_format = self._endpoint.profile.apply_dialect(dialect).wire_format
        return get_encoder_class(wire_format)(self._endpoint, info, dialect)

    async def _get_transport(self) -> Transport:
        endpoint = self._endpoint
        if endpoint.is_official and not endpoint.settings.api_key:
            raise AuthenticationError(f"{endpoint.label} needs an API key: set {endpoint.profile.key_variable}.")
        async with self._transport_lock:
            if self._transport is None:
                # The lambda defers the lazy import of httpx to the thread.
                self._transport = await asyncio.to_thread(lambda: Transport(endpoint))
            return self._transport

    async def _fetch_metadata(self) -> bool:
        """Update `_metadata` from the server. Return False if the server is down or still loading."""
        try:
            discovery = ModelDiscovery(self._endpoint, await self._get_transport(), self._metadata)
            async with asyncio.timeout(DISCOVERY_TIMEOUT_SECONDS):
                await discovery.fetch_metadata()
        except AttemptError as error:
            return error.kind != "unreachable" and error.status != 503
        except ProviderError, TimeoutError:
            pass  # the first request reports it
        return True

    async def _ensure_model(self) -> None:
        await self.discover_model()
        if not self.info.name:
            await self.list_models()  # raises the cause, if the server is unreachable or rejects the key
            raise ProviderError(f"{self._endpoint.label} lists no model. Load one, or name it with --model.")
        if self._catalog_entry.get_schedule(self._clock.now()) != self._price_schedule:
            self._rebuild_encoder()

    async def _stream_with_retries(self, request: Request, report: StreamListener) -> AssistantMessage:
        failure_count = 0
        fallback_count = 0
        while True:
            encoder = self._encoder
            try:
                return await self._stream_reply(encoder, request, report)
            except AttemptError as error:
                reason = format_attempt_error(error, self._endpoint, self.info.name)
                fallback = self._find_fallback(error, encoder, request)
                if fallback and fallback_count < MAX_FALLBACKS:
                    fallback_count += 1
                    self._apply_fallback(fallback)
                    reason += f" (now sending {fallback.description})"
                    delay_seconds = 0.0
                else:
                    failure_count += 1
                    delay_seconds = self._choose_retry_delay(error, failure_count)
                if isinstance(error, WrittenToolCallError) and request.messages[-1] is not WRITTEN_CALL_REMINDER:
                    request = replace(request, messages=[*request.messages, WRITTEN_CALL_REMINDER])
            report(RetryScheduled(reason, failure_count + fallback_count, delay_seconds))
            await self._clock.sleep(delay_seconds)

    async def _stream_reply(
        self, encoder: RequestEncoder, request: Request, report: StreamListener
    ) -> AssistantMessage:
        transport = await self._get_transport()
        encoded = encoder.encode_request(request)
        builder = ResponseBuilder(report, parses_think_tags=may_emit_think_tags(self.info.name))
        parser = encoder.parser_class(builder)
        headers = {PURPOSE_HEADER: "subagent" if request.is_subagent else str(request.purpose)}
        sent_at = self._clock.now()
        try:
            await transport.stream_events(encoder.url, encoded.body, headers, partial(_handle_event, parser))
        except AttemptError as error:
            lost_only_usage = error.status is None and builder.stop_reason is not None
            if not lost_only_usage:
                raise
        if builder.stop_reason == "end" and builder.usage.output == encoded.max_output_tokens:
            builder.stop_reason = "length"  # llama.cpp's Responses endpoint reports such a reply as completed
        reply = builder.build_message(encoder.used_call_ids)
        tool_names = {tool.name for tool in request.tools}
        if reply.stop == "end" and request.purpose != "summary" and contains_written_call(reply.text, tool_names):
            raise WrittenToolCallError
        if reply.stop != "refused":  # whose reasoning may be unsigned, or belong to the discarded calls
            reply = replace(reply, replay=encoder.build_provider_state(parser, encoded))
        return replace(
            reply,
            model=self.info.name,
            cost=self._calculate_cost(builder),
            seconds=self._clock.now() - sent_at,
        )

    def _calculate_cost(self, builder: ResponseBuilder) -> float | None:
        if self._encoder.dialect.is_openrouter and builder.billed_cost:
            return builder.billed_cost
        if not builder.usage.input:
            return None
        return self.info.calculate_cost(builder.usage)

    def _choose_retry_delay(self, error: AttemptError, attempt: int) -> float:
        """Return the seconds before the next attempt. Raises ProviderError if another attempt would not help."""
        if isinstance(error, WrittenToolCallError) and attempt >= MAX_WRITTEN_CALL_ATTEMPTS:
            raise self._build_error(error, WRITTEN_CALL_ADVICE) from None
        if attempt >= MAX_ATTEMPTS:
            raise self._build_error(error, f"tried {attempt} times") from None
        # A server that has never answered is not running or has another address, so waiting would not help.
        has_connected = self._transport is not None and self._transport.has_connected
        if not error.is_retryable or (error.kind == "unreachable" and not has_connected):
            raise self._build_error(error) from None
        delay_seconds = get_retry_delay(error, attempt, self._clock.now())
        if delay_seconds > MAX_DELAY_SECONDS:
            raise self._build_error(error, f"it asks for a wait of {delay_seconds / 60:,.0f} minutes") from None
        return delay_seconds

    def _find_fallback(self, error: AttemptError, encoder: RequestEncoder, request: Request) -> Fallback | None:
        """Return the first fallback that changes the rejected request."""
        for fallback in iter_fallbacks(error, self._metadata, encoder.dialect, request):
            candidate = self._create_encoder(fallback.metadata, fallback.dialect)
            if candidate.encode_request(request) != encoder.encode_request(request):
                return fallback
        return None

    def _apply_fallback(self, fallback: Fallback) -> None:
        self._metadata = fallback.metadata
        self._fallback_dialect = fallback.dialect
        self._rebuild_encoder()

    def _build_error(self, error: AttemptError, note: str = "") -> ProviderError:
        return build_provider_error(error, self._endpoint, self.info.name, note)


def _handle_event(parser: StreamParser, event: JsonObject) -> bool:
    try:
        return parser.handle_event(event)
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        raise AttemptError(f"sent a malformed event ({error!r})", kind="permanent") from None
