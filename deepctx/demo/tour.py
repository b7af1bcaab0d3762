"""The tour script. It sizes its reads by the context usage, so that any project shows a pruning and a compaction."""

import re
from bisect import bisect
from collections import Counter, deque
from collections.abc import Generator
from pathlib import PurePosixPath

from msgspec import Struct

from deepctx.demo.context_observer import BYTES_PER_TOKEN, ContextObserver
from deepctx.demo.descriptions import describe_page, describe_search, format_sample
from deepctx.demo.first_sentences import extract_readme_sentence
from deepctx.demo.markdown import escape_prose, format_code, join_names
from deepctx.demo.project_index import ProjectIndex, TourFile, get_language
from deepctx.demo.script import Script, ScriptedCall, Step
from deepctx.demo.source_analysis import SourcePage, parse_read_result
from deepctx.demo.tour_report import format_tour_report
from deepctx.session.entries import ToolResult
from deepctx.util.formatting import join_paragraphs
from deepctx.util.text import format_token_count, pluralize

# The demo's settings exempt steps that call this tool from pruning, which would otherwise delay compaction for minutes.
UNPRUNED_TOOL = "glob"
_PLAN = ("Survey the project", "Read the main files", "Recall a compacted read", "Read more files", "Summarize")
_MAX_STEPS_PER_COMPACTION = 16
_MAX_READS_PER_STEP = 8
_MAX_DESCRIPTIONS_PER_STEP = 3
_MIN_READ_BYTES = 1200
_MAX_STEP_WINDOW_RATIO = 0.2
_MIN_STEP_WINDOW_RATIO = 0.05
_MAX_SEARCHED_NAME_USES = 5  # keeps the search result small enough for the space left before the hard limit


class _UnreadFile(Struct, frozen=True):
    file: TourFile
    start_index: int = 0


class Tour:
    """The state of one tour. Narration and extra calls accumulate until the next step carries them."""

    def __init__(self, index: ProjectIndex, observer: ContextObserver, *, is_on_screen: bool) -> None:
        self._index = index
        self._observer = observer
        self._is_on_screen = is_on_screen
        self._unread_files = deque(_UnreadFile(file) for file in index.tour_files)
        self._pages: list[SourcePage] = []
        self._searched_names: set[str] = set()
        self._shown_samples: set[str] = set()
        self._pending_paragraphs: list[str] = []
        self._pending_calls: list[ScriptedCall] = []

    def run_script(self) -> Script:
        """Play the stages of the plan in order."""
        yield from self._survey_project()
        yield from self._read_until_compacted(stage_index=1)
        yield from self._recall_first_read()
        yield from self._read_until_compacted(stage_index=3)
        self._start_stage(len(_PLAN))
        yield from self._run_step()
        yield Step(format_tour_report(self._index, self._pages, self._observer, is_on_screen=self._is_on_screen))

    def _run_step(
        self, *calls: ScriptedCall, pause_seconds: float = 0.0
    ) -> Generator[Step, list[ToolResult], list[ToolResult]]:
        """Yield the pending narration and calls together with `calls`, and return the results of `calls`."""
        extra_count = len(self._pending_calls)
        step = Step(join_paragraphs(self._pending_paragraphs), [*self._pending_calls, *calls], pause_seconds)
        self._pending_paragraphs = []
        self._pending_calls = []
        results = yield step
        return results[extra_count:]

    def _start_stage(self, stage_index: int) -> None:
        items = [{"text": text, "status": "pending"} for text in _PLAN]
        for item in items[:stage_index]:
            item["status"] = "done"
        if stage_index < len(items):
            items[stage_index]["status"] = "active"
        self._pending_calls = [ScriptedCall("plan", {"items": items})]

    def _survey_project(self) -> Script:
        subject = format_code(self._index.directory.name)
        if self._index.is_own_source:
            subject = "deepctx's own source, as this directory has too little code"
        self._pending_paragraphs.append(
            f"I am a **scripted model**: no key, no network, and I change nothing. I will read {subject}. "
            f"The tools, the gauge and the engine are the real ones, in a window of only "
            f"{format_token_count(self._observer.window)} tokens, so that it fills in seconds."
        )
        self._start_stage(0)
        calls = [ScriptedCall("glob", {"pattern": "./*"})]
        if readme_path := self._index.find_readme():
            calls.append(ScriptedCall("read", {"path": readme_path, "limit": 40}))
        results = yield from self._run_step(*calls)
        description = self._describe_layout()
        readme = parse_read_result(results[-1])
        if readme and (sentence := extract_readme_sentence(readme)):
            description += f" The README says: “{escape_prose(sentence)}”"
        self._pending_paragraphs.append(description)

    def _describe_layout(self) -> str:
        top_languages = self._index.count_languages().most_common(2)
        languages = join_names([pluralize(count, f"{language} file") for language, count in top_languages])
        file_counts = Counter(path.split("/")[0] for path in self._index.paths if "/" in path and get_language(path))
        if not file_counts:
            return f"It has {languages}."
        directories = [f"{count:,} in {format_code(f'{name}/')}" for name, count in file_counts.most_common(2)]
        return f"It has {languages} ({join_names(directories)})."

    def _read_until_compacted(self, stage_index: int) -> Script:
        initial_pruning_count = self._observer.pruning_count
        initial_compaction_count = self._observer.compaction_count
        self._start_stage(stage_index)
        yield from self._run_step()  # a step of its own, since pruning keeps the step that holds the plan
        for _ in range(_MAX_STEPS_PER_COMPACTION):
            if self._observer.compaction_count > initial_compaction_count:
                return
            if self._observer.is_compacting and (name := self._choose_name_to_search()):
                yield from self._search_name(name)
            elif self._unread_files:
                yield from self._read_files(prevent_pruning=self._observer.pruning_count > initial_pruning_count)

    def _read_files(self, *, prevent_pruning: bool) -> Script:
        calls = self._plan_reads(self._choose_step_bytes(prevent_pruning=prevent_pruning))
        if prevent_pruning:
            self._pending_calls.append(_build_unpruned_call(str(calls[0].arguments["path"])))
        pause_seconds = 1.0 if self._observer.compaction_count else 0.0
        results = yield from self._run_step(*calls, pause_seconds=pause_seconds)
        pages = [page for result in results if (page := parse_read_result(result))]
        self._pages += pages
        descriptions = [describe_page(page, page.entry_id) for page in pages[:_MAX_DESCRIPTIONS_PER_STEP]]
        self._pending_paragraphs.append("\n".join(descriptions) or "I was not allowed to read that, so I skip it.")

    def _choose_step_bytes(self, *, prevent_pruning: bool) -> int:
        """Cross the threshold in one step to force a compaction, or in small ones so that a pruning suffices."""
        min_tokens = _MIN_STEP_WINDOW_RATIO * self._observer.window
        max_tokens = _MAX_STEP_WINDOW_RATIO * self._observer.window
        free_tokens = self._observer.compaction_threshold - self._observer.used_tokens
        # Pruning keeps the latest steps, so it frees enough only if those are small.
        target_tokens = free_tokens + min_tokens / 2 if prevent_pruning else free_tokens - 2.5 * min_tokens
        return int(BYTES_PER_TOKEN * min(max(target_tokens, min_tokens), max_tokens))

    def _plan_reads(self, remaining_bytes: int) -> list[ScriptedCall]:
        """Take about `remaining_bytes` from the queue. The rest of a long file returns to the queue's end."""
        calls: list[ScriptedCall] = []
        min_step_bytes = int(BYTES_PER_TOKEN * _MIN_STEP_WINDOW_RATIO * self._observer.window)
        max_read_bytes = max(remaining_bytes // 3, min_step_bytes)
        while self._unread_files and len(calls) < _MAX_READS_PER_STEP:
            unread = self._unread_files.popleft()
            offsets = unread.file.line_offsets
            start = unread.start_index
            end = max(start + 1, bisect(offsets, offsets[start] + min(remaining_bytes, max_read_bytes)) - 1)
            if offsets[-1] - offsets[end] < _MIN_READ_BYTES:
                end = len(offsets) - 1
            else:
                self._unread_files.append(_UnreadFile(unread.file, end))
            calls.append(ScriptedCall("read", {"path": unread.file.path, "offset": start + 1, "limit": end - start}))
            remaining_bytes -= offsets[end] - offsets[start]
            if remaining_bytes <= _MIN_READ_BYTES:
                break
        return calls

    def _choose_name_to_search(self) -> str | None:
        """Prefer a long public function name that the pages use, but not often."""
        source = "\n".join(line for page in self._pages for line in page.lines)
        use_counts = Counter(re.findall(r"\w+", source))
        names = {function.name for page in self._pages for function in page.functions} - self._searched_names
        candidates = sorted(name for name in names if 8 <= len(name) < 32)
        candidates = [name for name in candidates if use_counts[name] <= _MAX_SEARCHED_NAME_USES]
        return max(candidates, key=lambda name: (use_counts[name] > 1, name[0] != "_", len(name)), default=None)

    def _search_name(self, name: str) -> Script:
        self._searched_names.add(name)
        search_call = ScriptedCall("grep", {"pattern": rf"\b{re.escape(name)}\b"})
        (result,) = yield from self._run_step(search_call, pause_seconds=1.2)
        self._pending_paragraphs.append(describe_search(name, result))
        if len(self._searched_names) % 3 == 1:
            self._show_next_sample()

    def _show_next_sample(self) -> None:
        for sample in map(format_sample, self._pages):
            if sample and sample not in self._shown_samples:
                self._shown_samples.add(sample)
                self._pending_paragraphs.append(sample)
                return

    def _recall_first_read(self) -> Script:
        if not self._pages or not self._observer.compaction_count:
            return
        page = self._pages[0]
        self._start_stage(2)
        self._pending_paragraphs.append(
            f"My read of {format_code(page.path)} has left my context, but nothing leaves the log."
        )
        (result,) = yield from self._run_step(ScriptedCall("recall", {"id": str(page.entry_id)}), pause_seconds=2.0)
        recalled_count = sum(1 for line in page.lines if line in result.text)
        self._pending_paragraphs.append(
            f"`recall` gave me back {recalled_count} of those {len(page.lines)} lines, word for word."
        )


def _build_unpruned_call(path: str) -> ScriptedCall:
    """List the siblings of `path` that share its first letter, which keeps the result small in any directory."""
    file = PurePosixPath(path)
    pattern = file.with_name(f"{file.name[0]}*{file.suffix}")
    return ScriptedCall(UNPRUNED_TOOL, {"pattern": f"./{pattern}"})
