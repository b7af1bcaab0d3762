"""The row under a `task` call, which shows its sub-agent's progress."""

from deepctx.agent.events import SubagentEvent, SubagentStatus, TurnEnded, TurnOutcome
from deepctx.session.entries import SubagentStart
from deepctx.tui.chat.base_item import DETAIL_MARGIN
from deepctx.tui.render.lines import justify_line
from deepctx.tui.render.rows import Row, Span, measure_spans
from deepctx.util.text import format_token_count, pluralize, truncate_line

TRANSCRIPT_LINK = "transcript ›"


class SubagentProgress:
    """The link from a call to its sub-agent, with its progress if it was seen running."""

    def __init__(self, start: SubagentStart) -> None:
        self.start = start
        self._status: SubagentStatus | None = None
        self.outcome: TurnOutcome | None = None  # known before the result, which waits for those of earlier calls

    def apply_event(self, event: SubagentEvent) -> bool:
        """Update the progress, and return whether the row has changed."""
        outcome = event.event.outcome if isinstance(event.event, TurnEnded) else None
        has_changed = event.status is not self._status or outcome != self.outcome
        self._status = event.status
        self.outcome = outcome
        return has_changed

    def render_row(self, width: int, *, is_running: bool) -> Row:
        """Return the agent's name, its progress while the call runs, and the link to the transcript."""
        parts = [self.start.name]
        status = self._status
        if is_running and status:
            activity = "compacting" if status.is_compacting else status.activity
            parts += [pluralize(status.step_count, "step"), f"{format_token_count(status.used_tokens)} tok"]
            parts.append("" if self.outcome else activity)
        text = truncate_line(" · ".join(filter(None, parts)), width)
        line = justify_line([(text, "muted")], [(TRANSCRIPT_LINK, "accent")], width - measure_spans(DETAIL_MARGIN))
        return Row(DETAIL_MARGIN, tuple(line))


def get_task_marker_and_status(progress: SubagentProgress | None) -> tuple[Span, Span]:
    """Return the headline's parts for a `task` call that has started, and has no logged result yet."""
    if progress is None:
        return ("○ ", "muted"), ("queued", "muted")
    if progress.outcome is None:
        return ("◐ ", "accent"), ("running", "accent")
    if progress.outcome == "done":
        return ("● ", "success"), ("done", "muted")
    return ("✗ ", "error"), (progress.outcome, "error")
