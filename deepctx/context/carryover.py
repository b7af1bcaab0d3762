"""The carry-over: what code preserves across a compaction, whatever the summary says."""

from collections.abc import Sequence

from msgspec.structs import replace

from deepctx.context.budget import Budget
from deepctx.context.carried_messages import list_dialog_responses, select_answers, select_user_messages
from deepctx.context.carryover_format import format_carryover
from deepctx.session.entries import CarriedJob, CarriedSkill, Carryover, Instruction, ToolResult

# Shares of the tokens that messages may take after a compaction.
TARGET_SHARE = 0.7  # the answers get what the other parts leave of this, within the next two limits
MIN_ANSWERS_SHARE = 0.05
MAX_ANSWERS_SHARE = 0.5
SKILLS_SHARE = 0.2
INSTRUCTIONS_SHARE = 0.4
FILE_LIST_SHARE = 0.05

MAX_FILE_LIST_TOKENS = 2000


def build_carryover(
    budget: Budget, last_replaced_id: int, available_tokens: int, jobs: Sequence[CarriedJob] = ()
) -> Carryover:
    """Build the carry-over of a compaction that replaces the messages up to `last_replaced_id`."""
    context = budget.context
    requests = select_user_messages(budget, last_replaced_id, available_tokens)
    visible_ids = {item.id for item in context.items if item.last_entry_id > last_replaced_id and not item.is_pruned}
    visible_ids |= {
        request.id for request in context.requests if request.id <= last_replaced_id and not request.attachments
    }
    is_plan_finished = all(step.status == "done" for step in context.plan)
    carryover = Carryover(
        mode=_get_effective_mode(budget),
        messages=tuple(requests.messages),
        dropped_request_ids=requests.dropped_ids,
        pins=tuple(pin.text for pin in context.pins if pin.target not in visible_ids),
        plan=() if is_plan_finished else context.plan,
        skills=_select_skills(budget, last_replaced_id, available_tokens * SKILLS_SHARE),
        instructions=_select_instructions(budget, last_replaced_id, available_tokens * INSTRUCTIONS_SHARE),
        jobs=tuple(jobs),
    )
    carryover = _add_file_list(budget, carryover, min(available_tokens * FILE_LIST_SHARE, MAX_FILE_LIST_TOKENS))

    free_share = TARGET_SHARE - budget.count_tokens(format_carryover(carryover)) / available_tokens
    answers_share = max(MIN_ANSWERS_SHARE, min(MAX_ANSWERS_SHARE, free_share))
    answers = select_answers(budget, last_replaced_id, available_tokens * answers_share)
    messages = sorted([*requests.messages, *answers.messages], key=lambda message: message.id)
    return replace(carryover, messages=tuple(messages), dropped_answer_ids=answers.dropped_ids)


def build_handoff_carryover(budget: Budget, jobs: Sequence[CarriedJob] = ()) -> Carryover:
    """Build the carry-over of a handoff: only what holds whatever the next goal is."""
    context = budget.context
    responses = list_dialog_responses(budget, context.items[-1].last_entry_id)
    return Carryover(
        mode=_get_effective_mode(budget),
        messages=tuple(response for response in responses if response.kind == "refusal"),
        pins=tuple(pin.text for pin in context.pins),
        jobs=tuple(jobs),
    )


def _get_effective_mode(budget: Budget) -> str:
    mode = budget.context.mode
    return "allow-all" if budget.settings.allow_all and mode != "plan" else mode


def _select_skills(budget: Budget, last_replaced_id: int, available_tokens: float) -> tuple[CarriedSkill, ...]:
    """Carry the most recently loaded skills that fit, and name the others."""
    history = budget.context.history
    skills = []
    for name, result_id in sorted(history.skill_result_ids.items(), key=lambda skill: -skill[1]):
        result = history.read_entry(result_id)
        if result_id > last_replaced_id or not isinstance(result, ToolResult):
            continue
        size = budget.count_tokens(result.text)
        if size <= available_tokens:
            available_tokens -= size
            skills.append(CarriedSkill(name, result.text))
        else:
            skills.append(CarriedSkill(name))
    return tuple(reversed(skills))


def _select_instructions(budget: Budget, last_replaced_id: int, available_tokens: float) -> tuple[Instruction, ...]:
    """All fit, unless the window has shrunk. One that is left out is sent again when its paths are next touched."""
    instructions = []
    for note in reversed(budget.context.history.instruction_notes.values()):
        available_tokens -= budget.count_tokens(note.text)
        if available_tokens >= 0 and note.id <= last_replaced_id:
            instructions.append(Instruction(note.path, note.text))
    return tuple(reversed(instructions))


def _add_file_list(budget: Budget, carryover: Carryover, available_tokens: float) -> Carryover:
    """Name the changed files and then those that were only read, the most recent first, and count the rest."""
    actions = budget.context.file_actions
    newest_first = list(reversed(actions))
    paths = []
    for path in sorted(newest_first, key=lambda path: actions[path] == "read"):
        available_tokens -= budget.count_tokens(path) + 1
        if available_tokens < 0:
            break
        paths.append(path)
    changed_paths = [path for path in paths if actions[path] != "read"]
    deleted_paths = budget.context.history.deleted_paths
    return replace(
        carryover,
        changed_files=tuple(path for path in changed_paths if path not in deleted_paths),
        deleted_files=tuple(path for path in changed_paths if path in deleted_paths),
        read_files=tuple(path for path in paths if actions[path] == "read"),
        unlisted_file_count=len(actions) - len(paths),
    )
