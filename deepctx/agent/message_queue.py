"""User messages that wait for the next step boundary."""

from collections import deque
from collections.abc import Callable

from deepctx.agent.events import StateChanged
from deepctx.agent.outdated_files import OutdatedFileReporter
from deepctx.agent.recorder import SessionRecorder
from deepctx.context.state_notes import build_state_note
from deepctx.session.entries import Note, UserMessage
from deepctx.util.errors import DeepctxError


class MessageQueue:
    """A FIFO of messages that are not logged yet. A message is removed only after it was logged."""

    def __init__(self, recorder: SessionRecorder, outdated_files: OutdatedFileReporter) -> None:
        self._recorder = recorder
        self._outdated_files = outdated_files
        self._messages: deque[UserMessage] = deque()
        self._notes: deque[Note] = deque()  # unlike a message, a note asks for no further step
        self._needs_review: Callable[[], bool] = lambda: False
        self._accepted_count = 0  # of the oldest messages

    def __len__(self) -> int:
        return len(self._messages)

    @property
    def messages(self) -> list[UserMessage]:
        """A copy of the queued messages, oldest first."""
        return list(self._messages)

    def add(self, message: UserMessage) -> None:
        """Queue `message` for the next `deliver`."""
        self._messages.append(message)

    def require_review(self, needs_review: Callable[[], bool]) -> None:
        """While `needs_review` returns true, `deliver` holds back each message until `accept_message`."""
        self._needs_review = needs_review

    def find_unreviewed_message(self) -> UserMessage | None:
        """Return the oldest message that is held back."""
        if self._accepted_count < len(self._messages) and self._needs_review():
            return self._messages[self._accepted_count]
        return None

    def accept_message(self, message: UserMessage) -> bool:
        """Release a reviewed message. Return False if the user has taken it back meanwhile."""
        if self.find_unreviewed_message() is not message:
            return False
        self._accepted_count += 1
        return True

    def remove_message(self, message: UserMessage) -> None:
        """Discard a reviewed message, unless the user has taken it back meanwhile."""
        if self.find_unreviewed_message() is message:
            del self._messages[self._accepted_count]
            self._recorder.publish(StateChanged())

    def add_note(self, note: Note) -> None:
        """Queue `note` for the next `deliver` or `deliver_notes`."""
        self._notes.append(note)

    def deliver_notes(self) -> None:
        """Log the queued notes. Call this only between steps."""
        while self._notes:
            self._recorder.record(self._notes[0])
            self._notes.popleft()

    def add_and_deliver(self, message: UserMessage) -> None:
        """Log `message` now. If that fails it is not queued, so the caller can return it to the user."""
        self._messages.append(message)
        try:
            self.deliver()
        except DeepctxError:
            self._messages.pop()
            raise

    def take_all(self) -> list[UserMessage]:
        """Remove and return the queued messages."""
        messages = self.messages
        self._messages.clear()
        self._accepted_count = 0
        self._recorder.publish(StateChanged())
        return messages

    def deliver(self) -> bool:
        """Log the notes, any change of pins or mode, then the messages. Return whether the context grew."""
        recorder = self._recorder
        recorder.close_open_calls()
        item_count = len(recorder.context.items)
        self.deliver_notes()
        state_note = build_state_note(recorder.context)
        if state_note:
            recorder.record(state_note)
        while self._messages and (self._accepted_count or not self._needs_review()):
            self._outdated_files.report_outdated_files()  # so that the request ends with the message
            recorder.record(self._messages[0])
            self._messages.popleft()
            self._accepted_count = max(self._accepted_count - 1, 0)
            recorder.publish(StateChanged())
        return len(recorder.context.items) > item_count
