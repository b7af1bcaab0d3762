"""Planning a change to one file: decoding, validation, the syntax check and the diff. `file_transaction` writes it.

A tool supplies a `Transform`, which works on decoded and redacted text. The secrets are restored before encoding.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deepctx.session.entries import FileAccess, Hunk
from deepctx.tools.base import ToolContext
from deepctx.tools.placeholders import reject_placeholders
from deepctx.util.errors import ToolError
from deepctx.workspace import text_files
from deepctx.workspace.diff import UnifiedDiff, build_unified_diff
from deepctx.workspace.snapshots import compute_digest
from deepctx.workspace.text_files import MAX_EDITABLE_FILE_BYTES, normalize_text, split_lines
from deepctx.workspace.workspace import ResolvedPath
lazy from deepctx.workspace.syntax import find_new_syntax_error


class OriginalFile(Struct, frozen=True):
    """An existing file, as a transform receives it."""

    text: str  # with secrets masked, and with its own BOM and its LF or CRLF endings
    digest: str  # of the bytes on disk


class TextChange(Struct, frozen=True):
    """What a transform returns."""

    text: str | None  # None deletes the file
    hunks: tuple[Hunk, ...]  # cover every changed line
    message: str  # for the model, once the file is written


# The argument is None if the file does not exist. A transform runs in a worker thread, possibly more than once.
type Transform = Callable[[OriginalFile | None], TextChange]
type FileContents = Mapping[Path, bytes | None]  # None for a file that does not exist


class PlannedWrite(Struct, frozen=True):
    """The bytes of one file before and after a change. None means that the file does not exist."""

    path: ResolvedPath
    old_data: bytes | None
    new_data: bytes | None
    access: FileAccess
    diff: UnifiedDiff
    message: str
    mode: int = 0  # the `st_mode` of a file that is moved or deleted
    remark: str = ""  # for the approval, if the diff does not show what happens to the file


class PendingFileChange:
    """One change to one file, which can be planned again if the file changes."""

    def __init__(
        self,
        context: ToolContext,
        path: ResolvedPath,
        action: Literal["write", "edit"],
        transform: Transform,
        encoding: str = "",
        destination: ResolvedPath | None = None,
    ) -> None:
        """`encoding` is the codec that the model named, or empty. With another `destination`, the file is moved."""
        self._context = context
        self._path = path
        self._action = action
        self._transform = transform
        self._encoding = encoding
        self._destination = destination or path
        self.paths = [path] if self._destination.path == path.path else [path, self._destination]

    def plan_writes(self, contents: FileContents) -> list[PlannedWrite]:
        """Apply the transform to `contents`, which has each of `paths`. A move is a creation and a deletion."""
        write = self._plan_write(contents[self._path.path])
        destination = self._destination
        if destination.path == self._path.path:
            return [write]
        if contents[destination.path] is not None:
            raise ToolError(f"Cannot move {self._path.name} to {destination.name}, which exists.")
        # Without a hunk, the file would count as one that the model has seen in full.
        access = replace(write.access, path=destination.name, before="", hunks=write.access.hunks or (Hunk(1, 1, 1),))
        diff = replace(write.diff, text=write.diff.text.replace(f"+++ b/{write.path.name}", f"+++ b/{access.path}", 1))
        deletion = self._plan_deletion(write.old_data or b"", UnifiedDiff("", 0, 0), "")
        creation = PlannedWrite(destination, None, write.new_data, access, diff, write.message, deletion.mode)
        return [
            replace(creation, remark=f"moved from {self._path.name}"),
            replace(deletion, remark=f"moved to {destination.name}"),
        ]

    def _plan_write(self, old_data: bytes | None) -> PlannedWrite:
        path = self._path
        redactor = self._context.session.redactor
        encoding = text_files.select_encoding(path, old_data or b"", self._encoding)
        decoded_text = text_files.decode_for_editing(path, old_data or b"", encoding)
        old_text = text_files.convert_cr_endings(decoded_text)
        original = None if old_data is None else self._mask_original(old_text, old_data)
        visible_old_text = None if original is None else normalize_text(original.text)
        old_lines = None if visible_old_text is None else split_lines(visible_old_text)

        change = self._transform(original)
        if change.text is None:
            return self._plan_deletion(old_data or b"", build_unified_diff(path.name, old_lines, []), change.message)
        new_text = redactor.restore(change.text, old_text)
        reject_placeholders(self._context.settings, new_text, old_text)
        if old_text != decoded_text:
            new_text = new_text.replace("\r\n", "\n").replace("\n", "\r")
        new_data = text_files.encode_text(path, new_text, encoding)
        if len(new_data) > MAX_EDITABLE_FILE_BYTES:
            limit = f"{MAX_EDITABLE_FILE_BYTES >> 20} MB"
            raise ToolError(f"{path.name} would have {len(new_data):,} bytes, and the limit is {limit}.")

        visible_new_text = normalize_text(redactor.redact(change.text))
        diff = build_unified_diff(path.name, old_lines, split_lines(visible_new_text), change.hunks)
        message = change.message
        if syntax_error := find_new_syntax_error(self._destination.name, visible_old_text, visible_new_text):
            message += f"\n{syntax_error}"
        access = FileAccess(
            path.name,
            self._action,
            change.hunks,
            before="" if original is None else original.digest,
            after=compute_digest(new_data),
            encoding="" if encoding == text_files.UTF_8 else encoding,
        )
        return PlannedWrite(path, old_data, new_data, access, diff, message)

    def _mask_original(self, text: str, data: bytes) -> OriginalFile:
        path = self._path
        if path.path.exists() and not os.access(path.path, os.W_OK):
            raise ToolError(f"{path.name} is read-only.")
        redactor = self._context.session.redactor
        original = OriginalFile(redactor.redact(text), compute_digest(data))
        if redactor.restore(original.text, text) != text:
            raise ToolError(f"{path.name} contains both a secret and that secret's mask. Change it with a command.")
        return original

    def _plan_deletion(self, old_data: bytes, diff: UnifiedDiff, message: str) -> PlannedWrite:
        mode = 0
        with suppress(FileNotFoundError):  # in a preview, an earlier call of the step may not have created it yet
            mode = self._path.path.stat().st_mode
        access = FileAccess(self._path.name, "write", before=compute_digest(old_data), mode=mode)
        return PlannedWrite(self._path, old_data, None, access, diff, message, mode, remark="deleted")
