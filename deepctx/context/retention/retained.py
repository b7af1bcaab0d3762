"""The division of tokens between the working set and evidence, for a pruning or a compaction."""

from typing import NamedTuple

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.retention.evidence import select_evidence
from deepctx.context.retention.open_reads import get_message_capacity
from deepctx.context.retention.snapshot import RetentionSnapshot, find_whole_ids
from deepctx.context.retention.working_set import select_working_set
from deepctx.context.tracking.anchors import LineReader
from deepctx.session.entries import Excerpt

MAX_WORKING_SET_TOKENS = 32_000  # not counting open reads
MAX_EVIDENCE_TOKENS = 12_000
# Shares of the tokens that messages may take below the compaction threshold.
MAX_CODE_SHARE = 0.55  # open reads and the working set together
MAX_WORKING_SET_SHARE = 0.35
MAX_EVIDENCE_SHARE = 0.12
MIN_EVIDENCE_SHARE_OF_LIMIT = 0.2


class RetainedContent(NamedTuple):
    """What stays of the pruned or compacted results."""

    working_set: tuple[Excerpt, ...]
    evidence: str


def select_retained_content(snapshot: RetentionSnapshot, kept_items: list[Item], max_tokens: float) -> RetainedContent:
    """Return evidence and the working set, within `max_tokens` together, for a context reduced to `kept_items`."""
    budget = snapshot.budget
    capacity = get_message_capacity(budget)
    whole_ids = find_whole_ids(kept_items)
    open_tokens = snapshot.reads.open_tokens
    kept_open_tokens = sum(tokens for result_id, tokens in open_tokens.items() if result_id in whole_ids)
    pruned_open_tokens = sum(open_tokens.values()) - kept_open_tokens
    working_set_tokens = min(
        min(MAX_WORKING_SET_TOKENS, capacity * MAX_WORKING_SET_SHARE) + pruned_open_tokens,
        capacity * MAX_CODE_SHARE - kept_open_tokens,
        max_tokens * (1 - MIN_EVIDENCE_SHARE_OF_LIMIT),
    )
    working_set = select_working_set(snapshot, kept_items, working_set_tokens)
    remaining_tokens = max_tokens - sum(budget.count_tokens(excerpt.text) for excerpt in working_set)
    evidence_tokens = min(MAX_EVIDENCE_TOKENS, capacity * MAX_EVIDENCE_SHARE, remaining_tokens)
    return RetainedContent(working_set, select_evidence(snapshot, kept_items, working_set, evidence_tokens))


def build_retained_content(
    budget: Budget, kept_items: list[Item], max_tokens: float, read_lines: LineReader
) -> RetainedContent:
    """Call `select_retained_content` with a new snapshot of the files."""
    files = budget.context.history.observations.open_files(read_lines)
    snapshot = RetentionSnapshot(budget, files, kept_items)
    return select_retained_content(snapshot, kept_items, max_tokens)
