"""Removal of images, and of references to them, that are more than three turns old."""

import re

from deepctx.context.budget import Budget
from deepctx.context.items import Item
from deepctx.context.pruning.scope import measure_pruning
from deepctx.session.entries import Pruning, Trim
from deepctx.session.markers import IMAGE_REMOVED, MEDIA_REMOVED

KEPT_TURN_COUNT = 4  # the current turn and the three before it
_MEDIA_REFERENCE = re.compile(
    r"\[media attached(?: \d+/\d+)?:[^\]\n]{0,2000}\]|\[Image: source:[^\]\n]{0,2000}\]|media://inbound/[^\s\])>\"']+"
)


def plan_media_pruning(budget: Budget) -> Pruning | None:
    """Plan the removal of old media. The outcome changes only when a turn starts or a pin is removed."""
    items = budget.context.items
    pinned_ids = budget.context.pinned_ids
    trims = []
    for item in items[: _find_recent_turns_start(items)]:
        if item.kind not in ("user", "result") or item.id in pinned_ids or item.is_restored:
            continue
        text = _remove_media(item)
        if text != item.message.text:
            trims.append(Trim(item.id, text))
    return measure_pruning(Pruning(cause="images", trims=tuple(trims)), budget) if trims else None


def _find_recent_turns_start(items: list[Item]) -> int:
    """Consecutive user messages, with any notes between them, start one turn."""
    turn_starts = []
    follows_user = False
    for index, item in enumerate(items):
        if item.kind == "user" and not follows_user:
            turn_starts.append(index)
        if item.kind != "note":
            follows_user = item.kind == "user"
    return turn_starts[-KEPT_TURN_COUNT] if len(turn_starts) > KEPT_TURN_COUNT else 0


def _remove_media(item: Item) -> str:
    text = item.message.text
    if "media" in text or "[Image" in text:  # much faster than the pattern
        text = _MEDIA_REFERENCE.sub(MEDIA_REMOVED, text)
    if item.has_images:
        text = f"{text}\n{IMAGE_REMOVED}".lstrip("\n")
    return text
