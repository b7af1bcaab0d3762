"""What a server offers, in types that do not need the SDK."""

import re

from msgspec import Struct

from deepctx.mcp.remote_tool import ToolDefinition


class PromptArgument(Struct, frozen=True):
    """A parameter of a prompt. Its value is always text."""

    name: str
    is_required: bool


class PromptDefinition(Struct, frozen=True):
    """A prompt as its server lists it."""

    name: str
    description: str
    arguments: tuple[PromptArgument, ...]


class Catalog(Struct, frozen=True):
    """One version of a server's lists. Its texts are not yet sanitized."""

    tools: tuple[ToolDefinition, ...] = ()
    prompts: tuple[PromptDefinition, ...] = ()
    resource_uris: tuple[str, ...] = ()
    instructions: str = ""


def normalize_command_name(name: str) -> str:
    """Return `name` with only the characters that a slash command may have."""
    return re.sub(r"[^\w.-]+", "-", name.lower())
