"""Reads the files, images and MCP resources that a user message mentions with `@`."""

from collections.abc import Callable

from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.toolset import Toolset
from deepctx.mcp.manager import McpManager
from deepctx.session.entries import Attachment, Image, UserMessage
from deepctx.util.text import truncate_line
lazy from deepctx.mcp.messages import load_resources


class MentionLoader:
    """Builds the arguments of `Agent.send_message`. `require_directory` raises if the project directory is gone."""

    def __init__(
        self, recorder: SessionRecorder, tools: Toolset, mcp: McpManager, require_directory: Callable[[], None]
    ) -> None:
        self._recorder = recorder
        self._tools = tools
        self._mcp = mcp
        self._require_directory = require_directory

    async def load_message(self, text: str) -> UserMessage:
        """Return `text` with everything that it mentions. This suspends only to read an MCP resource."""
        attachments, images = self.load_attachments(text)
        if self._mcp.find_resource_mentions(text):
            resources = await load_resources(self._mcp, text, self._recorder.session.redactor.redact)
            attachments += resources.attachments
            images += resources.images
        return UserMessage(text=text, attachments=attachments, images=images)

    def load_attachments(self, text: str) -> tuple[tuple[Attachment, ...], tuple[Image, ...]]:
        """Read the files and images that `text` mentions."""
        self._require_directory()
        return self._tools.load_attachments(text)

    def preview_attachments(self, text: str) -> tuple[tuple[Attachment, ...], tuple[Image, ...]]:
        """Do as `load_attachments`, but log nothing, so that another thread may call it."""
        return self._tools.load_attachments(text)

    def report_unresolved(self, text: str) -> None:
        """Tell the user about the mentions in `text` that look like paths, but attach nothing."""
        if names := self._tools.list_unresolved_mentions(text):
            message = f"Not attached, since there is no such file: {truncate_line(', '.join(names), 200)}"
            self._recorder.record_notice(message, "warning")
