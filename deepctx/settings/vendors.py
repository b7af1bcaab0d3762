"""The hosted providers: their addresses and the environment variables that hold their keys."""

from typing import NamedTuple
from urllib.parse import urlsplit

AUTH_TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"


class Vendor(NamedTuple):
    """What is needed to choose a provider and its key. `providers.profiles` adds how to talk to it."""

    base_url: str
    model_pattern: str  # matches the start of its models' names
    key_variables: tuple[str, ...]
    url_variable: str = ""

    @property
    def host(self) -> str:
        """The only host that receives the vendor's key without further configuration."""
        return urlsplit(self.base_url).netloc


VENDORS = frozendict(
    deepseek=Vendor("https://api.deepseek.com", "deepseek-", ("DEEPSEEK_API_KEY",)),
    anthropic=Vendor(
        "https://api.anthropic.com", "claude-", ("ANTHROPIC_API_KEY", AUTH_TOKEN_VARIABLE), "ANTHROPIC_BASE_URL"
    ),
    openai=Vendor("https://api.openai.com/v1", r"gpt-|o\d", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    openrouter=Vendor("https://openrouter.ai/api/v1", ".+/", ("OPENROUTER_API_KEY",)),
    gemini=Vendor("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-", ("GEMINI_API_KEY",)),
)
