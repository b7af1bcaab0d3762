"""Streaming access to another agent's JSON Lines file, which is only ever opened for reading."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
lazy from compression import zstd

from deepctx.util.errors import UsageError
from deepctx.util.text import escape_control_characters

type Row = dict[str, Any]
type ProgressCallback = Callable[[float], None]  # receives the fraction of the current pass over the file

MAX_ROW_BYTES = 128 << 20
UNREADABLE = "unreadable line"


class SourceFile:
    """The rows of a session file, and a count of those that were not imported, by reason."""

    def __init__(self, path: Path, max_row_count: int | None = None) -> None:
        self.path = path
        self.label = escape_control_characters(str(path))  # for messages
        self.skipped_counts: Counter[str] = Counter()
        self._max_row_count = max_row_count

    def iter_rows(self, on_progress: ProgressCallback | None = None) -> Iterator[Row | None]:
        """Yield each line that is not blank: its object, or None if it is truncated or holds something else."""
        return map(_decode_row, islice(self._iter_lines(on_progress), self._max_row_count))

    def _iter_lines(self, on_progress: ProgressCallback | None) -> Iterator[bytes]:
        if not self.path.is_file():
            raise UsageError(f"Cannot import {self.label}: it is not a file.")
        try:
            file_size = max(self.path.stat().st_size, 1)
            is_compressed = self.path.suffix.lower() == ".zst"
            with self.path.open("rb") as file, zstd.open(file) if is_compressed else nullcontext(file) as lines:
                for line in iter(partial(lines.readline, MAX_ROW_BYTES), b""):
                    if len(line) == MAX_ROW_BYTES:
                        raise UsageError(f"Cannot import {self.label}: a line is over {MAX_ROW_BYTES >> 20} MB.")
                    if on_progress:
                        on_progress(min(file.tell() / file_size, 1.0))
                    if line.strip():
                        yield line
        except EOFError:  # a truncated compressed file
            yield b"{"
        except (OSError, zstd.ZstdError) as error:
            raise UsageError(f"Cannot read {self.label}: {getattr(error, 'strerror', None) or error}.") from None


def _decode_row(line: bytes) -> Row | None:
    try:
        row = json.loads(line)  # msgspec rejects the lone surrogate that JavaScript writes for half an emoji
    except ValueError, RecursionError:
        return None
    return row if isinstance(row, dict) else None
