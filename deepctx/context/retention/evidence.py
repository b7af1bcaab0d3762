"""Evidence: single lines of pruned results that the model is likely to need, each under its source.

Every name that the model has seen keeps one real line, its definition if there is one. Short results, error lines and
the first hits of a search stay too while they are recent.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from deepctx.context.items import Item
from deepctx.context.retention.records import describe_request, identify_call
from deepctx.context.retention.snapshot import RetentionSnapshot, find_whole_ids
from deepctx.context.tokenizer import ASCII_CHARS_PER_TOKEN
from deepctx.context.tracking.names import MAX_LINE_CHARS, NamedLine, Source, SourceLine, find_line_names, split_words
from deepctx.context.tracking.observations import Observation
from deepctx.session.entries import Excerpt

MIN_SCORE = 0.004  # a long line for a name that was seen once goes after about 100 steps
HALF_SCORE_STEPS = 10
HALF_TOPIC_STEPS = 20
USE_WEIGHT = 2  # of each message in which the model or the user wrote the name
TOPIC_WEIGHT = 2  # of a name whose words they have all just written
MAX_KEY_LINE_AGE_STEPS = 20
MAX_SHORT_RESULT_CHARS = 500
MAX_KEY_LINE_COUNT = 3
MAX_SOURCE_TOKENS = 1500
MAX_SUBJECT_CHARS = 40
LINE_OVERHEAD_TOKENS = 2
_WORD_CHARACTER = re.compile(r"\w")
_ERROR_LINE = re.compile(
    r"^\W*(?:FAIL|E  |panic:|not ok )|(?:error|exception)(?: TS\d+|\[\w+\])?: |^error\b", re.IGNORECASE
)


class _Selection:
    """The chosen lines, within a total limit and a limit for each source."""

    def __init__(self, snapshot: RetentionSnapshot, max_tokens: float, covered_names: set[str]) -> None:
        self.covered_names = covered_names
        self._snapshot = snapshot
        self._budget = snapshot.budget
        self._outputs = {output.id: output for output in snapshot.observations if output.call}
        self._remaining_tokens = max_tokens
        self._lines: dict[Source, dict[int, str]] = {}
        self._source_tokens: Counter[Source] = Counter()

    def add_line(self, original_line: SourceLine) -> None:
        """Add the line's current form if it fits."""
        if _estimate_tokens(original_line) > self._remaining_tokens:
            return
        line = _refresh_line(self._snapshot, original_line)
        if line is None or line.number in self._lines.get(line.source, ()):
            return
        available_tokens = min(self._remaining_tokens, MAX_SOURCE_TOKENS - self._source_tokens[line.source])
        tokens = self._budget.count_tokens(line.text) + LINE_OVERHEAD_TOKENS
        if line.source not in self._lines:
            tokens += self._budget.count_tokens(self._format_heading(line.source)) + 1
        if tokens <= available_tokens:
            self._remaining_tokens -= tokens
            self._source_tokens[line.source] += tokens
            self._lines.setdefault(line.source, {})[line.number] = line.text
            self.covered_names.update(find_line_names(line.text))

    def format_lines(self) -> str:
        """Return the lines under a heading for each source: results in order, then files."""
        parts = []
        for source in sorted(self._lines, key=lambda source: (source.result_id is None, source.result_id, source.path)):
            parts.append(self._format_heading(source))
            for number, text in sorted(self._lines[source].items()):
                parts.append(f"{number}: {text}" if source.path else text)
        return "\n".join(parts)

    def _format_heading(self, source: Source) -> str:
        if source.result_id is None:
            return f"## {source.path}"
        if source.path:
            return f"## {source.path} (result {source.result_id})"
        output = self._outputs[source.result_id]
        is_whole = len(self._lines.get(source, ())) == sum(map(_is_informative, output.lines))
        heading = f"## result {output.id}" if is_whole else f"## part of result {output.id}"
        if output.call and self._snapshot.step - output.step <= MAX_KEY_LINE_AGE_STEPS:
            heading += f", {describe_request(output.call, MAX_SUBJECT_CHARS)}"
        return heading


def select_evidence(
    snapshot: RetentionSnapshot, kept_items: list[Item], working_set: tuple[Excerpt, ...], max_tokens: float
) -> str:
    """Select and format lines for what neither `kept_items` nor `working_set` shows."""
    whole_ids = find_whole_ids(kept_items)
    selection = _Selection(snapshot, max_tokens, _find_covered_names(snapshot, whole_ids, working_set))
    all_outputs = [observation for observation in snapshot.observations if observation.call]
    superseded_ids = _find_superseded_ids(all_outputs)
    outputs = [output for output in all_outputs if output.id not in whole_ids]
    for output in reversed(outputs):
        if snapshot.step - output.step <= MAX_KEY_LINE_AGE_STEPS and output.id not in superseded_ids:
            for line in _iter_key_lines(output):
                selection.add_line(line)
    best_lines = _find_best_lines(snapshot, outputs, selection.covered_names)
    for name in _rank_names(snapshot, best_lines):
        line = best_lines[name]
        is_old_error = line.source.result_id in superseded_ids and _ERROR_LINE.search(line.text)
        if name not in selection.covered_names and not is_old_error:
            selection.add_line(line)
    return selection.format_lines()


def _find_covered_names(snapshot: RetentionSnapshot, whole_ids: set[int], working_set: tuple[Excerpt, ...]) -> set[str]:
    names: set[str] = set()
    for observation in snapshot.observations:
        if observation.id not in whole_ids or observation.result is None:
            continue
        if observation.kind == "read" and snapshot.can_reread(observation.id):  # shares the file's cache
            file = snapshot.files.get_file(observation.path)
            names.update(*map(file.get_named_lines, snapshot.locate(observation, observation.path)))
        else:
            names.update(observation.named_lines)
    for excerpt in working_set:
        file = snapshot.files.get_file(excerpt.path)
        for first_line, last_line in excerpt.spans:
            names.update(file.get_named_lines(range(first_line - 1, last_line)))
    return names


def _iter_key_lines(output: Observation) -> Iterable[SourceLine]:
    """Yield all of a report or a short result, else the first hits of a search, else the first error lines."""
    result = output.result
    if result is None or result.name in ("recall", "plan") or (result.failed and result.name != "bash"):
        return ()  # its record says enough
    if result.name == "task":  # a sub-agent's conclusions are prose with few names, and costly to obtain again
        return filter(_is_informative, output.lines)
    lines = (line for line in output.lines if len(line.text) <= MAX_LINE_CHARS and _is_informative(line))
    if len(output.text) <= MAX_SHORT_RESULT_CHARS:
        return lines
    if output.kind == "search":
        return islice((line for line in lines if not line.is_context), MAX_KEY_LINE_COUNT)
    return islice((line for line in lines if _ERROR_LINE.search(line.text)), MAX_KEY_LINE_COUNT)


def _is_informative(line: SourceLine) -> bool:
    """Exclude progress dots, rules and a tool's own notes in brackets."""
    is_note = line.text.startswith("[") and line.text.endswith("]") and '"' not in line.text
    return not is_note and bool(_WORD_CHARACTER.search(line.text))


def _refresh_line(snapshot: RetentionSnapshot, line: SourceLine) -> SourceLine | None:
    """Find a search hit in its file, if the model has opened that. Return None if the line is no longer there."""
    path, result_id = line.source
    if result_id is None or path not in snapshot.accesses_by_path:
        return line
    current_lines = snapshot.files.get_file(path).lines
    numbers = [number for number, text in enumerate(current_lines, 1) if line.text in text]
    if not numbers:
        return None
    number = min(numbers, key=lambda number: abs(number - line.number))
    return SourceLine(Source(path), number, current_lines[number - 1].strip()[:MAX_LINE_CHARS])


def _find_superseded_ids(outputs: list[Observation]) -> set[int]:
    """Return the ids of the outputs whose call was made again."""
    latest_ids = {identify_call(output.call): output.id for output in outputs if output.call}
    return {output.id for output in outputs} - set(latest_ids.values())


def _find_best_lines(
    snapshot: RetentionSnapshot, outputs: list[Observation], covered_names: set[str]
) -> dict[str, SourceLine]:
    """Choose one line for each name that is not covered. Of equal ones, the latest wins."""
    best_lines: dict[str, NamedLine] = {}
    for named_lines in [*(output.named_lines for output in outputs), *_iter_seen_named_lines(snapshot)]:
        for name in named_lines.keys() - covered_names:
            candidate = named_lines[name]
            if name not in best_lines or candidate.rank >= best_lines[name].rank:
                best_lines[name] = candidate
    return {name: best.line for name, best in best_lines.items()}


def _iter_seen_named_lines(snapshot: RetentionSnapshot) -> Iterator[dict[str, NamedLine]]:
    for path, accesses in snapshot.accesses_by_path.items():
        file = snapshot.files.get_file(path)
        spans = dict.fromkeys(span for access in accesses for span in snapshot.locate(access, path))
        yield from map(file.get_named_lines, spans)


def _rank_names(snapshot: RetentionSnapshot, best_lines: dict[str, SourceLine]) -> list[str]:
    """Order names by their chance of use for each token: recent, used before, and close to the current topic."""
    use_counts: Counter[str] = Counter()
    name_steps: dict[str, int] = {}
    word_steps: dict[str, int] = {}
    source_steps: dict[int | str, int] = {}  # by result id, or by path for a file
    for observation in snapshot.observations:
        source_steps[observation.path or observation.id] = observation.step
        name_steps.update(dict.fromkeys(observation.names, observation.step))
        if observation.result is None:
            word_steps.update(dict.fromkeys(observation.words, observation.step))
        if observation.result is None or observation.id in snapshot.refetched_ids:
            use_counts.update(observation.names)

    scores = {}
    for name, line in best_lines.items():
        last_step = name_steps.get(name) or source_steps[line.source.result_id or line.source.path]
        recency = 1 / (1 + (snapshot.step - last_step) / HALF_SCORE_STEPS)
        words = split_words(name)
        word_ages = [snapshot.step - word_steps[word] for word in words if word in word_steps]
        topicality = sum(1 / (1 + age / HALF_TOPIC_STEPS) for age in word_ages) / max(1, len(words))
        weight = (1 + USE_WEIGHT * use_counts[name]) * (1 + TOPIC_WEIGHT * topicality)
        scores[name] = recency * weight / _estimate_tokens(line)
    return sorted((name for name in scores if scores[name] >= MIN_SCORE), key=lambda name: (-scores[name], name))


def _estimate_tokens(line: SourceLine) -> float:
    return len(line.text) / ASCII_CHARS_PER_TOKEN + LINE_OVERHEAD_TOKENS
