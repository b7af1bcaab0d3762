"""Locating lines that the model saw earlier in a file's current content."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from deepctx.context.tracking.names import NamedLine, Source, SourceLine, find_line_names, find_named_lines

LineReader = Callable[[str], list[str] | None]

MAX_INSERTED_LINES = 30  # between two anchors of one span; a larger insertion splits it
MAX_CHANGED_EDGE_LINES = 3
MAX_MATCH_ATTEMPTS = 20
MAX_FILE_LINES = 50_000  # a longer file is data
# A line number, a diff sign or grep's path. The literal newline makes the search several times faster than "^".
_LINE_PREFIX = re.compile(rb"\n(?:[^\s:]++:(?=\d))?[\d|:+-]++")
_FORMATTING = b" \t\r'\"`,;"


class Passage(NamedTuple):
    """Consecutive lines as the model saw them."""

    start: int  # the index of the first line at the time
    keys: list[int]


def compute_line_keys(text: str) -> list[int]:
    """Hash each line, ignoring a line number and whatever a formatter changes. A blank line's key is 0."""
    data = f"\n{text}".replace("→", "|").encode(errors="replace").translate(None, _FORMATTING)
    return list(map(hash, _LINE_PREFIX.sub(b"\n", data)[1:].split(b"\n")))


class SourceFile:
    """One version of a file, with caches that stay valid until it changes."""

    def __init__(self, path: str, lines: list[str]) -> None:
        self.lines = lines
        self._path = path
        self._text = "\n".join(lines)
        self.keys = compute_line_keys(self._text) if lines else []
        self._spans: dict[int, list[range]] = {}
        self._named_lines: dict[range, dict[str, NamedLine]] = {}

    @cached_property
    def unique_keys(self) -> frozenset[int]:
        """The keys of the lines that occur exactly once."""
        return frozenset(key for key, count in Counter(self.keys).items() if count == 1)

    def find_name(self, name: str) -> list[int]:
        """Return the indices of the lines on which `name` occurs."""
        if name not in self._text:  # much faster than parsing the lines
            return []
        return [index for index, line in enumerate(self.lines) if name in line and name in find_line_names(line)]

    def get_named_lines(self, span: range) -> dict[str, NamedLine]:
        """Return the best line within `span` for each name."""
        if span not in self._named_lines:
            source = Source(self._path)
            texts = list(map(str.strip, self.lines[span.start : span.stop]))
            self._named_lines[span] = find_named_lines(
                texts, lambda index: SourceLine(source, span.start + index + 1, texts[index])
            )
        return self._named_lines[span]

    def locate(self, entry_id: int, passages: list[Passage]) -> list[range]:
        """Return the line ranges that now hold the `passages` of one entry, edited or not."""
        if entry_id not in self._spans:
            self._spans[entry_id] = [span for passage in passages for span in self._locate_passage(passage)]
        return self._spans[entry_id]

    def find_unchanged(self, passage: Passage) -> range | None:
        """Return the occurrence of the whole passage that is nearest to its former position."""
        keys = passage.keys
        starts = [passage.start]
        if self.keys[passage.start : passage.start + len(keys)] != keys:
            if not self._indices.keys() >= set(keys):
                return None
            offset = min(range(len(keys)), key=lambda index: len(self._indices[keys[index]]))
            starts = [index - offset for index in self._indices[keys[offset]] if index >= offset]
            starts.sort(key=lambda start: abs(start - passage.start))
        for start in starts[:MAX_MATCH_ATTEMPTS]:
            if self.keys[start : start + len(keys)] == keys:
                return range(start, start + len(keys))
        return None

    @cached_property
    def _indices(self) -> dict[int, list[int]]:
        indices = defaultdict(list)
        for index, key in enumerate(self.keys):
            indices[key].append(index)
        return dict(indices)

    def _locate_passage(self, passage: Passage) -> list[range]:
        if span := self.find_unchanged(passage):
            return [span]
        return [self._extend_run(run, passage.keys) for run in self._find_anchor_runs(passage.keys)]

    def _find_anchor_runs(self, keys: list[int]) -> list[list[_Anchor]]:
        """Group the lines that occur exactly once in the file into runs that are still in order and close together."""
        runs: list[list[_Anchor]] = []
        for offset, key in enumerate(keys):
            indices = self._indices.get(key, ())
            if not key or len(indices) != 1:
                continue
            anchor = _Anchor(offset, indices[0])
            if runs and anchor.follows(runs[-1][-1]):
                runs[-1].append(anchor)
            else:
                runs.append([anchor])
        return runs

    def _extend_run(self, run: list[_Anchor], keys: list[int]) -> range:
        """Add the repeated lines, such as closing braces, at both ends, and a few changed lines at a passage's edge."""
        first_offset, start = run[0]
        while first_offset and start and keys[first_offset - 1] == self.keys[start - 1]:
            first_offset -= 1
            start -= 1
        stop_offset = run[-1].offset
        stop = run[-1].line_index
        while stop_offset < len(keys) and stop < len(self.keys) and keys[stop_offset] == self.keys[stop]:
            stop_offset += 1
            stop += 1
        if first_offset <= MAX_CHANGED_EDGE_LINES:
            start = max(0, start - first_offset)
        if len(keys) - stop_offset <= MAX_CHANGED_EDGE_LINES:
            stop = min(len(self.keys), stop + len(keys) - stop_offset)
        return range(start, stop)


class _Anchor(NamedTuple):
    offset: int  # in the passage
    line_index: int  # in the file

    def follows(self, previous: _Anchor) -> bool:
        distance = self.line_index - previous.line_index
        return 0 < distance <= self.offset - previous.offset + MAX_INSERTED_LINES


class SourceFiles:
    """The files on disk during one planning pass. Each is read once; an unchanged one keeps its caches."""

    def __init__(self, read_lines: LineReader, previous: SourceFiles | None) -> None:
        self._read_lines = read_lines
        self._previous_files = dict(previous._files) if previous else {}
        self._files: dict[str, SourceFile] = {}

    def get_file(self, path: str) -> SourceFile:
        """Return the file's current version. One that is missing, unreadable or too long is empty."""
        if path not in self._files:
            lines = self._read_lines(path) or []
            if len(lines) > MAX_FILE_LINES:
                lines = []
            previous = self._previous_files.get(path)
            self._files[path] = previous if previous and previous.lines == lines else SourceFile(path, lines)
        return self._files[path]
