"""Background compaction: a task summarizes a snapshot during the turn; the result is applied between steps."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deepctx.agent.events import StateChanged
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.budget import Budget
from deepctx.context.carryover_format import build_dropped_messages_warning
from deepctx.context.compaction import (
    CompactionCause,
    Summary,
    count_compactable_tokens,
    plan_compaction,
    select_items_to_summarize,
)
from deepctx.process.jobs import Job
from deepctx.session.entries import CarriedJob
from deepctx.util.clock import Clock
from deepctx.util.errors import DeepctxError, format_error
lazy from deepctx.agent.summarizer import Summarizer
lazy from deepctx.context.retention.snapshot import preload_sources
lazy from deepctx.context.tracking.anchors import LineReader

NOTHING_TO_COMPACT = "There is nothing to compact yet."

CompactionOutcome = Literal["applied", "failed", "cancelled", "discarded"]


class CompactionStatus(Struct, frozen=True):
    """A compaction in progress."""

    cause: CompactionCause
    started_at: float
    is_awaited: bool  # the agent or the user is waiting for it


class Compactor:
    """Owns the summary task, of which at most one runs, and applies its result."""

    def __init__(
        self,
        recorder: SessionRecorder,
        models: ModelManager,
        clock: Clock,
        read_lines: LineReader,
        is_idle: Callable[[], bool],
        jobs: Iterable[Job],
        run_hooks: Callable[[CompactionCause, str], Awaitable[str]],
    ) -> None:
        self._recorder = recorder
        self._models = models
        self._clock = clock
        self._read_lines = read_lines
        self._is_idle = is_idle
        self._jobs = jobs
        self._run_hooks = run_hooks
        self._status: CompactionStatus | None = None
        self._worker: asyncio.Task[None] | None = None
        self._summarizer: Summarizer | None = None
        self._pending_summary: Summary | None = None
        self._last_outcome: CompactionOutcome = "discarded"
        self._is_suspended = False

    @property
    def status(self) -> CompactionStatus | None:
        """The compaction in progress, from its start until it is applied or abandoned."""
        return self._status

    @property
    def worker(self) -> asyncio.Task[None] | None:
        """The summary task of the compaction in progress."""
        return self._worker

    @property
    def streamed_summary(self) -> str:
        """The text that the summary model has sent so far."""
        return self._summarizer.streamed_text if self._summarizer else ""

    @property
    def is_suspended(self) -> bool:
        """Whether automatic compaction waits for the hard limit, after a cancelled one or a failed automatic one."""
        return self._is_suspended

    def start(self, cause: CompactionCause, *, awaited: bool, focus: str = "") -> None:
        """Start a compaction, discarding any that is in progress."""
        self.discard()
        # Take the snapshot now if possible, so that the summary request shares its prefix with the live request.
        summarizer = self._create_summarizer(focus) if self._models.start_discovery().done() else None
        self._status = CompactionStatus(cause, self._clock.now(), awaited)
        self._worker = asyncio.create_task(self._run_compaction(summarizer, cause, focus))
        self._recorder.publish(StateChanged())

    def mark_awaited(self) -> None:
        """Note that the agent or the user now waits for the compaction in progress."""
        if self._status and not self._status.is_awaited:
            self._status = replace(self._status, is_awaited=True)
            self._recorder.publish(StateChanged())

    async def wait_until_finished(self) -> CompactionOutcome:
        """Wait for the summary and apply it. Call this only between steps."""
        while worker := self._worker:
            await asyncio.wait([worker])
            if worker is self._worker:
                self.apply_pending_summary()
        return self._last_outcome

    def cancel(self) -> None:
        """Stop at the user's request, and suspend automatic compaction."""
        if self._worker:
            self._worker.cancel()
            self._is_suspended = True
            self._finish_compaction("cancelled")
            self._recorder.record_notice("Compaction cancelled")

    def discard(self) -> None:
        """Stop silently, because the summarized history has changed or is no longer needed."""
        if self._worker:
            self._worker.cancel()
            self._finish_compaction("discarded")

    def reset(self) -> None:
        """Return to the initial state, for another session."""
        self.discard()
        self._is_suspended = False

    def apply_pending_summary(self) -> None:
        """Record the compaction if its summary is ready. A failure becomes a warning."""
        summary = self._pending_summary
        if summary is None or self._status is None:
            return
        try:
            budget = self._models.get_budget()
            compaction = plan_compaction(
                budget, summary, self._status.cause, self._read_lines, describe_jobs(self._jobs)
            )
            warnings = [summary.warning, build_dropped_messages_warning(compaction, budget.context.checkpoints)]
            if compaction.after >= compaction.before:
                _reject_if_summary_is_too_large(budget, summary)
            self._recorder.session.write_checkpoint(compaction.number, compaction.title, compaction.summary)
            self._recorder.record(compaction)
        except Exception as error:
            self._record_failure(error)
            return
        for warning in filter(None, warnings):
            self._recorder.record_notice(warning, "warning")
        self._is_suspended = False
        self._finish_compaction("applied")

    def _create_summarizer(self, focus: str) -> Summarizer:
        return Summarizer(self._recorder, self._models, select_items_to_summarize(self._models.get_budget()), focus)

    async def _run_compaction(self, summarizer: Summarizer | None, cause: CompactionCause, focus: str) -> None:
        try:
            if hook_focus := await self._run_hooks(cause, focus):
                focus = f"{focus}\n{hook_focus}".strip()
                summarizer = None
            if summarizer is None:
                await self._models.wait_until_ready()
                if not count_compactable_tokens(self._models.get_budget()):
                    raise DeepctxError(NOTHING_TO_COMPACT)
                summarizer = self._create_summarizer(focus)
            self._summarizer = summarizer
            summary = await summarizer.summarize()
            await preload_sources(self._models.get_budget(), self._read_lines)
            self._pending_summary = summary
        except Exception as error:
            self._record_failure(error)
            return
        if self._is_idle():
            self.apply_pending_summary()

    def _record_failure(self, error: Exception) -> None:
        self._recorder.record_notice(format_error(error), "warning")
        if self._status and self._status.cause != "manual":
            self._is_suspended = True
        self._finish_compaction("failed")

    def _finish_compaction(self, outcome: CompactionOutcome) -> None:
        self._last_outcome = outcome
        self._status = None
        self._worker = None
        self._summarizer = None
        self._pending_summary = None
        self._recorder.publish(StateChanged())


def describe_jobs(jobs: Iterable[Job]) -> list[CarriedJob]:
    """Return what a carry-over records of each background job."""
    return [CarriedJob(job.visible_group_id, job.command, str(job.output_buffer.path or "")) for job in jobs]


def _reject_if_summary_is_too_large(budget: Budget, summary: Summary) -> None:
    """Handle a compaction that frees nothing. It is applied only if the carry-over, not the summary, is the cause."""
    if summary.method == "digest":
        raise DeepctxError(f"Nothing was compacted: {summary.failure_reason}, and a digest would be no smaller.")
    replaced_items = (item for item in budget.context.items if item.last_entry_id <= summary.last_entry_id)
    if budget.count_tokens(summary.text) > budget.count_item_tokens(replaced_items) / 2:
        raise DeepctxError("Nothing was compacted: the conversation is too short for a summary to help.")
