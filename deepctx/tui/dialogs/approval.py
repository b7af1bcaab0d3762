"""The dialogs that grant permission: for one tool call, and for a project's own settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import ClassVar

from textual.binding import Binding, BindingType

from deepctx.permissions.approval import ApprovalRequest, ApprovalResponse
from deepctx.settings.trust import TrustRequest
from deepctx.tui.dialogs.choice import Option
from deepctx.tui.dialogs.inline_choice import InlineChoiceDialog, InlineHost, Postponement
from deepctx.tui.dialogs.interruption import DraftEditor, InterruptingDialog
from deepctx.tui.render.documents import Document, create_diff_document, create_text_document, join_documents
from deepctx.tui.render.lines import measure_line
from deepctx.tui.render.rows import Frame, Row

REFUSAL = ApprovalResponse("no")

_OPTION_LABEL_COLUMNS = 30  # before the rules in the options that grant them


@dataclass(frozen=True)
class EditRules:
    """The user wants to rewrite the request's rules before answering."""


@dataclass(frozen=True)
class SwitchToAuto:
    """The user approves this call, and wants the `auto` mode for this project."""


type ApprovalChoice = ApprovalResponse | EditRules | SwitchToAuto


class ApprovalDialog(InlineChoiceDialog[ApprovalChoice]):
    """Asks whether a tool call may run."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+e", "edit_rules", "edit the rule")]
    TEXT_PLACEHOLDER = "What should it do instead? Enter alone just says no."
    TEXT_ACTION_LABEL = "refuse"

    def __init__(self, request: ApprovalRequest, draft: DraftEditor, host: InlineHost, *, offers_auto: bool) -> None:
        title = f"{request.agent_name}: {request.title}" if request.agent_name else request.title
        options = _build_options(request, offers_auto=offers_auto)
        super().__init__(title, _build_document(request), options, draft, host, escape_label="refuse")
        self._has_rules = bool(request.rules)

    def get_hint_overrides(self) -> dict[str, str]:
        """Hide the key that edits rules where it does nothing."""
        overrides = super().get_hint_overrides()
        if self.focused or not self._has_rules:
            overrides["edit_rules"] = ""
        return overrides

    def needs_text(self, option: Option[ApprovalChoice | Postponement]) -> bool:
        """Ask for a refusal's reason."""
        return option.value is REFUSAL

    def submit_text(self, text: str) -> None:
        """Refuse, with `text` as the reason."""
        self.finish(ApprovalResponse("no", text))

    def action_edit_rules(self) -> None:
        """Close, so that the rules can be edited."""
        if self._has_rules:
            self.finish(EditRules())


def _build_options(request: ApprovalRequest, *, offers_auto: bool) -> list[Option[ApprovalChoice | Postponement]]:
    """Put the occasional options after the refusal, so that they never move it to another digit."""
    rules = ", ".join(request.rules)
    options: list[Option[ApprovalChoice | Postponement]] = [Option(ApprovalResponse("once"), "Yes, once", shortcut="y")]
    if rules:
        options.append(Option(ApprovalResponse("always"), "Always in this project", rules, shortcut="a"))
    options.append(Option(REFUSAL, "No, and say why", shortcut="n"))
    if rules:
        options.append(Option(ApprovalResponse("session"), "Yes, for this session", rules, shortcut="s"))
    if offers_auto:
        options.append(Option(SwitchToAuto(), "Yes, and use auto here", "edits run; commands run in a sandbox"))
    return options


def _build_document(request: ApprovalRequest) -> Document:
    rules = ", ".join(request.rules)

    def render_long_rules(frame: Frame) -> Iterable[Row]:
        """Show the rules in full if their option would truncate them, so that nothing is granted unseen."""
        if measure_line([(rules, "")]) <= frame.width - _OPTION_LABEL_COLUMNS:
            return ()
        return create_text_document((f"“Always” would allow: {rules}", "muted"))(frame)

    parts_by_file = [list(parts) for _, parts in groupby(request.parts, attrgetter("detail"))]
    sections = [create_text_document((request.detail, "bold"))]
    if request.reason:
        sections.append(create_text_document((request.reason, "warning")))
    if rules:
        sections.append(render_long_rules)
    if request.diff:
        sections.append(create_diff_document(request.diff))
    for parts in parts_by_file:
        if len(parts_by_file) > 1:
            sections.append(create_text_document((f"\n{parts[0].detail}", "bold accent")))
        sections.append(create_diff_document("".join(part.diff for part in parts)))
    return join_documents(*sections)


class TrustDialog(InterruptingDialog[bool]):
    """Asks whether a project's own settings may apply. The default answer is no."""

    def __init__(self, request: TrustRequest, draft: DraftEditor) -> None:
        document = create_text_document(
            ("This project comes with settings of its own, which ask for this:\n", ""),
            (request.description, "warning"),
            ("\nTrust them only if you trust whoever wrote them. If they change, you will be asked again.", "muted"),
        )
        options = [
            Option(False, "Continue without them", "everything else works", shortcut="n"),
            Option(True, "Trust these settings", shortcut="y"),
        ]
        super().__init__("Trust this project?", document, options, draft, escape_label="not now")
