"""The flows of an approval, a question, a finished plan and the rule list."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from deepctx.agent.plan_approval import get_mode_after_planning, start_plan, start_plan_in_new_session
from deepctx.commands.permissions import describe_mode, list_rules, revoke_rule
from deepctx.permissions.approval import ApprovalRequest, ApprovalResponse
from deepctx.permissions.questions import Question
from deepctx.permissions.rules import parse_rule
from deepctx.settings.save import save_default_mode
from deepctx.tui.dialogs.approval import REFUSAL, ApprovalDialog, EditRules, SwitchToAuto
from deepctx.tui.dialogs.base import show_dialog
from deepctx.tui.dialogs.choice import ask_confirmation
from deepctx.tui.dialogs.inline_choice import InlineChoiceDialog, InlineHost
from deepctx.tui.dialogs.interruption import DraftEditor
from deepctx.tui.dialogs.permissions import RulePicker
from deepctx.tui.dialogs.question import PlanDialog, QuestionDialog
from deepctx.tui.dialogs.text_input import TextInputDialog
from deepctx.tui.dialogs.widgets import TextField
from deepctx.tui.flows.host import FlowHost
from deepctx.tui.render.documents import create_text_document

_RULE_HELP = "Narrow or widen it: shell(npm test:*), write(src/*), SERVER(get_*). Leave it empty to drop it."


class QuestionHost(Protocol):
    """Shows the agent's questions one at a time, when no other dialog is open."""

    async def show_question[Value](
        self, create_dialog: Callable[[DraftEditor, InlineHost], InlineChoiceDialog[Value]]
    ) -> Value | None:
        """Show a new dialog until one is answered or closed, not postponed."""


async def run_approval_flow(
    host: FlowHost, questions: QuestionHost, request: ApprovalRequest, *, is_first: bool
) -> ApprovalResponse:
    """Ask whether a call may run, letting the user edit its rules first. The run's first approval offers `auto`."""
    agent = host.agent
    offers_auto = is_first and agent.context.mode == "ask" and await agent.runtime.sandbox.find_problem() is None
    while True:
        match await questions.show_question(partial(ApprovalDialog, request, offers_auto=offers_auto)):
            case EditRules():
                request = replace(request, rules=await _edit_rules(host, request.rules))
            case SwitchToAuto():
                with host.report_errors():
                    agent.set_mode("auto")
                    save_default_mode(agent.cwd, "auto")
                return ApprovalResponse("once")
            case ApprovalResponse() as response:
                return replace(response, rules=request.rules)
            case _:
                return REFUSAL


async def run_question_flow(questions: QuestionHost, question: Question) -> str | None:
    """Return the user's answer to `question`, or None if they skip it."""
    return await questions.show_question(partial(QuestionDialog, question))


async def run_plan_flow(host: FlowHost, questions: QuestionHost, plan_text: str) -> None:
    """Offer to carry out the plan that the turn ended with."""
    agent = host.agent
    match await questions.show_question(partial(PlanDialog, get_mode_after_planning(agent))):
        case "start":
            start_plan(agent)
        case "start fresh":
            await host.run_in_order("Start the plan", start_plan_in_new_session(agent, plan_text))


async def run_permissions_flow(host: FlowHost) -> None:
    """List the rules, and revoke each one that the user picks and confirms."""
    agent = host.agent
    while rule := await show_dialog(host.app, RulePicker(list_rules(agent), describe_mode(agent))):
        if await ask_confirmation(host.app, "Revoke this rule?", rule.rule, "Revoke"):
            await host.run_in_order("/permissions revoke", revoke_rule(agent, rule))


async def _edit_rules(host: FlowHost, rules: tuple[str, ...]) -> tuple[str, ...]:
    """Return `rules` as the user rewrote them, or unchanged if the user goes back."""

    async def validate_rule(text: str) -> None:
        if text:
            parse_rule(text, host.agent.cwd)

    edited_rules = []
    for number, rule in enumerate(rules, 1):
        title = "Edit the rule" if len(rules) == 1 else f"Edit rule {number} of {len(rules)}"
        field = TextField("No rule", rule)
        field.select_on_focus = False
        document = create_text_document((_RULE_HELP, "muted"))
        text = await show_dialog(
            host.app, TextInputDialog(title, document, field, allow_empty=True, validate=validate_rule)
        )
        if text is None:
            return rules
        edited_rules.append(text)
    return tuple(rule for rule in edited_rules if rule)
