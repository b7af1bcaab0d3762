"""The hooks of the main agent's session, prompts, answers and compactions."""

import asyncio

from deepctx.agent.events import EntryLogged, Event
from deepctx.agent.message_queue import MessageQueue
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.runtime import AgentRuntime
from deepctx.session.entries import AssistantMessage, Compaction, Note, UserMessage
from deepctx.settings.schema import HookEvent
from deepctx.util.errors import DeepctxError
lazy from deepctx.process.hook_results import HookResult
lazy from deepctx.process.hooks import select_hooks

MAX_STOP_BLOCK_COUNT = 8  # in one turn


class HookBlockedError(DeepctxError):
    """A hook has ended the turn, or prevented a compaction."""


class LifecycleHooks:
    """Runs the hooks that concern no tool call. For a sub-agent, `is_enabled` is false and it runs none."""

    def __init__(self, runtime: AgentRuntime, recorder: SessionRecorder, queue: MessageQueue, is_enabled: bool) -> None:
        self._runtime = runtime
        self._recorder = recorder
        self._queue = queue
        self._is_enabled = is_enabled
        self._started_session_id = ""
        self._stop_block_count = 0
        self._post_compaction_task: asyncio.Task[None] | None = None
        recorder.subscribe(self._handle_event)
        queue.require_review(lambda: self._has_hooks("UserPromptSubmit"))

    @property
    def _is_active(self) -> bool:
        return self._is_enabled and bool(self._runtime.settings.hooks)

    async def start_turn(self) -> None:
        """Run the SessionStart hooks, if this is the first turn since the session was opened."""
        self._stop_block_count = 0
        if not self._is_active:
            return
        self._runtime.hooks.pop_stop_reason()  # left by an interrupted turn
        if self._started_session_id == self._recorder.session.id:
            return
        source = "clear" if self._started_session_id else "startup"
        if any(self._recorder.session.iter_entries(AssistantMessage)):
            source = "resume"
        await self._run_session_start_hooks(source)
        self._started_session_id = self._recorder.session.id

    async def prepare_step(self, is_continuing: bool) -> None:
        """Review the queued messages. `is_continuing` says that the step has a purpose even without them."""
        if not self._is_active:
            return
        if self._post_compaction_task:
            await asyncio.wait([self._post_compaction_task])
            self._post_compaction_task = None
        self._raise_if_stopped()
        refusals = []
        while message := self._queue.find_unreviewed_message():
            if refusal := await self._review_message(message):
                refusals.append(refusal)
        if refusals and not (is_continuing or self._queue):
            raise HookBlockedError("\n".join(refusals))
        for refusal in refusals:
            self._recorder.record_notice(refusal, "warning")

    async def should_continue(self, reply: AssistantMessage) -> bool:
        """Run the Stop hooks after the answer `reply`, and return whether one has sent the model back to work."""
        if not self._has_hooks("Stop"):
            return False
        async with self._runtime.changes.track("Stop hook"):
            is_active = self._stop_block_count > 0
            result = await self._run_hooks("Stop", stop_hook_active=is_active, last_assistant_message=reply.text)
        self._raise_if_stopped()
        if result.decision != "block":
            return False
        if self._stop_block_count == MAX_STOP_BLOCK_COUNT:
            text = f"A Stop hook has blocked {MAX_STOP_BLOCK_COUNT} answers, so the turn ends. It says: {result.reason}"
            self._recorder.record_notice(text, "warning")
            return False
        self._stop_block_count += 1
        self._recorder.record_notice(f"A Stop hook continues the turn: {result.reason}")
        self._add_note("Stop", f"Do not stop yet. {result.reason}")
        return True

    async def run_before_compaction(self, cause: str, focus: str) -> str:
        """Return the PreCompact hooks' instructions for the summary. Raise HookBlockedError if one blocks."""
        if not self._has_hooks("PreCompact"):
            return ""
        trigger = _get_trigger(cause)
        result = await self._run_hooks("PreCompact", trigger, trigger=trigger, custom_instructions=focus or None)
        if result.decision == "block":
            raise HookBlockedError(f"A PreCompact hook blocked the compaction: {result.reason}")
        return result.context

    async def _review_message(self, message: UserMessage) -> str:
        """Accept or remove `message`. Return the reason for the user if it is removed."""
        result = await self._run_hooks("UserPromptSubmit", prompt=message.text)
        stop_reason = self._runtime.hooks.pop_stop_reason()
        if result.decision == "block" or stop_reason:
            self._queue.remove_message(message)
            return f"A UserPromptSubmit hook blocked the message: {stop_reason or result.reason}"
        if self._queue.accept_message(message):
            self._add_note("UserPromptSubmit", result.context)
        return ""

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, EntryLogged) and isinstance(event.entry, Compaction) and self._is_active:
            self._post_compaction_task = self._runtime.hooks.start_background_task(self._finish_compaction(event.entry))

    async def _finish_compaction(self, compaction: Compaction) -> None:
        trigger = _get_trigger(compaction.cause)
        result = await self._run_hooks("PostCompact", trigger, trigger=trigger, compact_summary=compaction.summary)
        self._report_ignored_block("PostCompact", result)
        await self._run_session_start_hooks("compact")

    async def _run_session_start_hooks(self, source: str) -> None:
        session = self._recorder.session
        result = await self._run_hooks("SessionStart", source, source=source)
        self._report_ignored_block("SessionStart", result)
        if session is self._recorder.session:
            self._add_note("SessionStart", result.context)

    async def _run_hooks(self, event: HookEvent, /, *subjects: str, **fields: object) -> HookResult:
        settings = self._runtime.settings
        hooks = select_hooks(settings, event, *subjects)
        return await self._runtime.hooks.run_hooks(hooks, fields, settings, self._recorder.context.mode)

    def _has_hooks(self, event: HookEvent) -> bool:
        return self._is_active and any(hook.event == event for hook in self._runtime.settings.hooks)

    def _add_note(self, event: HookEvent, text: str) -> None:
        if text:
            self._queue.add_note(Note(text=f"The user's {event} hook says:\n{text}", kind="hook"))

    def _report_ignored_block(self, event: HookEvent, result: HookResult) -> None:
        if result.decision == "block":
            self._recorder.record_notice(f"{event} hook: {result.reason}", "warning")

    def _raise_if_stopped(self) -> None:
        if stop_reason := self._runtime.hooks.pop_stop_reason():
            raise HookBlockedError(f"A hook ended the turn: {stop_reason}")


def _get_trigger(cause: str) -> str:
    return "manual" if cause == "manual" else "auto"
