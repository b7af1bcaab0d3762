"""Plain-text formatting of tables, code blocks, times and costs."""

import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

from deepctx.util.text import format_token_count

_MAX_COLUMN_WIDTH = 64
_SECONDS_PER_DAY = 86_400
_AGE_UNITS = (
    (365 * _SECONDS_PER_DAY, "y"),
    (30 * _SECONDS_PER_DAY, "mo"),
    (_SECONDS_PER_DAY, "d"),
    (3600, "h"),
    (60, "min"),
)


def format_table(
    rows: Iterable[Sequence[object]],
    right_aligned: Collection[int] = (),
    max_widths: Mapping[int, int] = frozendict(),
) -> str:
    """Align `rows` in columns. `right_aligned` and `max_widths` are keyed by column index.

    A cell longer than its column's maximum is printed whole, but does not widen the column.
    """
    padded_columns = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = [str(cell) for cell in column]
        max_width = max_widths.get(index, _MAX_COLUMN_WIDTH)
        width = max((len(cell) for cell in cells if len(cell) <= max_width), default=0)
        pad = str.rjust if index in right_aligned else str.ljust
        padded_columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded_columns, strict=True))


def join_paragraphs(paragraphs: Iterable[str]) -> str:
    """Join the paragraphs that are not empty."""
    return "\n\n".join(filter(None, paragraphs))


def format_code_block(text: str, language: str = "") -> str:
    """Wrap `text` in a Markdown fence that is longer than any run of backticks in it."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def format_timestamp(timestamp: float) -> str:
    """Return the local date and time, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def format_time_of_day(timestamp: float) -> str:
    """Return the local time, with the date unless it is today."""
    local_time = time.localtime(timestamp)
    is_today = local_time[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if is_today else "%b %d %H:%M", local_time)


def format_duration(seconds: float) -> str:
    """Return whole seconds, as in "7 s" or "2 min 05 s"."""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    if minutes:
        return f"{minutes} min {remaining_seconds:02} s"
    return f"{remaining_seconds} s"


def format_age(timestamp: float, now: float) -> str:
    """Return the time since `timestamp` in its largest whole unit, as in "3 h ago"."""
    age_seconds = now - timestamp
    for unit_seconds, unit in _AGE_UNITS:
        if age_seconds >= unit_seconds:
            return f"{int(age_seconds // unit_seconds)} {unit} ago"
    return "just now"


def format_token_change(before: int, after: int) -> str:
    """Return both counts, as in "41K → 12K"."""
    return f"{format_token_count(before)} → {format_token_count(after)}"


def format_token_delta(before: int, after: int) -> str:
    """Return a signed difference, as in "−29K" or "+120"."""
    sign = "−" if after < before else "+"
    return sign + format_token_count(abs(after - before))


def format_line_counts(added_count: int, removed_count: int) -> str:
    """Return the size of a diff, as in "+58 −1"."""
    return f"+{added_count:,} −{removed_count:,}"


def format_cost(dollars: float | None) -> str:
    """Return a cost for a report: four decimals below one dollar."""
    if dollars is None:
        return "unknown"
    if 0 < abs(dollars) < 1:
        return f"${dollars:,.4f}"
    return f"${dollars:,.2f}"


def format_short_cost(dollars: float) -> str:
    """Return a cost for a status line: whole cents, and never "$0.00" for a positive amount."""
    if 0 < dollars < 0.005:
        return "<$0.01"
    return f"${dollars:,.2f}"
