"""Grouping pruned steps into records, and merging the records that have aged."""

from collections.abc import Iterator
from itertools import groupby

from deepctx.context.breakpoints import find_unpruned_start
from deepctx.context.budget import Budget
from deepctx.context.history import History
from deepctx.context.items import Item
from deepctx.context.retention.records import build_merged_record, build_record
from deepctx.session.entries import Fold, Message, RecordForm
from deepctx.util.errors import DeepctxError

MIN_MERGE_AGE_STEPS = 20
MIN_MERGED_TOKENS = 1000  # less does not justify rewriting the cache from further back
KEPT_NARRATION_ANSWER_COUNT = 2  # narration stays in the open request and in this many finished ones


def plan_folds(budget: Budget, pruned_ids: set[int], *, is_cache_warm: bool) -> tuple[Fold, ...]:
    """Fold the messages `pruned_ids` into records, remove the old working set, and shorten old records."""
    history = budget.context.history
    answers = [item for item in history.items if item.kind == "assistant" and not item.calls]
    old_answers = answers[:-KEPT_NARRATION_ANSWER_COUNT]
    last_old_step = old_answers[-1].step if old_answers else 0

    def choose_form(item: Item) -> RecordForm:
        if history.step - item.step < MIN_MERGE_AGE_STEPS:
            return "calls"
        return "final" if item.step < last_old_step else "merged"

    records = [item for item in history.items if item.kind == "record" and item.record_form != "final"]
    aged_records = [item for item in records if choose_form(item) not in (item.record_form, "calls")]
    older_items = history.items[: find_unpruned_start(history.items)]
    starts_earlier = not is_cache_warm or any(item.id in pruned_ids for item in older_items)
    if starts_earlier or budget.count_item_tokens(aged_records) >= MIN_MERGED_TOKENS:
        pruned_ids = pruned_ids | {item.id for item in aged_records}

    folds = [Fold((item.id,), "") for item in history.items if item.kind == "working-set"]
    items = (item for item in history.items if item.kind != "working-set")
    for form, group in groupby(items, lambda item: choose_form(item) if _is_among(item, pruned_ids) else None):
        if form:
            ids = tuple(entry_id for item in group for entry_id in item.covered_ids or (item.id,))
            folds.append(Fold(ids, _build_text(history, ids, form), form))
    return tuple(folds)


def _is_among(item: Item, ids: set[int]) -> bool:
    return item.id in ids and not item.is_placeholder


def _build_text(history: History, ids: tuple[int, ...], form: RecordForm) -> str:
    messages = list(_read_messages(history, ids))
    if form == "calls":
        return build_record(messages)
    return build_merged_record(messages, ids, is_final=form == "final")


def _read_messages(history: History, ids: tuple[int, ...]) -> Iterator[Message]:
    for entry_id in ids:
        item = history.get_item(entry_id)
        try:
            entry = item.message if item and item.kind != "record" else history.read_entry(entry_id)
        except DeepctxError:  # lost to log damage
            continue
        if isinstance(entry, Message) and entry_id not in history.activity.dropped_ids:
            yield entry
