"""The reader for pi's sessions."""

from collections.abc import Iterable, Iterator
from typing import Any, override

from deepctx.importers.content import (
    create_call,
    create_shell_note,
    extract_images,
    join_texts,
    list_blocks,
    require_text,
)
from deepctx.importers.events import Content, Reader, ReplyPart, SourceCompaction
from deepctx.importers.source_file import Row, SourceFile
from deepctx.importers.tree import RowTree
from deepctx.session.entries import AssistantMessage, Note, Rename, StopReason, ToolResult, UserMessage

# A `context_edit` only shortens what pi sends. deepctx prunes by its own rules, from the original.
_METADATA_TYPES = frozenset(
    {"context_edit", "custom", "label", "model_change", "session", "session_info", "thinking_level_change", "usage"}
)
_STOP_REASONS: frozendict[str, StopReason] = frozendict(aborted="interrupted", error="interrupted", length="length")


class PiReader(Reader):
    """Reads an `id`/`parentId` tree, or the linear log of version 1, in which a row's index is its key."""

    agent_name = "pi"

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source)
        self._tree = RowTree()
        self._reply_count = 0

    @staticmethod
    @override
    def recognizes(row: Row) -> bool:
        return row.get("type") == "session" or (row.get("type") == "message" and "message" in row)

    @override
    def get_row_key(self, row: Row, row_index: int) -> str:
        return str(row.get("id", row_index))

    @override
    def scan_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if "id" in row and "parentId" in row:
                is_request = isinstance(message := row.get("message"), dict) and message.get("role") == "user"
                parent_key = row["parentId"]
                self._tree.add_row(str(row["id"]), str(parent_key), is_request=is_request, is_root=parent_key is None)

    @override
    def convert_row(self, row: Row) -> Iterator[Content]:
        return self._tree.apply_branches(str(row.get("id", "")), self._convert_entry(row))

    def _convert_entry(self, row: Row) -> Iterator[Content]:
        match row:
            case {"type": "message", "message": message}:
                yield from self._convert_message(message)
            case {"type": "compaction", "summary": str(summary)}:
                first_kept_key = row.get("firstKeptEntryId", row.get("firstKeptEntryIndex", ""))
                yield SourceCompaction(summary, str(first_kept_key), int(row.get("tokensBefore", 0)))
            case {"type": "branch_summary", "summary": str(summary)}:
                yield Note(text=f"Summary of an approach that was abandoned:\n{summary}", kind="warning")
            case {"type": "custom_message", "content": content}:
                yield Note(text=join_texts(content), kind="warning")
            case {"type": "session_info", "name": str(name)}:
                yield Rename(name=name)
            case _ if row.get("type") not in _METADATA_TYPES:
                self.skip_unknown_row(row.get("type"))

    def _convert_message(self, message: dict[str, Any]) -> Iterator[Content]:
        content = message.get("content")
        match message["role"]:
            case "user":
                yield UserMessage(text=join_texts(content), images=extract_images(content, self.source.skipped_counts))
            case "assistant":
                self._reply_count += 1
                yield ReplyPart(_convert_reply(message), str(self._reply_count))
            case "toolResult":
                yield ToolResult(
                    call_id=require_text(message["toolCallId"]),
                    name="",
                    text=join_texts(content),
                    images=extract_images(content, self.source.skipped_counts),
                    failed=bool(message.get("isError")),
                )
            case "bashExecution" if message.get("excludeFromContext"):
                self.source.skipped_counts["private command"] += 1  # run with `!!`, so that no model would see it
            case "bashExecution":
                yield create_shell_note(message["command"], message.get("output", ""))
            case "custom" | "hookMessage":
                yield Note(text=join_texts(content), kind="warning")
            case role if role != "system":
                self.skip_unknown_row(role)


def _convert_reply(message: dict[str, Any]) -> AssistantMessage:
    blocks = list_blocks(message["content"])
    calls = [
        create_call(block["id"], "glob" if block["name"] == "find" else block["name"], block.get("arguments", {}))
        for block in blocks
        if block.get("type") == "toolCall"
    ]
    return AssistantMessage(
        text=join_texts(blocks),
        reasoning="\n".join(block["thinking"] for block in blocks if block.get("type") == "thinking"),
        calls=tuple(calls),
        stop=_STOP_REASONS.get(message.get("stopReason", ""), "end"),
    )
