"""Recognizing a finished plan, and starting work on it."""

import re
from itertools import pairwise

from deepctx.agent.agent import Agent
from deepctx.session.entries import AssistantMessage, Mode, ModeChange, ToolResult
from deepctx.session.session import Session

_LIST_ITEM = re.compile(r"(?m)^\s*[-*•]\s|(?:^|[\s*])\d{1,2}[.)][\s*]")
_MIN_PLAN_STEPS = 2


def find_finished_plan(agent: Agent) -> str | None:
    """Return the plan that the last turn ended with, in plan mode. An answer that lists no steps is not one."""
    context = agent.context
    if context.mode != "plan" or not context.requests:
        return None
    answer = ""
    checklist = ""
    for entry_id in range(context.requests[-1].id, agent.session.last_id + 1):
        match agent.session.read_entry(entry_id) if entry_id in agent.session else None:
            case AssistantMessage(text=text):
                answer = text.strip()
            case ToolResult(plan=items) if items is not None:
                checklist = "\n".join(f"- {item.text}" for item in items if item.status != "done")
    if checklist or len(_LIST_ITEM.findall(answer)) >= _MIN_PLAN_STEPS:
        return f"{answer}\n\n{checklist}".strip()
    return None


def get_mode_after_planning(agent: Agent) -> Mode:
    """Return the last mode other than plan in which the model replied, or else the default mode.

    The mode just before plan is no guide, since Shift+Tab passes through all the others.
    """
    session = agent.session
    for change, next_change in reversed(list(pairwise(session.iter_entries(ModeChange)))):
        entries = (session.read_entry(entry_id) for entry_id in range(change.id, next_change.id) if entry_id in session)
        if change.mode != "plan" and any(isinstance(entry, AssistantMessage) for entry in entries):
            return change.mode
    default_mode = agent.settings.permissions.default_mode
    return "ask" if default_mode == "plan" else default_mode


def start_plan(agent: Agent) -> None:
    """Leave plan mode, and tell the model to start."""
    agent.set_mode(get_mode_after_planning(agent))
    agent.send_message("I approve the plan. Carry it out.")


async def start_plan_in_new_session(agent: Agent, plan_text: str) -> None:
    """Switch to a session that holds only the pins, the requests made in plan mode and `plan_text`, and start there."""
    pins = [pin.text for pin in agent.context.pins]
    requests = "\n\n".join(_list_planning_requests(agent))
    mode = get_mode_after_planning(agent)
    await agent.open_session(Session.create(agent.cwd, agent.runtime.clock, agent.session.store))
    for pin in pins:
        agent.editor.pin(pin)
    agent.set_mode(mode)
    agent.send_message(f"{requests}\n\nI approved this plan for it. Carry it out.\n\n{plan_text}")


def _list_planning_requests(agent: Agent) -> list[str]:
    """Return the user's messages since plan mode began, and at least the last one."""
    planning_start_id = max((change.id for change in agent.session.iter_entries(ModeChange)), default=0)
    requests = agent.context.requests
    return [request.text for request in requests if request.id > planning_start_id] or [requests[-1].text]
