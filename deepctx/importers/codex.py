"""The reader for Codex's rollout files."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, override

from deepctx.importers.content import create_call, extract_images, join_texts, list_texts, require_text
from deepctx.importers.events import Content, Reader, ReplyPart, Rollback, SourceCompaction
from deepctx.importers.source_file import Row
from deepctx.session.entries import AssistantMessage, Note, ToolCall, ToolResult, UserMessage

# `event_msg` rows repeat the `response_item` rows for display.
_METADATA_TYPES = frozenset({
    "additional_tools", "compaction", "event_msg", "ghost_snapshot", "inter_agent_communication_metadata",
    "session_meta", "token_usage_record", "turn_context", "world_state",
})  # fmt: skip
_INJECTED_TEXT = re.compile(
    r"\s*(?:# AGENTS\.md|</?image\b|<(?:environment_context|user_instructions|turn_aborted|skill|permissions)\b)"
)
_NOTE_TEXT = re.compile(r"\s*<(?:user_shell_command|subagent_notification)>")
_FAILURE_STATUS = re.compile(r"(?m)^(?:Process exited with code|Exit code:) [1-9]|\"exit_code\": ?[1-9]")
_STATUS_CHARACTERS = 400  # Codex reports a command's status before its output
_SUMMARY_PREAMBLE = re.compile(r"\AAnother language model started[^\n]*\n+")
_ENCRYPTED_SUMMARY = (
    "# Compacted by Codex\nCodex stored this summary encrypted, so it could not be imported. "
    "The messages that it replaced are all in the log."
)


class CodexReader(Reader):
    """Reads a linear log of Responses API items. The oldest files have the items without a wrapper."""

    agent_name = "Codex"

    @staticmethod
    @override
    def recognizes(row: Row) -> bool:
        is_bare_message = row.get("type") == "message" and "role" in row
        return is_bare_message or row.get("type") in ("session_meta", "response_item")

    @override
    def convert_row(self, row: Row) -> Iterator[Content]:
        match row:
            case {"type": "response_item", "payload": item}:
                yield from self._convert_item(item)
            case {"type": "compacted", "payload": payload}:
                yield SourceCompaction(_find_summary(payload))
            case {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": int(count)}}:
                yield Rollback(count)
            case {"type": _}:
                yield from self._convert_item(row)

    def _convert_item(self, item: dict[str, Any]) -> Iterator[Content]:
        match item:
            case {"type": "message", "role": "user", "content": content}:
                text = "\n".join(text for text in list_texts(content) if not _INJECTED_TEXT.match(text)).strip()
                images = extract_images(content, self.source.skipped_counts)
                if _NOTE_TEXT.match(text):
                    yield Note(text=text, kind="warning")
                elif text or images:
                    yield UserMessage(text=text, images=images)
            case {"type": "message", "role": "assistant", "content": content}:
                yield ReplyPart(AssistantMessage(text=join_texts(content)))
            case {"type": "message"}:
                pass  # Codex's own instructions to its model
            case {"type": "reasoning"}:
                yield ReplyPart(AssistantMessage(reasoning=join_texts(item.get("summary"))))
            case {"type": "function_call" | "custom_tool_call" | "local_shell_call"}:
                yield ReplyPart(AssistantMessage(calls=(_convert_call(item),)))
            case {"type": "function_call_output" | "custom_tool_call_output"}:
                yield self._convert_result(item)
            case _ if item["type"] not in _METADATA_TYPES:
                self.skip_unknown_row(item["type"])

    def _convert_result(self, item: dict[str, Any]) -> ToolResult:
        output = item["output"]
        content = output.get("content") if isinstance(output, dict) else output
        text = join_texts(content)
        return ToolResult(
            call_id=require_text(item["call_id"]),
            name="",
            text=text,
            images=extract_images(content, self.source.skipped_counts),
            failed=bool(_FAILURE_STATUS.search(text, endpos=_STATUS_CHARACTERS)),
        )


def _convert_call(item: dict[str, Any]) -> ToolCall:
    if item["type"] == "local_shell_call":
        return create_call(item["call_id"], "bash", {"command": shlex.join(item["action"]["command"])})
    if item["type"] == "custom_tool_call":
        return create_call(item["call_id"], item["name"], item["input"])
    arguments = item["arguments"]
    with suppress(ValueError):  # the model's own malformed JSON is kept as text
        arguments = json.loads(arguments)
    return create_call(item["call_id"], item["name"], arguments)


def _find_summary(payload: dict[str, Any]) -> str:
    """Return the summary, which is in `message` or else ends the replacement history."""
    summary = require_text(payload.get("message") or "")
    for item in payload.get("replacement_history") or ():
        text = join_texts(item.get("content")) if item.get("type") == "message" else ""
        if not summary and _SUMMARY_PREAMBLE.match(text):
            summary = text
    return _SUMMARY_PREAMBLE.sub("", summary).strip() or _ENCRYPTED_SUMMARY
