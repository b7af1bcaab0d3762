"""Open reads: what the model has read for the open request and not yet acted on. They stay whole."""

from typing import NamedTuple

from deepctx.context.budget import Budget
from deepctx.context.tokenizer import ASCII_CHARS_PER_TOKEN
from deepctx.context.tracking.activity import Activity

OPEN_READS_SHARE = 0.5  # of the tokens that messages may take below the compaction threshold
MAX_OTHER_CHANGE_STEPS = 5


class ReadStatus(NamedTuple):
    """The recent reads by result id. Each is in one of the mappings."""

    open_tokens: dict[int, int]
    acted_steps: dict[int, int]  # the step at which the model acted on it
    overflow_steps: dict[int, int]  # the estimated step at which newer open reads took its capacity


def get_read_status(budget: Budget) -> ReadStatus:
    """Classify the recent reads. The newest open ones get the capacity.

    The model acts on a read by answering, by changing that file, or by changing others in many steps.
    """
    status = ReadStatus({}, {}, {})
    capacity = get_message_capacity(budget) * OPEN_READS_SHARE
    current_step = budget.context.history.step
    capacity_steps = None  # how far back the reads that fit reach
    answer_step = None
    change_steps: list[int] = []  # latest first
    change_steps_by_path: dict[str, int] = {}
    for activity in reversed(budget.context.history.activity.activities):
        if activity.kind == "answer":
            answer_step = activity.step
        elif activity.kind == "change":
            change_steps_by_path[activity.path] = activity.step
            if activity.step not in change_steps[-1:]:
                change_steps.append(activity.step)
        elif activity.kind == "attachment":  # it takes no capacity, but ages only from the answer
            status.acted_steps[activity.id] = current_step if answer_step is None else answer_step
        elif activity.kind == "read":
            steps = [answer_step, change_steps_by_path.get(activity.path)]
            if len(change_steps) >= MAX_OTHER_CHANGE_STEPS:
                steps.append(change_steps[-MAX_OTHER_CHANGE_STEPS])
            if acted_step := min(filter(None, steps), default=None):
                status.acted_steps[activity.id] = acted_step
            elif capacity_steps is None and (tokens := _count_tokens(budget, activity)) <= capacity:
                capacity -= tokens
                status.open_tokens[activity.id] = tokens
            else:
                capacity_steps = current_step - activity.step if capacity_steps is None else capacity_steps
                status.overflow_steps[activity.id] = activity.step + capacity_steps
    return status


def get_message_capacity(budget: Budget) -> int:
    """Return the tokens that messages may take before a compaction starts."""
    return max(0, budget.compaction_threshold - budget.prefix_tokens)


def _count_tokens(budget: Budget, activity: Activity) -> int:
    item = budget.context.history.get_item(activity.id)
    if item and item.kind == "result" and not item.is_pruned:
        return budget.count_item_tokens([item])
    return activity.char_count // ASCII_CHARS_PER_TOKEN
