"""Turns a custom command or a skill, with the user's arguments, into a message."""

import json

from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.toolset import Toolset
from deepctx.resources.prompt_templates import PromptTemplate, ShellCommand, render_template
from deepctx.resources.skills import format_skill_location
from deepctx.session.entries import ToolCall, UserMessage
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.markup import wrap_if_tagged
from deepctx.util.text import truncate_line
from deepctx.workspace.mentions import find_mentions


class PromptExpander:
    """A template may come from the repository, so it gets only the access that the model would get."""

    def __init__(self, recorder: SessionRecorder, models: ModelManager, tools: Toolset) -> None:
        self._recorder = recorder
        self._models = models
        self._tools = tools

    async def expand_template(self, template: PromptTemplate, argument: str) -> UserMessage:
        """Run the template's shell commands and attach its mentions. Raise DeepctxError if a command is refused."""
        self._models.require_provider()
        parts = render_template(template.path, argument, self._recorder.session)
        texts = [await self._run_command(template, part) if isinstance(part, ShellCommand) else part for part in parts]
        text = "".join(texts)
        if not text.strip():
            raise UsageError(f"/{template.name} has no prompt: {template.path} is empty.")
        if template.is_skill:
            text += f"\n\n{format_skill_location(template.path)}"
        mentions = self._select_mentions("\n".join(part for part in parts if isinstance(part, str)))
        attachments, images = self._tools.load_attachments(" ".join([argument, *mentions]))
        return UserMessage(text=text, attachments=attachments, images=images)

    async def _run_command(self, template: PromptTemplate, part: ShellCommand) -> str:
        call = ToolCall("template", "bash", json.dumps({"command": part.command}))
        budget_bytes = self._models.get_budget().max_step_output_bytes
        result = await self._tools.execute_call(call, budget_bytes, lambda: None, lambda text: None)
        if result.is_refused:
            raise DeepctxError(f"/{template.name} needs `{truncate_line(part.command, 200)}`. {result.text}")
        return wrap_if_tagged(result.text.strip())

    def _select_mentions(self, text: str) -> list[str]:
        """Return the mentions of files that may be read without approval."""
        mentions = []
        for mention in find_mentions(text):
            mention_text = text[mention.start : mention.end]
            if self._tools.can_read_mention(mention_text):
                mentions.append(mention_text)
            else:
                self._recorder.record_notice(f"{mention_text} is not attached: reading it needs approval.", "warning")
        return mentions
