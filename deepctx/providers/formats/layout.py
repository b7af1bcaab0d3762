"""The order of a reply's blocks, for formats that require signed reasoning back in its original position.

A layout stores reasoning blocks whole, but only the length of a text block and the position of a tool call. The log
therefore holds the text and calls once, and a redacted or shortened message is sent in its current form.
"""

from msgspec import Struct

from deepctx.providers.json_values import JsonObject
from deepctx.session.entries import AssistantMessage, ToolCall

TEXT_BLOCK = "text"
CALL_BLOCK = "call"

type Layout = list[JsonObject]


class Block(Struct, frozen=True):
    """A layout entry with its content. A reasoning block has neither `text` nor `call`."""

    fields: JsonObject
    text: str = ""
    call: ToolCall | None = None


def is_reasoning_block(fields: JsonObject) -> bool:
    """Return whether a layout entry is stored whole rather than as a placeholder."""
    return fields["type"] not in (TEXT_BLOCK, CALL_BLOCK)


def arrange_blocks(message: AssistantMessage, layout: Layout | None) -> list[Block]:
    """Fill `layout` with the text and calls of `message`. Without a matching layout, the text precedes the calls."""
    layout = _fit_layout(layout or [], len(message.calls))
    last_text_fields = [fields for fields in layout if fields["type"] == TEXT_BLOCK][-1]
    remaining_text = message.text
    remaining_calls = iter(message.calls)
    blocks = []
    for fields in layout:
        if fields["type"] == CALL_BLOCK:
            blocks.append(Block(fields, call=next(remaining_calls)))
        elif fields["type"] == TEXT_BLOCK:
            length = len(remaining_text) if fields is last_text_fields else fields["length"]
            text = remaining_text[:length]
            remaining_text = remaining_text[length:]
            if text.strip():
                blocks.append(Block(fields, text=text))
        else:
            blocks.append(Block(fields))
    while is_reasoning_block(blocks[-1].fields):  # providers reject a message that ends in reasoning
        blocks.pop()
    return blocks


def _fit_layout(layout: Layout, call_count: int) -> Layout:
    """Return a layout with `call_count` calls and at least one text block."""
    block_types = [fields["type"] for fields in layout]
    if block_types.count(CALL_BLOCK) != call_count:
        return [{"type": TEXT_BLOCK}, *({"type": CALL_BLOCK} for _ in range(call_count))]
    if TEXT_BLOCK in block_types:
        return layout
    text_index = block_types.index(CALL_BLOCK) if call_count else len(layout)
    return [*layout[:text_index], {"type": TEXT_BLOCK}, *layout[text_index:]]
