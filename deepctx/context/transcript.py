"""Text for the compaction fallbacks: a JSONL transcript, a truncated summary, and a digest made without a model."""

import json
import re
from collections.abc import Sequence

from deepctx.context.budget import Budget
from deepctx.context.items import Item, truncate_middle
from deepctx.session.entries import AssistantMessage, ToolResult
from deepctx.util.markup import unwrap_block

DIGEST_TITLE = "# Digest made without a model"
DIGEST_NOTE = "No usable summary could be had, so these are extracts. `recall` finds the rest."
MAX_EXTRACT_CHARS = 1200
PREVIOUS_SUMMARY_SHARE = 0.6  # of a digest
_SECTION_START = re.compile(r"^(?=##? )", re.MULTILINE)
_ELLIPSIS = "…\n"


def build_transcript(items: Sequence[Item], max_chars: int | None = None) -> list[str]:
    """Return one line of JSON for each message. Results and arguments are truncated to `max_chars`, if given."""

    def truncate(text: str, item: Item) -> str:
        return text if max_chars is None else truncate_middle(text, max_chars, item.id)

    lines = []
    for item in items:
        if item.kind == "working-set":
            continue
        message = item.message
        record: dict[str, object] = {"role": "user", "content": message.text}
        if isinstance(message, ToolResult):
            record = {"role": "tool", "name": message.name, "content": truncate(message.text, item)}
        elif isinstance(message, AssistantMessage):
            record["role"] = "assistant"
        if item.calls:
            record["calls"] = [{"name": call.name, "arguments": truncate(call.arguments, item)} for call in item.calls]
        lines.append(json.dumps(record, ensure_ascii=False))
    return lines


def truncate_summary(budget: Budget, summary: str, max_tokens: int) -> str:
    """Fit `summary` in `max_tokens`. Every section keeps its start, and the longest are cut first."""
    remaining_chars = budget.estimate_char_count(summary, max_tokens)
    if remaining_chars >= len(summary):
        return summary
    sections = _SECTION_START.split(summary)
    shortest_first = sorted(range(len(sections)), key=lambda index: len(sections[index]))
    for position, index in enumerate(shortest_first):
        max_chars = remaining_chars // (len(sections) - position)
        if len(sections[index]) > max_chars:
            kept_chars = max_chars - len(_ELLIPSIS)
            sections[index] = sections[index][:kept_chars] + _ELLIPSIS if kept_chars > 0 else ""
        remaining_chars -= len(sections[index])
    return "".join(sections).strip()


def build_digest(budget: Budget, items: Sequence[Item], max_tokens: int) -> str:
    """Combine the previous summary and the model's latest messages in about `max_tokens`."""
    parts = [DIGEST_TITLE, DIGEST_NOTE]
    if checkpoints := budget.context.checkpoints:
        previous = checkpoints[-1].summary.replace(DIGEST_TITLE, "").replace(DIGEST_NOTE, "").strip()
        max_chars = budget.estimate_char_count(previous, max_tokens * PREVIOUS_SUMMARY_SHARE)
        parts.append(truncate_middle(previous, max_chars, checkpoints[-1].id))
        max_tokens -= budget.count_tokens(parts[-1])
    extracts = []
    for item in reversed(items):
        text = unwrap_block(item.message.text).strip()
        if item.kind not in ("assistant", "record") or not text:
            continue
        max_chars = min(MAX_EXTRACT_CHARS, budget.estimate_char_count(text, max_tokens / 2))
        extract = "- " + truncate_middle(text, max_chars, item.id)
        max_tokens -= budget.count_tokens(extract)
        if max_tokens < 0:
            break
        extracts.append(extract)
    if extracts:
        parts.append("\n".join([f"## What you said, up to message {items[-1].last_entry_id}", *reversed(extracts)]))
    return "\n\n".join(parts)
