"""The reader for Claude Code's sessions."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, override

from deepctx.importers.content import (
    Blocks,
    create_call,
    create_shell_note,
    extract_images,
    join_texts,
    list_blocks,
    list_texts,
    require_text,
)
from deepctx.importers.events import Content, Reader, ReplyPart, SourceCompaction
from deepctx.importers.source_file import Row, SourceFile
from deepctx.importers.tree import RowTree
from deepctx.session.entries import AssistantMessage, Note, Rename, ToolResult, UserMessage
from deepctx.util.text import strip_ansi

# These rows describe Claude Code's own state. They hold nothing that the user or the model said.
_METADATA_TYPES = frozenset({
    "agent-name", "agent-setting", "ai-title", "attachment", "file-history-snapshot", "frame-link", "last-prompt",
    "mode", "permission-mode", "pr-link", "progress", "queue-operation", "summary", "system", "tag",
})  # fmt: skip
_INJECTED_BLOCK = re.compile(r"\s*<(system-reminder|ide_opened_file|ide_selection)>.*</\1>\s*", re.DOTALL)
_LOCAL_TEXT = re.compile(r"\s*(?:<(?:command-name|local-command-|bash-)|\[Request interrupted by user)")
_SUMMARY_PREAMBLE = re.compile(r"\AThis session is being continued[^\n]*\n+")


class ClaudeCodeReader(Reader):
    """Reads a `uuid`/`parentUuid` tree in which one reply spans several rows, and rows may be repeated."""

    agent_name = "Claude Code"

    def __init__(self, source: SourceFile) -> None:
        super().__init__(source)
        self._tree = RowTree()
        self._converted_keys: set[str] = set()
        self._compaction_metadata: dict[str, Any] = {}
        self._shell_command = ""
        self._expects_expansion = False

    @staticmethod
    @override
    def recognizes(row: Row) -> bool:
        return row.get("type") in ("user", "assistant") and isinstance(row.get("message"), dict)

    @override
    def get_row_key(self, row: Row, row_index: int) -> str:
        return str(row.get("uuid", row_index))

    @override
    def scan_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            # Every local command of a session names the same opening caveat as its parent, wherever it was typed.
            is_opening_caveat = row.get("isMeta") and not row.get("parentUuid")
            if "uuid" in row and not row.get("isSidechain") and not is_opening_caveat:
                parent_key = row.get("parentUuid") or row.get("logicalParentUuid")
                self._tree.add_row(str(row["uuid"]), str(parent_key), is_request=_is_request(row))

    @override
    def convert_row(self, row: Row) -> Iterator[Content]:
        key = str(row.get("uuid", ""))
        if row.get("isSidechain"):  # the call that started the sub-agent has its report
            self.source.skipped_counts["sub-agent row"] += 1
        elif key not in self._converted_keys:
            if key:
                self._converted_keys.add(key)
            yield from self._tree.apply_branches(key, self._convert_main_row(row))

    def _convert_main_row(self, row: Row) -> Iterator[Content]:
        match row:
            case {"type": "assistant"} if not row.get("isApiErrorMessage"):
                yield _convert_reply(row["message"])
            case {"type": "user", "isCompactSummary": True}:
                yield self._convert_compaction(join_texts(row["message"]["content"]))
            case {"type": "user", "isMeta": True}:
                if self._expects_expansion:  # the prompt that the user's slash command stands for
                    yield Note(text=join_texts(row["message"]["content"]), kind="warning")
                self._expects_expansion = False
            case {"type": "user"}:
                yield from self._convert_user_content(row["message"]["content"])
            case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": content}}:
                yield from self._convert_user_content(content)
            case {"type": "system", "subtype": "compact_boundary"}:
                self._compaction_metadata = row.get("compactMetadata") or {}
            case {"type": "custom-title", "customTitle": str(title)}:
                yield Rename(name=title)
            case _ if row.get("type") not in _METADATA_TYPES and row.get("type") != "assistant":
                self.skip_unknown_row(row.get("type"))

    def _convert_user_content(self, content: Blocks) -> Iterator[Content]:
        for block in list_blocks(content):
            if block.get("type") == "tool_result":
                yield self._convert_result(block)
        text = _get_typed_text(content)
        images = extract_images(content, self.source.skipped_counts)
        self._expects_expansion = text.startswith("<command-message>")
        if self._expects_expansion:
            yield UserMessage(text=f"{_extract_tag(text, 'command-name')} {_extract_tag(text, 'command-args')}".strip())
        elif text.startswith("<bash-input>"):
            self._shell_command = _extract_tag(text, "bash-input")
        elif text.startswith("<bash-stdout>"):
            output = _extract_tag(text, "bash-stdout") + _extract_tag(text, "bash-stderr")
            yield create_shell_note(self._shell_command, strip_ansi(output))
        elif text.startswith("<task-notification>"):
            yield Note(text=text, kind="warning")
        elif (text or images) and not _LOCAL_TEXT.match(text):
            yield UserMessage(text=text, images=images)

    def _convert_result(self, block: dict[str, Any]) -> ToolResult:
        return ToolResult(
            call_id=require_text(block["tool_use_id"]),
            name="",
            text=join_texts(block.get("content")),
            images=extract_images(block.get("content"), self.source.skipped_counts),
            failed=bool(block.get("is_error")),
        )

    def _convert_compaction(self, text: str) -> SourceCompaction:
        metadata = self._compaction_metadata
        self._compaction_metadata = {}
        return SourceCompaction(
            _SUMMARY_PREAMBLE.sub("", text).strip() or text,
            first_kept_key=str(metadata.get("preservedSegment", {}).get("headUuid", "")),
            tokens_before=int(metadata.get("preTokens", 0)),
            is_manual=metadata.get("trigger") == "manual",
        )


def _convert_reply(message: dict[str, Any]) -> ReplyPart:
    blocks = list_blocks(message["content"])
    reply = AssistantMessage(
        text=join_texts(blocks),
        reasoning="\n".join(block["thinking"] for block in blocks if block.get("type") == "thinking"),
        calls=tuple(
            create_call(block["id"], block["name"], block.get("input", {}))
            for block in blocks
            if block.get("type") == "tool_use"
        ),
    )
    return ReplyPart(reply, str(message.get("id", "")))


def _is_request(row: Row) -> bool:
    match row:
        case {"type": "user", "message": {"content": content}} if not (
            row.get("isMeta") or row.get("isCompactSummary")
        ):
            try:
                text = _get_typed_text(content)
            except LookupError, TypeError, AttributeError:
                return False
            return bool(text) and not _LOCAL_TEXT.match(text) and not text.startswith("<task-notification>")
    return False


def _get_typed_text(content: Blocks) -> str:
    """Return the text blocks, without those that Claude Code added."""
    return "\n".join(text for text in list_texts(content) if not _INJECTED_BLOCK.fullmatch(text)).strip()


def _extract_tag(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
