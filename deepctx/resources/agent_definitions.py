"""The kinds of sub-agent: two built-in ones, and those that Markdown files define."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from deepctx.resources.discovery import (
    PathValidator,
    find_markdown_files,
    find_project_directories,
)
from deepctx.resources.front_matter import FrontMatter, read_front_matter
from deepctx.settings.claude_code import translate_rule
from deepctx.settings.paths import get_config_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line
lazy from deepctx.resources.tool_names import MCP_PREFIX, translate_tool_name

MAX_NAME_CHARS = 64
MAX_DESCRIPTION_CHARS = 400
PROJECT_AGENT_DIRECTORIES = (".deepctx/agents", ".claude/agents", ".github/agents")

_MAX_REPORTED_CHARS = 300
_MAIN_AGENT_TOOLS = ("task", "ask")
_READ_ONLY_TOOLS = frozenset({"read", "grep", "glob", "fetch", "plan", "recall", "skill"})
_UNSUPPORTED_FIELDS = ("hooks", "mcpServers", "skills", "maxTurns", "isolation", "memory")


class AgentDefinition(Struct, frozen=True, kw_only=True):
    """What a sub-agent is told and which tools it gets. A definition can restrict permissions, never grant them."""

    name: str
    description: str
    prompt: str = ""  # appended to the system prompt
    tools: tuple[str, ...] = ("*",)  # glob patterns
    disallowed_tools: tuple[str, ...] = ()  # glob patterns
    restrictions: tuple[str, ...] = ()  # permission rules that bound the calls of their kinds
    models: tuple[str, ...] = ()  # names or aliases in order of preference; empty for the parent's model
    is_read_only: bool = False  # it runs in plan mode, whatever the parent's mode is
    path: Path | None = None  # None for a built-in definition

    def allows_tool(self, name: str) -> bool:
        """Return whether the sub-agent gets the tool `name`. It always gets `recall`, which pruning depends on."""
        if name == "recall":
            return True
        if name in _MAIN_AGENT_TOOLS or any(fnmatchcase(name, pattern) for pattern in self.disallowed_tools):
            return False
        return any(fnmatchcase(name, pattern) for pattern in self.tools)


EXPLORE_AGENT = AgentDefinition(
    name="explore",
    description="read-only, runs no code",
    tools=("read", "grep", "glob", "bash", "fetch", "skill"),
    is_read_only=True,
)
GENERAL_AGENT = AgentDefinition(name="general", description="can change files")
BUILTIN_AGENTS = (EXPLORE_AGENT, GENERAL_AGENT)


def find_agent_definitions(cwd: Path, validate_path: PathValidator, warnings: list[str]) -> tuple[AgentDefinition, ...]:
    """Return every definition, the built-in names first. Unusable files and fields are reported in `warnings`.

    If names collide, the project's file nearest to `cwd` wins, then the user's, then the built-in definition.
    """
    definitions: dict[str, AgentDefinition] = {}
    user_directory = get_config_directory() / "agents"
    for path in _find_definition_files([*find_project_directories(cwd, PROJECT_AGENT_DIRECTORIES), user_directory]):
        is_user_file = path.is_relative_to(user_directory)
        try:
            if not is_user_file:
                validate_path(path)
            problems: list[str] = []
            definition = _read_definition(path, problems)
        except DeepctxError as error:
            warnings.append(f"An agent definition was left out. {error}")
            continue
        winner = definitions.setdefault(definition.name.lower(), definition)
        if winner is definition:
            warnings.extend(f"{path}: {truncate_line(problem, _MAX_REPORTED_CHARS)}" for problem in problems)
        elif winner.prompt != definition.prompt and not is_user_file:
            warnings.append(f"An agent definition was left out. {path} has the same name as {winner.path}.")
    builtin_definitions = [definitions.pop(builtin.name, builtin) for builtin in BUILTIN_AGENTS]
    return (*builtin_definitions, *(definitions[name] for name in sorted(definitions)))


def _find_definition_files(directories: list[Path]) -> Iterator[Path]:
    for directory in dict.fromkeys(directories):
        for path in find_markdown_files(directory):
            if path.name.lower() != "readme.md":
                yield path


def _read_definition(path: Path, problems: list[str]) -> AgentDefinition:
    header = read_front_matter(path)
    description = truncate_line(header.get_text("description"), MAX_DESCRIPTION_CHARS)
    if not description:
        raise DeepctxError(f"{path} must start with a description between two lines of ---.")
    if header.get_flag("disable-model-invocation") or header.get_flag("infer") is False:
        raise DeepctxError(f"{path} forbids the model to start it, and only the model starts sub-agents.")
    name = truncate_line(header.get_text("name") or path.stem.removesuffix(".agent"), MAX_NAME_CHARS)

    is_copilot = ".github" in path.parts or path.stem.endswith(".agent")
    tool_names = header.get_list("tools")
    if tool_names is None:
        tool_names = ["*"]
    plain_names = [name for name in tool_names if "(" not in name]
    rules_by_name = _translate_patterns([name for name in tool_names if "(" in name], problems)
    tools = _translate_tool_names([*plain_names, *rules_by_name], is_copilot)
    _report_unused_fields(header, plain_names, is_copilot, problems)
    if tool_names and not tools:
        raise DeepctxError(f"{path} lists no tool that deepctx has.")
    unrestricted_tools = _translate_tool_names(plain_names, is_copilot)
    restrictions: list[str] = []
    for tool_name, rules in rules_by_name.items():
        is_also_unrestricted = set(_translate_tool_names([tool_name], is_copilot)) <= set(unrestricted_tools)
        if not is_also_unrestricted and "*" not in unrestricted_tools:
            restrictions += rules
    is_plan_mode = header.get_text("permissionMode").lower() == "plan"
    return AgentDefinition(
        name=name,
        description=description,
        prompt=header.body.strip(),
        tools=tools,
        disallowed_tools=_translate_tool_names(header.get_list("disallowedTools") or (), is_copilot),
        restrictions=tuple(restrictions),
        models=tuple(model for model in header.get_list("model") or () if model.lower() != "inherit"),
        is_read_only=is_plan_mode or name.lower() == EXPLORE_AGENT.name or set(tools) <= _READ_ONLY_TOOLS,
        path=path,
    )


def _translate_tool_names(names: Iterable[str], is_copilot: bool) -> tuple[str, ...]:
    patterns: list[str] = []
    for name in names:
        patterns += translate_tool_name(name.partition("(")[0].strip(), is_copilot=is_copilot) or ()
    return tuple(dict.fromkeys(patterns))


def _translate_patterns(names: list[str], problems: list[str]) -> dict[str, list[str]]:
    """Return the permission rules of each name such as `Bash(git diff:*)`. An unenforceable one grants no tool."""
    rules_by_name = {}
    for name in names:
        try:
            rules_by_name[name] = _translate_pattern_list(name)
        except ValueError:
            problems.append(f"This pattern cannot be enforced, so it grants no tool: {name}.")
    return rules_by_name


def _translate_pattern_list(name: str) -> list[str]:
    """Split `Bash(git diff:*, git log:*)` into one rule for each pattern."""
    tool, _, patterns = name.removesuffix(")").partition("(")
    if tool.startswith(MCP_PREFIX) or not name.endswith(")") or not patterns.strip():
        raise ValueError(name)
    return [translate_rule(f"{tool}({pattern})") for pattern in re.split(r"(?<=\*)\s*,", patterns)]


def _report_unused_fields(header: FrontMatter, plain_names: list[str], is_copilot: bool, problems: list[str]) -> None:
    unknown_names = [name for name in plain_names if translate_tool_name(name, is_copilot=is_copilot) is None]
    if unknown_names:
        problems.append(f"deepctx has no equivalent of these tools: {', '.join(unknown_names)}.")
    ignored_fields = [field for field in _UNSUPPORTED_FIELDS if field in header]
    if header.get_text("permissionMode").lower() not in ("", "default", "plan"):
        ignored_fields.append("permissionMode")
    if ignored_fields:
        problems.append(f"These fields are ignored: {', '.join(ignored_fields)}.")
