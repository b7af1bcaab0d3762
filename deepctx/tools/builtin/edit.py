"""The `edit` tool."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import override

from msgspec.structs import replace

from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext
from deepctx.tools.file_change import OriginalFile, PendingFileChange, TextChange
from deepctx.tools.file_transaction import FileTransaction
from deepctx.util.errors import ToolError
from deepctx.util.line_numbers import find_copied_numbers, strip_copied_numbers
from deepctx.util.redaction import find_masks
from deepctx.util.text import pluralize
from deepctx.workspace.nearest_text import describe_nearest_text
from deepctx.workspace.replacement import Span, find_matches, replace_spans
from deepctx.workspace.text_files import build_missing_file_error, normalize_text, split_lines
from deepctx.workspace.tolerant_match import adapt_edit, find_similar_lines
from deepctx.workspace.workspace import ResolvedPath

MAX_REPLACEMENTS = 10_000
_MAX_LISTED_LINES = 8
_MIN_DISTINCTIVE_CHARS = 20  # a shorter new_string could be in the file by chance


class EditArguments(ToolArguments):
    """`old_string` is quoted as `read` shows it: with LF line endings and with secrets masked."""

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    encoding: str = ""


class EditTool(Tool[EditArguments]):
    """Replaces quoted text. It needs no earlier read, since the match itself shows that the model knows the text."""

    name = "edit"
    description = "Replace old_string, which must match the file exactly, and only once unless replace_all is set."
    arguments_type = EditArguments
    changes_files = True

    @override
    async def prepare(self, arguments: EditArguments, context: ToolContext) -> PreparedCall:
        if not arguments.old_string:
            raise ToolError("old_string is empty. Quote the text beside the new text, or create the file with write.")
        if arguments.old_string == arguments.new_string:
            raise ToolError("old_string and new_string are the same, so nothing would change.")
        path = context.workspace.resolve_path(arguments.path)
        transform = partial(_apply_edit, context, path, arguments)
        change = PendingFileChange(context, path, "edit", transform, arguments.encoding)
        return await FileTransaction(context, [change]).prepare()


def _apply_edit(
    context: ToolContext, path: ResolvedPath, arguments: EditArguments, original: OriginalFile | None
) -> TextChange:
    if original is None:
        raise build_missing_file_error(path)
    text = original.text
    if find_copied_numbers(arguments.old_string) and normalize_text(arguments.old_string) not in normalize_text(text):
        old_string = strip_copied_numbers(arguments.old_string)
        arguments = replace(arguments, old_string=old_string, new_string=strip_copied_numbers(arguments.new_string))
    # The model can quote a secret in clear if it wrote that secret itself.
    search = arguments.old_string if arguments.old_string in text else context.redact(arguments.old_string)
    spans = list(islice(_find_editable_matches(text, search), MAX_REPLACEMENTS + 1))
    new_string = arguments.new_string
    remark = ""
    if not spans and (adapted := adapt_edit(normalize_text(text), normalize_text(search), normalize_text(new_string))):
        spans = list(_find_editable_matches(text, adapted.old_text))
        new_string = adapted.new_text
        remark = f" old_string differed in {adapted.difference}, so the edit was adapted to the file's."
    if not spans:
        raise ToolError(_explain_missing_match(normalize_text(text), normalize_text(search), arguments.new_string))
    if len(spans) > MAX_REPLACEMENTS:
        raise ToolError(f"old_string occurs over {MAX_REPLACEMENTS:,} times. Quote more text around it, or use sed.")
    if len(spans) > 1 and not arguments.replace_all:
        raise ToolError(_explain_ambiguous_match(text, spans))
    replacement = replace_spans(text, spans, new_string)
    if replacement.count == 1:
        message = f"Edited at line {replacement.hunks[0].line}."
    else:
        message = f"Edited in {pluralize(replacement.count, 'place')}."
    return TextChange(replacement.text, replacement.hunks, message + remark)


def _find_editable_matches(text: str, search: str) -> Iterator[Span]:
    """Yield the matches that neither start nor end inside a mask. A damaged mask could not be restored."""
    masks = sorted(span for mask in find_masks(text) for span in find_matches(text, mask))

    def is_inside_mask(index: int) -> bool:
        earlier_mask_count = bisect_left(masks, index, key=lambda mask: mask.start)
        return earlier_mask_count > 0 and index < masks[earlier_mask_count - 1].end

    for span in find_matches(text, search):
        if not is_inside_mask(span.start) and not is_inside_mask(span.end):
            yield span


def _explain_ambiguous_match(text: str, spans: list[Span]) -> str:
    line_numbers = [str(text.count("\n", 0, span.start) + 1) for span in spans[:_MAX_LISTED_LINES]]
    if len(spans) > _MAX_LISTED_LINES:
        line_numbers.append("…")
    return (
        f"old_string occurs {len(spans)} times, at lines {', '.join(line_numbers)}. "
        "Quote more of the text around the one you mean, or set replace_all."
    )


def _explain_missing_match(text: str, search: str, new_string: str) -> str:
    if search in text:
        return "old_string covers only part of a secret's mask. Quote the whole mask, or none of it."
    similar_lines = find_similar_lines(text, search)
    if len(similar_lines) > 1:
        return (
            f"old_string is not in the file. Lines {', '.join(map(str, similar_lines))} each match it apart from "
            "indentation, quotes or Unicode form. Copy the text exactly, with more of the text around it."
        )
    advice = describe_nearest_text(split_lines(text), search.strip("\n").split("\n"))
    if len(new_string) > _MIN_DISTINCTIVE_CHARS and normalize_text(new_string) in text:
        advice = f"new_string is, so this edit may be done already. {advice or ''}".rstrip()
    return f"old_string is not in the file. {advice or 'Read the file and copy the text exactly.'}"
