"""The top line: the directory, branch and session on the left, and the model and cost on the right."""

from pathlib import Path

from deepctx.agent.agent import Agent
from deepctx.tui.render.lines import Line, Panel, fit_line, justify_line, measure_line
from deepctx.util.formatting import format_short_cost
from deepctx.util.git import find_repository_root
from deepctx.util.text import truncate_line

_MAX_BRANCH_CHARS = 32
_MAX_TITLE_CHARS = 60
_MAX_MODEL_CHARS = 36
_MIN_TITLE_COLUMNS = 11
_MAX_GIT_LINE_CHARS = 4096
_SHORT_COMMIT_CHARS = 7


class Header(Panel):
    """On a narrow terminal the session's title is dropped first, then the location is truncated."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent
        self._branch_name = get_branch_name(agent.cwd)

    def reload_branch_name(self) -> None:
        """Read the branch again, since a turn may have switched it."""
        self._branch_name = get_branch_name(self._agent.cwd)

    def draw(self, width: int, height: int) -> list[Line]:
        """Render the single line."""
        left = [("deepctx  ", "bold accent"), (self._agent.cwd.name or "/", "bold")]
        if self._branch_name:
            left.append((f" ({truncate_line(self._branch_name, _MAX_BRANCH_CHARS)})", "muted"))
        max_right_width = max(width - measure_line(left), width * 3 // 5)
        right = fit_line([("  ", ""), *self._render_model()], max_right_width)
        if width - measure_line(left) - measure_line(right) >= _MIN_TITLE_COLUMNS:
            left.append((f"  {truncate_line(self._get_session_title(), _MAX_TITLE_CHARS)}", "muted"))
        return [justify_line(left, right, width)]

    def _get_session_title(self) -> str:
        context = self._agent.context
        if context.name or not context.requests:
            return context.name
        return context.requests[0].text

    def _render_model(self) -> Line:
        agent = self._agent
        if agent.is_demo:
            return [(" DEMO ", "bold reverse warning"), (" scripted model, no network", "warning")]
        if agent.provider is None:
            return [("no model yet", "muted")]
        usage = agent.context.usage
        line = [(truncate_line(agent.model.name, _MAX_MODEL_CHARS), "")]
        if agent.settings.reasoning_effort:
            line.append((f" · {agent.settings.reasoning_effort}", "muted"))
        if usage.cost:
            line.append((f" · {format_short_cost(usage.cost)}", "muted"))
        if usage.hit_rate:
            line.append((f" · cache {usage.hit_rate:.0%}", "muted"))
        return line


def get_branch_name(directory: Path) -> str:
    """Return the checked-out branch or commit, or an empty string. Running git instead would slow the launch."""
    root = find_repository_root(directory)
    if root is None:
        return ""
    git_directory = root / ".git"
    try:
        if git_directory.is_file():  # a worktree or a submodule
            git_directory = root / _read_first_line(git_directory).removeprefix("gitdir: ")
        head = _read_first_line(git_directory / "HEAD")
    except OSError, ValueError:
        return ""
    if head.startswith("ref: "):
        return head.removeprefix("ref: refs/heads/")
    return head[:_SHORT_COMMIT_CHARS]


def _read_first_line(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.readline(_MAX_GIT_LINE_CHARS).strip()
