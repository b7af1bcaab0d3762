"""The content of the checkpoint browser's detail pane: what was lost, the summary, and what was carried."""

import difflib
import re
from collections.abc import Iterable, Iterator

from deepctx.context.dropped_points import find_dropped_points, strip_list_marker
from deepctx.session.checkpoints import format_checkpoint_heading
from deepctx.session.entries import CarriedMessage, Carryover, Compaction
from deepctx.session.history import get_entry_text
from deepctx.session.session import Session
from deepctx.tui.chat.tool_items import PLAN_STATUS_MARKS
from deepctx.tui.dialogs.passages import Passage
from deepctx.tui.render.documents import create_diff_document, create_markdown_document, create_text_document
from deepctx.tui.render.inline import parse_inline
from deepctx.tui.render.lines import justify_line
from deepctx.tui.render.rows import Frame, Row, Span, measure_spans, split_safe_lines, wrap_spans, wrap_text
from deepctx.util.formatting import format_time_of_day
from deepctx.util.markup import strip_tags
from deepctx.util.text import format_token_count, pluralize, truncate_line

_MESSAGE_LABELS: dict[str, Span] = {
    "request": ("You", "bold warning"),
    "answer": ("Answer", "accent"),
    "refusal": ("Refused", "error"),
    "reply": ("Reply", "bold warning"),
}
_LABEL_COLUMNS = 9
_MAX_LOST_MESSAGE_CHARS = 400
_MAX_TITLE_CHARS = 100
_BLANK_LINE = Passage(lambda frame: [Row()])
# A fenced block, a table, or else one line.
_MARKDOWN_BLOCK = re.compile(r"^ *(`{3,}|~{3,})(?s:.*?)(?:\n *\1$|\Z)|^\|.*(?:\n\|.*)*|^.*", re.MULTILINE)


def build_checkpoint_passages(checkpoint: Compaction, previous: Compaction | None, session: Session) -> list[Passage]:
    """Describe `checkpoint`. What it lost comes first, since that is why the browser is opened."""
    heading = format_checkpoint_heading(checkpoint, format_time_of_day(checkpoint.at))
    passages = [_create_remark(heading), *_iter_lost_passages(checkpoint, previous, session)]
    passages += _create_heading("Summary", truncate_line(checkpoint.title, _MAX_TITLE_CHARS))
    passages += split_markdown(checkpoint.summary.removeprefix(f"# {checkpoint.title}\n"))
    if checkpoint.carryover or checkpoint.carried:
        passages += _create_heading("Carried", "word for word, beside the summary")
    if checkpoint.carryover:
        passages += _iter_carryover_passages(checkpoint.carryover)
    else:
        passages += _iter_format_1_passages(checkpoint.carried)
    return passages


def build_changed_file_passages(paths: list[str], previous: Compaction | None) -> list[Passage]:
    """List the files that were changed between `previous` and the checkpoint after it."""
    start = f"checkpoint {previous.number}" if previous else "the start"
    heading = _create_heading("Files changed", f"{len(paths) or 'none'} since {start}")
    return [*heading, *(_create_line(("± ", "teal"), path) for path in paths)]


def build_comparison_passages(checkpoint: Compaction, previous: Compaction | None) -> list[Passage]:
    """Show the diff from the summary of `previous` to that of `checkpoint`."""
    if previous is None:
        return [_create_remark("This is the first checkpoint, so there is nothing to compare it with.")]
    diff_lines = difflib.unified_diff(previous.summary.split("\n"), checkpoint.summary.split("\n"), lineterm="")
    return [
        _create_remark(f"From checkpoint {previous.number} to checkpoint {checkpoint.number}\n"),
        Passage(create_diff_document("\n".join(diff_lines) or "The two summaries are the same.")),
    ]


def split_markdown(text: str) -> list[Passage]:
    """Return a passage for each line or block of `text`."""
    passages = []
    for match in _MARKDOWN_BLOCK.finditer(text.strip()):
        block = match[0]
        if not block.strip():
            passages.append(_BLANK_LINE)
        elif block.startswith("#"):
            passages.append(Passage(create_markdown_document(block)))
        else:
            passages.append(Passage(create_markdown_document(block), strip_list_marker(block)))
    return passages


def _iter_lost_passages(checkpoint: Compaction, previous: Compaction | None, session: Session) -> Iterator[Passage]:
    points = find_dropped_points(previous.summary, checkpoint.summary) if previous else ()
    request_ids = _list_dropped_request_ids(checkpoint, previous)
    counts = []
    if points:
        counts.append(f"{pluralize(len(points), 'point')} of the previous summary")
    if request_ids:
        counts.append(f"{len(request_ids):,} of your messages")
    yield from _create_heading("Dropped", ", ".join(counts))
    yield from map(_create_dropped_point, points)
    for entry_id in request_ids:
        if entry_id in session:
            text = get_entry_text(session.read_entry(entry_id))
            yield _create_line(("− You: ", "error"), truncate_line(text, _MAX_LOST_MESSAGE_CHARS))
    if checkpoint.parent:
        yield _create_remark(f"The messages stay in session {checkpoint.parent}, where the model can recall them.")
    else:
        freed = format_token_count(max(checkpoint.before - checkpoint.after, 0))
        yield _create_remark(f"{freed} tokens left the context. m lists the messages; the model can recall them.")
    if previous and not points:
        yield _create_remark("Every point of the previous summary appears to be in this one.")


def _list_dropped_request_ids(checkpoint: Compaction, previous: Compaction | None) -> list[int]:
    if checkpoint.carryover is None:
        return []
    earlier_ids = set(previous.carryover.dropped_request_ids) if previous and previous.carryover else set()
    return [entry_id for entry_id in checkpoint.carryover.dropped_request_ids if entry_id not in earlier_ids]


def _iter_carryover_passages(carryover: Carryover) -> Iterator[Passage]:
    for message in carryover.messages:
        yield from _iter_labeled_lines(_MESSAGE_LABELS[message.kind], _format_carried_message(message).split("\n"))
    yield from _iter_labeled_lines(("Pins", "warning"), map(strip_tags, carryover.pins))
    plan_lines = [PLAN_STATUS_MARKS[item.status][0] + item.text for item in carryover.plan]
    skill_names = [skill.name if skill.text else f"{skill.name} (name only)" for skill in carryover.skills]
    lists = {
        "Plan": plan_lines,
        "Skills": [", ".join(skill_names)],
        "Jobs": [f"{job.command} (pid {job.pid})" for job in carryover.jobs],
        "Changed": [", ".join(carryover.changed_files)],
        "Deleted": [", ".join(carryover.deleted_files)],
        "Read": [", ".join(carryover.read_files)],
        "Mode": [carryover.mode],
    }
    for label, lines in lists.items():
        yield from _iter_labeled_lines((label, "muted"), lines)


def _format_carried_message(message: CarriedMessage) -> str:
    text = strip_tags(message.text)
    if message.subject:
        text = f"{message.subject}: {text}"
    if message.is_shortened:
        text += " (shortened)"
    if message.status in ("open", "failed", "interrupted"):
        text += f" ({message.status})"
    return text


def _iter_format_1_passages(carried: str) -> Iterator[Passage]:
    """Format 1 stored only the text that was sent."""
    for line in strip_tags(carried).split("\n"):
        if line.startswith("## "):
            yield Passage(create_text_document((line.removeprefix("## "), "bold muted")))
        elif line.strip():
            yield _create_line(("  ", ""), line)


def _iter_labeled_lines(label: Span, lines: Iterable[str]) -> Iterator[Passage]:
    """Put `label` before the first line that is not blank, and align the others under it."""
    label_text, style = label
    for line in lines:
        if line.strip():
            yield _create_line((label_text.ljust(_LABEL_COLUMNS), style), line)
            label_text = ""


def _create_line(prefix: Span, text: str) -> Passage:
    return Passage(lambda frame: wrap_text(text, _create_hanging_frame(frame, prefix)), text.strip())


def _create_dropped_point(point: str) -> Passage:
    spans = parse_inline(split_safe_lines(point)[0])
    return Passage(lambda frame: wrap_spans(spans, _create_hanging_frame(frame, ("− ", "bold error"))), point)


def _create_hanging_frame(frame: Frame, prefix: Span) -> Frame:
    return Frame(frame.width, (prefix,), ((" " * measure_spans([prefix]), ""),))


def _create_remark(text: str) -> Passage:
    return Passage(create_text_document((text, "muted")))


def _create_heading(title: str, note: str) -> list[Passage]:
    def render_rows(frame: Frame) -> list[Row]:
        line = [(title, "bold violet"), (f" · {note} " if note else " ", "muted")]
        return [Row(spans=tuple(justify_line(line, [], frame.width, ("─", "faint"))))]

    return [_BLANK_LINE, Passage(render_rows, is_heading=True)]
