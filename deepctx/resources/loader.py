"""Loads all resources of a project in one step."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deepctx.resources.agent_definitions import BUILTIN_AGENTS, AgentDefinition, find_agent_definitions
from deepctx.resources.discovery import PathValidator
from deepctx.resources.instructions import InstructionReader, ScopedRule
from deepctx.resources.prompt_templates import PromptTemplate, find_templates
from deepctx.resources.skills import Skill, find_skills
from deepctx.session.entries import Instruction
from deepctx.util.git import list_project_directories

_UNREAD_FILES = (
    ".cursor/rules", ".cursorrules", ".windsurfrules", ".clinerules", ".github/hooks", ".github/chatmodes",
    ".codex/config.toml", ".codex/hooks.json", ".codex/rules", ".pi/settings.json", ".pi/extensions",
)  # fmt: skip


class Resources(Struct, frozen=True):
    """The instruction files, skills, commands and agent definitions as they were when loaded."""

    instructions: tuple[Instruction, ...] = ()
    scoped_rules: tuple[ScopedRule, ...] = ()
    skills: tuple[Skill, ...] = ()
    templates: tuple[PromptTemplate, ...] = ()
    agents: tuple[AgentDefinition, ...] = BUILTIN_AGENTS
    warnings: tuple[str, ...] = ()  # one for each file that was found but not used


def load_resources(cwd: Path, validate_path: PathValidator, redact: Callable[[str], str]) -> Resources:
    """Read the user's resources and those of the project in `cwd`, masking secrets with `redact`."""
    warnings: list[str] = []
    reader = InstructionReader(cwd, validate_path, warnings)
    reader.read_launch_files()
    skills = find_skills(cwd, validate_path, warnings)
    templates = find_templates(cwd, (skill.template for skill in skills if skill.template), validate_path, warnings)
    warnings += _list_unread_files(cwd)
    agents = find_agent_definitions(cwd, validate_path, warnings)
    # The log masks secrets too, so unmasked text would differ from the logged prefix at every turn.
    return Resources(
        instructions=tuple(replace(instruction, text=redact(instruction.text)) for instruction in reader.instructions),
        scoped_rules=tuple(reader.scoped_rules),
        templates=templates,
        skills=tuple(replace(skill, description=redact(skill.description)) for skill in skills),
        agents=tuple(
            replace(agent, description=redact(agent.description), prompt=redact(agent.prompt)) for agent in agents
        ),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _list_unread_files(cwd: Path) -> list[str]:
    paths = [directory / name for directory in list_project_directories(cwd) for name in _UNREAD_FILES]
    names = [os.path.relpath(path, cwd) for path in paths if path.exists()]
    return [f"deepctx does not support the formats of these files: {', '.join(names)}."] if names else []
