"""Chat items for messages, checkpoints, notices and the output of slash commands."""

from collections.abc import Sequence
from typing import Literal, override

from rich.cells import cell_len

from deepctx.session.entries import WITHHELD_ATTACHMENT_TEXT, AssistantMessage, Compaction, SummaryRevision, UserMessage
from deepctx.tui.chat.base_item import (
    DETAIL_MARGIN,
    EMPTY_SPAN,
    AgentView,
    ChatItem,
    create_detail_frame,
    create_input_frame,
    fill_margins,
    format_token_cost,
    read_entry,
    render_headline,
    render_overflow_row,
    render_text,
)
from deepctx.tui.render.lines import Line
from deepctx.tui.render.markdown import MarkdownRenderer, render_markdown
from deepctx.tui.render.rows import (
    GUTTER,
    Frame,
    Row,
    clip_text,
    measure_spans,
    split_safe_lines,
    wrap_spans,
    wrap_text,
)
from deepctx.util.line_numbers import RANGE_FOOTER
from deepctx.util.text import format_token_count, pluralize, truncate_line

type NoticeLevel = Literal["info", "warning", "error"]

_MAX_UNCOLLAPSED_MESSAGE_ROWS = 12
_COLLAPSED_HEAD_ROWS = 5
_COLLAPSED_TAIL_ROWS = 3
_REASONING_PREVIEW_CHUNKS = 200
_NOTICE_MARKERS = {"info": ("· ", "muted"), "warning": ("! ", "warning"), "error": ("✗ ", "error")}
_WELCOME_KEYS = (
    ("@", "attach a file or an image"),
    ("/", "run a command"),
    ("!", "run a shell command"),
    ("Ctrl+O", "browse the chat: expand and copy"),
    ("Ctrl+F", "search it, compacted parts too"),
    ("F1", "all keys"),
)
_WELCOME_KEY_WIDTH = 10


class UserMessageItem(ChatItem):
    """A message from the user, followed by a row for each attachment. A long one is collapsed."""

    __slots__ = ()
    is_expandable = True

    @override
    def get_source_text(self, agent: AgentView) -> str:
        return read_entry(agent, self.entry_id, UserMessage).text

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        message = read_entry(agent, self.entry_id, UserMessage)
        frame = create_input_frame(width, "›", "accent")
        text = message.text.strip("\n")
        rows = render_text(text, frame) if self.is_expanded else _render_collapsed_text(text, frame)
        labels = [f"{file.path} · {_describe_attached_lines(file.text)}" for file in message.attachments]
        labels += [f"{image.name or 'image'} · {image.width}×{image.height}" for image in message.images]
        for label in labels:
            rows.append(Row((("  + ", "accent"),), ((truncate_line(label, width), "muted"),)))
        return rows


def _render_collapsed_text(text: str, frame: Frame) -> list[Row]:
    """Keep both ends of a long message, since the request itself may precede or follow a paste."""
    enough_to_overflow = frame.width * (_MAX_UNCOLLAPSED_MESSAGE_ROWS + 2)
    rows = render_text(text[:enough_to_overflow], frame)
    if len(rows) <= _MAX_UNCOLLAPSED_MESSAGE_ROWS:
        return rows
    head_rows = rows[:_COLLAPSED_HEAD_ROWS]
    tail_rows = render_text(text[-enough_to_overflow:], frame)[-_COLLAPSED_TAIL_ROWS:]
    visible_line_count = len([row for row in (*head_rows, *tail_rows) if row.separator == "\n"])
    hidden_line_count = max(text.count("\n") + 1 - visible_line_count, 1)
    return [*head_rows, render_overflow_row(pluralize(hidden_line_count, "more line"), frame), *tail_rows]


class StreamedItem(ChatItem):
    """The text or the reasoning of a reply. It holds the streamed chunks until the reply is logged."""

    __slots__ = ("_chunks", "_rendered_chunk_count", "_renderer")

    def __init__(self, entry_id: int | None = None) -> None:
        super().__init__(entry_id)
        self._chunks: list[str] = []
        self._renderer: MarkdownRenderer | None = None
        self._rendered_chunk_count = 0

    def append_chunk(self, text: str) -> None:
        """Add streamed text. It is not rendered until the next frame."""
        self._chunks.append(text)

    def finish_streaming(self, entry_id: int) -> None:
        """Release the chunks, and read the logged entry `entry_id` from now on."""
        self.entry_id = entry_id
        self._chunks.clear()
        self._renderer = None

    @override
    def get_source_text(self, agent: AgentView) -> str:
        if self.entry_id is None:
            return "".join(self._chunks)
        return self._get_logged_text(read_entry(agent, self.entry_id, AssistantMessage))

    def _get_logged_text(self, message: AssistantMessage) -> str:
        raise NotImplementedError

    def _render_markdown(self, agent: AgentView, frame: Frame, style: str = "") -> list[Row]:
        if self.entry_id is not None:
            return render_markdown(self.get_source_text(agent), frame, style)
        if self._renderer is None or self._renderer.frame != frame:
            self._renderer = MarkdownRenderer(frame, style)
            self._rendered_chunk_count = 0
        self._renderer.feed("".join(self._chunks[self._rendered_chunk_count :]))
        self._rendered_chunk_count = len(self._chunks)
        return self._renderer.render_rows()


class ReplyItem(StreamedItem):
    """The text of a reply, as Markdown."""

    __slots__ = ()

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        return self._render_markdown(agent, Frame(width))

    @override
    def _get_logged_text(self, message: AssistantMessage) -> str:
        return message.text


class ReasoningItem(StreamedItem):
    """The reasoning of a reply. Collapsed, it shows its start, or the current sentence while it streams."""

    __slots__ = ()
    is_compact = True
    is_expandable = True

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        if self.entry_id is None:
            name = "Thinking"
            preview = self._get_current_sentence()
            cost = EMPTY_SPAN
        else:
            name = "Thought"
            preview = self.get_source_text(agent)
            cost = format_token_cost(agent.metrics.estimate_text_tokens(preview))
        if self.is_expanded:
            marker = "▾ "
            preview = ""
            body = self._render_markdown(agent, create_detail_frame(width), "italic muted")
        else:
            marker = "▸ "
            preview = preview[: width * 2].replace("**", "")
            body = []
        headline = render_headline(
            width,
            marker=(marker, "muted"),
            name=(name, "muted"),
            subject=(preview, "italic muted"),
            status=EMPTY_SPAN,
            cost=cost,
        )
        return [headline, *fill_margins(body, DETAIL_MARGIN)]

    @override
    def _get_logged_text(self, message: AssistantMessage) -> str:
        return message.reasoning

    def _get_current_sentence(self) -> str:
        recent_text = "".join(self._chunks[-_REASONING_PREVIEW_CHUNKS:]).rstrip()
        last_line = recent_text.rsplit("\n", 1)[-1]
        return last_line.rsplit(". ", 1)[-1]


class CheckpointItem(ChatItem):
    """A horizontal rule where a compaction happened. Expanded, it shows the summary."""

    __slots__ = ("is_undone", "revision_id")
    is_expandable = True

    def __init__(self, entry_id: int) -> None:
        super().__init__(entry_id)
        self.revision_id: int | None = None  # the user's latest edit of the summary
        self.is_undone = False

    @override
    def get_source_text(self, agent: AgentView) -> str:
        if self.revision_id is not None:
            return read_entry(agent, self.revision_id, SummaryRevision).summary
        return read_entry(agent, self.entry_id, Compaction).summary

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        compaction = read_entry(agent, self.entry_id, Compaction)
        color = "muted" if self.is_undone else "violet"
        note = "undone" if self.is_undone else "F3 to read"
        label = (
            (f" Checkpoint {compaction.number}", f"bold {color}"),
            (f" · {format_token_count(compaction.before)} → {format_token_count(compaction.after)}", color),
            (f" · {note} ", "muted"),
        )
        rule_width = max(width - measure_spans(label), 0)
        left_rule = ("─" * (rule_width // 2), color)
        right_rule = ("─" * (rule_width - rule_width // 2), color)
        rows = [Row((left_rule,), (*label, right_rule))]
        if self.is_expanded:
            summary_rows = render_markdown(self.get_source_text(agent), create_detail_frame(width))
            rows += fill_margins(summary_rows, DETAIL_MARGIN)
        return rows


class NoticeItem(ChatItem):
    """An informational message, a warning or an error from deepctx."""

    __slots__ = ("level", "text")
    is_compact = True

    def __init__(self, text: str, level: NoticeLevel = "info", entry_id: int | None = None) -> None:
        super().__init__(entry_id)
        self.text = text
        self.level = level

    @override
    def get_source_text(self, agent: AgentView) -> str:
        return self.text

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        marker, style = _NOTICE_MARKERS[self.level]
        return render_text(self.text, Frame(width, ((marker, f"bold {style}"),)), style)


class CommandOutputItem(ChatItem):
    """The output of a slash command. It is not logged."""

    __slots__ = ("_command", "_is_markdown", "_lines", "_text")

    def __init__(self, command: str, text: str, *, markdown: bool = False, lines: Sequence[Line] = ()) -> None:
        """If `lines` is given, it is displayed in place of `text`, and must be free of control characters."""
        super().__init__()
        self._command = command
        self._text = text
        self._is_markdown = markdown
        self._lines = lines

    @override
    def get_source_text(self, agent: AgentView) -> str:
        return self._text

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        margin = (("▏ ", "faint"),)
        frame = Frame(width, margin, margin)
        text_width = width - measure_spans(margin)
        rows = [Row(margin, ((clip_text(truncate_line(self._command, width), text_width), "accent"),))]
        if self._lines:
            for spans in self._lines:
                rows += wrap_spans(tuple(spans), frame)
        elif self._is_markdown:
            rows += fill_margins(render_markdown(self._text, frame), margin)
        else:
            # A hanging indent keeps the first column of a table readable when its rows wrap.
            hanging_frame = frame._replace(rest_margin=(*margin, ("    ", "")))
            for line in split_safe_lines(self._text.strip("\n")):
                rows += wrap_spans(((line, ""),), hanging_frame if cell_len(line) > text_width else frame)
        return rows


class WelcomeItem(ChatItem):
    """The logo and the main keys, shown until the session has a message."""

    __slots__ = ()

    @override
    def get_source_text(self, agent: AgentView) -> str:
        return ""

    @override
    def render_rows(self, agent: AgentView, width: int) -> list[Row]:
        logo = (("▰▰▰", "accent"), ("▰", "violet"), ("▱▱", "faint"), (" deepctx", "bold"))
        rows = [Row(), Row(GUTTER, logo), Row()]
        rows += wrap_text("One long session, and nothing lost. What shall we work on?", Frame(width))
        rows.append(Row())
        blank_margin = ((" " * _WELCOME_KEY_WIDTH, ""),)
        for key, description in _WELCOME_KEYS:
            key_margin = ((f"  {key}".ljust(_WELCOME_KEY_WIDTH), "accent"),)
            rows += wrap_spans(((description, "muted"),), Frame(width, key_margin, blank_margin))
        return rows


def _describe_attached_lines(text: str) -> str:
    """Return the range that a partial attachment names in its last line, the line count, or why it has no lines."""
    if text == WITHHELD_ATTACHMENT_TEXT:
        return "not attached: it may hold secrets"
    if footer := RANGE_FOOTER.search(text):
        return f"lines {footer['first_line']}-{footer['last_line']}"
    return pluralize(len(text.splitlines()), "line")
