"""/setup, /skills and /init."""

from deepctx.agent.agent import Agent
from deepctx.commands.names import get_custom_command_name
from deepctx.commands.result import CommandResult
from deepctx.settings.hooks import describe_hook
from deepctx.util.formatting import format_table
from deepctx.util.text import truncate_line

_INIT_PROMPT = """\
Write an AGENTS.md for this project: the page that a coding agent should read before it starts work here.

Look first: the README, the build and CI files, the layout, a few typical source files and tests, and any \
instructions written for other agents. Then write only what you have checked and what a newcomer would not guess:

- the exact commands that build, lint and test, and that run a single test;
- how the code is divided, and where a new piece belongs;
- the conventions that the code keeps;
- the traps, such as generated files.

Keep it under 60 lines, since it is sent with every request. If there is an AGENTS.md already, keep what is right in \
it, and edit it instead of replacing it."""


async def show_setup(agent: Agent, argument: str) -> CommandResult:
    """List what deepctx has found of the user's and the project's files, and each part that it does not use."""
    resources = agent.runtime.resources
    scoped_paths = [file.path for rule in resources.scoped_rules for file in rule.instructions]
    template_names = [template.name for template in resources.templates if not template.is_skill]
    unused = agent.list_warnings()
    if trust_request := agent.runtime.loaded_settings.untrusted:
        unused += [f"Needs trust: {line}" for line in trust_request.description.splitlines()]
    sections = {
        "instructions": [file.path for file in resources.instructions],
        "scoped_instructions": list(dict.fromkeys([*scoped_paths, *agent.context.history.instruction_notes])),
        "skills": [skill.name for skill in resources.skills],
        "commands": [f"/{get_custom_command_name(name)}" for name in template_names],
        "hooks": [agent.session.redactor.redact(describe_hook(hook)) for hook in agent.settings.hooks],
        "not_used": unused,
    }
    blocks = ["\n  ".join([key.replace("_", " ").capitalize(), *lines]) for key, lines in sections.items() if lines]
    text = (
        "\n\n".join(blocks) or "There are no instruction files, skills, commands or hooks. /init drafts an AGENTS.md."
    )
    return CommandResult(text, data={"type": "setup", **sections})


async def list_skills(agent: Agent, argument: str) -> CommandResult:
    """List the available skills, marking those that the model has loaded."""
    skills = agent.runtime.resources.skills
    rows = []
    for skill in skills:
        label = truncate_line(skill.name, 64)
        if skill.name in agent.context.history.skill_result_ids:
            label += " (loaded)"
        rows.append((label, truncate_line(skill.description, 160)))
    items = [{"name": skill.name, "description": skill.description, "path": str(skill.path)} for skill in skills]
    empty_text = "There are no skills. A skill is a directory with a SKILL.md, under .deepctx/skills or .agents/skills."
    return CommandResult(format_table(rows) or empty_text, data={"type": "skills", "skills": items})


async def draft_instructions(agent: Agent, argument: str) -> CommandResult:
    """Ask the model to write an AGENTS.md, with `argument` as further notes."""
    agent.send_message(f"{_INIT_PROMPT}\n\n{argument}".strip())
    return CommandResult()
