"""The `write` tool."""

from functools import partial
from typing import override

from deepctx.session.entries import Hunk
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext
from deepctx.tools.file_change import OriginalFile, PendingFileChange, TextChange
from deepctx.tools.file_transaction import FileTransaction
from deepctx.util.errors import ToolError
from deepctx.util.text import pluralize
from deepctx.workspace.file_tracker import FileTracker
from deepctx.workspace.replacement import adapt_line_endings, get_line_ending
from deepctx.workspace.text_files import BOM, count_lines


class WriteArguments(ToolArguments):
    """`encoding` is the codec of the existing file, or the one to create the file in."""

    path: str
    content: str
    encoding: str = ""


class WriteTool(Tool[WriteArguments]):
    """Creates a file, or replaces one whose current content the model has seen in full."""

    name = "write"
    description = "Create a file, or replace one that you have read. Makes its directories."
    arguments_type = WriteArguments
    changes_files = True

    @override
    async def prepare(self, arguments: WriteArguments, context: ToolContext) -> PreparedCall:
        if arguments.path.endswith("/"):
            raise ToolError("path names a directory, not a file. Parent directories are created as needed.")
        path = context.workspace.resolve_path(arguments.path)
        transform = partial(replace_content, context.file_tracker, path.name, arguments.content)
        change = PendingFileChange(context, path, "write", transform, arguments.encoding)
        return await FileTransaction(context, [change]).prepare()


def replace_content(tracker: FileTracker, name: str, content: str, original: OriginalFile | None) -> TextChange:
    """The transform that gives a file `content`. An existing file keeps its BOM and its line endings."""
    new_line_count = count_lines(content.removeprefix(BOM))
    size = pluralize(new_line_count, "line")
    if original is None:
        return TextChange(content, (Hunk(1, 0, new_line_count),), f"Created, {size}.")

    old_body = original.text.removeprefix(BOM)
    old_line_count = count_lines(old_body)
    _require_seen(tracker, name, original.digest, old_line_count)
    if "\r\n" not in content:
        content = adapt_line_endings(old_body, content, get_line_ending(old_body, 0))
    if original.text.startswith(BOM):
        content = BOM + content.removeprefix(BOM)
    return TextChange(content, (Hunk(1, old_line_count, new_line_count),), f"Overwritten, {size}.")


def _require_seen(tracker: FileTracker, name: str, digest: str, line_count: int) -> None:
    unseen = tracker.find_unseen_lines(name, digest, line_count)
    if not unseen:
        return
    if len(unseen) < line_count:
        problem = f"you have not read all of lines {unseen[0]}-{unseen[-1]} of {name} as it is now. Read them"
    elif tracker.has_seen_other_version(name, digest):
        problem = f"{name} has changed since you last saw it. Read it again"
    else:
        problem = f"{name} exists, and you have not read it. Read it"
    raise ToolError(f"Not written: {problem}, then write in a later step; or use edit.")
