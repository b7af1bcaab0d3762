"""The differences between providers, as data."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deepctx.providers.families import is_kimi, is_mistral
from deepctx.settings.schema import ProviderName
from deepctx.settings.vendors import VENDORS

MINUTE_SECONDS = 60.0
HOUR_SECONDS = 3600.0
DEFAULT_CACHE_TTL_SECONDS = 5 * MINUTE_SECONDS

type WireFormat = Literal["chat", "anthropic", "responses", "ollama"]


class Dialect(Struct, frozen=True, kw_only=True):
    """The variant of a wire format that one server accepts. `fallbacks` adjusts it when a request is rejected."""

    thinking_style: Literal["effort", "switch", "object", "template"] = "effort"  # Chat Completions only
    max_effort: Literal["high", "max"] = "max"
    max_tokens_field: str = "max_tokens"
    system_role: Literal["developer", "system"] = "developer"  # Responses only
    # "indexed" is `functions.read:0`; "alphanumeric" is nine letters and digits.
    call_id_style: Literal["any", "indexed", "alphanumeric"] = "any"
    supports_reasoning_options: bool = True
    supports_disabled_thinking: bool = True
    supports_stream_options: bool = True
    supports_cache_options: bool = True
    requires_alternating_roles: bool = False
    requires_reasoning_content: bool = False  # on every assistant message
    requires_thought_signatures: bool = False  # on the first tool call of every assistant message
    min_reasoning_message_id: float = 0  # the reasoning of older messages is not sent back
    is_openrouter: bool = False
    # For a model that rejects tools with reasoning over Chat Completions.
    chat_tools_workaround: Literal["responses", "no-reasoning"] | None = None
    # Tools whose schemas were rejected: the first time, the schema is sent as text; the second time, not at all.
    schemaless_tools: frozenset[str] = frozenset()
    omitted_tools: frozenset[str] = frozenset()


class Profile(Struct, frozen=True, kw_only=True):
    """One provider's defaults."""

    label: str
    wire_format: WireFormat = "chat"
    base_url: str = ""
    default_model: str = ""  # if empty, the first model that the server lists
    key_variable: str = ""  # if empty, the server may need no key
    is_local: bool = False
    catalog_id: str = ""  # the provider's id in genai-prices; empty unless it is a hosted service
    cache_ttl_seconds: float = DEFAULT_CACHE_TTL_SECONDS
    dialect: Dialect = Dialect()

    def get_dialect(self, model: str) -> Dialect:
        """Return the initial dialect for `model`, whose chat template has the same rules wherever it is served."""
        if self.wire_format == "chat" and is_mistral(model):
            return replace(self.dialect, requires_alternating_roles=True, call_id_style="alphanumeric")
        if self.wire_format == "chat" and is_kimi(model):
            return replace(self.dialect, call_id_style="indexed")
        return self.dialect

    def apply_dialect(self, dialect: Dialect) -> Profile:
        """Return this profile with `dialect`, and with the wire format that it selects."""
        if dialect.chat_tools_workaround == "responses":
            return replace(self, dialect=dialect, wire_format="responses")
        return replace(self, dialect=dialect)


_CHAT_TEMPLATE_DIALECT = Dialect(thinking_style="template", max_effort="high", requires_alternating_roles=True)

PROFILES: dict[ProviderName, Profile] = {
    "deepseek": Profile(
        label="DeepSeek",
        base_url=VENDORS["deepseek"].base_url,
        key_variable=VENDORS["deepseek"].key_variables[0],
        default_model="deepseek-flash",
        catalog_id="deepseek",
        cache_ttl_seconds=4 * HOUR_SECONDS,
        dialect=Dialect(thinking_style="switch", requires_reasoning_content=True),
    ),
    "anthropic": Profile(
        label="Anthropic",
        wire_format="anthropic",
        base_url=VENDORS["anthropic"].base_url,
        key_variable=VENDORS["anthropic"].key_variables[0],
        default_model="claude-sonnet-5-6",
        catalog_id="anthropic",
    ),
    "openai": Profile(
        label="OpenAI",
        wire_format="responses",
        base_url=VENDORS["openai"].base_url,
        key_variable=VENDORS["openai"].key_variables[0],
        default_model="gpt-6.2-sol",
        catalog_id="openai",
    ),
    "openrouter": Profile(
        label="OpenRouter",
        base_url=VENDORS["openrouter"].base_url,
        key_variable=VENDORS["openrouter"].key_variables[0],
        default_model="anthropic/claude-sonnet-5.6",
        catalog_id="openrouter",
        dialect=Dialect(thinking_style="object", is_openrouter=True),
    ),
    "gemini": Profile(
        label="Gemini",
        base_url=VENDORS["gemini"].base_url,
        key_variable=VENDORS["gemini"].key_variables[0],
        default_model="gemini-4-hydrogen",
        catalog_id="google",
        dialect=Dialect(max_effort="high", requires_thought_signatures=True),
    ),
    "ollama": Profile(
        label="Ollama",
        wire_format="ollama",
        base_url="http://127.0.0.1:11434",
        is_local=True,
        dialect=Dialect(max_effort="high", requires_alternating_roles=True),
    ),
    "llamacpp": Profile(
        label="llama.cpp",
        base_url="http://127.0.0.1:8080/v1",
        is_local=True,
        cache_ttl_seconds=24 * HOUR_SECONDS,
        dialect=_CHAT_TEMPLATE_DIALECT,
    ),
    "lmstudio": Profile(
        label="LM Studio",
        base_url="http://127.0.0.1:1234/v1",
        is_local=True,
        cache_ttl_seconds=HOUR_SECONDS,
        dialect=_CHAT_TEMPLATE_DIALECT,
    ),
    "vllm": Profile(
        label="vLLM",
        base_url="http://127.0.0.1:8000/v1",
        is_local=True,
        cache_ttl_seconds=HOUR_SECONDS,
        dialect=_CHAT_TEMPLATE_DIALECT,
    ),
    "openai-compatible": Profile(label="OpenAI-compatible server"),
}
