"""Upkeep of the request prefix: the system prompt, instructions, skills and tool definitions."""

from datetime import date

from msgspec.structs import replace

from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.agent.toolset import Toolset
from deepctx.session.entries import Note
from deepctx.tools.environment_message import format_date_line
from deepctx.tools.offering import select_offered_specs


class PrefixManager:
    """Rebuilds the prefix on demand, and logs it only if it changed, because a change invalidates the cache."""

    def __init__(self, runtime: AgentRuntime, recorder: SessionRecorder, models: ModelManager, tools: Toolset) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._models = models
        self._tools = tools
        self._is_stale = True
        self._new_environment = ""

    def invalidate(self) -> None:
        """Make the next `refresh` rebuild the prefix."""
        self._is_stale = True

    async def reload_resources(self) -> None:
        """Pick up edited instruction files and skills at the start of a turn, and invalidate the prefix."""
        # The one turn of a headless run directly follows the load at launch. Only a hook can come in between.
        is_current = self._runtime.is_headless and not self._runtime.settings.hooks
        if not (is_current or self._recorder.is_subagent):
            await self._tools.reload_resources_in_thread()
        self.invalidate()

    async def update_environment(self) -> None:
        """Describe the project for a session's first request. A later date is appended, which keeps the cache valid."""
        context = self._recorder.context
        today = date.fromtimestamp(self._runtime.clock.now())
        date_line = format_date_line(today)
        if not context.prefix.environment:
            self._new_environment = await self._tools.build_environment_message(today)
        elif not context.prefix.environment.startswith(date_line):
            note_texts = (item.message.text for item in context.items if item.kind == "note")
            if not any(date_line in text for text in note_texts):
                self._recorder.close_open_calls()
                self._recorder.record(Note(text=date_line, kind="date"))

    def refresh(self) -> None:
        """Rebuild the prefix if it was invalidated. Call it only between steps."""
        if not self._is_stale:
            return
        self._tools.set_context_window(self._models.get_budget().window)
        recorded_prefix = replace(self._recorder.context.prefix, id=0, at=0.0)
        prefix = self._tools.build_prefix()
        tool_specs = select_offered_specs(
            prefix.tools, self._models.info.name, is_offline=self._runtime.settings.offline
        )
        prefix = replace(prefix, tools=tool_specs, environment=self._new_environment or recorded_prefix.environment)
        self._new_environment = ""
        prefix = replace(prefix, server_instructions=self._runtime.mcp.list_instructions(tool_specs))
        if recorded_prefix.tools and self._runtime.has_pending_mcp_servers:  # a resumed session keeps its cache
            prefix = replace(
                prefix, tools=recorded_prefix.tools, server_instructions=recorded_prefix.server_instructions
            )
        if prefix != recorded_prefix:
            self._recorder.record(prefix)
        self._is_stale = False
