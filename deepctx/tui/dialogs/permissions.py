"""The list of permission rules."""

from collections.abc import Sequence

from textual.app import ComposeResult

from deepctx.commands.permissions import NO_RULES_MESSAGE, ListedRule
from deepctx.tui.dialogs.picker import Picker
from deepctx.tui.dialogs.widgets import Caption
from deepctx.tui.render.lines import Line, justify_line, wrap_paragraph
from deepctx.util.text import truncate_line

_ACTION_STYLES = {"allow": "success", "deny": "error"}


class RulePicker(Picker[ListedRule, ListedRule]):
    """Lists the rules in force, and finishes with the granted rule that the user wants to revoke."""

    def __init__(self, rules: Sequence[ListedRule], mode_description: str) -> None:
        super().__init__("Permissions")
        self._rules = rules
        self._mode_description = mode_description

    def compose_body(self) -> ComposeResult:
        """Yield the mode above the list."""
        yield Caption(lambda width: wrap_paragraph(self._mode_description, "muted", width))
        yield from super().compose_body()

    def on_mount(self) -> None:
        """Fill the list."""
        self.set_items(self._rules, empty_text=NO_RULES_MESSAGE)

    def get_hint_overrides(self) -> dict[str, str]:
        """Say what Enter does."""
        return {"select": "revoke"}

    def render_item(self, item: ListedRule, width: int) -> Line:
        """Render the action and the rule, with the source at the right."""
        rule = [(f"{item.action:<6}", _ACTION_STYLES[item.action]), (truncate_line(item.rule, width), "")]
        return justify_line(rule, [(truncate_line(item.source, width // 2), "muted")], width)

    def get_search_text(self, item: ListedRule) -> str:
        """Match the rule, its action and its source."""
        return f"{item.rule} {item.action} {item.source}"

    def select_item(self, item: ListedRule) -> None:
        """Finish with a granted rule. For any other, say where to remove it."""
        if item.revocable:
            self.finish(item)
        else:
            self.show_status(f"This rule comes from {item.source}. Remove it there.", "warning")
