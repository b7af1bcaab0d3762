"""Starts and stops the sub-agents of one agent."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec.structs import replace

from deepctx.agent.events import StateChanged, SubagentStatus, TurnEnded
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.providers.base import ProviderError
from deepctx.resources.agent_definitions import AgentDefinition
from deepctx.session.entries import Pin, SubagentStart, WindowLimit
from deepctx.session.session import Session
from deepctx.session.subagents import open_subagent_session
from deepctx.tools.base import ToolOutcome
from deepctx.tools.builtin.task import SubagentTask
from deepctx.util.text import truncate_line
lazy from deepctx.agent.subagent_role import SubagentRole
lazy from deepctx.agent.subagent_run import Subagent, SubagentRun
lazy from deepctx.providers.model_aliases import find_model, is_model_id

MAX_CONCURRENT_SUBAGENTS = 4
MAX_TITLE_CHARS = 80
MAX_LABEL_CHARS = 40  # it shares a dialog's title with the question

type SubagentFactory = Callable[[Session, SubagentRole], Subagent]


class SubagentManager:
    """Runs `task` calls. A sub-agent exists only while its call does, so cancelling the turn closes it."""

    def __init__(
        self, runtime: AgentRuntime, recorder: SessionRecorder, models: ModelManager, create_subagent: SubagentFactory
    ) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._models = models
        self._create_subagent = create_subagent
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_SUBAGENTS)
        self._runs: list[SubagentRun] = []

    def list_running(self) -> list[SubagentStatus]:
        """Return the progress of the running sub-agents, oldest first."""
        return [run.status for run in self._runs]

    def open_session(self, start: SubagentStart) -> Session:
        """Return a sub-agent's session for reading. That of a running one keeps growing."""
        for run in self._runs:
            if run.status.id == start.session:
                return run.agent.session
        return open_subagent_session(self._recorder.session, start)

    def update_permissions(self) -> None:
        """Apply the parent's current mode and rules to the running sub-agents."""
        for run in self._runs:
            run.agent.inherit_permissions(self._recorder.context.mode)

    async def run_task(self, task: SubagentTask) -> ToolOutcome:
        """Run a sub-agent, once fewer than `MAX_CONCURRENT_SUBAGENTS` are running, and return its report."""
        async with self._semaphore:
            self._runtime.check_cost_limit()
            model = await self._resolve_model(task.definition)
            with closing(self._create_session(model)) as session:
                run = self._create_run(task, session, model)
                self._runs.append(run)
                try:
                    run.agent.inherit_permissions(self._recorder.context.mode)
                    run.agent.send_message(task.prompt)
                    turn_end = await self._wait_for_turn_end(run, task.definition, model)
                    return run.build_report(turn_end, await self._runtime.changes.take_changed_paths(session.id))
                finally:
                    self._runs.remove(run)
                    self._recorder.publish(StateChanged())
                    await asyncio.shield(run.agent.close())  # an interrupt may arrive just as it has finished

    def _create_session(self, model: str) -> Session:
        """Create a session with the parent's pins, and the window that the parent has learned."""
        context = self._recorder.context
        session = self._recorder.session.create_child()
        for pin in context.pins:
            session.append(Pin(text=pin.text))
        info = self._models.info
        if model == info.name and context.get_window(info) < info.window:
            session.append(WindowLimit(model=model, window=context.get_window(info), assumed_window=info.window))
        return session

    def _create_run(self, task: SubagentTask, session: Session, model: str) -> SubagentRun:
        name = task.definition.name
        title = truncate_line(session.redactor.redact(task.prompt.strip()), MAX_TITLE_CHARS)
        start = self._recorder.record(SubagentStart(call_id=task.call_id, session=session.id, name=name, title=title))
        settings = self._models.settings
        if model != self._models.info.name:
            settings = replace(settings, model=model, context_window=None)
        label = truncate_line(f"{name}: {title}", MAX_LABEL_CHARS)
        agent = self._create_subagent(session, SubagentRole(task.definition, label, settings))
        return SubagentRun(agent, start, self._recorder)

    async def _wait_for_turn_end(self, run: SubagentRun, definition: AgentDefinition, model: str) -> TurnEnded:
        """If the first request to the definition's own model fails, repeat it with the parent's model."""
        turn_end = await run.wait_for_turn_end()
        parent_model = self._models.info
        if not definition.models or model == parent_model.name or turn_end.outcome != "failed" or run.status.step_count:
            return turn_end
        self._warn_once(f"The agent {definition.name} uses {parent_model.name}, as {model} failed: {turn_end.error}")
        await run.agent.switch_model(parent_model.provider, parent_model.name)
        run.agent.retry_turn()
        return await run.wait_for_turn_end()

    async def _resolve_model(self, definition: AgentDefinition) -> str:
        """Return the first of the definition's models that the parent's provider has, or else the parent's model."""
        parent_model = self._models.info.name
        if not definition.models or find_model(definition.models[0], [parent_model]):
            return parent_model
        model_ids = []
        with suppress(ProviderError):  # not every server has a list
            model_ids = await self._models.require_provider().list_models()
        for name in definition.models:
            if model_id := find_model(name, model_ids):
                return model_id
        if unlisted_id := next(filter(is_model_id, definition.models), None):
            return unlisted_id
        names = truncate_line(", ".join(definition.models), MAX_TITLE_CHARS)
        self._warn_once(f"The agent {definition.name} uses {parent_model}, as this provider does not offer {names}.")
        return parent_model

    def _warn_once(self, text: str) -> None:
        if self._runtime.filter_new_warnings([text]):
            self._recorder.record_notice(text, "warning")
