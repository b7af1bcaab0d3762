"""Tagged blocks for text that is sent to the model but was not typed by the user.

Content is never escaped, because the model must be able to quote it exactly. If the content holds one of these tags,
the block's tag gets a suffix that the content lacks (`<data-3fa9c2e1>`), as a Markdown fence gets more backticks.
"""

import json
import re
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

Tag = Literal["answer", "deepctx", "data", "instructions", "notes", "pinned", "user"]

_TAG_NAMES = "|".join(get_args(Tag))
_ANY_TAG = re.compile(rf"<[\s/\\]*(?:{_TAG_NAMES})\b", re.IGNORECASE)
_OPENING_LINE = re.compile(rf"^<(?P<name>(?P<tag>{_TAG_NAMES})(?:-[0-9a-f]{{8}})?)(?: [^<>\n]*)?>\n", re.MULTILINE)
_TAG_LINE = re.compile(rf"^</?(?:{_TAG_NAMES}|skill)(?:-[0-9a-f]{{8}})?(?: [^<>\n]*)?>$\n?", re.MULTILINE)
_CONTAINER_TAGS = ("deepctx", "user", "pinned")


class _Block(NamedTuple):
    start: int
    content_start: int
    content_end: int
    end: int


def wrap_block(tag: Tag, text: str, *flags: str, **attributes: str) -> str:
    """Return `text`, unchanged, in a block that it cannot close. `flags` are trusted words for the opening tag."""
    name = _choose_tag_name(tag, text)
    quoted = [f"{key}={_quote_attribute(value)}" for key, value in attributes.items()]
    opening = " ".join([name, *flags, *quoted])
    return f"<{opening}>\n{text}\n</{name}>"


def wrap_if_tagged(text: str) -> str:
    """Wrap outside text as data if it holds a tag that could pass for deepctx's own; otherwise return it as is."""
    return wrap_block("data", text) if _ANY_TAG.search(text) else text


def unwrap_block(text: str) -> str:
    """Return the content of `text` if all of it is one block; otherwise return `text`."""
    opening = _OPENING_LINE.match(text)
    if opening is None:
        return text
    content_end = text.find(f"\n</{opening['name']}>", opening.end())
    if content_end < 0 or content_end + len(f"\n</{opening['name']}>") != len(text):
        return text
    return text[opening.end() : content_end]


def strip_tags(text: str) -> str:
    """Remove the lines that open or close a block, for display."""
    return _TAG_LINE.sub("", text)


def replace_range(text: str, start: int, end: int, replacement: str) -> str:
    """Replace `text[start:end]`, keeping the tags of every block that the range only partly covers.

    Cutting an opening or closing tag would move the rest of a block's content outside its wrapper.
    """
    closing_tags: list[str] = []
    opening_tags: list[str] = []
    for block in _find_blocks(text, 0, len(text)):
        if block.start < start < block.content_start:
            start = block.start
        if block.content_end < end < block.end:
            end = block.end
        if block.start < start < block.end <= end:
            start = min(start, block.content_end)
            closing_tags.insert(0, text[block.content_end : block.end])
        elif start <= block.start < end < block.end:
            end = max(end, block.content_start)
            opening_tags.append(text[block.start : block.content_start])
    closed = "".join(closing_tags) + "\n" if closing_tags else ""
    reopened = "\n" + "".join(opening_tags) if opening_tags else ""
    return text[:start] + closed + replacement + reopened + text[end:]


def _find_blocks(text: str, start: int, end: int) -> Iterator[_Block]:
    """Yield the blocks in `text[start:end]`, each before those nested in it. Data is not searched for blocks."""
    unclosed_names: set[str] = set()
    while opening := _OPENING_LINE.search(text, start, end):
        start = opening.end()
        name = opening["name"]
        closing_tag = f"\n</{name}>"
        content_end = -1 if name in unclosed_names else text.find(closing_tag, start, end)
        if content_end < 0:
            unclosed_names.add(name)
            continue
        block = _Block(opening.start(), start, content_end, content_end + len(closing_tag))
        yield block
        if opening["tag"] == "deepctx" or (opening["tag"] in _CONTAINER_TAGS and name != opening["tag"]):
            yield from _find_blocks(text, start, content_end)
        start = block.end


def _choose_tag_name(tag: Tag, text: str) -> str:
    """Derive the name from the content, so that a request is the same every time that it is built."""
    if not _ANY_TAG.search(text):
        return tag
    lowercase_text = text.lower()
    checksum = zlib.crc32(text.encode(errors="surrogatepass"))
    while f"{checksum:08x}" in lowercase_text:
        checksum = zlib.crc32(b"retry", checksum)
    return f"{tag}-{checksum:08x}"


def _quote_attribute(value: str) -> str:
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c").replace(">", "\\u003e")
