"""Detection of re-fetches: reads, searches and recalls that return what a pruning had removed."""

from deepctx.context.budget import Budget
from deepctx.context.items import find_unanswered_start
from deepctx.session.entries import Refetch
lazy from deepctx.context.tracking.anchors import compute_line_keys
lazy from deepctx.context.tracking.observations import Observation

MIN_REMOVED_SHARE = 0.5  # of a result's distinct lines


def find_refetches(budget: Budget) -> list[Refetch]:
    """Return an entry for each re-fetch among the results of the last step that has none yet."""
    context = budget.context
    history = context.history
    if not context.usage.pruning_count:
        return []
    results = [item for item in context.items[find_unanswered_start(context.items) :] if item.kind == "result"]
    if not results or any(item.id in history.activity.refetched_ids for item in results):
        return []
    fetch_ids = history.activity.find_fetch_ids(results[0].id)
    if not fetch_ids:
        return []

    observations = history.observations.load_observations()
    earlier = [observation for observation in observations if observation.result and observation.id < results[0].id]
    shares = {
        fetch.id: _compute_removed_share(budget, fetch, earlier) for fetch in observations if fetch.id in fetch_ids
    }
    refetched = [item for item in results if shares.get(item.id, 0) >= MIN_REMOVED_SHARE]
    # A step that did nothing else was one more request, whose cost its results share.
    request_tokens = budget.reported_tokens // len(results) if len(refetched) == len(results) else 0
    return [
        Refetch(
            target=item.id,
            tokens=round(budget.count_item_tokens([item]) * shares[item.id]),
            request_tokens=request_tokens,
        )
        for item in refetched
    ]


def _compute_removed_share(budget: Budget, fetch: Observation, earlier: list[Observation]) -> float:
    """Return the share of the fetched lines that only pruned results had shown."""
    history = budget.context.history
    removed_keys: set[int] = set()
    visible_keys: set[int] = set()
    for observation in earlier:
        if fetch.path and observation.path != fetch.path:
            continue
        if history.is_in_view(observation.id):
            visible_keys |= fetch.line_keys & observation.line_keys
        elif observation.id > history.last_compacted_id:
            removed_keys |= fetch.line_keys & observation.line_keys
    if not removed_keys:
        return 0.0
    for item in history.items:
        for excerpt in item.excerpts:
            if fetch.path in ("", excerpt.path):
                visible_keys.update(compute_line_keys(excerpt.text))
    removed_count = len(removed_keys - visible_keys)
    if removed_count and fetch.result and fetch.result.name == "recall":  # its other lines are headings
        return 1.0
    return removed_count / len(fetch.line_keys)
