"""The outline of a conversation: how each request ended, and the messages that a compaction must be able to carry."""

from deepctx.session.call_summary import format_call_label
from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    CarriedMessage,
    Compaction,
    Notice,
    RequestStatus,
    ToolCall,
    ToolResult,
    UserMessage,
)
from deepctx.session.history import decode_arguments
from deepctx.session.markers import REFUSAL_REASON_PREFIX
from deepctx.util.text import truncate_line

ASK_TOOL_NAME = "ask"
MAX_QUESTION_CHARS = 300


class Outline:
    """Built from the entries that no rewind reverted, in constant time for each.

    Attributes:
        request_statuses: By the id of each user message.
        answer_ids: The replies that ended a turn with text, oldest first.
        dialog_responses: What the user typed or chose in dialogs, which the log holds only inside tool results.

    """

    def __init__(self) -> None:
        self.request_statuses: dict[int, RequestStatus] = {}
        self.answer_ids: list[int] = []
        self.dialog_responses: list[CarriedMessage] = []
        self._unanswered_ids: list[int] = []
        self._abort_status: RequestStatus = ""  # how the turn ended, unless a retry continues it
        self._last_calls: tuple[ToolCall, ...] = ()

    def add(self, entry: AnyEntry) -> None:
        """Apply the next entry."""
        match entry:
            case UserMessage():
                self._add_request(entry)
            case AssistantMessage():
                self._add_reply(entry)
            case ToolResult():
                self._add_result(entry)
            case Notice(level="error"):
                self._abort_status = "failed"
            case Compaction(cause="handoff", carryover=carryover) if carryover:
                self.dialog_responses += carryover.messages

    def _add_request(self, request: UserMessage) -> None:
        if self._abort_status:
            self._close_requests(self._abort_status)
        self._abort_status = ""
        self._unanswered_ids.append(request.id)
        self.request_statuses[request.id] = "open"

    def _add_reply(self, reply: AssistantMessage) -> None:
        self._last_calls = reply.calls
        self._abort_status = ""
        if reply.calls:
            return
        if reply.stop == "interrupted":
            self._abort_status = "interrupted"
        elif reply.stop == "refused" or not reply.text.strip():
            self._abort_status = "failed"
        else:
            self.answer_ids.append(reply.id)
            last_ids = self._unanswered_ids[-1:]
            # A message that another one followed was either amended or abandoned. The log does not say which.
            self._close_requests("")
            self.request_statuses.update(dict.fromkeys(last_ids, "answered"))

    def _add_result(self, result: ToolResult) -> None:
        if result.is_interrupted:
            self._abort_status = "interrupted"
        is_reply = result.name == ASK_TOOL_NAME and not result.failed
        if not (result.is_refused or is_reply):
            return
        call = next((call for call in self._last_calls if call.id == result.call_id), None)
        if call is None:
            return  # lost to log damage
        if is_reply:
            question = truncate_line(str(decode_arguments(call).get("question", "")), MAX_QUESTION_CHARS)
            self.dialog_responses.append(CarriedMessage(result.id, "reply", result.text, subject=question))
        elif result.text.startswith(REFUSAL_REASON_PREFIX):
            reason = result.text.removeprefix(REFUSAL_REASON_PREFIX)
            subject = format_call_label(call)
            self.dialog_responses.append(CarriedMessage(result.id, "refusal", reason, subject=subject))

    def _close_requests(self, status: RequestStatus) -> None:
        self.request_statuses.update(dict.fromkeys(self._unanswered_ids, status))
        self._unanswered_ids = []
