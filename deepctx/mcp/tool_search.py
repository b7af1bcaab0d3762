"""`mcp_search` and `mcp_call`, which are offered when the specs of all MCP tools would take too much of the window."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, override

import msgspec

from deepctx.mcp.remote_tool import JsonObject, McpTool
from deepctx.session.entries import Instruction, ToolSpec
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
from deepctx.util.errors import ToolError
from deepctx.util.markup import wrap_block
from deepctx.util.text import pluralize, truncate_line

MAX_LISTED_SCHEMAS = 5
MAX_LISTED_NAMES = 20
_NAME_LIST_BYTES = MAX_LISTED_NAMES * 70
_NAME_WORD_WEIGHT = 2  # a word of the description has weight 1


class ToolCatalog(Protocol):
    """The part of `McpManager` that these tools use."""

    def list_tools(self) -> list[McpTool]:
        """Return every tool that a server has listed."""

    def list_allowed_tools(self) -> list[McpTool]:
        """Return the tools that no rule denies."""

    def list_instructions(self, specs: Iterable[ToolSpec]) -> tuple[Instruction, ...]:
        """Return the instructions of the servers that `specs` come from."""

    async def wait_until_ready(self) -> None:
        """Wait until no server is starting."""


class McpSearchArguments(ToolArguments):
    """Keywords, or the name of a tool."""

    query: str = ""


class McpCallArguments(ToolArguments):
    """`arguments` may be a JSON string, since some models cannot send a free-form object."""

    name: str
    arguments: dict[str, Any] | str = {}  # noqa: RUF012 (msgspec copies it)


class McpSearchTool(Tool[McpSearchArguments]):
    """Returns schemas as a tool result, which leaves the cached prompt prefix unchanged."""

    name = "mcp_search"
    description = "Find MCP tools by keywords or by name, and get their schemas. An empty query lists all names."
    arguments_type = McpSearchArguments
    is_read_only = True
    paginates_output = True

    def __init__(self, catalog: ToolCatalog) -> None:
        """Search the allowed tools of `catalog`."""
        self._catalog = catalog

    @override
    async def prepare(self, arguments: McpSearchArguments, context: ToolContext) -> PreparedCall:
        async def execute() -> ToolOutcome:
            await self._catalog.wait_until_ready()
            specs = [tool.build_spec() for tool in self._catalog.list_allowed_tools()]
            return _search_specs(specs, arguments.query.strip(), context.budget_bytes, self._catalog.list_instructions)

        return PreparedCall(execute)


class McpCallTool(Tool[McpCallArguments]):
    """Delegates to the named tool, so the permission check is that tool's own."""

    name = "mcp_call"
    description = "Call a tool that mcp_search found."
    arguments_type = McpCallArguments

    def __init__(self, catalog: ToolCatalog) -> None:
        """Call the tools of `catalog`."""
        self._catalog = catalog

    @override
    async def prepare(self, arguments: McpCallArguments, context: ToolContext) -> PreparedCall:
        if not any(tool.name == arguments.name for tool in self._catalog.list_tools()):
            await self._catalog.wait_until_ready()
        tools = [tool for tool in self._catalog.list_tools() if arguments.name in (tool.name, tool.remote_name)]
        if len(tools) != 1:
            raise ToolError(f"Unknown or ambiguous tool {truncate_line(arguments.name, 80)}. Find it with mcp_search.")
        return await tools[0].prepare(_decode_object(arguments.arguments), context)


def _decode_object(value: JsonObject | str) -> JsonObject:
    if isinstance(value, dict):
        return value
    try:
        return msgspec.json.decode(value or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        raise ToolError("arguments must be a JSON object.") from None


def _search_specs(
    specs: Sequence[ToolSpec],
    query: str,
    budget_bytes: int,
    list_instructions: Callable[[Iterable[ToolSpec]], tuple[Instruction, ...]],
) -> ToolOutcome:
    if not query:
        names = "\n".join(spec.name for spec in specs)
        return ToolOutcome(names or "[no MCP tool is available]", pluralize(len(specs), "tool"))
    matches = _rank_specs(specs, query)
    if not matches:
        return ToolOutcome("[no tool matches; try other words, or an empty query for all names]", "0 tools")
    sections: list[str] = []
    for spec in matches[:MAX_LISTED_SCHEMAS]:
        section = f"{spec.name}: {spec.description}\n{msgspec.json.encode(spec.parameters).decode()}"
        budget_bytes -= len(section.encode()) + 2
        if sections and budget_bytes < _NAME_LIST_BYTES:
            break
        sections.append(section)
    other_matches = matches[len(sections) :][:MAX_LISTED_NAMES]
    if other_matches:
        sections.append(f"Also: {', '.join(spec.name for spec in other_matches)}")
    for instruction in list_instructions(matches[:1]):
        section = wrap_block("data", instruction.text, mcp_server=instruction.path)
        if len(section.encode()) < budget_bytes - _NAME_LIST_BYTES:
            sections.append(section)
    return ToolOutcome("\n\n".join(sections), pluralize(len(matches), "tool"))


def _rank_specs(specs: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """Return the exact name matches if there are any, and otherwise rank by shared words, weighted by rarity."""
    exact_matches = [spec for spec in specs if spec.name == query or spec.name.endswith(f"__{query}")]
    if exact_matches:
        return exact_matches
    word_weights = {spec.name: _weigh_words(spec) for spec in specs}
    scores = dict.fromkeys(word_weights, 0.0)
    for word in _split_words(query):
        matching_names = [name for name, weights in word_weights.items() if word in weights]
        rarity = math.log(1 + len(specs) / (1 + len(matching_names)))
        for name in matching_names:
            scores[name] += word_weights[name][word] * rarity
    return sorted((spec for spec in specs if scores[spec.name]), key=lambda spec: -scores[spec.name])


def _weigh_words(spec: ToolSpec) -> Counter[str]:
    weights = Counter(_split_words(spec.description))
    weights.update(dict.fromkeys(_split_words(spec.name), _NAME_WORD_WEIGHT))
    return weights


def _split_words(text: str) -> set[str]:
    """Split snake_case and camelCase too, and drop a plural s."""
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", text)}
