"""The effect of a pruning or a compaction on a list of items. Planning and log replay share these functions."""

from collections.abc import Iterable

from msgspec.structs import replace

from deepctx.context.items import Item, apply_trim, create_record_item, create_summary_item, create_working_set_item
from deepctx.session.entries import AssistantMessage, Compaction, Pruning, Trim


def apply_pruning(items: list[Item], pruning: Pruning) -> list[Item]:
    """Return a new list with the trims and folds applied, and the new working set after the last of them."""
    # Format 1 logs negate the id of a working set.
    removed_ids = {abs(item_id) for fold in pruning.folds if not fold.text for item_id in fold.ids}
    folds_by_id = {item_id: fold for fold in pruning.folds if fold.text for item_id in fold.ids}
    trimmed_ids = {trim.id for trim in pruning.trims}
    result: list[Item] = []
    working_set_index = 0
    previous_fold = None
    for item in _apply_trims(items, pruning.trims):
        if item.kind == "working-set" and item.id in removed_ids:
            working_set_index = len(result)
            continue
        fold = folds_by_id.get(item.id)
        if fold is None:
            result.append(item)
            if item.id in trimmed_ids:
                working_set_index = len(result)
        else:
            if fold is previous_fold:
                result[-1] = replace(result[-1], last_entry_id=item.last_entry_id, step=item.step)
            else:
                result.append(create_record_item(fold, item))
            working_set_index = len(result)
        previous_fold = fold
    if (pruning.working_set or pruning.evidence) and working_set_index:
        result.insert(working_set_index, create_working_set_item(pruning, result[working_set_index - 1]))
    return result


def apply_compaction(items: list[Item], compaction: Compaction) -> list[Item]:
    """Return a new list: the summary, the working set, and the items after the replaced range."""
    summary = create_summary_item(compaction)
    result = [summary]
    if compaction.working_set or compaction.evidence:
        result.append(create_working_set_item(compaction, summary))
    tail = (item for item in items if item.last_entry_id > summary.last_entry_id)
    return result + _apply_trims(tail, compaction.trims)


def mark_rewritten_replies(items: list[Item], start: int) -> list[Item]:
    """Return a new list in which the replies from `start` on are marked as following a change."""
    return items[:start] + [_mark_rewritten(item) for item in items[start:]]


def _mark_rewritten(item: Item) -> Item:
    message = item.message
    if isinstance(message, AssistantMessage) and not message.rewritten:
        return replace(item, message=replace(message, rewritten=True))
    return item


def _apply_trims(items: Iterable[Item], trims: tuple[Trim, ...]) -> list[Item]:
    trims_by_id = {trim.id: trim for trim in trims}
    return [
        apply_trim(item, trims_by_id[item.id]) if item.id in trims_by_id and not item.is_placeholder else item
        for item in items
    ]
