"""The prompt history of a working directory, and the autosaved draft."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
lazy from hashlib import sha256

import msgspec

from deepctx.settings.paths import get_data_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.files import PRIVATE_FILE_MODE, create_private_directory, write_atomically

MAX_ENTRIES = 1000
MAX_HISTORY_BYTES = 4_000_000


class PromptHistory:
    """Stores sent messages as one JSON string per line, with secrets masked.

    The draft is autosaved to a second file. A draft that another run left there becomes the newest entry.
    I/O errors are ignored, because the prompt must keep working without a history.
    """

    def __init__(self, cwd: Path, redact: Callable[[str], str]) -> None:
        self._cwd = cwd
        self._redact = redact
        self._owns_draft_file = False

    @cached_property
    def _history_path(self) -> Path:
        digest = sha256(os.fsencode(self._cwd)).hexdigest()[:16]
        return get_data_directory() / "history" / f"{digest}.jsonl"

    @property
    def _draft_path(self) -> Path:
        return self._history_path.with_suffix(".draft")

    def load_entries(self) -> list[str]:
        """Return the distinct entries, newest first. The file is reread, because other processes append to it."""
        self._recover_draft()
        newest_first = reversed(_read_records(self._history_path))
        return list(dict.fromkeys(newest_first))[:MAX_ENTRIES]

    def add_entry(self, text: str) -> None:
        """Append `text` unless it is blank."""
        if text.strip():
            self._recover_draft()
            self._append_record(text)

    def save_draft(self, text: str) -> None:
        """Autosave `text`. Blank text deletes the draft that this run saved."""
        if text.strip():
            self._recover_draft()
            self._owns_draft_file = True
            with suppress(DeepctxError):
                write_atomically(self._draft_path, self._encode_record(text), durable=False)
        elif self._owns_draft_file:
            self._owns_draft_file = False
            self._delete_draft_file()

    def _recover_draft(self) -> None:
        if self._owns_draft_file:
            return
        for text in _read_records(self._draft_path):
            self._append_record(text)
            self._delete_draft_file()

    def _delete_draft_file(self) -> None:
        with suppress(OSError):
            self._draft_path.unlink()

    def _append_record(self, text: str) -> None:
        path = self._history_path
        with suppress(OSError, DeepctxError):
            create_private_directory(path.parent)
            path.touch(PRIVATE_FILE_MODE)
            with path.open("ab") as file:
                file.write(self._encode_record(text))
            if path.stat().st_size > 2 * MAX_HISTORY_BYTES:
                _, _, newest_records = path.read_bytes()[-MAX_HISTORY_BYTES:].partition(b"\n")
                write_atomically(path, newest_records, durable=False)

    def _encode_record(self, text: str) -> bytes:
        # The line break comes first, so that a truncated record cannot corrupt the next one.
        record = b"\n" + msgspec.json.encode(self._redact(text))
        return record if len(record) < MAX_HISTORY_BYTES else b""


class HistoryCursor:
    """The position of Up and Down in the history. Position 0 is the draft, and 1 is the newest entry.

    An edit to a recalled entry is kept in memory until the position is reset.
    """

    def __init__(self, history: PromptHistory) -> None:
        self.position = 0
        self._history = history
        self._texts: list[str] = []  # by position

    @property
    def entry_count(self) -> int:
        """The number of entries that were loaded when the cursor left the draft."""
        return len(self._texts) - 1

    @property
    def saved_draft(self) -> str:
        """The draft that a history entry has displaced, or "" at position 0."""
        return self._texts[0] if self.position else ""

    def is_current_entry(self, text: str) -> bool:
        """Return whether the cursor is on a history entry that equals `text`."""
        return self.position > 0 and text == self._texts[self.position]

    def move_to_older(self, current_text: str) -> str | None:
        """Save `current_text` and return the next older entry, or None if there is none."""
        if self.position == 0:
            self._texts = [current_text, *self._history.load_entries()]
        return self._move_to(self.position + 1, current_text)

    def move_to_newer(self, current_text: str) -> str | None:
        """Save `current_text` and return the next newer entry or the draft, or None at position 0."""
        return self._move_to(self.position - 1, current_text)

    def reset_position(self) -> None:
        """Return to position 0 and release the loaded entries."""
        self.position = 0
        self._texts = []

    def _move_to(self, position: int, current_text: str) -> str | None:
        if not 0 <= position < len(self._texts):
            return None
        self._texts[self.position] = current_text
        self.position = position
        return self._texts[position]


def _read_records(path: Path) -> list[str]:
    records = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                records.append(msgspec.json.decode(line, type=str))
    return records
