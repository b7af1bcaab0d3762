"""Adapting tool results and user messages to what a model, its wire format and its chat template accept."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from deepctx.session.entries import Image, ToolResult, UserMessage
from deepctx.util.text import sanitize_text

# Providers reject blank content.
EMPTY_PLACEHOLDER = "(empty)"
IMAGE_PLACEHOLDER = "(image)"
RESULT_IMAGES_CAPTION = "Images from the tool results above:"

type InputMessage = UserMessage | ToolResult


class Input(NamedTuple):
    """A message to the model, and whether the prompt cache is written after it."""

    message: InputMessage
    has_breakpoint: bool = False


def sanitize_input(message: InputMessage, supports_images: bool) -> InputMessage:
    """Return `message` with valid, non-blank text. For a text-only model, a line replaces each image."""
    text = sanitize_text(message.text)
    images = message.images
    if not supports_images:
        text = "\n".join(filter(None, [text, *map(_describe_omitted_image, images)]))
        images = ()
    if not text.strip():
        text = IMAGE_PLACEHOLDER if images else EMPTY_PLACEHOLDER
    return replace(message, text=text, images=images)


def move_result_images(inputs: Sequence[Input]) -> Sequence[Input]:
    """Move the images of tool results to a user message after them, for a format whose results hold only text."""
    results, user_inputs = split_inputs(inputs)
    images = _collect_images(results)
    if not images:
        return inputs
    text_results = [result._replace(message=replace(result.message, images=())) for result in results]
    return [*text_results, Input(UserMessage(text=RESULT_IMAGES_CAPTION, images=images)), *user_inputs]


def split_inputs(inputs: Sequence[Input]) -> tuple[list[Input], list[Input]]:
    """Return the tool results and the user messages."""
    results = [item for item in inputs if isinstance(item.message, ToolResult)]
    user_inputs = [item for item in inputs if isinstance(item.message, UserMessage)]
    return results, user_inputs


def merge_user_inputs(inputs: Sequence[Input]) -> Input:
    """Join consecutive user messages into one."""
    message = UserMessage(text="\n\n".join(item.message.text for item in inputs), images=_collect_images(inputs))
    return Input(message, any(item.has_breakpoint for item in inputs))


def _collect_images(inputs: Sequence[Input]) -> tuple[Image, ...]:
    return tuple(image for item in inputs for image in item.message.images)


def _describe_omitted_image(image: Image) -> str:
    return f"[An image of {image.width}×{image.height} is not shown: this model reads text only.]"
