"""One agent's tools: the runtime's shared services, bound to that agent's session."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path

from deepctx.agent.runtime import AgentRuntime
from deepctx.permissions.gate import PermissionGate
from deepctx.permissions.policy import PermissionPolicy
from deepctx.resources.system_prompt import build_prefix
from deepctx.session.entries import Attachment, DirectoryChange, Header, Image, Mode, Prefix, ToolCall, ToolResult
from deepctx.session.session import Session
from deepctx.tools.attachments import can_read_mentions, list_unresolved_mentions, load_attachments
from deepctx.tools.base import ToolEnvironment
from deepctx.tools.builtin.bash import BashTool, run_command
from deepctx.tools.builtin.catalog import create_builtin_tools
from deepctx.tools.builtin.task import TaskTool
from deepctx.tools.environment_message import build_environment_message
from deepctx.tools.executor import ToolExecutor
from deepctx.tools.registry import ToolRegistry
from deepctx.tools.working_files import read_current_lines
from deepctx.workspace.file_tracker import FileTracker
from deepctx.workspace.mentions import format_mention
from deepctx.workspace.workspace import Workspace
lazy from deepctx.agent.subagent_role import SubagentRole


class Toolset:
    """The only route from an agent to the tool layer. A sub-agent's `role` restricts its tools and its mode."""

    def __init__(self, runtime: AgentRuntime, session: Session, task_tool: TaskTool, role: SubagentRole | None) -> None:
        self._runtime = runtime
        self._role = role
        self._workspace = Workspace(runtime.cwd)
        self._policy = PermissionPolicy(self._workspace, runtime.settings, session, runtime.grants)
        tools = create_builtin_tools(runtime.jobs, runtime.sandbox, runtime.questions, lambda: runtime.resources.skills)
        approval_handler = runtime.approval_handler
        if role:
            self._policy.set_restrictions(role.definition.restrictions)
            approval_handler = role.label_approvals(approval_handler)
            self._registry = role.create_registry(tools, runtime.mcp)
        else:
            self._registry = ToolRegistry([*tools, task_tool])
            self._registry.add_source(runtime.mcp)
        self._gate = PermissionGate(self._policy, approval_handler, runtime.approval_lock)
        self.configure(session)

    def configure(self, session: Session) -> None:
        """Bind to `session` and to the runtime's current settings and project directory."""
        settings = self._runtime.settings
        session.redactor.add_values(settings.secrets)
        self._runtime.mcp.register_redactor(session.redactor)
        self._workspace.set_root(self._runtime.cwd)
        for header in session.iter_entries(Header):
            self._workspace.add_former_root(Path(header.cwd))
        for change in session.iter_entries(DirectoryChange):
            self._workspace.add_former_root(Path(change.cwd))
        self._policy.configure(settings, session)
        environment = ToolEnvironment(self._workspace, settings, session, self._policy, FileTracker(session))
        hook_runner = self._runtime.hooks if settings.hooks else None
        self._executor = ToolExecutor(self._registry, self._gate, environment, self._runtime.changes, hook_runner)

    def set_mode(self, mode: Mode) -> None:
        """Set the permission mode for later calls."""
        self._policy.set_mode(mode)

    def set_context_window(self, tokens: int) -> None:
        """Set the window size, which decides whether MCP tools are listed in full or on demand."""
        self._runtime.mcp.set_context_window(tokens)

    def reload_resources(self) -> None:
        """Read the instruction files and skills again, for all agents."""
        self._runtime.reload_resources(self._policy)

    async def reload_resources_in_thread(self) -> None:
        """Do as `reload_resources` without blocking the event loop."""
        await self._runtime.reload_resources_in_thread(self._policy)

    def build_prefix(self) -> Prefix:
        """Build the request prefix from the instruction files and skills as last loaded."""
        resources = self._runtime.resources
        self._policy.set_skill_directories(skill.path.parent for skill in resources.skills)
        prefix = build_prefix(self._runtime.cwd, resources, self._registry.list_specs())
        return self._role.adapt_prefix(prefix) if self._role else prefix

    async def build_environment_message(self, today: date) -> str:
        """Describe the date, the repository and the project's top level."""
        return await asyncio.to_thread(build_environment_message, self._executor.environment, today)

    def is_read_only(self, call: ToolCall) -> bool:
        """Whether `call` may run concurrently with other read-only calls."""
        return self._registry.is_read_only(call)

    async def approve_file_changes(self, calls: Sequence[ToolCall]) -> None:
        """Ask about the file changes among one step's `calls` in a single dialog, before any call runs."""
        await self._executor.approve_file_changes(calls)

    async def execute_call(
        self, call: ToolCall, budget_bytes: int, on_start: Callable[[], None], on_output: Callable[[str], None]
    ) -> ToolResult:
        """Execute a call of the model. Every failure but cancellation becomes a failed result."""
        return await self._executor.execute_call(call, budget_bytes, on_start, on_output)

    async def truncate_result(self, result: ToolResult, max_bytes: int) -> ToolResult:
        """Fit `result` to its share of the step's budget."""
        return await self._executor.truncate_result(result, max_bytes)

    async def execute_user_command(
        self, command: str, budget_bytes: int, on_output: Callable[[str], None]
    ) -> ToolResult:
        """Execute the user's own shell command, with no permission check and no timeout."""
        call = ToolCall("shell", BashTool.name, "{}")
        action = partial(run_command, self._runtime.jobs, command, None)
        return await self._executor.execute_user_action(call, action, budget_bytes, on_output)

    def load_attachments(self, text: str) -> tuple[tuple[Attachment, ...], tuple[Image, ...]]:
        """Read the files and images that `text` mentions with `@`."""
        return load_attachments(text, self._executor.environment)

    def list_unresolved_mentions(self, text: str) -> list[str]:
        """Return the `@` mentions in `text` that look like paths, but attach nothing."""
        names = list_unresolved_mentions(text, self._workspace)
        return [name for name in names if not self._runtime.mcp.find_resource_mentions(format_mention(name))]

    def can_read_mention(self, mention: str) -> bool:
        """Whether the model could read the file of an `@` mention without approval."""
        return can_read_mentions(mention, self._executor.environment)

    def validate_resource_path(self, path: Path) -> None:
        """Raise DeepctxError if the project's instruction file at `path` must not be sent to the model."""
        self._policy.validate_resource_path(path)

    def read_current_lines(self, path: str) -> list[str] | None:
        """Return the lines of a project file for the working set, or None if it cannot be read."""
        return read_current_lines(self._executor.environment, path)
