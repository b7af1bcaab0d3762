"""The `skill` tool."""

from collections.abc import Callable, Sequence
from typing import override

from deepctx.resources.prompt_templates import ShellCommand, render_template
from deepctx.resources.skills import Skill, format_skill_location
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolContext, ToolOutcome
from deepctx.util.errors import ToolError


class SkillArguments(ToolArguments):
    """The name of a skill, in any letter case, and the text for its `$ARGUMENTS`."""

    name: str
    arguments: str = ""


class SkillTool(Tool[SkillArguments]):
    """Loads a skill's instructions. It needs no permission, because skill paths are validated on discovery."""

    name = "skill"
    description = "Load a skill's instructions."
    arguments_type = SkillArguments
    is_read_only = True
    paginates_output = True

    def __init__(self, get_skills: Callable[[], Sequence[Skill]]) -> None:
        """Take the skills from `get_skills`, since they are reloaded at each turn."""
        self._get_skills = get_skills

    @property
    @override
    def is_offered(self) -> bool:
        return bool(self._list_skills())

    @override
    async def prepare(self, arguments: SkillArguments, context: ToolContext) -> PreparedCall:
        skill = self._find_skill(arguments.name)

        async def execute() -> ToolOutcome:
            parts = render_template(skill.path, arguments.arguments, context.session)
            body = "".join(part.source if isinstance(part, ShellCommand) else part for part in parts)
            return ToolOutcome(f"{format_skill_location(skill.path)}\n\n{body}", "loaded", skill=skill.name)

        return PreparedCall(execute)

    def _list_skills(self) -> list[Skill]:
        return [skill for skill in self._get_skills() if skill.is_model_invocable]

    def _find_skill(self, name: str) -> Skill:
        skills = self._list_skills()
        for skill in skills:
            if skill.name.lower() == name.strip().lower():
                return skill
        raise ToolError(f"Unknown skill. Available skills: {', '.join(skill.name for skill in skills) or 'none'}.")
