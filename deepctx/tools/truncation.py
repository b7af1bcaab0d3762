"""Fitting tool results to a size. What is left out is saved to a file that the result names."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from deepctx.process.output_buffer import OutputBuffer, save_output
from deepctx.session.entries import ToolResult
from deepctx.session.markers import OMITTED
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize, take_prefix_bytes

# An error of up to this many times the limit is cut, not saved: its start says more than a file path would.
MAX_UNSAVED_ERROR_RATIO = 4
_FINAL_NOTE = re.compile(r"\n\[.*\]\Z")
_MAX_NOTE_CHARS = 200


def compute_size_limit(sizes: Sequence[int], budget_bytes: int) -> int:
    """Return the largest limit for one result at which results of `sizes` fit in `budget_bytes` together."""
    remaining_bytes = budget_bytes
    for index, size in enumerate(sorted(sizes)):
        share_bytes = remaining_bytes // (len(sizes) - index)
        if size > share_bytes:
            return share_bytes
        remaining_bytes -= size
    return budget_bytes


def truncate_to_preview(result: ToolResult, max_bytes: int, session: Session) -> ToolResult:
    """Keep the start, the errors and the end. Blocks."""
    output = result.output
    if result.failed and output is None and len(result.text.encode()) <= MAX_UNSAVED_ERROR_RATIO * max_bytes:
        return replace(result, text=take_prefix_bytes(result.text, max_bytes))
    trailer = output.trailer if output else ""
    buffer = OutputBuffer(session, max_bytes)
    buffer.write(result.text.removesuffix(trailer).encode())
    if output:
        buffer.write(b"\n")  # a command's result omits the final newline
    buffer.close()
    preview = buffer.build_preview(max_bytes - len(trailer.encode())).removesuffix("\n")
    if output and not output.file_name and buffer.path:
        output = replace(output, file_name=buffer.path.name)
    return replace(result, text=take_prefix_bytes(preview + trailer, max_bytes), output=output)


def truncate_to_head(result: ToolResult, max_bytes: int, session: Session) -> ToolResult:
    """Keep the first lines and a final `[note]`, for text whose lines depend on the headings above them. Blocks."""
    if result.failed:
        return truncate_to_preview(result, max_bytes, session)
    try:
        location = f"read or grep {save_output(session, result.text)}"
    except DeepctxError as error:
        location = f"it could not be saved: {error}"
    total_lines = pluralize(result.text.count("\n") + 1, "line")
    footer = f"\n{OMITTED} the rest of {total_lines}; {location}]"
    if final_note := _FINAL_NOTE.search(result.text[-_MAX_NOTE_CHARS:]):
        footer += final_note[0]
    head = take_prefix_bytes(result.text, max_bytes - len(footer.encode()))
    whole_lines = head.rpartition("\n")[0] or head
    return replace(result, text=take_prefix_bytes(whole_lines + footer, max_bytes))
