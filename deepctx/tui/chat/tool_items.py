"""Chat items for tool calls and for the user's `!` commands."""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import ClassVar, NamedTuple, override

from deepctx.session.call_summary import summarize_call
from deepctx.session.entries import (
    INTERRUPTED_BRIEF,
    AssistantMessage,
    CommandOutput,
    Note,
    PlanItem,
    SubagentStart,
    ToolCall,
    ToolResult,
)
from deepctx.session.history import decode_arguments
from deepctx.session.markers import REFUSAL_REASON_PREFIX, USER_REFUSAL
from deepctx.tools.aliases import resolve_tool_alias
from deepctx.tools.builtin.task import TaskTool
from deepctx.tui.chat.base_item import (
    EMPTY_SPAN,
    AgentView,
    ChatItem,
    create_detail_frame,
    create_input_frame,
    format_token_cost,
    read_entry,
    render_headline,
    render_overflow_row,
    render_text,
)
from deepctx.tui.chat.command_output import SavedOutput, render_live_output, render_output_tail
from deepctx.tui.chat.subagent_row import SubagentProgress, get_task_marker_and_status
from deepctx.tui.render.diff import parse_diff, render_diff
from deepctx.tui.render.highlight import highlight_lines
from deepctx.tui.render.rows import Frame, Row, Span, clip_text, split_safe_lines, wrap_spans, wrap_text
from deepctx.util.line_numbers import remove_line_numbers
from deepctx.util.text import pluralize, strip_ansi

PLAN_STATUS_MARKS = {"pending": ("○ ", "muted"), "active": ("▸ ", "accent"), "done": ("✓ ", "success")}
MAX_LIVE_CHARS = 16_000
_MAX_LIVE_LINES = 6
_MAX_RESULT_LINES = 4
_MAX_SHELL_LINES = 20
_MAX_COLLAPSED_DIFF_LINES = 14
_UNLABELED_ARGUMENTS = ("command", "path", "pattern", "prompt")


class PruningMark(NamedTuple):
    """Records that a tool result has left the context."""

    pruning_id: int  # the first pruning that changed the result
    replacement_id: int  # the context item that now stands for the result


class RunningItem(ChatItem):
    """An item that shows the end of its output while it runs, and can page through its saved output afterwards."""

    __slots__ = ("live_output",)
    is_expandable = True
    output_style: ClassVar[str] = "muted"

    def __init__(self, entry_id: int | None = None) -> None:
        super().__init__(entry_id)
        self.live_output: str | None = None  # None unless it is running

    def append_output(self, text: str) -> None:
        """Mark the item as running, and keep the last `MAX_LIVE_CHARS` of its output."""
        output = (self.live_output or "") + text[-MAX_LIVE_CHARS:]
        self.live_output = output[-MAX_LIVE_CHARS:]

    @override
    def count_expanded_pages(self, agent: AgentView) -> int:
        saved_output = self._find_saved_output(agent)
        return 1 + saved_output.page_count if saved_output else 1

    @override
    def render_page(self, agent: AgentView, width: int, page_index: int) -> list[Row]:
        saved_output = self._find_saved_output(agent)
        return saved_output.render_page(page_index - 1, width, self.output_style) if saved_output else []

    @override
    def iter_search_texts(self, agent: AgentView) -> Iterator[tuple[int, str]]:
        saved_output = self._find_saved_output(agent)
        if saved_output is None:
            yield from super().iter_search_texts(agent)
            return
        for index in reversed(range(saved_output.page_count)):
            yield index + 1, saved_output.read_page(index)
        yield 0, self._get_input_text(agent)

    def _get_input_text(self, agent: AgentView) -> str:
        """Return the command, or the call's arguments."""
        raise NotImplementedError

    def _read_command_output(self, agent: AgentView) -> CommandOutput | None:
        raise NotImplementedError

    def _find_saved_output(self, agent: AgentView) -> SavedOutput | None:
        return SavedOutput.find_file(agent.session, self._read_command_output(agent))

    def _render_live_output(self, width: int) -> list[Row]:
        max_rows = MAX_LIVE_CHARS if self.is_expanded else _MAX_LIVE_LINES
        return render_live_output(strip_ansi(self.live_output or ""), max_rows, width)


class ToolCallItem(RunningItem):
    """A tool call: one headline, followed by a diff, the end of a command's output, or the end of an error."""

    __slots__ = ("_call_index", "pruning_mark", "result_id", "subagent_progress")
    is_compact = True

    def __init__(self, entry_id: int, call_index: int) -> None:
        """`entry_id` is the reply that made the call, and `call_index` the call's position in it."""
        super().__init__(entry_id)
        self._call_index = call_index
        self.result_id: int | None = None
        self.pruning_mark: PruningMark | None = None
        self.subagent_progress: SubagentProgress | None = None

    @property
    @override
    def subagent(self) -> SubagentStart | None:
        return self.subagent_progress.start if self.subagent_progress else None

    def finish_call(self, result_id: int) -> None:
        """Release the live output, and show the logged result `result_id` from now on."""
        self.result_id = result_id
        self.live_output = None

    @override
    def get_source_text(self, agent: AgentView) -> str:
        result = self._read_result(agent)
        if result and result.diff:
            return result.diff
        output = result.text if result else self.live_output or ""
        return "\n".join([*_format_arguments(self._read_call(agent)), output])

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        call = self._read_call(agent)
        result = self._read_result(agent)
        subject = summarize_call(call) or _get_active_plan_step(result)
        headline = self._render_headline(agent, call, result, subject, width)
        rows = [headline]
        if self.subagent_progress:
            rows.append(self.subagent_progress.render_row(width, is_running=result is None))
        result_replaces_arguments = result and (result.diff or result.plan)
        if self.is_expanded and not result_replaces_arguments:
            arguments = _format_arguments(call)
            if arguments != [subject] or subject not in headline.text:
                rows += render_text("\n".join(arguments), create_detail_frame(width), "accent")
        if result is None:
            return rows + self._render_live_output(width)
        if not self.is_expanded:
            return rows + _render_collapsed_result(result, width)
        if self.page_count > 1:
            return rows  # the saved output follows on its own pages
        return rows + _render_expanded_result(result, width)

    @override
    def _get_input_text(self, agent: AgentView) -> str:
        return "\n".join(_format_arguments(self._read_call(agent)))

    @override
    def _read_command_output(self, agent: AgentView) -> CommandOutput | None:
        result = self._read_result(agent)
        return result.output if result else None

    def _read_call(self, agent: AgentView) -> ToolCall:
        return read_entry(agent, self.entry_id, AssistantMessage).calls[self._call_index]

    def _read_result(self, agent: AgentView) -> ToolResult | None:
        if self.result_id is None:
            return None
        return read_entry(agent, self.result_id, ToolResult)

    def _render_headline(
        self, agent: AgentView, call: ToolCall, result: ToolResult | None, subject: str, width: int
    ) -> Row:
        cost = EMPTY_SPAN
        if result:
            metrics = agent.metrics
            token_count = metrics.estimate_text_tokens(call.arguments) + metrics.estimate_entry_tokens(result)
            cost = format_token_cost(token_count, "strike muted" if self.pruning_mark else "muted")
        marker, status = self._get_marker_and_status(call, result)
        return render_headline(
            width,
            marker=marker,
            name=(call.name.removeprefix("mcp__").replace("__", ":", 1), "bold"),
            subject=(subject, "muted" if self.pruning_mark else ""),
            status=status,
            cost=cost,
        )

    def _get_marker_and_status(self, call: ToolCall, result: ToolResult | None) -> tuple[Span, Span]:
        if result is None and self.live_output is None:
            return ("○ ", "muted"), EMPTY_SPAN
        if result is None and resolve_tool_alias(call.name) == TaskTool.name:
            return get_task_marker_and_status(self.subagent_progress)
        if result is None:
            return ("◐ ", "accent"), ("running", "accent")
        if result.failed:
            return ("✗ ", "error"), (result.brief or "failed", "error")
        if self.pruning_mark:
            return ("◌ ", "muted"), (result.brief, "muted")
        return ("● ", "success"), (result.brief, "muted")


class ShellCommandItem(RunningItem):
    """A command that the user ran with `!`. It shows more output than a tool call, since the user asked for it."""

    __slots__ = ("command",)
    output_style = ""

    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command

    def finish_command(self, note: Note) -> None:
        """Release the live output, and show the logged `note` from now on."""
        self.entry_id = note.id
        self.live_output = None
        self.command = note.command  # the logged command has its secrets masked

    @override
    def get_source_text(self, agent: AgentView) -> str:
        if self.entry_id is None:
            return f"{self.command}\n{self.live_output or ''}"
        return f"{self.command}\n{_get_shell_result(read_entry(agent, self.entry_id, Note))}"

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        rows = render_text(self.command, create_input_frame(width, "!", "orange"))
        if self.entry_id is None:
            return rows + self._render_live_output(width)
        note = read_entry(agent, self.entry_id, Note)
        text = _get_shell_result(note)
        frame = create_detail_frame(width)
        if not self.is_expanded:
            rows += _render_tail(text, note.output, _MAX_SHELL_LINES, width, self.output_style)
        elif self.page_count == 1:
            return rows + render_text(text, frame)
        if note.output and note.output.trailer:
            rows += render_text(note.output.trailer, frame, "muted")
        return rows

    @override
    def _get_input_text(self, agent: AgentView) -> str:
        return self.command

    @override
    def _read_command_output(self, agent: AgentView) -> CommandOutput | None:
        if self.entry_id is None:
            return None
        return read_entry(agent, self.entry_id, Note).output


def _get_shell_result(note: Note) -> str:
    """Return the text of a shell note without its first lines, which repeat the command."""
    command_line_count = note.command.count("\n") + 1
    return note.text.split("\n", command_line_count)[-1]


def _get_active_plan_step(result: ToolResult | None) -> str:
    if result is None or result.plan is None:
        return ""
    return next((step.text for step in result.plan if step.status == "active"), "")


def _format_arguments(call: ToolCall) -> list[str]:
    """Return a "name: value" string for each argument. A leading command, path or pattern needs no name."""
    lines: list[str] = []
    for name, value in decode_arguments(call).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if not lines and name in _UNLABELED_ARGUMENTS:
            lines.append(text)
        else:
            lines.append(f"{name}: {text}")
    return lines


def _render_collapsed_result(result: ToolResult, width: int) -> list[Row]:
    if result.diff:
        return _render_collapsed_diff(result.diff, width)
    if result.is_refused and result.text.startswith(USER_REFUSAL):  # the text addresses the model
        _, _, reason = result.text.partition(REFUSAL_REASON_PREFIX)
        return _render_tail(reason and f"You said: {reason}", None, _MAX_RESULT_LINES, width, "muted")
    if result.brief == INTERRUPTED_BRIEF and result.output is None:  # the headline says so; the text is for the model
        return []
    if result.failed or result.name == "bash":
        return _render_tail(result.text, result.output, _MAX_RESULT_LINES, width, "muted")
    return []


def _render_tail(text: str, output: CommandOutput | None, max_lines: int, width: int, style: str) -> list[Row]:
    if output is None:
        return render_output_tail(text, None, max_lines, width, style)
    return render_output_tail(text.removesuffix(output.trailer), output.line_count, max_lines, width, style)


def _render_collapsed_diff(diff: str, width: int) -> list[Row]:
    lines, language = parse_diff(diff)
    visible_lines = lines
    if len(lines) > _MAX_COLLAPSED_DIFF_LINES + 1:  # the overflow row must hide more than one line
        visible_lines = lines[:_MAX_COLLAPSED_DIFF_LINES]
    # One minified line must not fill the screen.
    clipped_lines = [line._replace(text=clip_text(line.text, width * 2)) for line in visible_lines]
    rows = render_diff(clipped_lines, language, Frame(width))
    if hidden_count := len(lines) - len(visible_lines):
        rows.append(render_overflow_row(pluralize(hidden_count, "more line"), Frame(width).add_margin(((" ", ""),))))
    return rows


def _render_expanded_result(result: ToolResult, width: int) -> list[Row]:
    frame = create_detail_frame(width)
    if result.diff:
        lines, language = parse_diff(result.diff)
        return render_diff(lines, language, Frame(width))
    if result.plan:
        return _render_plan(result.plan, frame)
    if result.file and result.file.action == "read" and not result.images:
        language = PurePath(result.file.path).suffix[1:].lower()
        first_line = result.file.hunks[0].line if result.file.hunks else 1
        source = "\n".join(remove_line_numbers(result.text.rstrip("\n").split("\n"), first_line))
        code_lines = highlight_lines(tuple(split_safe_lines(source)), language)
        return [row for spans in code_lines for row in wrap_spans(spans, frame)]
    return render_text(result.text or "(no output)", frame, "muted")


def _render_plan(plan: tuple[PlanItem, ...], frame: Frame) -> list[Row]:
    rows = []
    for step in plan:
        first_margin = (*frame.first_margin, PLAN_STATUS_MARKS[step.status])
        rest_margin = (*frame.rest_margin, ("  ", ""))
        style = "muted" if step.status == "done" else ""
        rows += wrap_text(step.text, Frame(frame.width, first_margin, rest_margin), style)
    return rows
