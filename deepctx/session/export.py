"""Rendering a session as Markdown."""

import re
from collections.abc import Iterator, Mapping

from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    Compaction,
    CompactionUndo,
    Note,
    Notice,
    Pin,
    Rename,
    Rewind,
    RewindUndo,
    SubagentStart,
    SummaryRevision,
    ToolCall,
    ToolResult,
    UserMessage,
)
from deepctx.session.history import decode_arguments, format_image_label, get_entry_text, iter_active_entries
from deepctx.session.session import Session
from deepctx.session.subagents import open_subagent_session
from deepctx.util.errors import DeepctxError
from deepctx.util.formatting import format_code_block, format_timestamp, format_token_change
from deepctx.util.text import escape_control_characters, truncate_line

type _Headings = Mapping[type[AnyEntry], str]

_HEADINGS: _Headings = frozendict({UserMessage: "## You", AssistantMessage: "## Assistant"})
_SUBAGENT_HEADINGS: _Headings = frozendict({UserMessage: "### Task", AssistantMessage: "### Sub-agent"})
_MAX_TITLE_CHARS = 80
_MAX_INLINE_ARGUMENT_CHARS = 100


def export_markdown(session: Session) -> Iterator[str]:
    """Yield the conversation in chunks, compacted and pruned parts included, reading one entry at a time."""
    # Redacted again, because the log may predate the discovery of a secret.
    session.redactor.refresh()
    yield _format_title(session)
    yield from _iter_chunks(session, _HEADINGS)


def _iter_chunks(session: Session, headings: _Headings) -> Iterator[str]:
    current_heading = ""
    for entry in iter_active_entries(session):
        if isinstance(entry, SubagentStart):
            yield from _iter_subagent_chunks(session, entry)
        blocks = list(filter(None, _iter_blocks(entry)))
        heading = headings.get(type(entry), current_heading)
        if blocks and (heading != current_heading or isinstance(entry, UserMessage)):
            current_heading = heading
            yield f"\n{heading}\n"
        for block in blocks:
            yield f"\n{escape_control_characters(session.redactor.redact(block))}\n"


def _iter_subagent_chunks(parent: Session, start: SubagentStart) -> Iterator[str]:
    yield f"\n<details><summary>Transcript of sub-agent {start.session}</summary>\n"
    try:
        session = open_subagent_session(parent, start)
    except DeepctxError as error:
        yield f"\nIt cannot be read. {error}\n"
    else:
        yield from _iter_chunks(session, _SUBAGENT_HEADINGS)
    yield "\n</details>\n"


def _format_title(session: Session) -> str:
    names = [rename.name for rename in session.iter_entries(Rename)]
    first_message = next(session.iter_entries(UserMessage), UserMessage(text="Session"))
    first_entry = next(session.iter_entries(), first_message)
    start_time = format_timestamp(first_entry.at)
    title = truncate_line(session.redactor.redact(names[-1] if names else first_message.text), _MAX_TITLE_CHARS)
    return f"# {title}\n\nSession {session.id} in {_format_code_span(str(session.cwd))}, started {start_time}.\n"


def _iter_blocks(entry: AnyEntry) -> Iterator[str]:
    match entry:
        case UserMessage():
            yield _close_code_fence(entry.text)
            for attachment in entry.attachments:
                yield f"Attached {_format_code_span(attachment.path)}:\n\n{format_code_block(attachment.text)}"
            yield from map(format_image_label, entry.images)
        case AssistantMessage():
            if entry.reasoning:
                yield f"<details><summary>Reasoning</summary>\n\n{format_code_block(entry.reasoning)}\n\n</details>"
            yield _close_code_fence(entry.text)
            yield from map(_format_call, entry.calls)
            if entry.stop == "interrupted":
                yield "*Interrupted.*"
        case ToolResult():
            yield from _iter_result_blocks(entry)
        case Note(kind="shell"):
            yield f"You ran a command:\n\n{format_code_block(entry.text)}"
        case Compaction():
            sizes = f"{format_token_change(entry.before, entry.after)} tokens"
            yield _format_quote(f"**Checkpoint {entry.number}** ({sizes})\n\n{entry.summary}")
        case SummaryRevision():
            yield _format_quote(f"**The summary was edited**\n\n{entry.summary}")
        case Pin():
            yield _format_quote(f"**Pinned:** {entry.text}")
        case Notice(level="warning" | "error"):
            yield _format_quote(f"**{entry.level.capitalize()}:** {entry.text}")
        case CompactionUndo():
            yield _format_quote("The latest compaction was undone.")
        case RewindUndo():
            yield _format_quote("The rewind was reversed.")
        case Rewind():
            yield _format_quote("The conversation was rewound to this point.")


def _iter_result_blocks(result: ToolResult) -> Iterator[str]:
    label = "Error from" if result.failed else "Result of"
    heading = f"{label} {_format_code_span(result.name)}"
    if result.brief:
        heading += f" ({truncate_line(result.brief, _MAX_TITLE_CHARS)})"
    yield f"{heading}:"
    if result.diff:
        yield format_code_block(result.diff, "diff")
    else:
        yield format_code_block(get_entry_text(result))


def _format_call(call: ToolCall) -> str:
    inline_arguments = []
    argument_blocks = []
    for name, value in decode_arguments(call).items():
        text = str(value)
        if "\n" in text or len(text) > _MAX_INLINE_ARGUMENT_CHARS:
            argument_blocks.append(f"{name}:\n\n{format_code_block(text)}")
        else:
            inline_arguments.append(f"{name} {_format_code_span(text)}")
    heading = f"Called {_format_code_span(call.name)}"
    if inline_arguments:
        heading += f" with {', '.join(inline_arguments)}"
    return "\n\n".join([heading, *argument_blocks])


def _format_code_span(text: str) -> str:
    if "`" not in text:
        return f"`{text or ' '}`"
    delimiter = max(re.findall("`+", text), key=len) + "`"
    return f"{delimiter} {text} {delimiter}"


def _close_code_fence(markdown: str) -> str:
    """Close a fence that a truncated message left open, which would otherwise enclose the rest of the document."""
    open_fence = ""
    for fence, info_string in re.findall(r"(?m)^ {0,3}(`{3,}+(?!.*`)|~{3,})(.*)", markdown):
        if not open_fence:
            open_fence = fence
        elif fence.startswith(open_fence) and not info_string.strip():
            open_fence = ""
    return f"{markdown.rstrip()}\n{open_fence}".rstrip()


def _format_quote(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.strip().split("\n"))
