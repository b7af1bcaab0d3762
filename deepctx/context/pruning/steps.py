"""Which steps the `auto` mode may prune, and for how long each has been unused."""

from collections.abc import Iterator

from msgspec import Struct

from deepctx.context.budget import Budget
from deepctx.context.items import Item, split_steps
from deepctx.context.pruning.pending_work import find_pending_work_ids
from deepctx.context.pruning.scope import get_prunable_range, is_protected
from deepctx.context.retention.open_reads import get_read_status


class PrunableStep(Struct, frozen=True, gc=False):
    """A reply with its results, or an answered request with its attachments."""

    items: list[Item]
    idle_steps: int  # since it became prunable
    open_read_ids: list[int]  # these keep the step in the context, unless the working set takes them over
    has_acted_read: bool

    @property
    def is_unused(self) -> bool:
        """Whether carrying it counts toward the cost of not pruning."""
        return self.has_acted_read or not self.open_read_ids


def iter_prunable_steps(budget: Budget) -> Iterator[PrunableStep]:
    """Yield the old steps with calls or attachments that nothing but an open read protects."""
    context = budget.context
    reads = get_read_status(budget)
    rules = budget.settings.context_pruning
    protected_ids = context.pinned_ids | find_pending_work_ids(context.items)
    prunable_range = get_prunable_range(budget)
    for group in split_steps(context.items[prunable_range.start : prunable_range.stop]):
        items = [item for item in group if item.kind != "working-set"]
        is_answered_attachment = bool(group[0].attached_paths) and group[0].id < context.history.last_answer_id
        if not (group[0].calls or is_answered_attachment):
            continue
        if any(is_protected(item, protected_ids, rules.tools) for item in items):
            continue
        acted_steps = [reads.acted_steps[item.id] for item in items if item.id in reads.acted_steps]
        overflow_steps = [reads.overflow_steps[item.id] for item in items if item.id in reads.overflow_steps]
        last_used_step = max([items[0].step + rules.keep_last_assistants - 1, *acted_steps, *overflow_steps])
        yield PrunableStep(
            items,
            idle_steps=max(0, context.history.step - last_used_step),
            open_read_ids=[item.id for item in items if item.id in reads.open_tokens],
            has_acted_read=bool(acted_steps),
        )
