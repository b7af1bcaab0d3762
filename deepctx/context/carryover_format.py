"""The text in which the model receives a carry-over, and the user's notice of what it lacks."""

from collections.abc import Sequence

from deepctx.context.state_notes import MODE_DESCRIPTIONS, format_pins
from deepctx.session.entries import CarriedJob, CarriedMessage, Carryover, Compaction, RequestStatus
from deepctx.util.markup import wrap_block, wrap_if_tagged
from deepctx.util.text import pluralize, truncate_line

MAX_JOB_COMMAND_CHARS = 200

_STATUS_FLAGS: frozendict[RequestStatus, tuple[str, ...]] = frozendict(
    {
        "": (),
        "open": ("still open",),
        "answered": ("answered",),
        "failed": ("turn failed",),
        "interrupted": ("turn interrupted",),
    }
)


def format_carryover(carryover: Carryover, replaced: tuple[int, int] | None = None) -> str:
    """Return one Markdown section for each part of `carryover`. `replaced` is the id range that `recall` restores."""
    plan_lines = [f"- [{step.status}] {step.text}" for step in carryover.plan]
    skill_blocks = [
        wrap_block("instructions", skill.text or "(too long to keep here; load it again)", skill=skill.name)
        for skill in carryover.skills
    ]
    instruction_blocks = [wrap_block("instructions", file.text, file=file.path) for file in carryover.instructions]
    sections = {
        "Replaced by the summary": _format_replaced_range(*replaced) if replaced else "",
        "The user's own messages and your final answers, oldest first": _format_messages(carryover),
        "Pinned by the user, and still in force": format_pins(carryover.pins),
        "Your plan, as you last updated it": wrap_if_tagged("\n".join(plan_lines)),
        "Project instructions for files that you have touched": "\n".join(instruction_blocks),
        "Skills you loaded": "\n".join(skill_blocks),
        "Files": wrap_if_tagged(_format_file_list(carryover)),
        "Background jobs that were running at this point": wrap_if_tagged("\n".join(map(_format_job, carryover.jobs))),
        "Mode at this point": MODE_DESCRIPTIONS[carryover.mode],
    }
    return "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)


def build_dropped_messages_warning(compaction: Compaction, checkpoints: Sequence[Compaction]) -> str:
    """Return a notice if `compaction` drops a user message that the last of `checkpoints` kept, and otherwise ""."""
    new_ids = _get_dropped_ids(compaction)
    if checkpoints:
        new_ids -= _get_dropped_ids(checkpoints[-1])
    if not new_ids:
        return ""
    return (
        f"The compaction dropped {pluralize(len(new_ids), 'message')} of yours that no longer fit in the context. "
        "The model has only its summary of them, and recall. Use /pin for a rule that must stay."
    )


def _get_dropped_ids(compaction: Compaction) -> set[int]:
    return set(compaction.carryover.dropped_request_ids) if compaction.carryover else set()


def _format_replaced_range(first_id: int, last_id: int) -> str:
    return f"Ids {first_id}-{last_id}. recall searches them, or returns any of them word for word."


def _format_messages(carryover: Carryover) -> str:
    omissions = {"user message": carryover.dropped_request_ids, "answer": carryover.dropped_answer_ids}
    lines = [
        f"({pluralize(len(ids), noun)} left out, within ids {ids[0]}-{ids[-1]}; use recall)"
        for noun, ids in omissions.items()
        if ids
    ]
    return "\n".join([*lines, *map(_format_message, carryover.messages)])


def _format_message(message: CarriedMessage) -> str:
    match message.kind:
        case "request":
            return wrap_block("user", message.text, *_STATUS_FLAGS[message.status])
        case "answer":
            return wrap_block("answer", message.text, id=str(message.id))
        case "refusal":
            return wrap_block("user", message.text, refused=message.subject)
        case "reply":
            return wrap_block("user", message.text, question=message.subject)


def _format_file_list(carryover: Carryover) -> str:
    groups = {
        "You changed": carryover.changed_files,
        "You deleted or moved": carryover.deleted_files,
        "You read": carryover.read_files,
    }
    lines = [f"{label}: {', '.join(paths)}" for label, paths in groups.items() if paths]
    if carryover.unlisted_file_count:
        lines.append(f"Not listed: {pluralize(carryover.unlisted_file_count, 'file')}")
    return "\n".join(lines)


def _format_job(job: CarriedJob) -> str:
    output = f"output in {job.output_path}; " if job.output_path else ""
    return f"- `{truncate_line(job.command, MAX_JOB_COMMAND_CHARS)}` ({output}end it with kill -- -{job.pid})"
