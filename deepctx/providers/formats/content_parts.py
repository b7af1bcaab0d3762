"""What OpenAI's two formats share: each input is a message whose content is a string or a list of parts."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import override

from deepctx.providers.formats.base import RequestEncoder
from deepctx.providers.formats.inputs import Input
from deepctx.providers.json_values import JsonObject
from deepctx.session.entries import Image, ToolResult

type Content = str | list[JsonObject]


class ContentPartEncoder(RequestEncoder):
    """Encodes inputs and content. A subclass supplies the shape of each part, and of a tool result."""

    @abstractmethod
    def encode_text_part(self, text: str, has_breakpoint: bool) -> JsonObject:
        """Return the last part of a message, which carries its cache breakpoint."""

    @abstractmethod
    def encode_image_part(self, data_url: str) -> JsonObject:
        """Return the part for one image."""

    @abstractmethod
    def encode_tool_result(self, call_id: str, content: Content) -> JsonObject:
        """Return the message that answers the call `call_id`."""

    @override
    def encode_inputs(self, inputs: Sequence[Input]) -> list[JsonObject]:
        encoded = []
        for message, has_breakpoint in inputs:
            content = self.encode_content(message.text, message.images, has_breakpoint)
            if isinstance(message, ToolResult):
                encoded.append(self.encode_tool_result(message.call_id, content))
            else:
                encoded.append({"role": "user", "content": content})
        return encoded

    def encode_content(self, text: str, images: Sequence[Image], has_breakpoint: bool) -> Content:
        """Return `text` itself if no parts are needed."""
        # With breakpoints, every message is a list of parts, so that moving a breakpoint changes nothing else.
        if not (images or self.info.caches_at_breakpoints):
            return text
        image_parts = [self.encode_image_part(f"data:{image.media_type};base64,{image.data}") for image in images]
        return [*image_parts, self.encode_text_part(text, has_breakpoint)]
