"""Allocation of the gauge's grid cells to token categories, shared by the screen and `/context`."""

from collections.abc import Mapping

# Each category has its own symbol, so that the grid is readable without color.
CATEGORY_SYMBOLS = {
    "system_prompt": "◆",
    "instructions": "▲",
    "system_tools": "●",
    "mcp_tools": "▼",
    "messages": "≡",  # only marks its row: the grid shows its parts
    "user": "u",
    "assistant": "a",
    "files": "f",
    "commands": "c",
    "other_tools": "t",
    "summary": "s",
    "free": "·",
    "buffer": "░",
}
ZOOM_LEVELS = (50_000, 100_000, 200_000, 500_000, 1_000_000)
MAX_ZOOM_FILL = 0.8  # of a level; above it the next level applies
MIN_MAGNIFICATION = 5


def select_zoom_tokens(used_tokens: int, window: int) -> int | None:
    """Return the size of the part of `window` to magnify, or None if the whole window is readable."""
    for zoom_tokens in ZOOM_LEVELS:
        if used_tokens <= zoom_tokens * MAX_ZOOM_FILL and zoom_tokens * MIN_MAGNIFICATION <= window:
            return zoom_tokens
    return None


def allocate_cells(token_counts: Mapping[str, int], window: int, cell_count: int, min_cells: int = 0) -> list[str]:
    """Return the category of each filled cell, in order, where `cell_count` cells represent `window` tokens.

    Boundaries are rounded from the running total, so rounding errors do not accumulate. Each non-empty category gets
    at least `min_cells` cells.
    """
    non_empty = {category: tokens for category, tokens in token_counts.items() if tokens}
    cells: list[str] = []
    total_tokens = 0
    for position, (category, tokens) in enumerate(non_empty.items(), 1):
        total_tokens += tokens
        reserved_cells = min_cells * (len(non_empty) - position)
        end_index = min(round(total_tokens / window * cell_count), cell_count - reserved_cells)
        cells += [category] * max(end_index - len(cells), min_cells)
    return cells
