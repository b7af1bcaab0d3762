"""The `apply_patch` tool."""

import os
from collections.abc import Sequence
from functools import partial
from typing import override

from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext
from deepctx.tools.builtin.write import replace_content
from deepctx.tools.file_change import OriginalFile, PendingFileChange, TextChange
from deepctx.tools.file_transaction import FileTransaction
from deepctx.util.errors import ToolError
from deepctx.workspace.diff import find_hunks
from deepctx.workspace.text_files import build_missing_file_error, split_lines
from deepctx.workspace.workspace import ResolvedPath
lazy from deepctx.workspace.patch_chunks import apply_chunks
lazy from deepctx.workspace.patch_parser import FilePatch, parse_patch

MAX_PATCHED_FILES = 100  # each is held open for its lock


class ApplyPatchArguments(ToolArguments):
    """The whole patch, with its envelope."""

    input: str


class ApplyPatchTool(Tool[ApplyPatchArguments]):
    """Adds, updates, moves and deletes files, either all of them or none."""

    name = "apply_patch"
    description = (
        "Change files, all or nothing:\n*** Begin Patch\n*** Update File: PATH\n*** Move to: PATH (optional)\n"
        "@@ enclosing line\n context\n-old\n+new\n*** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch"
    )
    arguments_type = ApplyPatchArguments
    changes_files = True

    @override
    async def prepare(self, arguments: ApplyPatchArguments, context: ToolContext) -> PreparedCall:
        paths: dict[str, ResolvedPath] = {}
        sections_by_name: dict[str, list[FilePatch]] = {}
        for section in parse_patch(arguments.input):
            path = context.workspace.resolve_path(section.path)
            if (section.kind == "delete" or section.destination) and os.path.islink(path.unresolved):  # noqa: PTH114
                raise ToolError(f"{section.path} is a symlink. Delete or move it with a command.")
            paths[path.name] = path
            sections_by_name.setdefault(path.name, []).append(section)
        if len(paths) > MAX_PATCHED_FILES:
            raise ToolError(f"The patch has {len(paths)} files, and the limit is {MAX_PATCHED_FILES}. Split it.")
        changes = [_create_change(context, paths[name], sections) for name, sections in sections_by_name.items()]
        return await FileTransaction(context, changes).prepare()


def _create_change(context: ToolContext, path: ResolvedPath, sections: Sequence[FilePatch]) -> PendingFileChange:
    kinds = [section.kind for section in sections]
    if kinds in (["add"], ["delete", "add"]):
        content = "".join(f"{line}\n" for line in sections[-1].chunks[0].new_lines)
        return PendingFileChange(context, path, "write", partial(_add_file, context, path, content))
    if kinds == ["delete"]:
        return PendingFileChange(context, path, "write", partial(_delete_file, path))
    if set(kinds) != {"update"} or any(section.destination for section in sections[:-1]):
        raise ToolError(f"The patch has conflicting sections for {path.name}. Give it one.")
    destination = context.workspace.resolve_path(sections[-1].destination or str(path.path))
    transform = partial(_update_file, path, destination, sections)
    encoding = context.file_tracker.find_encoding(path.name)  # the format cannot name one, but an earlier read can
    return PendingFileChange(context, path, "edit", transform, encoding, destination)


def _add_file(context: ToolContext, path: ResolvedPath, content: str, original: OriginalFile | None) -> TextChange:
    change = replace_content(context.file_tracker, path.name, content, original)
    return TextChange(change.text, change.hunks, f"Wrote {path.name}.")


def _delete_file(path: ResolvedPath, original: OriginalFile | None) -> TextChange:
    if original is None:
        raise build_missing_file_error(path)
    return TextChange(None, (), f"Deleted {path.name}.")


def _update_file(
    path: ResolvedPath, destination: ResolvedPath, sections: Sequence[FilePatch], original: OriginalFile | None
) -> TextChange:
    if original is None:
        raise build_missing_file_error(path)
    text = original.text
    try:
        for section in sections:
            text = apply_chunks(text, section.chunks)
    except ToolError as error:
        raise ToolError(f"No file was changed. In {path.name}, {error}") from None
    hunks = find_hunks(split_lines(original.text), split_lines(text))
    if destination.path != path.path:
        return TextChange(text, hunks, f"Moved {path.name} to {destination.name}.")
    if not hunks:
        raise ToolError(f"No file was changed. The update of {path.name} leaves it as it is.")
    return TextChange(text, hunks, f"Updated {path.name} from line {hunks[0].line}.")
