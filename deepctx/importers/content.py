"""Conversion of the content blocks and tool calls that the three formats share."""

import base64
import json
import re
from collections import Counter
from typing import Any

from deepctx.session.entries import CommandOutput, Image, Note, ToolCall
from deepctx.tools.aliases import normalize_arguments, resolve_tool_alias
from deepctx.util.errors import DeepctxError
lazy from deepctx.workspace.images import decode_image

type Blocks = str | list[dict[str, Any]] | None

_MAX_TOOL_NAME_CHARS = 64  # providers validate the names in the history too
_TEXT_BLOCK_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
# The arguments by which records, the gauge and the chat describe a call. Any others keep their names.
_ARGUMENT_NAMES = frozendict(
    read=("path", "offset", "limit"),
    write=("path", "content"),
    edit=("path", "old_string", "new_string"),
    apply_patch=("input",),
    bash=("command", "workdir"),
    grep=("pattern", "path", "glob"),
    glob=("pattern", "path"),
    plan=("items",),
    fetch=("url", "prompt"),
    task=("prompt", "agent"),
)


def list_blocks(content: Blocks) -> list[dict[str, Any]]:
    """Return `content` as a list of blocks."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content or ())


def list_texts(content: Blocks) -> list[str]:
    """Return the text of each text block."""
    return [require_text(block["text"]) for block in list_blocks(content) if block.get("type") in _TEXT_BLOCK_TYPES]


def join_texts(content: Blocks) -> str:
    """Return the text blocks as one text."""
    return "\n".join(list_texts(content))


def require_text(value: object) -> str:
    """Return `value`, or raise TypeError. Entries are not validated when they are written, only when read."""
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value


def extract_images(content: Blocks, skipped_counts: Counter[str]) -> tuple[Image, ...]:
    """Return the embedded images, scaled as an attached one would be, and count those that cannot be decoded."""
    images = []
    for block in list_blocks(content):
        match block:
            case {"type": "image", "source": {"data": str(data)}} | {"type": "image", "data": str(data)}:
                pass
            case {"type": "input_image", "image_url": str(url)}:
                data = url.partition("base64,")[2]
            case _:
                continue
        try:
            images.append(decode_image(base64.b64decode(data)))
        except DeepctxError, ValueError:
            skipped_counts["unreadable image"] += 1
    return tuple(images)


def create_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Return the call under deepctx's own tool and argument names, so that the model continues to use those."""
    tool_name = re.sub(r"[^A-Za-z0-9_-]", "_", require_text(name))[:_MAX_TOOL_NAME_CHARS] or "unnamed"
    values = arguments if isinstance(arguments, dict) else {"input": arguments}
    own_name = resolve_tool_alias(require_text(name))
    if own_name in _ARGUMENT_NAMES:
        tool_name = own_name
        properties = {argument: {"type": "string"} for argument in _ARGUMENT_NAMES[own_name]}
        values = normalize_arguments(own_name, values, properties)
    return ToolCall(require_text(call_id), tool_name, json.dumps(values, ensure_ascii=False))


def create_shell_note(command: object, output: object) -> Note:
    """Return the entry for a command that the user ran themselves."""
    line_count = len(require_text(output).splitlines())
    text = f"The user ran: {command}\n{output}"
    return Note(text=text, kind="shell", command=require_text(command), output=CommandOutput(line_count))
