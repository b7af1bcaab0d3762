"""The size of the draft with the files and images that it mentions."""

import asyncio
from collections.abc import Callable

from textual.dom import DOMNode

from deepctx.agent.agent import Agent
from deepctx.context.items import create_item
from deepctx.context.tokenizer import TokenCounts
from deepctx.session.entries import UserMessage
from deepctx.util.errors import DeepctxError
from deepctx.workspace.mentions import find_mentions

_NO_TOKENS = TokenCounts(0, 0)


class DraftSize:
    """Loads the attachments in a thread, as sending would, and calls `on_measured` when their size is known."""

    def __init__(self, agent: Agent, node: DOMNode, on_measured: Callable[[], None]) -> None:
        self._agent = agent
        self._node = node
        self._on_measured = on_measured
        self._text = ""
        self._text_tokens = 0
        self._measured_mentions: list[str] = []
        self._attached_size = _NO_TOKENS
        self._is_measuring = False

    @property
    def token_count(self) -> int:
        """What sending the draft would add to the context."""
        return self._text_tokens + round(self._agent.context.estimator.calibrate(self._attached_size))

    def set_draft(self, text: str, text_tokens: int) -> None:
        """Take the current draft, whose own text has `text_tokens`."""
        self._text_tokens = text_tokens
        if "@" not in text or text.startswith("!"):
            self._text = ""
            self._measured_mentions = []
            self._attached_size = _NO_TOKENS
        elif text != self._text and not self._is_measuring:
            self._text = text
            self._is_measuring = True
            self._node.run_worker(self._update_attached_size(text))

    def mark_stale(self) -> None:
        """Read the files again at the next `set_draft`, since the agent may have changed them."""
        self._text = ""
        self._measured_mentions = []

    async def _update_attached_size(self, text: str) -> None:
        mentions = await asyncio.to_thread(_list_mentions, text)
        if mentions != self._measured_mentions:
            self._attached_size = await asyncio.to_thread(self._measure_attachments, text)
            self._measured_mentions = mentions
        self._is_measuring = False
        self._on_measured()

    def _measure_attachments(self, text: str) -> TokenCounts:
        try:
            attachments, images = self._agent.mentions.preview_attachments(text)
        except DeepctxError:  # sending reports it
            return _NO_TOKENS
        if not (attachments or images):
            return _NO_TOKENS
        item = create_item(UserMessage(text="", attachments=attachments, images=images))
        return self._agent.context.estimator.get_item_size(item)


def _list_mentions(text: str) -> list[str]:
    return [text[mention.start : mention.end] for mention in find_mentions(text)]
