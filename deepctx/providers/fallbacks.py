"""Adjustments for a server that rejects an option. The request is sent again, and the adjustment lasts until exit."""

import math
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deepctx.providers.base import Request
from deepctx.providers.discovery import ModelMetadata
from deepctx.providers.errors import AttemptError
from deepctx.providers.profiles import Dialect

_REJECTION_STATUSES = (400, 404, 422, 500)  # llama.cpp reports an invalid request as 500
_REJECTED_OPTION_PATTERN = (
    r"support|unknown|unrecogni[sz]ed|not permitted|not allowed|invalid|extra_forbidden|unexpected|verified"
)
_OUTPUT_LIMIT_PATTERNS = (
    r"max_tokens: \d+ > (\d{3,9})",
    r"max_\w*tokens.{0,80}\[1, (\d{3,9})\]",
    r"max_\w*tokens.{0,120}(?:at most|less than or equal to|<=) `?(\d{3,9})",
)
_NO_IMAGES_PATTERN = (
    r"(image|vision|multi-?modal).{0,60}(not |un|only )supported|(not|no endpoints.{0,20}) support.{0,30}(image|vision)"
    r"|not a multi-?modal|unknown variant `image_url`|missing data required for image"
)
_MISSING_REASONING_PATTERN = r"reasoning_content.{0,60}(passed back|missing)"
_INVALID_REASONING_PATTERN = (
    r"signature|encrypted.content|thinking.{0,60}cannot be modified|item.{0,20}'rs_|reasoning_content"
)
_RESPONSES_ONLY_PATTERN = r"tools with reasoning\w* are not supported|(use|only supported in) /?v1/responses"
_INVALID_SCHEMA_PATTERN = (
    r"(json|input|invalid|unsupported).?schema|schema.{0,30}(tool|function)|grammar"
    r"|function_?declarations|tools.{0,40}parameters"
)
_TOOL_INDEX_PATTERNS = (r"function_?declarations\[(\d{1,4})\]", r"\btools[.\[](\d{1,4})\b")


class Fallback(Struct, frozen=True):
    """The metadata and dialect for the next attempt. `description` completes "now sending ..."."""

    metadata: ModelMetadata
    dialect: Dialect
    description: str


class _DialectRule(Struct, frozen=True):
    error_pattern: str
    changes: dict[str, Any]
    description: str


_DIALECT_RULES = (
    _DialectRule(
        r"max_tokens.*use .?max_completion_tokens",
        {"max_tokens_field": "max_completion_tokens"},
        "max_completion_tokens",
    ),
    _DialectRule(r"stream_options", {"supports_stream_options": False}, "no stream_options"),
    _DialectRule(
        r"roles must alternate|successive user|role .?user.? after role .?tool",
        {"requires_alternating_roles": True},
        "alternating roles",
    ),
    _DialectRule(
        r"tool.?(call|use).?ids?\b.{0,120}(alphanumeric|length|pattern)",
        {"call_id_style": "alphanumeric"},
        "alphanumeric call ids",
    ),
    _DialectRule(
        r"\bdeveloper\b|(unexpected|unknown|invalid) (message )?role", {"system_role": "system"}, "a system role"
    ),
    _DialectRule(r"prompt_cache_|cache_control", {"supports_cache_options": False}, "no cache options"),
    _DialectRule(
        r"effort.*\b(xhigh|max)\b|\b(xhigh|max)\b.*(effort|supported values)",
        {"max_effort": "high"},
        "high effort",
    ),
    _DialectRule(
        r"(thinking|reasoning).*disabled|['\"]none['\"]",
        {"supports_disabled_thinking": False},
        "with thinking on",
    ),
    _DialectRule(
        rf"^(?=.*({_REJECTED_OPTION_PATTERN})).*(think|reasoning|effort|output_config|chat_template_kwargs)",
        {"supports_reasoning_options": False},
        "no reasoning options",
    ),
)


def iter_fallbacks(
    error: AttemptError, metadata: ModelMetadata, dialect: Dialect, request: Request
) -> Iterator[Fallback]:
    """Yield each adjustment that `error` suggests, the most likely first."""
    if dialect.chat_tools_workaround == "responses" and error.is_unknown_endpoint:
        yield Fallback(metadata, replace(dialect, chat_tools_workaround="no-reasoning"), "with reasoning off")
    if error.status not in _REJECTION_STATUSES or error.is_overflow:
        return
    if dialect.chat_tools_workaround is None and error.search(_RESPONSES_ONLY_PATTERN):
        yield Fallback(metadata, replace(dialect, chat_tools_workaround="responses"), "to the Responses endpoint")
    if error.search(_INVALID_SCHEMA_PATTERN):
        yield from _iter_schema_fallbacks(error, metadata, dialect, request)
    if error.search(_NO_IMAGES_PATTERN):
        yield Fallback(replace(metadata, supports_images=False), dialect, "no images")
    if output_limit := error.find_number(_OUTPUT_LIMIT_PATTERNS):
        limited_metadata = replace(metadata, max_output_tokens=output_limit)
        yield Fallback(limited_metadata, dialect, f"an output limit of {output_limit:,} tokens")
    if error.search(_MISSING_REASONING_PATTERN):
        yield Fallback(metadata, replace(dialect, requires_reasoning_content=True), "earlier reasoning")
    elif error.search(_INVALID_REASONING_PATTERN):
        yield Fallback(metadata, _drop_earlier_reasoning(dialect, request), "no earlier reasoning")
    else:
        for rule in _DIALECT_RULES:
            if error.search(rule.error_pattern):
                yield Fallback(metadata, replace(dialect, **rule.changes), rule.description)


def _iter_schema_fallbacks(
    error: AttemptError, metadata: ModelMetadata, dialect: Dialect, request: Request
) -> Iterator[Fallback]:
    """Degrade the rejected tool, so that it cannot fail every request. If none is named, degrade all MCP tools."""
    tools = [tool for tool in request.tools if tool.name not in dialect.omitted_tools]
    name = _find_rejected_tool(error, [tool.name for tool in tools])
    if name is None:
        schemaless_tools = dialect.schemaless_tools | {tool.name for tool in tools if tool.server}
        yield Fallback(metadata, replace(dialect, schemaless_tools=schemaless_tools), "the MCP tools' schemas as text")
    elif name in dialect.schemaless_tools:
        yield Fallback(metadata, replace(dialect, omitted_tools=dialect.omitted_tools | {name}), f"no tool {name}")
    else:
        schemaless_tools = dialect.schemaless_tools | {name}
        yield Fallback(metadata, replace(dialect, schemaless_tools=schemaless_tools), f"the schema of {name} as text")


def _find_rejected_tool(error: AttemptError, names: list[str]) -> str | None:
    for name in names:
        if error.search(rf"""(function|tool) ['"`]{re.escape(name)}['"`]"""):
            return name
    index = error.find_number(_TOOL_INDEX_PATTERNS)
    if index is not None and index < len(names):
        return names[index]
    return None


def _drop_earlier_reasoning(dialect: Dialect, request: Request) -> Dialect:
    """Stop sending the existing reasoning. If newer reasoning is rejected too, stop sending any."""
    if dialect.min_reasoning_message_id:
        return replace(dialect, min_reasoning_message_id=math.inf)
    next_message_id = max(message.id for message in request.messages) + 1
    return replace(dialect, min_reasoning_message_id=next_message_id)
