"""Recent messages in parsed form: the lines that they showed and the names that they used."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise

from deepctx.context.tracking.activity import Activity, ActivityLog
from deepctx.context.tracking.anchors import LineReader, Passage, SourceFiles, compute_line_keys
from deepctx.context.tracking.names import NamedLine, Source, SourceLine, find_named_lines, find_names, find_words
from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    Compaction,
    FileAccess,
    Hunk,
    Message,
    ToolResult,
    UserMessage,
)
from deepctx.session.history import decode_arguments
from deepctx.util.line_numbers import RANGE_FOOTER

_FILE_DIFF_START = re.compile(r"^(?=--- .*\n\+\+\+ )", re.MULTILINE)
_DIFF_HUNK = re.compile(r"^@@ -\S+ \+(\d+)\S* @@.*\n((?:[ +\\-].*\n?)*)", re.MULTILINE)
_CITATION = re.compile(r"(?<![\w./-])([\w./-]{1,200}):(\d{1,9})")
_SEARCH_HIT = re.compile(r"(?P<path>[^\s:]{1,300}?\.\w{1,8})([:-])(?P<number>\d{1,9})\2")
_GROUPED_HIT = re.compile(r"(\d{1,9})([:-])")
_READ_FOOTER = re.compile(r"(?:\n\[(?:lines|deepctx) [^\n]*\])+\Z")


class Observation:
    """One message. Each view of it is computed on first use."""

    def __init__(self, activity: Activity, message: Message) -> None:
        self.id = activity.id
        self.step = activity.step
        self.kind = activity.kind
        self.path = activity.path
        self.call = activity.call
        self.result = message if isinstance(message, ToolResult) else None
        accesses = self.result.file_accesses if self.result else ()
        self.action = next((access.action for access in accesses if access.path == self.path), None)
        self.text = message.text
        if isinstance(message, AssistantMessage):
            arguments = [decode_arguments(call) for call in message.calls]
            self.text = "\n".join([message.text, *_iter_strings(arguments)])

    @cached_property
    def names(self) -> set[str]:
        """The distinctive names in the text."""
        return find_names(self.text)

    @cached_property
    def words(self) -> set[str]:
        """The words of the text, with identifiers split."""
        return find_words(self.text)

    @cached_property
    def citations(self) -> set[tuple[str, int]]:
        """The path and line number of each `path:line` in the text."""
        return {(path, int(line)) for path, line in _CITATION.findall(self.text)}

    @cached_property
    def lines(self) -> list[SourceLine]:
        """The lines of a result. A search hit is split into its file, its line number and its text."""
        return list(_parse_lines(self.id, self.text, is_search=self.kind == "search"))

    @cached_property
    def named_lines(self) -> dict[str, NamedLine]:
        """The best of `lines` for each name."""
        return find_named_lines([line.text for line in self.lines], self.lines.__getitem__)

    @cached_property
    def passages(self) -> list[Passage]:
        """The lines that a result showed. For a change, these are the new lines with a few on each side."""
        if self.result is None:
            return []
        if self.kind == "change":
            file_diffs = [diff for diff in _FILE_DIFF_START.split(self.result.diff) if f"+++ b/{self.path}\n" in diff]
            return [_parse_diff_hunk(match) for diff in file_diffs for match in _DIFF_HUNK.finditer(diff)]
        access = self.result.file
        if access and self.kind == "attachment":
            keys = iter(compute_line_keys(self.text))
            return [Passage(hunk.line - 1, list(islice(keys, hunk.added))) for hunk in access.hunks]
        start = access.hunks[0].line - 1 if access and access.hunks else 0
        return [Passage(start, compute_line_keys(_READ_FOOTER.sub("", self.text)))]

    @cached_property
    def line_keys(self) -> frozenset[int]:
        """The keys of the distinct lines of `passages` that are not blank."""
        return frozenset(key for passage in self.passages for key in passage.keys if key)


class ObservationCache:
    """Loads the messages of an `ActivityLog` from the session log, each at most once."""

    def __init__(self, activity_log: ActivityLog, read_entry: Callable[[int], AnyEntry]) -> None:
        self._activity_log = activity_log
        self._read_entry = read_entry
        self._observations: dict[tuple[int, str], Observation] = {}
        self._files: SourceFiles | None = None

    def open_files(self, read_lines: LineReader) -> SourceFiles:
        """Start a planning pass. It reuses what the previous one parsed of each file that is unchanged."""
        self._files = SourceFiles(read_lines, self._files)
        return self._files

    def load_observations(self) -> list[Observation]:
        """Return the recent messages, oldest first, except those that the user dropped."""
        self._observations = {
            (activity.id, activity.path): self._observations.get((activity.id, activity.path))
            or self._load_observation(activity)
            for activity in self._activity_log.activities
            if activity.id not in self._activity_log.dropped_ids
        }
        return list(self._observations.values())

    def _load_observation(self, activity: Activity) -> Observation:
        message = self._read_entry(activity.id)
        if isinstance(message, Compaction):  # a handoff
            text = next(excerpt.text for excerpt in message.working_set if excerpt.path == activity.path)
            message = ToolResult(call_id="", name="read", text=text, file=FileAccess(activity.path, "read"))
        elif isinstance(message, UserMessage) and activity.kind == "attachment":
            message = _convert_attachments(message, activity.path)
        assert isinstance(message, Message)
        return Observation(activity, message)


def _convert_attachments(message: UserMessage, path: str) -> ToolResult:
    """Return the result of a read that shows the lines of `path` that `message` attached."""
    lines: list[str] = []
    hunks = []
    for attachment in message.attachments:
        if attachment.path == path:
            footer = RANGE_FOOTER.search(attachment.text)
            attached_lines = RANGE_FOOTER.sub("", attachment.text).removesuffix("\n").split("\n")
            first_line = int(footer["first_line"]) if footer else 1
            hunks.append(Hunk(first_line, len(attached_lines), len(attached_lines)))
            lines += attached_lines
    return ToolResult(call_id="", name="read", text="\n".join(lines), file=FileAccess(path, "read", tuple(hunks)))


def _parse_lines(result_id: int, text: str, *, is_search: bool) -> Iterator[SourceLine]:
    """Recognize `path:12:text` in any output, and in a search also `12:text` under a line with the path."""
    heading = ""
    for index, (line, next_line) in enumerate(pairwise([*text.split("\n"), ""])):
        if heading and (hit := _GROUPED_HIT.match(line)):
            yield SourceLine(Source(heading, result_id), int(hit[1]), line[hit.end() :].strip(), hit[2] == "-")
        elif hit := _SEARCH_HIT.match(line):
            source = Source(hit["path"], result_id)
            yield SourceLine(source, int(hit["number"]), line[hit.end() :].strip(), hit[2] == "-")
        elif is_search and _GROUPED_HIT.match(next_line) and not _GROUPED_HIT.match(line):
            heading = heading if line == "--" else line
        else:
            yield SourceLine(Source("", result_id), index + 1, line.strip())


def _parse_diff_hunk(match: re.Match[str]) -> Passage:
    new_lines = [line[1:] for line in match[2].split("\n") if line.startswith((" ", "+"))]
    return Passage(max(0, int(match[1]) - 1), compute_line_keys("\n".join(new_lines)))


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iter_strings(list(value.values()))
    elif isinstance(value, list):
        for element in value:
            yield from _iter_strings(element)
