"""The working set: the lines that the model has seen and is likely to edit, as they are on disk now.

Each access adds to the score of its lines. The amount is divided among them and decays with age, so a few edited lines
stay for long and a large file that was only read soon goes. An edit also raises the lines near it and the whole file,
and a request or an answer raises the lines that it mentions.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from deepctx.context.items import Item
from deepctx.context.retention.snapshot import RetentionSnapshot, find_whole_ids
from deepctx.context.tracking.anchors import SourceFile
from deepctx.context.tracking.observations import Observation
from deepctx.session.entries import Excerpt
from deepctx.util.line_numbers import add_line_numbers

MIN_SCORE = 0.004  # a line below this costs more to keep than to read again
HALF_SCORE_STEPS = 5
MAX_BRIDGED_LINES = 2

# The lines of one read, edit or write.
ACCESS_WEIGHTS = frozendict(read=0.5, edit=1.0, write=3.0)
ACCESS_OVERHEAD_LINES = 10  # added to each access's size, so that a one-line edit does not stay forever
MIN_RETENTION_STEPS = 8  # what the model has just acted on or written stays whole for this long
REFETCH_FACTOR = 2  # on both the weight and the duration of a read that was a re-fetch

# The lines near an edit, or near one that a request or an answer names or cites.
NEARBY_LINES = 30
NEARBY_SCORE = 0.01
MENTION_SCORE = 0.004
MAX_MENTIONED_NAME_LINES = 6  # a name on more lines than this points to none of them
MAX_MESSAGE_AGE_STEPS = 60  # of the mentions and the command output that count

# The lines that a command or a search showed. They count as seen, so that the other rules apply to them.
MIN_SHOWN_LINE_COUNT = 5
SEEN_SCORE = 1e-6

# Every seen line of a file that the model changes.
VISIT_SCORE = 0.006
FIRST_VISIT_WEIGHT = 0.5
STEPS_BETWEEN_VISITS = 8  # changes that are closer together count partly as one visit


class _Run(NamedTuple):
    """Consecutive lines with the same score."""

    score: float
    path: str
    start: int
    stop: int


def select_working_set(snapshot: RetentionSnapshot, kept_items: list[Item], max_tokens: float) -> tuple[Excerpt, ...]:
    """Select the highest-scoring lines that `kept_items` do not show."""
    whole_ids = find_whole_ids(kept_items)
    trimmed_steps = {item.step for item in kept_items if item.is_trimmed}
    recent = [message for message in snapshot.observations if snapshot.step - message.step <= MAX_MESSAGE_AGE_STEPS]
    runs: list[_Run] = []
    for path, accesses in reversed(snapshot.accesses_by_path.items()):  # so that recent files win ties
        scores = _score_lines(snapshot, path, accesses, recent)
        for access in accesses:
            # An edit shows none of its lines for certain: it may quote only part of them.
            if access.id in whole_ids and access.step not in trimmed_steps and access.action != "edit":
                for span in snapshot.locate(access, path):
                    scores[span.start : span.stop] = [0.0] * len(span)
        runs += _split_runs(path, scores)

    spans_by_path: dict[str, list[range]] = {}
    for run in sorted(runs, key=lambda run: -run.score):
        lines = snapshot.files.get_file(run.path).lines[run.start : run.stop]
        tokens = snapshot.budget.count_tokens("\n".join([run.path, *lines]))
        if tokens <= max_tokens:
            max_tokens -= tokens
            spans_by_path.setdefault(run.path, []).append(range(run.start, run.stop))

    excerpts = []
    for path, accesses in snapshot.accesses_by_path.items():
        if path in spans_by_path:
            has_later_change = any(access.kind == "change" and access.id in whole_ids for access in accesses)
            lines = snapshot.files.get_file(path).lines
            excerpts.append(_build_excerpt(path, lines, spans_by_path[path], has_later_change=has_later_change))
    return tuple(excerpts)


def _score_lines(
    snapshot: RetentionSnapshot, path: str, accesses: list[Observation], recent: list[Observation]
) -> list[float]:
    """Return a score for each line of the file; 0 for a line that the model has not seen."""
    file = snapshot.files.get_file(path)
    scores = [0.0] * len(file.lines)
    for access in [*accesses, *(output for output in recent if _shows_file(output, file))]:
        spans = snapshot.locate(access, path)
        score = _score_access(snapshot, access, line_count=sum(map(len, spans)))
        for span in spans:
            scores[span.start : span.stop] = [old + score for old in scores[span.start : span.stop]]

    for edit in (access for access in accesses if access.action == "edit"):
        _raise_nearby_lines(
            scores, snapshot.locate(edit, path), NEARBY_SCORE * _compute_decay(snapshot.step - edit.step)
        )
    for message in recent:
        if message.kind in ("request", "answer"):
            spans = _find_mentioned_lines(message, path, file)
            _raise_nearby_lines(scores, spans, MENTION_SCORE * _compute_decay(snapshot.step - message.step))
    return _raise_seen_lines(scores, _score_visits(snapshot, accesses))


def _score_visits(snapshot: RetentionSnapshot, accesses: list[Observation]) -> float:
    """Score the whole file by how often the model comes back to change it, and after how long.

    A model that has edited it from memory after a long gap may do so again, so the gap becomes the half-life.
    """
    score = 0.0
    last_change_step = None
    last_seen_step = accesses[0].step
    for access in accesses:
        if access.kind == "change":
            weight = FIRST_VISIT_WEIGHT
            if last_change_step is not None:
                weight = min(1.0, (access.step - last_change_step) / STEPS_BETWEEN_VISITS)
            half_score_steps = max(HALF_SCORE_STEPS, access.step - last_seen_step)
            score += VISIT_SCORE * weight * _compute_decay(snapshot.step - access.step, half_score_steps)
            last_change_step = access.step
        if access.id not in snapshot.refetched_ids:  # a re-fetch was forced by a pruning
            last_seen_step = access.step
    return score


def _shows_file(message: Observation, file: SourceFile) -> bool:
    """Return whether `message` is command or search output with several lines of `file`, such as a diff."""
    if message.path or not message.line_keys:
        return False
    return len(message.line_keys & file.unique_keys) >= MIN_SHOWN_LINE_COUNT


def _find_mentioned_lines(message: Observation, path: str, file: SourceFile) -> list[range]:
    indices = [line - 1 for cited_path, line in message.citations if f"/{path}".endswith(f"/{cited_path}")]
    for name in message.names:
        if len(name_indices := file.find_name(name)) <= MAX_MENTIONED_NAME_LINES:
            indices += name_indices
    return [range(index, index + 1) for index in indices]


def _score_access(snapshot: RetentionSnapshot, access: Observation, line_count: int) -> float:
    """Return what the access adds to each of its lines."""
    if access.action is None:
        return SEEN_SCORE
    if access.id in snapshot.reads.open_tokens:
        return math.inf
    factor = REFETCH_FACTOR if access.id in snapshot.refetched_ids else 1
    idle_steps = snapshot.get_idle_steps(access) / factor
    weight = ACCESS_WEIGHTS[access.action] * factor
    score = weight * _compute_decay(idle_steps) / (line_count + ACCESS_OVERHEAD_LINES)
    return score + MIN_SCORE if idle_steps < MIN_RETENTION_STEPS else score


def _compute_decay(idle_steps: float, half_score_steps: float = HALF_SCORE_STEPS) -> float:
    return 1 / (1 + idle_steps / half_score_steps)


def _raise_nearby_lines(scores: list[float], spans: list[range], amount: float) -> None:
    """Add `amount` once to each seen line that is near any of `spans`."""
    stop = 0
    for span in sorted(spans, key=lambda span: span.start):
        start = max(stop, span.start - NEARBY_LINES)
        stop = max(stop, span.stop + NEARBY_LINES)
        scores[start:stop] = _raise_seen_lines(scores[start:stop], amount)


def _raise_seen_lines(scores: list[float], amount: float) -> list[float]:
    if not amount:
        return scores
    return [score + amount if score else 0.0 for score in scores]


def _split_runs(path: str, scores: list[float]) -> Iterator[_Run]:
    start = 0
    for score, group in groupby(scores):
        stop = start + len(list(group))
        if score >= MIN_SCORE:
            yield _Run(score, path, start, stop)
        start = stop


def _build_excerpt(path: str, lines: list[str], spans: list[range], *, has_later_change: bool) -> Excerpt:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start - merged[-1].stop <= MAX_BRIDGED_LINES:
            merged[-1] = range(merged[-1].start, span.stop)
        else:
            merged.append(span)
    merged = [span for span in merged if any(map(str.strip, lines[span.start : span.stop]))] or merged
    parts = [f"## {path} (with your changes below already made)" if has_later_change else f"## {path}"]
    for span in merged:
        if len(span) < len(lines):
            parts.append(f"@@ {span.start + 1}-{span.stop}")
        parts += add_line_numbers(lines[span.start : span.stop], span.start + 1)
    return Excerpt(path, tuple((span.start + 1, span.stop) for span in merged), "\n".join(parts))
