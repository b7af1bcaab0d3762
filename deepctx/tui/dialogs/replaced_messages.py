"""The browser of the messages that a checkpoint replaced."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from deepctx.agent.agent import Agent
from deepctx.session.call_summary import format_call_label
from deepctx.session.entries import AssistantMessage, Compaction, Message, Note, ToolResult, UserMessage
from deepctx.session.history import build_rewound_predicate, get_entry_text
from deepctx.session.session import Session
from deepctx.tui.dialogs.browser import Browser
from deepctx.tui.render.documents import Document, create_text_document
from deepctx.tui.render.lines import Line, justify_line
from deepctx.util.text import format_token_count, pluralize, truncate_line

_MAX_LABEL_CHARS = 120
_ROLE_STYLES = {"you": "bold accent", "model": "accent"}


@dataclass(frozen=True)
class JumpToEntry:
    """The result that asks the chat to scroll to a log entry."""

    entry_id: int


@dataclass(frozen=True, slots=True)
class MessageLabel:
    """What the list holds of a message. Its text is read from the log when it is shown."""

    entry_id: int
    role: str
    text: str


class ReplacedMessagesBrowser(Browser[MessageLabel, JumpToEntry]):
    """Lists each replaced message with its original size."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("j", "jump", "jump to it in the chat")]

    def __init__(self, agent: Agent, checkpoint: Compaction) -> None:
        labels = list(_iter_message_labels(agent.session, *checkpoint.replaced))
        super().__init__(f"Checkpoint {checkpoint.number} replaced {pluralize(len(labels), 'message')}", "No messages.")
        self.row_list.items = labels
        self._session = agent.session
        self._estimate_tokens = cache(partial(estimate_original_tokens, agent))

    def render_item(self, item: MessageLabel, width: int) -> Line:
        """Render the role, the label and the token count."""
        role = (f"{item.role:<7}", _ROLE_STYLES.get(item.role, "muted"))
        token_count = format_token_count(self._estimate_tokens(item.entry_id))
        return justify_line([role, (item.text, "")], [(token_count, "muted")], width)

    def build_document(self, item: MessageLabel) -> Document:
        """Read the message's full text from the log."""
        return create_text_document((get_entry_text(self._session.read_entry(item.entry_id)), ""))

    def action_jump(self) -> None:
        """Finish with the highlighted message."""
        if item := self.row_list.highlighted_item:
            self.finish(JumpToEntry(item.entry_id))


def estimate_original_tokens(agent: Agent, entry_id: int) -> int:
    """Return the size of a logged message before any pruning, or 0 for an entry that is no message."""
    entry = agent.session.read_entry(entry_id)
    if isinstance(entry, Message | Note):
        return agent.metrics.estimate_entry_tokens(entry)
    return 0


def _iter_message_labels(session: Session, first_id: int, last_id: int) -> Iterator[MessageLabel]:
    is_rewound = build_rewound_predicate(session)
    call_labels: dict[str, str] = {}
    for entry_id in range(first_id, last_id + 1):
        if entry_id not in session or is_rewound(entry_id):
            continue
        match session.read_entry(entry_id):
            case AssistantMessage() as reply:
                call_labels = {call.id: format_call_label(call) for call in reply.calls}
                role = "model"
                text = reply.text or "; ".join(call_labels.values())
            case ToolResult() as result:
                role = "result"
                text = call_labels.get(result.call_id, result.name)
            case UserMessage(text=text):
                role = "you"
            case Note(text=text):
                role = "note"
            case _:
                continue
        yield MessageLabel(entry_id, role, truncate_line(text, _MAX_LABEL_CHARS))
