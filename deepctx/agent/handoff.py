"""A handoff: a summary that is written for a new goal, and the session that starts from it."""

from collections.abc import Iterable

from deepctx.agent.compactor import describe_jobs
from deepctx.agent.model_manager import ModelManager
from deepctx.agent.recorder import SessionRecorder
from deepctx.agent.summarizer import Summarizer
from deepctx.context.handoff import plan_handoff
from deepctx.context.summary_validation import clean_edited_summary
from deepctx.process.jobs import Job
from deepctx.session.entries import Compaction, ModeChange, Pin
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
lazy from deepctx.context.tracking.anchors import LineReader


class Handoff:
    """Prepares the successor of the recorder's session. That session gains only the summary's usage and notices."""

    def __init__(
        self, goal: str, recorder: SessionRecorder, models: ModelManager, read_lines: LineReader, jobs: Iterable[Job]
    ) -> None:
        self.goal = goal
        self._recorder = recorder
        self._models = models
        self._read_lines = read_lines
        self._jobs = jobs

    async def write_summary(self) -> str:
        """Ask the model for the summary. A digest is refused, because it would ignore the goal."""
        await self._models.wait_until_ready()
        self._recorder.close_open_calls()
        items = self._recorder.context.items[:]
        summary = await Summarizer(self._recorder, self._models, items, self.goal, is_handoff=True).summarize()
        if summary.method == "digest":
            raise DeepctxError(f"No usable summary ({summary.failure_reason}), so no session was started.")
        if summary.warning:
            self._recorder.record_notice(summary.warning, "warning")
        return summary.text

    def plan_checkpoint(self, summary: str) -> Compaction:
        """Return what the new session would start with. Raise DeepctxError if `summary` is empty or too large."""
        budget = self._models.get_budget()
        session = self._recorder.session
        return plan_handoff(
            budget,
            goal=self.goal,
            summary=clean_edited_summary(budget, summary),
            parent_id=session.id,
            last_entry_id=session.last_id,
            read_lines=self._read_lines,
            jobs=describe_jobs(self._jobs),
        )

    def create_session(self, checkpoint: Compaction) -> Session:
        """Return the successor, with this session's model, mode and pins. It is stored with its first user message."""
        context = self._recorder.context
        session = self._recorder.session.create_successor()
        if context.model:
            session.append(context.model)
        session.append(ModeChange(mode=context.mode))
        for pin in context.pins:
            session.append(Pin(text=pin.text))
        session.append(checkpoint)
        return session
