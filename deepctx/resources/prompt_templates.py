"""Prompts that the user runs as `/NAME`: command files and skills."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from deepctx.resources.discovery import (
    PathValidator,
    find_markdown_files,
    find_project_directories,
)
from deepctx.resources.front_matter import FrontMatter, read_front_matter
from deepctx.session.session import Session
from deepctx.settings.paths import get_claude_directory, get_config_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.text import pluralize, split_arguments, truncate_line

PROJECT_COMMAND_DIRECTORIES = (".deepctx/commands", ".claude/commands", ".github/prompts", ".pi/prompts")
MAX_SUMMARY_CHARS = 100

_UNSUPPORTED_FIELDS = ("allowed-tools", "disallowed-tools", "tools", "model", "effort", "context", "agent", "hooks")
_SHELL_COMMAND = r"(?<![^\s(])!`([^`\n]+)`|^```![ \t]*\n((?s:.*?))^```"
_VARIABLE = r"\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<position>\d{1,3})\b|(?P<name>\w+)|\{(?P<braced_name>\w+)\})"


class PromptTemplate(Struct, frozen=True):
    """What completion shows of a template. Its body is read when it runs."""

    name: str  # in lower case, without the slash
    summary: str
    argument_hint: str
    path: Path
    is_skill: bool = False
    ignored_fields: tuple[str, ...] = ()


class ShellCommand(Struct, frozen=True):
    """A part of a prompt that stands for the output of `command`."""

    command: str
    source: str  # the command with its delimiters


def get_description(header: FrontMatter) -> str:
    """Return the description field, or else the first line of the body."""
    return header.get_text("description") or header.body.strip().partition("\n")[0].strip("#- ")


def create_template(name: str, header: FrontMatter, path: Path, *, is_skill: bool) -> PromptTemplate:
    """Describe the file at `path`, whose front matter is `header`."""
    hint = header.get_text("argument-hint") or " ".join(f"[{word}]" for word in header.get_list("argument-hint") or ())
    return PromptTemplate(
        name=re.sub(r"[^\w:.-]+", "-", name.lower()),
        summary=truncate_line(get_description(header), MAX_SUMMARY_CHARS),
        argument_hint=truncate_line(hint, MAX_SUMMARY_CHARS),
        path=path,
        is_skill=is_skill,
        ignored_fields=tuple(field for field in _UNSUPPORTED_FIELDS if field in header),
    )


def find_templates(
    cwd: Path, skill_templates: Iterable[PromptTemplate], validate_path: PathValidator, warnings: list[str]
) -> tuple[PromptTemplate, ...]:
    """Return the skills' templates and the command files, sorted by name. The first of a name wins."""
    templates = {template.name: template for template in skill_templates}
    user_directories = [get_config_directory() / "commands", get_claude_directory() / "commands"]
    for directory in dict.fromkeys([*find_project_directories(cwd, PROJECT_COMMAND_DIRECTORIES), *user_directories]):
        for path in find_markdown_files(directory):
            try:
                if directory not in user_directories:
                    validate_path(path)
                header = read_front_matter(path)
            except DeepctxError as error:
                warnings.append(f"A command was left out. {error}")
                continue
            name = ":".join(path.relative_to(directory).with_suffix("").parts).removesuffix(".prompt")
            template = create_template(name, header, path, is_skill=False)
            winner = templates.setdefault(template.name, template)
            if winner.path.resolve() != path.resolve():
                warnings.append(f"A command was left out. {path} has the same name as {winner.path}.")
    field_counts = Counter(field for template in templates.values() for field in template.ignored_fields)
    if field_counts:
        fields = ", ".join(f"{field} ({pluralize(count, 'file')})" for field, count in field_counts.items())
        warnings.append(f"Skills and commands use the session's permissions and model, so deepctx ignores {fields}.")
    return tuple(templates[name] for name in sorted(templates))


def render_template(path: Path, argument: str, session: Session) -> list[str | ShellCommand]:
    """Split the body at its shell commands, then substitute, so that `argument` cannot add a command of its own."""
    header = read_front_matter(path)
    variables = {
        "CLAUDE_SESSION_ID": session.id,
        "CLAUDE_PROJECT_DIR": str(session.cwd),
        "CLAUDE_SKILL_DIR": str(path.parent),
    }
    words = split_arguments(argument)
    argument_names = " ".join(header.get_list("arguments") or ()).split()
    arguments = dict.fromkeys(argument_names, "") | dict(zip(argument_names, words, strict=False))
    arguments["ARGUMENTS"] = argument
    is_argument_used = False

    def substitute(match: re.Match[str]) -> str:
        nonlocal is_argument_used
        name = match["name"] or match["braced_name"]
        if name in variables:
            return variables[name]
        index = match["index"] or match["position"]
        value = words[int(index)] if index and int(index) < len(words) else arguments.get(name)
        if value is None:  # a price, or a variable of the shell
            return match[0]
        is_argument_used = True
        return value

    body = header.body.strip()
    parts: list[str | ShellCommand] = []
    position = 0
    for match in re.finditer(_SHELL_COMMAND, body, re.MULTILINE):
        parts.append(re.sub(_VARIABLE, substitute, body[position : match.start()]))
        command = re.sub(_VARIABLE, substitute, match[1] or match[2])
        parts.append(ShellCommand(command, re.sub(_VARIABLE, substitute, match[0])))
        position = match.end()
    parts.append(re.sub(_VARIABLE, substitute, body[position:]))
    if argument and not is_argument_used:
        parts.append(f"\n\nARGUMENTS: {argument}")
    return parts
