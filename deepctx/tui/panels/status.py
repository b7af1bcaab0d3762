"""The line above the prompt, which shows what the agent is doing."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from textual.timer import Timer

from deepctx.agent.agent import Agent
from deepctx.agent.compactor import CompactionStatus
from deepctx.agent.events import USER_CALL_ID, EntryLogged, Event, ReplyProgress, SessionOpened, ToolStarted, TurnEnded
from deepctx.providers.base import ReasoningDelta, RetryScheduled, TextDelta, ToolCallDelta
from deepctx.session.entries import AssistantMessage, ToolResult
from deepctx.tui.render.lines import Line, Panel, justify_line, measure_line
from deepctx.util.formatting import format_duration
from deepctx.util.text import format_token_count, pluralize, truncate_line

_SPINNER_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.125
_JOB_POLL_SECONDS = 1.0  # no event reports the end of a background job
_DEFAULT_ACTIVITY = "Working"
_MAX_ACTIVITY_CHARS = 40
_MAX_COMMAND_CHARS = 60
_MAX_REASON_CHARS = 200
_MIN_SUMMARY_COLUMNS = 12
_MIN_REPORTED_CALL_CHARS = 1000
_SERVER_ADDRESS = re.compile(r" at https?://\S*[^\s:]")  # it precedes the cause, and would push that off the line


class StatusLine(Panel):
    """Shows the turn, a slow command, a compaction or background jobs. Its timer runs only while there is one."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent
        self._approval_count = 0
        self._command_label = ""
        self._turn_started_at: float | None = None
        self._activity = _DEFAULT_ACTIVITY
        self._call_character_count = 0  # of the tool calls that are streaming
        self._running_tool_names: dict[str, str] = {}  # by call id
        self._retry: RetryScheduled | None = None
        self._retry_at = 0.0
        self._redraw_timer: Timer | None = None
        self._redraw_interval: float | None = None

    @property
    def turn_seconds(self) -> float:
        """How long the current turn has run, or 0 between turns."""
        return 0.0 if self._turn_started_at is None else monotonic() - self._turn_started_at

    @contextmanager
    def show_approval_wait(self) -> Iterator[None]:
        """Report, for the duration of the block, that the turn waits for the user."""
        self._approval_count += 1
        try:
            yield
        finally:
            self._approval_count -= 1

    @contextmanager
    def show_command(self, label: str) -> Iterator[None]:
        """Report, for the duration of the block, that the command `label` is running."""
        self._command_label = label
        try:
            yield
        finally:
            self._command_label = ""

    def handle_agent_event(self, event: Event) -> None:
        """Track the turn's activity for the next redraw."""
        match event:
            case ReplyProgress(ReasoningDelta()):
                self._set_activity("Thinking")
            case ReplyProgress(TextDelta()):
                self._set_activity("Writing")
            case ReplyProgress(ToolCallDelta(name=name, text=text)):
                activity = f"Calling {name}" if name else self._activity
                self._set_activity(activity, self._call_character_count + len(text))
            case ReplyProgress(RetryScheduled() as retry):
                self._set_activity(_DEFAULT_ACTIVITY)
                self._retry = retry
                self._retry_at = monotonic() + retry.seconds
            case ToolStarted(call=call) if not call.id.startswith(f"{USER_CALL_ID}-"):
                self._running_tool_names[call.id] = call.name
            case EntryLogged(entry=ToolResult(call_id=call_id)):
                self._running_tool_names.pop(call_id, None)
            case EntryLogged(entry=AssistantMessage()):
                self._set_activity(_DEFAULT_ACTIVITY)
            case TurnEnded() | SessionOpened():
                self._set_activity(_DEFAULT_ACTIVITY)
                self._running_tool_names.clear()
                self._turn_started_at = None

    def redraw(self) -> None:
        """Repaint, and start or stop the timer."""
        if self._agent.is_busy and self._turn_started_at is None:
            self._turn_started_at = monotonic()
        interval = self._get_redraw_interval()
        if interval != self._redraw_interval:
            if self._redraw_timer:
                self._redraw_timer.stop()
            self._redraw_timer = self.set_interval(interval, self.redraw) if interval else None
            self._redraw_interval = interval
        super().redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the foreground activity, and to its right a compaction or else the number of background jobs."""
        spinner = _SPINNER_FRAMES[int(monotonic() / _FRAME_SECONDS) % len(_SPINNER_FRAMES)]
        compaction = self._agent.compaction_status
        foreground = self._render_foreground(spinner, compaction)
        if compaction is None:
            return [justify_line(foreground, self._render_jobs(width - measure_line(foreground)), width)]
        elapsed_seconds = max(self._agent.runtime.clock.now() - compaction.started_at, 0)
        details = [(f" · {format_duration(elapsed_seconds)} · ", "muted"), ("/compact cancel", "text")]
        if foreground:
            return [justify_line(foreground, [("◆ Compacting", "violet"), *details], width)]
        line = [(f"{spinner} {self._describe_compaction(compaction)}", "violet"), *details]
        if summary_tail := _format_summary_tail(self._agent.streamed_summary, width - measure_line(line) - 3):
            line.append((f" · {summary_tail}", "muted"))
        return [line]

    def _get_redraw_interval(self) -> float | None:
        is_turn_running = self._agent.is_busy and not self._approval_count
        if is_turn_running or self._agent.compaction_status or self._command_label:
            return _FRAME_SECONDS
        return _JOB_POLL_SECONDS if self._agent.runtime.jobs else None

    def _render_jobs(self, free_width: int) -> Line:
        job_count = len(self._agent.runtime.jobs)
        line = [(f" ◐ {pluralize(job_count, 'background job')}", "teal"), (" · ", "muted"), ("/jobs", "text")]
        return line if job_count and measure_line(line) < free_width else []

    def _set_activity(self, activity: str, call_character_count: int = 0) -> None:
        self._activity = activity
        self._call_character_count = call_character_count
        self._retry = None

    def _render_foreground(self, spinner: str, compaction: CompactionStatus | None) -> Line:
        if self._agent.is_busy and not (compaction and compaction.is_awaited):
            return self._render_turn(spinner)
        if self._command_label:
            return [(f"{spinner} Running {truncate_line(self._command_label, _MAX_COMMAND_CHARS)}", "accent")]
        if self._agent.can_retry and compaction is None:
            return [("No answer yet · ", "muted"), ("F5", "text"), (" asks the model again", "muted")]
        return []

    def _render_turn(self, spinner: str) -> Line:
        if self._approval_count:
            return [("? Waiting for your answer", "warning")]
        retry_seconds = self._retry_at - monotonic()
        if self._retry and retry_seconds > 0:
            reason = truncate_line(_SERVER_ADDRESS.sub("", self._retry.reason, count=1), _MAX_REASON_CHARS)
            countdown = f"{spinner} Retrying in {format_duration(math.ceil(retry_seconds))}"
            return [(countdown, "warning"), (f" · attempt {self._retry.attempt} · {reason}", "muted")]
        details = f" · {format_duration(self.turn_seconds)}"
        if self._call_character_count >= _MIN_REPORTED_CALL_CHARS:
            details += f" · {format_token_count(self._call_character_count)} characters"
        activity = truncate_line(self._describe_activity(), _MAX_ACTIVITY_CHARS)
        return [(f"{spinner} {activity}", "accent"), (details, "muted")]

    def _describe_activity(self) -> str:
        match list(self._running_tool_names.values()):
            case []:
                return self._activity
            case [name]:
                return f"Running {name}"
            case names:
                return f"Running {len(names)} tools"

    def _describe_compaction(self, compaction: CompactionStatus) -> str:
        if not compaction.is_awaited:
            return "Compacting in the background"
        usage = self._agent.get_context_usage()
        if compaction.cause != "manual" and usage.used >= usage.hard_limit:
            return "Compacting · waiting at the Buffer"
        return "Compacting"


def _format_summary_tail(summary: str, width: int) -> str:
    """Return the end of a streaming summary's last line, in at most `width` characters."""
    last_line = summary.rstrip().rpartition("\n")[2].lstrip("#- ")
    if width < _MIN_SUMMARY_COLUMNS:
        return ""
    if len(last_line) <= width:
        return last_line
    return "…" + last_line[len(last_line) - width + 1 :]
