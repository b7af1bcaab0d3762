"""The positions in a list of items that requests mark for the provider's cache, because a pruning may start there."""

from deepctx.context.items import Item


def find_cache_breakpoints(items: list[Item]) -> tuple[int, ...]:
    """Return the prefix lengths to mark. Only a rewrite moves them.

    Most prunings start where the last one ended. One that also merges records starts at the first that is not final.
    """
    return _find_first_mutable_index(items), find_unpruned_start(items)


def find_unpruned_start(items: list[Item]) -> int:
    """Return the index of the working set, or else of the item after the last record; 0 if there is neither."""
    for index in reversed(range(len(items))):
        if items[index].kind == "working-set":
            return index
        if items[index].kind in ("record", "summary"):
            return index + 1
    return 0


def _find_first_mutable_index(items: list[Item]) -> int:
    """Steps before a final record do not count: they have been protected for so long that they will probably stay."""
    last_final_index = max((index for index, item in enumerate(items) if item.record_form == "final"), default=0)
    for index, item in enumerate(items):
        if item.record_form in ("calls", "merged"):
            return index
        if index >= last_final_index and (item.calls or item.attached_paths or item.kind == "working-set"):
            return index
    return 0
