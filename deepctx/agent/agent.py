"""The engine's public interface: front ends call methods of `Agent` and observe its events."""

from functools import partial
from pathlib import Path
from typing import Literal

from deepctx.agent.compactor import NOTHING_TO_COMPACT, CompactionStatus, Compactor
from deepctx.agent.configurator import Configurator
from deepctx.agent.context_editor import ContextEditor
from deepctx.agent.errors import AgentBusyError
from deepctx.agent.events import (
    MAIN_AGENT_ID,
    EventListener,
    SessionOpened,
    StateChanged,
    TurnOutcome,
)
from deepctx.agent.file_restorer import FileRestorer
from deepctx.agent.heartbeat import Heartbeat
from deepctx.agent.lifecycle_hooks import LifecycleHooks
from deepctx.agent.mention_loader import MentionLoader
from deepctx.agent.message_queue import MessageQueue
from deepctx.agent.metrics import ContextMetrics
from deepctx.agent.model_caller import ModelCaller
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.outdated_files import OutdatedFileReporter
from deepctx.agent.prefix_manager import PrefixManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import NO_OVERRIDES, AgentRuntime, SettingOverrides
from deepctx.agent.subagents import SubagentManager
from deepctx.agent.toolset import Toolset
from deepctx.agent.turn_changes import run_tracked_turn
from deepctx.agent.turn_loop import TurnLoop
from deepctx.agent.turn_scheduler import TurnScheduler
from deepctx.agent.user_commands import UserCommandRunner
from deepctx.agent.window_manager import WindowManager
from deepctx.context.compaction import count_compactable_tokens
from deepctx.context.gauge import ContextUsage, compute_context_usage
from deepctx.context.items import Item
from deepctx.context.state import Context
from deepctx.providers.base import ModelInfo, Provider
from deepctx.resources.prompt_templates import PromptTemplate
from deepctx.session.entries import (
    AssistantMessage,
    Attachment,
    Image,
    Mode,
    Note,
    Rename,
    UserMessage,
)
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from deepctx.tools.builtin.task import TaskTool
from deepctx.util.errors import DeepctxError
from deepctx.util.text import sanitize_text
lazy from deepctx.agent.handoff import Handoff
lazy from deepctx.agent.prompt_expander import PromptExpander
lazy from deepctx.agent.subagent_role import SubagentRole

type InterruptTarget = Literal["user_command", "compaction", "turn"]

RETRY_NOTE = "Your last reply was cut off, and the user asks for it again. Start it over."


class Agent:
    """One conversation: a session, its context and a provider, on a shared `AgentRuntime`.

    The main agent also drives the runtime: it applies reloaded settings, starts the MCP servers and closes it. An
    agent with another `agent_id` only uses the runtime. `provider` replaces the one that the settings name.
    With a `role`, the agent is a sub-agent.
    """

    def __init__(
        self,
        runtime: AgentRuntime,
        session: Session,
        *,
        provider: Provider | None = None,
        agent_id: str = MAIN_AGENT_ID,
        role: SubagentRole | None = None,
    ) -> None:
        self.id = agent_id
        self.runtime = runtime
        self._is_main = agent_id == MAIN_AGENT_ID
        clock = runtime.clock

        self._recorder = recorder = SessionRecorder(session, agent_id)
        self._models = models = ModelManager(recorder, role.settings if role else runtime.settings, clock, provider)
        if self._is_main:
            runtime.attach_main_log(recorder)
        outdated_files = OutdatedFileReporter(recorder)
        self._queue = MessageQueue(recorder, outdated_files)
        hooks = LifecycleHooks(runtime, recorder, self._queue, self._is_main)
        self.subagents = SubagentManager(runtime, recorder, models, partial(self._create_subagent, provider))
        task_tool = TaskTool(lambda: runtime.resources.agents, self.subagents.run_task)
        self._tools = tools = Toolset(runtime, session, task_tool, role)
        prefix = PrefixManager(runtime, recorder, models, tools)
        self._compactor = Compactor(
            recorder,
            models,
            clock,
            tools.read_current_lines,
            lambda: not self.is_busy,
            runtime.jobs,
            hooks.run_before_compaction,
        )
        window_manager = WindowManager(recorder, models, self._compactor, clock, tools.read_current_lines)
        self._model_caller = ModelCaller(recorder, models, window_manager, "subagent" if role else "turn")
        heartbeat = Heartbeat(recorder, models, clock)
        self._configurator = Configurator(
            runtime=runtime,
            recorder=recorder,
            models=models,
            tools=tools,
            prefix=prefix,
            compactor=self._compactor,
            heartbeat=heartbeat,
            subagents=self.subagents,
            role=role,
            is_busy=lambda: self.is_busy,
        )
        self._loop = TurnLoop(
            runtime=runtime,
            recorder=recorder,
            models=models,
            model_caller=self._model_caller,
            tools=tools,
            prefix=prefix,
            compactor=self._compactor,
            queue=self._queue,
            outdated_files=outdated_files,
            hooks=hooks,
            require_directory=self._configurator.require_directory,
        )
        self._scheduler = TurnScheduler(
            runtime=runtime,
            recorder=recorder,
            compactor=self._compactor,
            queue=self._queue,
            heartbeat=heartbeat,
            run_turn=self._run_turn,
        )
        self._user_commands = UserCommandRunner(recorder, models, tools, self._submit_note)
        self.mentions = MentionLoader(recorder, tools, runtime.mcp, self._configurator.require_directory)
        self.editor = ContextEditor(recorder, models, self._compactor, lambda: self.is_busy)
        self.files = FileRestorer(recorder, lambda: self.is_busy)
        self.metrics = ContextMetrics(recorder, models, self._compactor)

        recorder.subscribe(runtime.publish)
        self._configurator.apply_session()
        if self._is_main:
            runtime.changes.recover_pending_scan()
            runtime.filter_new_warnings(runtime.resources.warnings)  # the front end shows these at launch

    # State

    @property
    def session(self) -> Session:
        """The open session. Read from it freely; write only through the agent."""
        return self._recorder.session

    @property
    def context(self) -> Context:
        """What the next request holds, derived from the session log."""
        return self._recorder.context

    @property
    def cwd(self) -> Path:
        """The project directory. It changes if the directory is renamed."""
        return self.runtime.cwd

    @property
    def settings(self) -> Settings:
        """The runtime's settings, with this agent's model selection."""
        return self._models.settings

    @property
    def provider(self) -> Provider | None:
        """The provider, or None until one is configured."""
        return self._models.provider

    @property
    def model(self) -> ModelInfo:
        """The model's name, limits and prices; a placeholder if there is no provider."""
        return self._models.info

    @property
    def is_demo(self) -> bool:
        """Whether the model is the demo's script."""
        return self.model.provider == "demo"

    @property
    def is_busy(self) -> bool:
        """Whether a turn or a user's shell command is running. A compaction alone does not count."""
        return self._scheduler.is_running

    @property
    def queued_messages(self) -> list[UserMessage]:
        """Messages that were sent but are not in the log yet."""
        return self._queue.messages

    @property
    def compaction_status(self) -> CompactionStatus | None:
        """The running compaction, if any."""
        return self._compactor.status

    @property
    def streamed_summary(self) -> str:
        """What the running compaction's summary says so far."""
        return self._compactor.streamed_summary

    @property
    def can_retry(self) -> bool:
        """Whether the last turn ended before the model had finished a reply to the last message or tool result."""
        item = next((item for item in reversed(self.context.items) if item.kind != "note"), None)
        if item is None or self.is_busy:
            return False
        has_open_calls = bool(self.context.history.open_calls)  # after a crash
        return item.kind in ("user", "result") or has_open_calls or _is_interrupted_reply(item)

    @property
    def interrupt_target(self) -> InterruptTarget | None:
        """What `interrupt` would cancel now."""
        if self._user_commands.has_concurrent_commands:
            return "user_command"
        compaction = self.compaction_status
        if compaction and (compaction.is_awaited or not self.is_busy):
            return "compaction"
        if self.is_busy:
            return "turn"
        return None

    def get_context_usage(self) -> ContextUsage:
        """Return the gauge's figures, including the reply that is being streamed."""
        return compute_context_usage(self._models.get_budget(), self._model_caller.streamed_tokens)

    def list_warnings(self) -> list[str]:
        """Return the problems found while loading the settings, the session, instruction files and skills."""
        return [*self.runtime.loaded_settings.warnings, *self.session.warnings, *self.runtime.resources.warnings]

    # Lifecycle

    def subscribe(self, listener: EventListener) -> None:
        """Call `listener` with each later event of this agent. It must not block or raise."""
        self._recorder.subscribe(listener)

    def unsubscribe(self, listener: EventListener) -> None:
        """Stop calling `listener`."""
        self._recorder.unsubscribe(listener)

    def start(self, *, is_headless: bool = False) -> None:
        """Start model discovery and the MCP servers in the background."""
        self._models.start_discovery()
        if self._is_main:
            self.runtime.set_headless(is_headless)
            self._configurator.start_mcp_servers()

    async def wait_until_ready(self) -> None:
        """Wait until the model's limits and the tools of started MCP servers are known."""
        await self._models.wait_until_ready()
        await self.runtime.wait_for_mcp_servers()
        self._configurator.refresh_prefix()

    async def wait_until_idle(self) -> TurnOutcome:
        """Wait until neither a turn nor a compaction is running, and return the last turn's outcome."""
        return await self._scheduler.wait_until_idle()

    async def close(self) -> None:
        """Cancel all work and release the session. The main agent also closes the runtime."""
        await self._user_commands.stop()
        await self._scheduler.stop()
        self._loop.close()
        if self._is_main:
            await self.runtime.close()
        await self._models.close()
        self._recorder.close()

    # Turns

    def send_message(self, text: str, attachments: tuple[Attachment, ...] = (), images: tuple[Image, ...] = ()) -> None:
        """Start a turn, or queue the message for the running turn's next step. On error it is not kept."""
        self._models.require_provider()
        message = UserMessage(text=sanitize_text(text), attachments=attachments, images=images)
        compaction = self.compaction_status
        if self.is_busy or (compaction and compaction.is_awaited):
            self._queue.add(message)
        else:
            self._queue.add_and_deliver(message)
        self._scheduler.start_turn()
        self._recorder.publish(StateChanged())

    async def expand_template(self, template: PromptTemplate, argument: str) -> UserMessage:
        """Build the message of a custom command or a skill, for `send_message`. This runs its shell commands."""
        self._configurator.require_directory()
        return await PromptExpander(self._recorder, self._models, self._tools).expand_template(template, argument)

    def take_queued_messages(self) -> list[UserMessage]:
        """Remove and return the queued messages, so that the user can edit them."""
        return self._queue.take_all()

    def retry_turn(self) -> None:
        """Start a turn on the current context, unless one is running."""
        items = self.context.items
        if not self.is_busy and items and _is_interrupted_reply(items[-1]):  # a request cannot end with a reply
            self._recorder.record(Note(text=RETRY_NOTE, kind="warning"))
        self._scheduler.start_turn()

    def run_shell_command(self, command: str) -> None:
        """Start the user's own command. The model sees its output in the next request."""
        if self.is_busy:
            self._user_commands.start_concurrent_command(command)
        else:
            self._scheduler.start_turn(partial(self._execute_shell_command, command))

    def start_compaction(self, focus: str = "") -> None:
        """Start a compaction that the next step waits for. Without `focus`, a running one is reused."""
        self._models.require_provider()
        if self.compaction_status and not focus:
            self._compactor.mark_awaited()
        elif count_compactable_tokens(self._models.get_budget()):
            self._compactor.start("manual", awaited=True, focus=focus)
        else:
            raise DeepctxError(NOTHING_TO_COMPACT)

    def stop_turn(self) -> None:
        """Cancel the turn and any compaction that it waits for, whatever `interrupt` would do first."""
        if self.is_busy and self.compaction_status and self.compaction_status.is_awaited:
            self._compactor.cancel()
        self._scheduler.cancel_turn()

    def cancel_compaction(self) -> None:
        """Cancel the running compaction. A turn continues, unless its next request cannot fit without it."""
        if self.compaction_status is None:
            raise DeepctxError("No compaction is running.")
        self._compactor.cancel()

    def interrupt(self) -> None:
        """Cancel the user's command, the compaction or the turn, as `interrupt_target` says."""
        if self.interrupt_target == "user_command":
            self._user_commands.cancel_concurrent_commands()
        elif self.interrupt_target == "compaction":
            self._compactor.cancel()
        else:
            self._scheduler.cancel_turn()

    # Session and settings

    async def open_session(self, session: Session) -> None:
        """Cancel all work, close the current session and continue with `session`."""
        await self._user_commands.stop()
        await self._scheduler.stop()
        self._recorder.open_session(session)
        self.runtime.grants.end_session()
        self._compactor.reset()
        self._configurator.apply_session()
        self._models.start_discovery()
        self._recorder.publish(SessionOpened())
        self.runtime.changes.recover_pending_scan()

    def create_handoff(self, goal: str) -> Handoff:
        """Begin a handoff of this conversation, for `complete_handoff`. The agent must be idle."""
        self._models.require_provider()
        if self.is_busy:
            raise AgentBusyError
        if not self.context.items:
            raise DeepctxError("There is nothing to hand off yet.")
        return Handoff(goal, self._recorder, self._models, self._tools.read_current_lines, self.runtime.jobs)

    async def complete_handoff(self, handoff: Handoff, summary: str) -> None:
        """Continue in a new session that starts from `summary`, and send it the handoff's goal."""
        attachments, images = self.mentions.load_attachments(handoff.goal)
        checkpoint = handoff.plan_checkpoint(summary)
        await self.open_session(handoff.create_session(checkpoint))
        notice = f"Now in session {self.session.id}. /resume {checkpoint.parent} returns to the one handed off."
        self._recorder.record_notice(notice)
        self.send_message(handoff.goal, attachments, images)
        self.session.write_checkpoint(checkpoint.number, checkpoint.title, checkpoint.summary)

    def follow_moved_directory(self) -> None:
        """Continue at the new path if the project directory was renamed. Turns do this before each tool call."""
        self._configurator.follow_moved_directory()

    def rename_session(self, name: str) -> None:
        """Set the name under which the session is listed and can be resumed."""
        self._recorder.record(Rename(name=sanitize_text(name)))

    def set_mode(self, mode: Mode) -> None:
        """Set the permission mode. It applies from the next tool call on. "auto" may raise SandboxError."""
        self._configurator.set_mode(mode)

    def inherit_permissions(self, parent_mode: Mode) -> None:
        """Apply the runtime's current rules, and a mode that allows no more than `parent_mode`. For a sub-agent."""
        self._configurator.inherit_permissions(parent_mode)

    async def switch_model(self, provider: str = "", model: str = "", effort: str = "") -> None:
        """Change the values that are not empty, from the next step on."""
        await self._configurator.switch_model(provider, model, effort)

    async def reload_settings(self, overrides: SettingOverrides = NO_OVERRIDES, trust: bool | None = None) -> None:
        """Read the settings files again, as after first-run setup or a trust decision. For the main agent."""
        await self._configurator.reload_settings(overrides, trust)

    async def _run_turn(self) -> None:
        if self._is_main:
            is_request_queued = bool(self._queue)
            await run_tracked_turn(self._loop.run_turn, self._recorder, self.runtime.changes, is_request_queued)
        else:
            await self._loop.run_turn()

    async def _execute_shell_command(self, command: str) -> None:
        self._configurator.require_directory()
        self._recorder.record(await self._user_commands.execute_command(command))
        if self._queue:
            await self._run_turn()

    def _submit_note(self, note: Note) -> None:
        self._queue.add_note(note)
        if not self.is_busy:
            self._queue.deliver_notes()

    def _create_subagent(self, provider: Provider | None, session: Session, role: SubagentRole) -> Agent:
        return Agent(self.runtime, session, provider=provider, agent_id=session.id, role=role)


def _is_interrupted_reply(item: Item) -> bool:
    return isinstance(item.message, AssistantMessage) and item.message.stop == "interrupted"
