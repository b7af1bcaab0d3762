"""Truncation of individual messages: old attachments, what the user drops, and the largest as a last resort."""

import json

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.items import Item, apply_trim, format_omission, truncate_middle
from deepctx.context.pruning.scope import measure_pruning
from deepctx.session.entries import Fold, Pruning, ToolCall, Trim
from deepctx.session.history import decode_arguments
from deepctx.session.markers import OMITTED
from deepctx.util.markup import wrap_if_tagged

MAX_ARGUMENT_CHARS = 300
MIN_RESULT_CHARS = 200
TRUNCATION_MARGIN = 1.2  # token estimates are approximate, so a little more than the excess is removed
_TRUNCATION_ORDER = frozendict(assistant=0, result=1, note=1, user=2)


def plan_drop(item: Item, budget: Budget) -> Pruning:
    """Plan the removal of one item's content. A message leaves a marker, so that calls stay paired."""
    if item.kind == "working-set":
        return measure_pruning(Pruning(cause="dropped", folds=(Fold((item.id,), ""),)), budget)
    marker = format_omission(len(item.message.text), item.id) if item.message.text else ""
    trim = Trim(item.id, marker + _format_image_marker(item), calls=_truncate_calls(item))
    return measure_pruning(Pruning(cause="dropped", trims=(trim,)), budget)


def plan_file_drop(working_set: Item, path: str, budget: Budget) -> Pruning:
    """Plan the replacement of `working_set` with one that lacks the file `path`."""
    excerpts = tuple(excerpt for excerpt in working_set.excerpts if excerpt.path != path)
    folds = (Fold((working_set.id,), ""),)
    pruning = Pruning(cause="dropped", folds=folds, working_set=excerpts, evidence=working_set.evidence)
    return measure_pruning(pruning, budget)


def plan_attachment_trims(items: list[Item], budget: Budget) -> tuple[Trim, ...]:
    """Reduce each of the user messages `items` to the typed text and the names of its attachments."""
    typed_texts = {request.id: request.text for request in budget.context.requests}
    trims = []
    for item in items:
        marker = wrap_if_tagged(
            f"{OMITTED} the attached {', '.join(dict.fromkeys(item.attached_paths))}; recall {item.id}]"
        )
        trims.append(Trim(item.id, f"{typed_texts[item.id]}\n\n{marker}"))
    return tuple(trims)


def truncate_to_fit(
    items: list[Item], excess_tokens: int, budget: Budget, *, include_unanswered: bool
) -> tuple[Trim, ...]:
    """Free about `excess_tokens`: large arguments first, then results, then user messages, each largest first.

    User messages, and results that the model has not seen yet, are truncated only with `include_unanswered`.
    """
    pinned_ids = budget.context.pinned_ids
    candidates = [
        item
        for item in items
        if item.kind in _TRUNCATION_ORDER and not (item.id in pinned_ids or item.is_state_note or item.is_placeholder)
    ]
    candidates.sort(key=lambda item: (_TRUNCATION_ORDER[item.kind], -budget.count_item_tokens([item])))
    trims = []
    for item in candidates:
        if excess_tokens <= 0:
            break
        is_unanswered = item.step == budget.context.history.step and item.kind != "assistant"
        if (is_unanswered or item.kind == "user") and not include_unanswered:
            continue
        if item.calls:
            trim = _trim_reply(item, budget, include_text=include_unanswered)
        else:
            trim = _trim_text(item, budget, excess_tokens)
        freed_tokens = budget.count_item_tokens([item]) - budget.count_item_tokens([apply_trim(item, trim)])
        if freed_tokens > 0:
            trims.append(trim)
            excess_tokens -= freed_tokens
    return tuple(trims)


def _trim_reply(item: Item, budget: Budget, *, include_text: bool) -> Trim:
    text = item.message.text
    if include_text:
        text = truncate_middle(text, budget.estimate_char_count(text, budget.max_user_message_tokens / 2), item.id)
    return Trim(item.id, text, calls=_truncate_calls(item))


def _trim_text(item: Item, budget: Budget, excess_tokens: int) -> Trim:
    requests = budget.context.requests
    kept_tokens = budget.count_item_tokens([item]) - excess_tokens * TRUNCATION_MARGIN
    if requests and item.id == requests[-1].id:
        kept_tokens = max(kept_tokens, budget.max_user_message_tokens)
    text = item.message.text
    max_chars = max(MIN_RESULT_CHARS, budget.estimate_char_count(text, kept_tokens))
    return Trim(item.id, truncate_middle(text, max_chars, item.id) + _format_image_marker(item))


def _format_image_marker(item: Item) -> str:
    return f"{OMITTED} the images]" if item.has_images else ""


def _truncate_calls(item: Item) -> tuple[ToolCall, ...]:
    calls = []
    for call in item.calls:
        arguments = {name: _truncate_argument(value, item.id) for name, value in decode_arguments(call).items()}
        calls.append(replace(call, arguments=json.dumps(arguments, ensure_ascii=False)))
    return tuple(calls)


def _truncate_argument(value: object, entry_id: int) -> object:
    char_count = len(value if isinstance(value, str) else json.dumps(value))
    return format_omission(char_count, entry_id) if char_count > MAX_ARGUMENT_CHARS else value
