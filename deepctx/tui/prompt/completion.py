"""Completion candidates for slash commands, `@` mentions and history entries."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from deepctx.tui.prompt.draft import PASTE_PLACEHOLDER
from deepctx.tui.render.lines import Line
from deepctx.util.text import truncate_line
from deepctx.workspace.mentions import find_mentions, format_mention
lazy from deepctx.commands.registry import Command

type CommandLister = Callable[[], list[Command]]  # called late, because importing the commands is slow

_COMMAND_PREFIX = re.compile(r"/[\w:.-]*")
_COMMAND_WITHOUT_ARGUMENTS = re.compile(r"/([\w:.-]+) ")
_MAX_HISTORY_CANDIDATES = 50
_MAX_RESOURCE_CANDIDATES = 50
_MAX_LABEL_CHARS = 200
_LEADING_CONTEXT_CHARS = 30


@dataclass(frozen=True, slots=True)
class Candidate:
    """One row of the completion menu."""

    text: str  # replaces the completion target
    label: Line
    submits_draft: bool = False  # Enter accepts it and also sends the draft
    is_fuzzy: bool = False  # Enter accepts it only after the user has moved to it: `@property` names no file


@dataclass(frozen=True, slots=True)
class CompletionTarget:
    """The range of the editor's text that a candidate would replace."""

    kind: Literal["command", "file", "history"]
    start: int
    end: int
    query: str


def find_completion_target(text: str, cursor_index: int) -> CompletionTarget | None:
    """Return the command name or the mention that ends at `cursor_index` in the editor's encoded `text`."""
    if text[cursor_index : cursor_index + 1].strip() or text.startswith("!"):
        return None
    if cursor_index == len(text) and _COMMAND_PREFIX.fullmatch(text):
        return CompletionTarget("command", 0, cursor_index, text[1:].lower())
    for mention in find_mentions(text[:cursor_index]):
        if mention.end == cursor_index and not mention.is_closed and not PASTE_PLACEHOLDER.search(mention.path):
            return CompletionTarget("file", mention.start, cursor_index, mention.path)
    return None


def list_command_candidates(commands: list[Command], query: str) -> list[Candidate]:
    """Return the commands whose name or alias starts with `query`, an exact match first."""
    matches = []
    for command in commands:
        names = [command.name, *command.aliases] if query else [command.name]
        matches += [(name, command) for name in names if name.startswith(query)]
    matches.sort(key=lambda match: match[0] != query)
    name_width = max((len(name) for name, _ in matches), default=0) + 2
    candidates = []
    for name, command in matches:
        text = f"/{name} " if command.usage else f"/{name}"
        label = [*_highlight_match(f"/{name:<{name_width}}", f"/{query}"), (command.summary, "muted")]
        has_required_arguments = bool(command.usage) and not command.usage.startswith("[")
        candidates.append(Candidate(text, label, submits_draft=name == query or not has_required_arguments))
    return candidates


def get_usage_hint(text: str, list_commands: CommandLister) -> str:
    """Return the argument syntax of the command if `text` is just its name and a space."""
    match = _COMMAND_WITHOUT_ARGUMENTS.fullmatch(text)
    if not match:
        return ""
    return next((command.usage for command in list_commands() if match[1] in (command.name, *command.aliases)), "")


def list_file_candidates(paths: list[str], query: str) -> list[Candidate]:
    """Return a candidate for each of `paths`. A directory ends in "/", and its mention is left open."""
    name_query = query.rpartition("/")[2]
    candidates = []
    for path in paths:
        name_start = path.rfind("/", 0, -1) + 1
        label = [*_highlight_match(path[name_start:], name_query), (f"  {path[:name_start]}", "muted")]
        mention = format_mention(path)
        text = mention.removesuffix('"') if path.endswith("/") else f"{mention} "
        is_fuzzy = query.lower() not in path.lower()
        candidates.append(Candidate(text, label, submits_draft=path == query, is_fuzzy=is_fuzzy))
    return candidates


def list_resource_candidates(names: list[str], query: str) -> list[Candidate]:
    """Return the MCP resources, each named `SERVER:URI`, that contain `query`, ignoring case."""
    matches = [name for name in names if query.lower() in name.lower()]
    return [
        Candidate(
            f"{format_mention(name)} ",
            _highlight_match(truncate_line(name, _MAX_LABEL_CHARS), query),
            submits_draft=name == query,
            is_fuzzy=":" not in query,
        )
        for name in sorted(matches, key=lambda name: name != query)[:_MAX_RESOURCE_CANDIDATES]
    ]


def list_history_candidates(entries: list[str], query: str) -> list[Candidate]:
    """Return the `entries` that contain `query`, ignoring case. Each label starts shortly before the match."""
    lowercase_query = query.lower()
    candidates = []
    for entry in entries:
        match_start = entry.lower().find(lowercase_query)
        if match_start < 0:
            continue
        excerpt_start = max(match_start - _LEADING_CONTEXT_CHARS, 0)
        excerpt = truncate_line(entry[excerpt_start:], _MAX_LABEL_CHARS)
        if excerpt_start:
            excerpt = f"…{excerpt}"
        candidates.append(Candidate(entry, _highlight_match(excerpt, query)))
        if len(candidates) == _MAX_HISTORY_CANDIDATES:
            break
    return candidates


def _highlight_match(text: str, query: str) -> Line:
    match = re.search(re.escape(query), text, re.IGNORECASE)
    if not match:
        return [(text, "")]
    return [(text[: match.start()], ""), (match[0], "bold accent"), (text[match.end() :], "")]
