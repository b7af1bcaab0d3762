"""Reasoning and tool calls that arrive as text, from a server without the parser for its model."""

import re
from collections.abc import Callable, Collection
from typing import Literal

MAX_LEADING_WHITESPACE_CHARS = 64
MAX_NAME_DISTANCE_CHARS = 200  # between the markup of a tool call and the tool's name

_CLOSING_TAGS = frozendict(
    {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
)
_UNOPENED_CLOSING_TAG = re.compile(r"""(?<![ "'])</think>\s*""")
_CALL_MARKUP = re.compile(
    r"<[\w:|]*(tool_?call|tool_use|function_call)|<function[= ]|<invoke |\[TOOL_(CALLS|REQUEST)\]"
    r"|<\|python_tag\|>|<｜(DSML|tool)|<\|channel\|>\w+ to="
)
_JSON_CALL = re.compile(
    r'\[?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"(?P<name>[^"]+)",\s*"(?:arguments|parameters)":'
)
_FENCED_TEXT = re.compile(r"```\w*\n(?P<code>[^`]*)```")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


class ThinkTagSplitter:
    """Routes a streamed reply's leading `<think>` block to `on_reasoning`, and everything else to `on_text`.

    A tag later in the reply is ordinary text, so an answer about such tags is left intact.
    """

    def __init__(self, on_text: Callable[[str], None], on_reasoning: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._on_reasoning = on_reasoning
        self._state: Literal["start", "reasoning", "after_reasoning", "text"] = "start"
        self._closing_tag = ""
        self._pending = ""  # text that may be the start of a tag

    def feed(self, fragment: str) -> None:
        """Route `fragment`, holding back only what may be part of a tag."""
        self._pending += fragment
        if self._state == "start":
            self._find_opening_tag()
        if self._state == "reasoning":
            self._find_closing_tag()
        if self._state == "after_reasoning":
            self._pending = self._pending.lstrip()
            if self._pending:
                self._state = "text"
        if self._state == "text":
            self.flush()

    def flush(self) -> None:
        """Route the text that was held back."""
        if self._state == "reasoning":
            self._on_reasoning(self._pending)
        else:
            self._on_text(self._pending)
        self._pending = ""

    def _find_opening_tag(self) -> None:
        start = self._pending.lstrip()
        for opening_tag, closing_tag in _CLOSING_TAGS.items():
            if start.startswith(opening_tag):
                self._state = "reasoning"
                self._closing_tag = closing_tag
                self._pending = start.removeprefix(opening_tag)
                return
        may_become_tag = any(opening_tag.startswith(start) for opening_tag in _CLOSING_TAGS)
        if not may_become_tag or len(self._pending) - len(start) > MAX_LEADING_WHITESPACE_CHARS:
            self._state = "text"

    def _find_closing_tag(self) -> None:
        reasoning, tag, remainder = self._pending.partition(self._closing_tag)
        if tag:
            self._state = "after_reasoning"
        else:
            split_index = max(0, len(reasoning) - len(self._closing_tag))
            remainder = reasoning[split_index:]
            reasoning = reasoning[:split_index]
        self._pending = remainder
        self._on_reasoning(reasoning)


def split_unopened_reasoning(text: str) -> tuple[str, str]:
    """Return the reasoning and the answer of a reply whose `<think>` was in the prompt, as some templates put it."""
    tag = _UNOPENED_CLOSING_TAG.search(text) if "</think>" in text else None
    if tag is None:
        return "", text
    reasoning = text[: tag.start()]
    is_in_code = reasoning.count("`") % 2 == 1
    if is_in_code or "<think>" in reasoning:
        return "", text
    return reasoning, text[tag.end() :]


def contains_written_call(text: str, tool_names: Collection[str]) -> bool:
    """Return whether `text` calls one of the tools in a model's raw syntax. An example in a code block does not."""
    text = text.strip()
    if fenced := _FENCED_TEXT.fullmatch(text):  # the reply is nothing but the call
        text = fenced["code"].strip()
    if json_call := _JSON_CALL.match(text):
        return json_call["name"] in tool_names
    if not _CALL_MARKUP.search(text):
        return False
    prose = _CODE.sub("", text)
    for markup in _CALL_MARKUP.finditer(prose):
        following_text = prose[markup.end() : markup.end() + MAX_NAME_DISTANCE_CHARS]
        # The name follows a delimiter, as in `"name": "read"`, `=read>` or `functions.read`, not a word of prose.
        names = re.findall(r'(?:^|>\n|["=>.:\[\]])([\w-]+)', following_text)
        if any(name in tool_names or name.lower() in tool_names for name in names):
            return True
    return False
