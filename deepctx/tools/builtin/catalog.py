"""The list of built-in tools."""

from collections.abc import Callable, Sequence
from typing import Any

from deepctx.permissions.questions import QuestionChannel
from deepctx.process.jobs import JobManager
from deepctx.resources.skills import Skill
from deepctx.sandbox.manager import SandboxManager
from deepctx.tools.base import Tool
from deepctx.tools.builtin.apply_patch import ApplyPatchTool
from deepctx.tools.builtin.ask import AskTool
from deepctx.tools.builtin.bash import BashTool
from deepctx.tools.builtin.edit import EditTool
from deepctx.tools.builtin.fetch import FetchTool
from deepctx.tools.builtin.plan import PlanTool
from deepctx.tools.builtin.read import ReadTool
from deepctx.tools.builtin.recall import RecallTool
from deepctx.tools.builtin.search import GlobTool, GrepTool
from deepctx.tools.builtin.skill import SkillTool
from deepctx.tools.builtin.write import WriteTool


def create_builtin_tools(
    jobs: JobManager, sandbox: SandboxManager, questions: QuestionChannel, get_skills: Callable[[], Sequence[Skill]]
) -> list[Tool[Any]]:
    """Return the built-in tools in the order in which requests list them."""
    return [
        ReadTool(),
        WriteTool(),
        EditTool(),
        ApplyPatchTool(),
        BashTool(jobs, sandbox),
        GrepTool(),
        GlobTool(),
        FetchTool(),
        PlanTool(),
        RecallTool(),
        AskTool(questions),
        SkillTool(get_skills),
    ]
