"""The queued messages, listed above the editor."""

from typing import override

from deepctx.agent.agent import Agent
from deepctx.tui.render.lines import Line, Panel, justify_line
from deepctx.util.text import truncate_line

_MAX_ROWS = 3


class QueuePanel(Panel):
    """Shows the newest messages that wait for the agent's next step, and counts the older ones."""

    DEFAULT_CSS = "QueuePanel { height: 0; }"

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent

    @override
    def redraw(self) -> None:
        self.styles.height = min(len(self._agent.queued_messages), _MAX_ROWS)
        super().redraw()

    @override
    def draw(self, width: int, height: int) -> list[Line]:
        messages = self._agent.queued_messages
        labels = [(truncate_line(message.text, width), "") for message in messages[-_MAX_ROWS:]]
        if len(messages) > _MAX_ROWS:
            labels[0] = (f"{len(messages) - _MAX_ROWS + 1} earlier messages", "muted")
        lines = []
        for number, label in enumerate(labels, 1):
            note = "queued · ↑ to edit" if number == len(labels) else "queued"
            lines.append(justify_line([("  ↳ ", "accent"), label], [(f"  {note}  ", "muted")], width))
        return lines
