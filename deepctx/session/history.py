"""Reading a log as a conversation."""

from collections.abc import Callable, Iterator

import msgspec

from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    Compaction,
    Image,
    Note,
    Notice,
    Pin,
    Rewind,
    RewindUndo,
    SummaryRevision,
    ToolCall,
    ToolResult,
    TurnChanges,
    UserMessage,
)
from deepctx.session.session import Session
from deepctx.util.formatting import format_line_counts, join_paragraphs
from deepctx.util.text import pluralize


def list_active_rewinds(session: Session) -> list[Rewind]:
    """Return the rewinds that no redo has reversed, oldest first."""
    undone_ids = {undo.target for undo in session.iter_entries(RewindUndo)}
    return [rewind for rewind in session.iter_entries(Rewind) if rewind.id not in undone_ids]


def build_rewound_predicate(session: Session) -> Callable[[int], bool]:
    """Return a function that tells whether a rewind discarded the entry with a given id."""
    id_ranges = [range(rewind.target, rewind.id) for rewind in list_active_rewinds(session)]
    return lambda entry_id: any(entry_id in id_range for id_range in id_ranges)


def iter_active_entries(session: Session) -> Iterator[AnyEntry]:
    """Yield the entries that no rewind discarded."""
    is_rewound = build_rewound_predicate(session)
    return (entry for entry in session.iter_entries() if not is_rewound(entry.id))


def iter_replayed_entries(session: Session) -> Iterator[AnyEntry]:
    """Yield all entries but the rewinds that a redo has reversed."""
    active_ids = {rewind.id for rewind in list_active_rewinds(session)}
    return (entry for entry in session.iter_entries() if not isinstance(entry, Rewind) or entry.id in active_ids)


def get_entry_text(entry: AnyEntry) -> str:
    """Return an entry's full text without its reasoning, or "" for an entry that only records state."""
    match entry:
        case UserMessage():
            attachments = (f"[attached: {attachment.path}]\n{attachment.text}" for attachment in entry.attachments)
            return join_paragraphs([entry.text, *attachments, *map(format_image_label, entry.images)])
        case AssistantMessage():
            return join_paragraphs([entry.text, *(f"{call.name} {call.arguments}" for call in entry.calls)])
        case ToolResult():
            return join_paragraphs([entry.text, *map(format_image_label, entry.images)])
        case Note() | Notice() | Pin():
            return entry.text
        case Compaction() | SummaryRevision():
            return entry.summary
    return ""


def decode_arguments(call: ToolCall) -> dict[str, object]:
    """Return a call's arguments by name. Text that is not a JSON object is returned under "arguments"."""
    try:
        return msgspec.json.decode(call.arguments, type=dict[str, object])
    except msgspec.DecodeError:
        return {"arguments": call.arguments}


def format_image_label(image: Image) -> str:
    """Return the text that stands for `image` where only text can be shown."""
    return f"[image: {image.name or image.media_type}, {image.width}×{image.height}]"


def format_turn_changes(changes: TurnChanges) -> str:
    """Return the line that ends a turn, as in "3 files, +58 −1"."""
    return f"{pluralize(changes.file_count, 'file')}, {format_line_counts(changes.added, changes.removed)}"
