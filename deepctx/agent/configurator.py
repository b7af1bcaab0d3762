"""Keeps an agent's model, permission mode and tools consistent with its session, the settings and the directory."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from deepctx.agent.compactor import Compactor
from deepctx.agent.errors import DirectoryMissingError
from deepctx.agent.events import StateChanged
from deepctx.agent.heartbeat import Heartbeat
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.prefix_manager import PrefixManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime, SettingOverrides
from deepctx.agent.subagents import SubagentManager
from deepctx.agent.toolset import Toolset
from deepctx.session.entries import Mode, ModeChange
from deepctx.util.errors import DeepctxError, SandboxError, UsageError
lazy from deepctx.agent.subagent_role import SubagentRole


class Configurator:
    """Passes each change on to the components that depend on it. Only the main agent's changes reach the runtime."""

    def __init__(
        self,
        *,
        runtime: AgentRuntime,
        recorder: SessionRecorder,
        models: ModelManager,
        tools: Toolset,
        prefix: PrefixManager,
        compactor: Compactor,
        heartbeat: Heartbeat,
        subagents: SubagentManager,
        role: SubagentRole | None,
        is_busy: Callable[[], bool],
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._models = models
        self._tools = tools
        self._prefix = prefix
        self._compactor = compactor
        self._heartbeat = heartbeat
        self._subagents = subagents
        self._role = role
        self._is_busy = is_busy

    def apply_session(self) -> None:
        """Apply the model and the mode of a newly opened session, and bind the tools to it."""
        self._restore_session_model()
        if not self._recorder.is_subagent:
            self._select_initial_mode()
        self._configure_tools()

    def set_mode(self, mode: Mode) -> None:
        """Log `mode` if it differs, and apply it here and in the sub-agents. "auto" may raise SandboxError."""
        if mode == "auto":
            self._runtime.sandbox.require_available()
        if mode != self._recorder.context.mode:
            self._recorder.record(ModeChange(mode=mode))
        self._tools.set_mode(mode)
        self._subagents.update_permissions()

    def inherit_permissions(self, parent_mode: Mode) -> None:
        """Apply the runtime's current rules, and `parent_mode` as the role restricts it."""
        mode = self._role.restrict_mode(parent_mode) if self._role else parent_mode
        self._tools.configure(self._recorder.session)
        self._tools.set_mode(mode)
        if mode != self._recorder.context.mode:
            with suppress(DeepctxError):  # an unwritable log must not keep other sub-agents in the old mode
                self._recorder.record(ModeChange(mode=mode))

    async def switch_model(self, provider: str, model: str, effort: str) -> None:
        """Reconnect with the values that are not empty, and log the selection."""
        selection = dict(self._models.selection)
        if provider and provider != self._models.settings.provider:
            selection["model"] = ""  # the new provider's default, unless `model` is given
        requested = {"provider": provider, "model": model, "reasoningEffort": effort}
        selection.update({name: value for name, value in requested.items() if value})
        await self._reconnect(selection)
        self._models.record_selection()

    async def reload_settings(self, overrides: SettingOverrides, trust: bool | None) -> None:
        """Read the settings files again, reconnect, and start the MCP servers that they name."""
        self._runtime.update_overrides(overrides, trust)
        previous_default_mode = self._runtime.settings.permissions.default_mode
        await self._reconnect(self._models.selection)
        if self._runtime.settings.permissions.default_mode != previous_default_mode:  # the project is now trusted
            self._select_initial_mode()
        self.start_mcp_servers()

    def start_mcp_servers(self) -> None:
        """Start the configured MCP servers in the background. A change of their tools refreshes the prefix."""
        self._runtime.start_mcp_servers(self.refresh_prefix, partial(self._recorder.record_notice, level="warning"))

    def follow_moved_directory(self) -> None:
        """Move the session and the tools to the new path if the project directory was renamed."""
        self._runtime.follow_moved_directory(self._models.selection)
        cwd = self._runtime.cwd
        previous_cwd = self._recorder.session.cwd
        if previous_cwd == cwd:
            return
        self._recorder.session.relocate(cwd)
        self._configure_tools()
        message = f"The project directory was moved from {previous_cwd} to {cwd}. The session continues there."
        self._recorder.record_notice(message, "warning")

    def require_directory(self) -> None:
        """Follow a renamed project directory, and raise DirectoryMissingError if it no longer exists."""
        self.follow_moved_directory()
        if not self._runtime.cwd.is_dir():
            raise DirectoryMissingError(self._recorder.session)

    def refresh_prefix(self) -> None:
        """Rebuild the prefix now if the agent is idle, and otherwise before the next step."""
        self._prefix.invalidate()
        if not self._is_busy() and not self._compactor.status:
            with suppress(DeepctxError):  # the next turn reports an unwritable log
                self._prefix.refresh()
        self._recorder.publish(StateChanged())

    def _connect(self, selection: SettingOverrides) -> None:
        loaded_settings = self._runtime.load_settings(selection)
        self._models.connect(loaded_settings.settings, selection)
        if not self._recorder.is_subagent:
            self._runtime.apply_settings(loaded_settings)

    async def _reconnect(self, selection: SettingOverrides) -> None:
        self._connect(selection)
        self._compactor.discard()
        self._heartbeat.stop()
        await self._models.wait_until_ready()
        self._configure_tools()

    def _restore_session_model(self) -> None:
        selection = self._models.find_session_selection(self._runtime.overrides)
        if selection:
            with suppress(UsageError):  # the session's provider is no longer configured: keep the current one
                self._connect(selection)

    def _select_initial_mode(self) -> None:
        """Only a new, empty session gets the default mode. Without a sandbox, auto becomes ask."""
        session = self._recorder.session
        context = self._recorder.context
        has_history = session.is_persisted or bool(context.checkpoints)  # a handoff is not stored yet
        mode = context.mode if has_history else self._runtime.settings.permissions.default_mode
        try:
            self.set_mode(mode)
        except SandboxError as error:
            self.set_mode("ask")
            session.warnings += (f"{error} This session is in the ask mode.",)

    def _configure_tools(self) -> None:
        self._tools.configure(self._recorder.session)
        if self._role is None:  # a sub-agent gets its mode and the resources from its parent
            self._tools.set_mode(self._recorder.context.mode)
            self._tools.reload_resources()
        self._subagents.update_permissions()
        self.refresh_prefix()
