"""State and services that all agents of one run share."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deepctx.agent.errors import LimitReachedError
from deepctx.agent.events import EntryLogged, Event, EventListener
from deepctx.mcp.manager import McpManager
from deepctx.permissions.approval import ApprovalHandler
from deepctx.permissions.grants import RuleGrants
from deepctx.permissions.policy import PermissionPolicy
from deepctx.permissions.questions import QuestionChannel
from deepctx.process.groups import Watchdog
from deepctx.process.jobs import JobManager
from deepctx.resources.loader import Resources, load_resources
from deepctx.sandbox.manager import SandboxManager
from deepctx.session.entries import AssistantMessage, AuxiliaryUsage
from deepctx.settings.load import LoadedSettings, load_settings
from deepctx.settings.schema import Settings
from deepctx.util.clock import Clock
from deepctx.util.directory_id import find_directory, get_directory_id
from deepctx.workspace.change_tracker import ChangeLog, ChangeTracker
lazy from deepctx.process.hooks import HookRunner
lazy from deepctx.tools.hook_inputs import list_matcher_warnings

type SettingOverrides = Mapping[str, object]  # values by their name in settings.json

NO_OVERRIDES: SettingOverrides = frozendict()


class RunLimits(Struct, frozen=True):
    """Limits that stop a turn. None means unlimited."""

    max_steps: int | None = None  # model requests in one turn
    max_cost: float | None = None  # dollars, over all agents and sessions of the run


class AgentRuntime:
    """Owns the settings, the MCP servers, background jobs, approvals and the cost total.

    `overrides` and `trust` are the command-line values that `loaded_settings` was loaded with; every reload applies
    them again. Without an `approval_handler`, calls that need approval are refused.
    """

    def __init__(
        self,
        cwd: Path,
        loaded_settings: LoadedSettings,
        *,
        overrides: SettingOverrides = NO_OVERRIDES,
        trust: bool = False,
        approval_handler: ApprovalHandler | None = None,
        clock: Clock | None = None,
        limits: RunLimits | None = None,
    ) -> None:
        self.clock = clock or Clock()
        self.limits = limits or RunLimits()
        self._cwd = cwd
        self._directory_id = get_directory_id(cwd)
        self._loaded_settings = loaded_settings
        self._overrides = overrides
        self._trust = trust
        self.approval_handler = approval_handler
        self.approval_lock = asyncio.Lock()  # the user gets one request at a time, from whichever agent
        self.grants = RuleGrants()
        self.questions = QuestionChannel(has_user=approval_handler is not None)
        self._is_headless = False
        self._total_cost = 0.0
        self._listeners: list[EventListener] = []
        self._mcp_startup: asyncio.Task[None] | None = None
        self._resources = Resources()
        self._reported_warnings: set[str] = set()
        self._main_log: ChangeLog | None = None
        self._hooks: HookRunner | None = None
        self._watchdog = Watchdog()
        self.changes = ChangeTracker()
        self.jobs = JobManager(self._watchdog)
        self.sandbox = SandboxManager()
        self.mcp = McpManager(self.settings, cwd, self._watchdog, self.questions)

    @property
    def resources(self) -> Resources:
        """The instruction files and skills, as last loaded."""
        return self._resources

    @property
    def hooks(self) -> HookRunner:
        """The runner of all agents' hooks, created on first use."""
        if self._hooks is None:
            assert self._main_log, "the main agent attaches its log first"
            self._hooks = HookRunner(self._main_log, self._watchdog)
        return self._hooks

    @property
    def cwd(self) -> Path:
        """The project directory, which need not be the process's working directory."""
        return self._cwd

    @property
    def loaded_settings(self) -> LoadedSettings:
        """The settings with their origins and load warnings."""
        return self._loaded_settings

    @property
    def settings(self) -> Settings:
        """The effective settings."""
        return self._loaded_settings.settings

    @property
    def overrides(self) -> SettingOverrides:
        """The values that take precedence over the environment and the settings files."""
        return self._overrides

    @property
    def is_headless(self) -> bool:
        """True under `-p`: turns wait for the MCP servers, and no heartbeat is sent."""
        return self._is_headless

    @property
    def total_cost(self) -> float:
        """Dollars spent by all agents since the start. Requests with unknown prices count as 0."""
        return self._total_cost

    @property
    def has_pending_mcp_servers(self) -> bool:
        """Whether servers are configured whose tool lists are not known yet."""
        has_started = self._mcp_startup is not None and self._mcp_startup.done()
        return bool(self.settings.mcp_servers) and not has_started

    def check_cost_limit(self) -> None:
        """Raise LimitReachedError if `limits.max_cost` is spent."""
        if self.limits.max_cost is not None and self._total_cost >= self.limits.max_cost:
            raise LimitReachedError(f"Stopped at the limit of --max-cost: ${self._total_cost:.4f} is spent.")

    def attach_main_log(self, log: ChangeLog) -> None:
        """Name the log in which the file changes and the hooks of all agents are recorded."""
        self._main_log = log
        self.changes.attach_log(log)

    def filter_new_warnings(self, warnings: Iterable[str]) -> list[str]:
        """Return those of `warnings` that no earlier call has returned."""
        new_warnings = [warning for warning in dict.fromkeys(warnings) if warning not in self._reported_warnings]
        self._reported_warnings.update(new_warnings)
        return new_warnings

    def set_headless(self, is_headless: bool) -> None:
        """Declare the kind of front end, before the first turn."""
        self._is_headless = is_headless
        self.changes.set_copies_in_advance(not is_headless)

    def update_overrides(self, overrides: SettingOverrides, trust: bool | None) -> None:
        """Merge `overrides` into later loads, and replace `trust` unless it is None."""
        self._overrides = {**self._overrides, **overrides}
        if trust is not None:
            self._trust = trust

    def load_settings(self, model_selection: SettingOverrides) -> LoadedSettings:
        """Read the settings files again, with `model_selection` on top, without applying the result."""
        return load_settings(self._cwd, self._overrides, trust=self._trust, switched=model_selection)

    def apply_settings(self, loaded_settings: LoadedSettings) -> None:
        """Make `loaded_settings` the effective settings of the shared services."""
        self.mcp.configure(loaded_settings.settings, self._cwd)
        self._loaded_settings = loaded_settings

    def follow_moved_directory(self, model_selection: SettingOverrides) -> None:
        """If the project directory was renamed, switch to its new path. If it was deleted, do nothing."""
        if self._cwd.is_dir():
            return
        new_cwd = find_directory(self._directory_id, self._cwd)
        if new_cwd is None:
            return
        # Permission rules are anchored at the path of their settings file, so they must be loaded again.
        loaded_settings = load_settings(new_cwd, self._overrides, trust=self._trust, switched=model_selection)
        self._cwd = new_cwd
        self.apply_settings(loaded_settings)

    def reload_resources(self, policy: PermissionPolicy) -> None:
        """Read the instruction files and skills again, leaving out those that `policy` does not allow."""
        self._resources = self._load_resources(policy)

    async def reload_resources_in_thread(self, policy: PermissionPolicy) -> None:
        """Do as `reload_resources` without blocking the event loop. A reload that finishes meanwhile wins."""
        previous_resources = self._resources
        resources = await asyncio.to_thread(self._load_resources, policy)
        if self._resources is previous_resources:
            self._resources = resources

    def _load_resources(self, policy: PermissionPolicy) -> Resources:
        resources = load_resources(self._cwd, policy.validate_resource_path, policy.redact)
        warnings = [*policy.list_warnings(), *resources.warnings]
        if self.settings.hooks:
            warnings += list_matcher_warnings(self.settings.hooks)
        return replace(resources, warnings=tuple(dict.fromkeys(warnings)))

    def start_mcp_servers(self, on_change: Callable[[], None], on_notice: Callable[[str], None]) -> None:
        """Start and stop servers to match the settings, without waiting for them."""
        if not self.settings.mcp_servers and self._mcp_startup is None:
            return

        def report_startup(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                on_change()

        self.mcp.start(on_change, on_notice)
        self._mcp_startup = asyncio.create_task(self.mcp.wait_until_ready())
        self._mcp_startup.add_done_callback(report_startup)

    async def wait_for_mcp_servers(self) -> None:
        """Wait until each started server has listed its tools, failed or timed out."""
        if self._mcp_startup:
            await asyncio.wait([self._mcp_startup])

    def subscribe(self, listener: EventListener) -> None:
        """Call `listener` with the events of all agents, which `agent_id` tells apart."""
        self._listeners.append(listener)

    def publish(self, event: Event) -> None:
        """Add the cost of an agent's `event` to the total, and forward it to the listeners."""
        match event:
            case EntryLogged(AuxiliaryUsage(purpose="subagent")):
                pass  # the parent's copy of a request that the sub-agent has published
            case EntryLogged(AssistantMessage(cost=cost) | AuxiliaryUsage(cost=cost)) if cost:
                self._total_cost += cost
        for listener in self._listeners:
            listener(event)

    async def close(self) -> None:
        """Stop the MCP servers, the background jobs and the sandbox."""
        if self._mcp_startup:
            self._mcp_startup.cancel()
        if self._hooks:
            await self._hooks.close()
        await asyncio.gather(self.changes.close(), self.jobs.close(), self.mcp.close())
        await asyncio.to_thread(self.sandbox.close)
        self._watchdog.close()
