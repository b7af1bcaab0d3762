"""Skills in the Agent Skills format: a directory whose SKILL.md starts with a name and a description."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from deepctx.resources.discovery import (
    PathValidator,
    find_case_insensitive,
    find_project_directories,
    list_directory,
)
from deepctx.resources.front_matter import read_front_matter
from deepctx.resources.prompt_templates import PromptTemplate, create_template, get_description
from deepctx.settings.paths import get_claude_directory, get_config_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 1024
PROJECT_SKILL_DIRECTORIES = (
    ".deepctx/skills",
    ".agents/skills",
    ".claude/skills",
    ".github/skills",
    ".codex/skills",
    ".pi/skills",
)

_HOME_SKILL_DIRECTORIES = (".agents/skills", ".codex/skills", ".copilot/skills", ".pi/agent/skills")
_MAX_GROUP_DEPTH = 3


class Skill(Struct, frozen=True):
    """A skill's metadata. Its body is read only when the model loads it."""

    name: str
    description: str
    path: Path  # of its SKILL.md; symlinks in the directory part are resolved
    is_model_invocable: bool = True
    template: PromptTemplate | None = None  # None if the user cannot run it as a command


def find_skills(cwd: Path, validate_path: PathValidator, warnings: list[str]) -> tuple[Skill, ...]:
    """Return the skills sorted by name. A skill that cannot be used is skipped and reported in `warnings`.

    If names collide, the project's skill nearest to `cwd` wins, and the user's own comes last.
    """
    user_directories = [get_config_directory() / "skills", get_claude_directory() / "skills"]
    user_directories += [Path.home() / name for name in _HOME_SKILL_DIRECTORIES]
    skills_by_name: dict[str, Skill] = {}
    for directory in dict.fromkeys([*find_project_directories(cwd, PROJECT_SKILL_DIRECTORIES), *user_directories]):
        for path in _find_skill_files(directory, warnings):
            try:
                if directory not in user_directories:
                    validate_path(path.parent)
                    validate_path(path)
                skill = _read_skill_metadata(path)
            except DeepctxError as error:
                warnings.append(f"A skill was left out. {error}")
                continue
            winner = skills_by_name.setdefault(skill.name.lower(), skill)
            if winner.description != skill.description:  # repositories keep a copy for each agent
                warnings.append(f"A skill was left out. {path} has the same name as {winner.path}.")
    return tuple(skills_by_name[name] for name in sorted(skills_by_name))


def format_skill_location(path: Path) -> str:
    """Tell the model where to find the files that the SKILL.md at `path` refers to."""
    return f"The files that this skill names are in {path.parent}"


def format_skill_list(skills: Iterable[Skill]) -> str:
    """Format one line of name and description per skill, for the system prompt."""
    return "\n".join(f"- {skill.name}: {skill.description}" for skill in skills if skill.is_model_invocable)


def _find_skill_files(directory: Path, warnings: list[str], depth: int = 1) -> Iterator[Path]:
    """A directory without a SKILL.md may group further skills."""
    for name in list_directory(directory):
        path = directory / name
        if skill_files := list(find_case_insensitive(path, "SKILL.md")):
            yield from skill_files
        elif depth == 1 and name.lower().endswith(".md") and name.lower() != "readme.md":
            warnings.append(f"A skill was left out. {path} must be a SKILL.md in a directory of its own.")
        elif depth < _MAX_GROUP_DEPTH and not name.startswith("."):
            yield from _find_skill_files(path, warnings, depth + 1)


def _read_skill_metadata(path: Path) -> Skill:
    header = read_front_matter(path)
    description = truncate_line(
        f"{get_description(header)} {header.get_text('when_to_use')}".strip(), MAX_DESCRIPTION_CHARS
    )
    if not description:
        raise DeepctxError(f"{path} must start with a name and a description between two lines of ---.")
    name = truncate_line(header.get_text("name") or path.parent.name, MAX_NAME_CHARS)
    path = path.parent.resolve() / path.name
    template = None
    if header.get_flag("user-invocable") is not False:
        template = create_template(name, header, path, is_skill=True)
    return Skill(name, description, path, not header.get_flag("disable-model-invocation"), template)
