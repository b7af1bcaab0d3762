"""The bottom line: what Esc does, the main keys, and what runs without approval."""

from collections.abc import Callable

from deepctx.agent.agent import Agent
from deepctx.permissions.rules import parse_rule
from deepctx.tui.render.lines import KeyHint, Line, Panel, justify_line, measure_line, render_hints
from deepctx.tui.render.rows import Span
from deepctx.util.text import pluralize

_MIN_COLUMNS_FOR_MODE_KEY = 70
_MODE_LABELS: dict[str, Span] = {
    "ask": ("ask first", "text"),
    "accept-edits": ("accept edits", "bold warning"),
    "auto": ("auto, sandboxed", "bold warning"),
    "plan": ("plan, read-only", "bold teal"),
}


class Footer(Panel):
    """Shows as many of `get_hints()` as fit beside the mode."""

    def __init__(self, agent: Agent, get_hints: Callable[[], list[KeyHint]]) -> None:
        super().__init__()
        self._agent = agent
        self._get_hints = get_hints

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the hints on the left and the mode on the right."""
        mode_key = "  Shift+Tab " if width >= _MIN_COLUMNS_FOR_MODE_KEY else "  "
        mode = [(mode_key, "muted"), self._get_mode_label()]
        hint_lines = render_hints(self._get_hints(), width - measure_line(mode) - 1)
        return [justify_line(hint_lines[0], mode, width)]

    def _get_mode_label(self) -> Span:
        mode = self._agent.context.mode
        if self._agent.settings.allow_all and mode != "plan":
            return "allow all", "bold error"
        label, style = _MODE_LABELS[mode]
        if mode != "plan" and (allowances := self._list_allowances()):
            return f"{label} (allowed: {', '.join(allowances)})", style
        return label, style

    def _list_allowances(self) -> list[str]:
        """Summarize what the allow rules let run, beyond what the mode does."""
        settings = self._agent.settings
        texts = {*settings.permissions.allow, *self._agent.runtime.grants.rules}
        for project_rules in settings.project_rules:
            texts.update(project_rules.allow)
        rules = [parse_rule(text, self._agent.cwd) for text in texts]
        unrestricted_kinds = {rule.kind for rule in rules if rule.matches_everything} & {"write", "shell"}
        allowances = []
        if "write" in unrestricted_kinds and self._agent.context.mode == "ask":
            allowances.append("edits")
        if "shell" in unrestricted_kinds:
            allowances.append("all commands")
        if other_rules := [rule for rule in rules if rule.kind not in unrestricted_kinds]:
            allowances.append(pluralize(len(other_rules), "rule"))
        return allowances
