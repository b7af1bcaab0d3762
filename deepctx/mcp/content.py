"""Conversion of the SDK's content blocks to text, attachments and images. Decoding images blocks."""

import base64
from collections.abc import Iterable

import msgspec
from mcp import types

from deepctx.session.entries import Attachment, Image, UserMessage
from deepctx.tools.base import ToolOutcome
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize
from deepctx.workspace.images import decode_image

MAX_IMAGES = 8

type Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def convert_tool_result(result: types.CallToolResult) -> ToolOutcome:
    """The text may be only a caption, so structured content follows it, unless it repeats the other content."""
    images: list[Image] = []
    texts = _convert_parts(result.content, images)
    if result.structured_content is not None and not _is_structured_content_repeated(result, texts):
        texts.append(msgspec.json.encode(result.structured_content).decode())
    text = "\n".join(texts)
    if not text:
        text = f"[{pluralize(len(images), 'image')}]" if images else "[no output]"
    brief = "failed" if result.is_error else pluralize(text.count("\n") + 1, "line")
    return ToolOutcome(text, brief, failed=bool(result.is_error), images=tuple(images))


def convert_prompt_result(result: types.GetPromptResult) -> UserMessage:
    """Join the messages into one, naming their roles if some are the assistant's. Resources become attachments."""
    has_several_roles = any(message.role != "user" for message in result.messages)
    paragraphs = []
    attachments = []
    images: list[Image] = []
    for message in result.messages:
        for text in _convert_parts([message.content], images):
            if isinstance(message.content, types.EmbeddedResource):
                attachments.append(Attachment(str(message.content.resource.uri), text))
            elif has_several_roles:
                paragraphs.append(f"{message.role.title()}: {text}")
            else:
                paragraphs.append(text)
    return UserMessage(text="\n\n".join(paragraphs), attachments=tuple(attachments), images=tuple(images))


def convert_resource_result(result: types.ReadResourceResult) -> UserMessage:
    """Return a message without text, with an attachment for each of the contents that is not an image."""
    images: list[Image] = []
    attachments = [
        Attachment(str(part.uri), text) for part in result.contents for text in _convert_parts([part], images)
    ]
    return UserMessage(text="", attachments=tuple(attachments), images=tuple(images))


def _convert_parts(parts: Iterable[Part], images: list[Image]) -> list[str]:
    """Append the images to `images`, and return a text for every other part."""
    texts = []
    for block in parts:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(part, types.TextContent | types.TextResourceContents):
            texts.append(part.text)
        elif isinstance(part, types.ResourceLink):
            texts.append(f"[resource {part.name}: {part.uri}]")
        else:
            mime_type = part.mime_type or "binary"
            encoded_data = part.blob if isinstance(part, types.BlobResourceContents) else part.data
            try:
                if mime_type.startswith("text/"):
                    texts.append(base64.b64decode(encoded_data).decode())
                    continue
                if mime_type.startswith("image/") and len(images) < MAX_IMAGES:
                    images.append(decode_image(base64.b64decode(encoded_data)))
                    continue
            except DeepctxError, ValueError:
                pass
            texts.append(f"[{mime_type} data, which cannot be shown]")
    return texts


def _is_structured_content_repeated(result: types.CallToolResult, texts: list[str]) -> bool:
    """Servers repeat it as JSON text, or build it by wrapping their text or blocks, as in {"result": TEXT}."""
    structured = result.structured_content
    values = [_parse_json(text) for text in texts]
    if structured in values:
        return True
    if isinstance(structured, dict) and len(structured) == 1:
        [structured] = structured.values()
        blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        return bool(blocks) and structured in [*texts, *values, texts, values, blocks]
    return False


def _parse_json(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError, RecursionError:
        return text
