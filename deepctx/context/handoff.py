"""Handoff planning: the checkpoint with which a new session starts."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.carryover import build_handoff_carryover
from deepctx.context.carryover_format import format_carryover
from deepctx.context.retention.retained import build_retained_content
from deepctx.context.rewrites import apply_compaction
from deepctx.context.summary_validation import extract_title
from deepctx.session.entries import CarriedJob, Compaction, Excerpt
lazy from deepctx.context.tracking.anchors import LineReader

MAX_CODE_TOKENS = 16_000
MAX_WHOLE_FILE_SHARE = 0.4  # of the tokens for code


def plan_handoff(
    budget: Budget,
    *,
    goal: str,
    summary: str,
    parent_id: str,
    last_entry_id: int,
    read_lines: LineReader,
    jobs: Sequence[CarriedJob],
) -> Compaction:
    """Plan a compaction of the whole session `parent_id`, to be logged in its successor."""
    context = budget.context
    first_id = context.checkpoints[0].replaced[0] if context.checkpoints else context.items[0].id
    carryover = build_handoff_carryover(budget, jobs)
    compaction = Compaction(
        number=1,
        title=extract_title(summary),
        summary=summary,
        cause="handoff",
        replaced=(first_id, last_entry_id),
        carried=format_carryover(carryover, (first_id, last_entry_id)),
        carryover=carryover,
        parent=parent_id,
        before=budget.used_tokens,
    )
    paths = _find_named_paths(list(context.file_actions), f"{goal}\n{summary}")
    free_tokens = budget.post_compaction_tokens - budget.count_item_tokens(apply_compaction([], compaction))
    code_tokens = min(free_tokens, MAX_CODE_TOKENS)
    compaction = replace(compaction, working_set=_select_code(budget, paths, code_tokens, read_lines))
    return replace(compaction, after=budget.estimate_used_tokens(apply_compaction([], compaction)))


def _find_named_paths(paths: list[str], text: str) -> list[str]:
    """Return the `paths` that `text` names in full or by file name, in the order of their first mention."""
    indices = {}
    for path in paths:
        file_name = PurePath(path).name
        pattern = rf"(?<![\w./-])(?:(?:\./)?{re.escape(path)}|{re.escape(file_name)})(?![\w/-])"
        # ASCII, because some scripts put no space around a file name.
        if file_name in text and (match := re.search(pattern, text, re.ASCII)):
            indices[path] = match.start()
    return sorted(indices, key=indices.__getitem__)


def _select_code(budget: Budget, paths: list[str], max_tokens: int, read_lines: LineReader) -> tuple[Excerpt, ...]:
    """Take small files whole, and of the others what a working set would hold."""
    remaining_tokens = max_tokens
    excerpts = []
    large_files = {}
    for path in paths:
        lines = read_lines(path)
        if not lines:
            continue
        text = "\n".join([f"## {path}", *lines])
        tokens = budget.count_tokens(text)
        if tokens <= min(remaining_tokens, max_tokens * MAX_WHOLE_FILE_SHARE):
            remaining_tokens -= tokens
            excerpts.append(Excerpt(path, ((1, len(lines)),), text))
        else:
            large_files[path] = lines
    return (*excerpts, *build_retained_content(budget, [], remaining_tokens, large_files.get).working_set)
