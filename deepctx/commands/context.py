"""/context and /compact."""

from itertools import batched

from deepctx.agent.agent import Agent
from deepctx.commands.result import CommandResult, ShowGauge
from deepctx.context.gauge import CATEGORY_LABELS, MESSAGE_CATEGORY_LABELS, ContextUsage
from deepctx.context.gauge_grid import CATEGORY_SYMBOLS, allocate_cells, select_zoom_tokens
from deepctx.util.formatting import format_table
from deepctx.util.text import truncate_line

_GRID_COLUMN_COUNT = 50
_GRID_CELL_COUNT = 200
_JSON_FIELDS = ("model", "window", "used", "categories", "message_categories", "estimated", "threshold")
_ANSI_CODES = {
    "system_prompt": 37,
    "instructions": 95,
    "system_tools": 90,
    "mcp_tools": 39,
    "messages": 0,
    "user": 33,
    "assistant": 34,
    "files": 36,
    "commands": 31,
    "other_tools": 32,
    "summary": 35,
    "free": 2,
    "buffer": 2,
}


async def show_context(agent: Agent, argument: str) -> CommandResult:
    """Draw the gauge as text."""
    usage = agent.get_context_usage()
    data = {"type": "context"} | {name: getattr(usage, name) for name in _JSON_FIELDS}
    colored_symbols = {
        category: f"\x1b[{_ANSI_CODES[category]}m{symbol}\x1b[0m" for category, symbol in CATEGORY_SYMBOLS.items()
    }
    colored_text = _format_gauge(usage, colored_symbols)
    return CommandResult(_format_gauge(usage, CATEGORY_SYMBOLS), data=data, action=ShowGauge(), colored=colored_text)


async def compact_context(agent: Agent, argument: str) -> CommandResult:
    """Start a compaction with `argument` as its focus, cancel the running one, or undo the latest."""
    if argument.lower() == "cancel":
        agent.cancel_compaction()
        return CommandResult()
    if argument.lower() == "undo":
        agent.editor.undo_compaction()
        return CommandResult(f"Compaction undone. The context holds about {agent.get_context_usage().used:,} tokens.")
    agent.start_compaction(argument)
    return CommandResult()


def _format_gauge(usage: ContextUsage, symbols: dict[str, str]) -> str:
    sections = [_format_heading(usage), _format_grid(usage, symbols), _format_legend(usage, symbols)]
    return "\n\n".join([*sections, _format_limits(usage)])


def _format_heading(usage: ContextUsage) -> str:
    used = f"~{usage.used:,}" if usage.estimated else f"{usage.used:,}"
    return f"{truncate_line(usage.model, 80)} · {used} / {usage.window:,} tokens ({usage.used / usage.window:.0%})"


def _format_grid(usage: ContextUsage, symbols: dict[str, str]) -> str:
    def format_cells(unused_tokens: dict[str, int], total_tokens: int, cell_count: int) -> str:
        categories = allocate_cells(usage.used_categories | unused_tokens, total_tokens, cell_count, min_cells=1)
        cells = [symbols[category] for category in categories]
        return "\n".join("".join(row) for row in batched(cells, _GRID_COLUMN_COUNT, strict=False))

    grid = format_cells({name: usage.categories[name] for name in ("free", "buffer")}, usage.window, _GRID_CELL_COUNT)
    zoom_tokens = select_zoom_tokens(usage.used, usage.window)
    if zoom_tokens is None:
        return grid
    magnified = format_cells({"free": zoom_tokens - usage.used}, zoom_tokens, _GRID_CELL_COUNT // 2)
    return f"{grid}\n\nThe first {zoom_tokens:,} tokens, magnified:\n{magnified}"


def _format_legend(usage: ContextUsage, symbols: dict[str, str]) -> str:
    labels = {}
    for name, label in CATEGORY_LABELS.items():
        if usage.categories[name] or name != "instructions":
            labels[name] = f"{CATEGORY_SYMBOLS[name]} {label}"
        if name == "messages":
            labels |= {part: f"  {CATEGORY_SYMBOLS[part]} {text}" for part, text in MESSAGE_CATEGORY_LABELS.items()}
    tokens = usage.categories | usage.message_categories
    rows = [(label, f"{tokens[name]:,}", f"{tokens[name] / usage.window:.1%}") for name, label in labels.items()]
    # The colors are added afterwards, since their codes would count toward the column width.
    lines = zip(labels, format_table(rows, right_aligned=(1, 2)).split("\n"), strict=True)
    return "\n".join(line.replace(CATEGORY_SYMBOLS[name], symbols[name], 1) for name, line in lines)


def _format_limits(usage: ContextUsage) -> str:
    def format_limit(token_count: int) -> str:
        return f"at {token_count:,} ({token_count / usage.window:.0%})"

    threshold = "only on request" if usage.threshold is None else format_limit(usage.threshold)
    return f"Compaction starts {threshold}. The agent waits {format_limit(usage.hard_limit)}."
