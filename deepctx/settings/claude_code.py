"""Claude Code's settings files. Their deny rules and hooks are used, and the rest is reported."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple
lazy import shlex

from deepctx.settings.document import parse_document
from deepctx.settings.hooks import find_member, parse_hooks
from deepctx.settings.paths import get_claude_directory
from deepctx.settings.schema import Hook
from deepctx.util.errors import UsageError
from deepctx.util.files import read_text
from deepctx.util.text import pluralize, truncate_line

PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
MAX_FILE_BYTES = 1024 * 1024  # "don't ask again" answers accumulate in these files

_RULE = re.compile(r"(?P<tool>[\w*-]+)\s*(?:\((?P<pattern>.*)\))?", re.DOTALL)
_KINDS_BY_TOOL = frozendict(
    bash="shell", shell="shell", read="read", edit="write", write="write", multiedit="write", webfetch="fetch",
    fetch="fetch",
)  # fmt: skip
# Without a path, a rule for one of these must not deny all reading or writing.
_KINDS_BY_PATH_TOOL = frozendict(grep="read", glob="read", ls="read", notebookread="read", notebookedit="write")
_USED_FIELDS = ("$schema", "hooks", "permissions", "disableallhooks")
_MAX_LIST_CHARS = 300


class ClaudeSettings(NamedTuple):
    """What deepctx uses of one or more files."""

    deny: tuple[str, ...] = ()  # in deepctx's syntax
    hooks: tuple[Hook, ...] = ()


def read_project_claude_settings(directory: Path, warnings: list[str]) -> ClaudeSettings:
    """Read the shared file and the local file of one project directory."""
    deny: list[str] = []
    hooks: list[Hook] = []
    are_hooks_disabled = False
    for name in PROJECT_FILES:
        path = directory / name
        if path.parent == get_claude_directory() or not (document := _read_document(path, warnings)):
            continue
        deny += _translate_deny_rules(document, path, warnings)
        hooks += parse_hooks(document, str(path), str(directory), warnings)
        if (flag := find_member(document, "disableAllHooks")) is not None:
            are_hooks_disabled = flag is True
        if unused_fields := _list_unused_fields(document):
            fields = truncate_line(", ".join(unused_fields), _MAX_LIST_CHARS)
            warnings.append(f"{path}: deepctx reads only hooks and permissions.deny, so it ignores {fields}.")
    return ClaudeSettings(tuple(deny), () if are_hooks_disabled else tuple(hooks))


def read_user_claude_rules(has_own_hooks: bool, warnings: list[str]) -> tuple[str, ...]:
    """Return the deny rules of the user's file. Its hooks often serve Claude Code itself, so they are not run."""
    path = get_claude_directory() / "settings.json"
    document = _read_document(path, warnings)
    if not document:
        return ()
    if find_member(document, "hooks") and not has_own_hooks:
        warnings.append(f'{path}: its hooks are not run. Copy them to deepctx\'s settings, or set "hooks": {{}} there.')
    return _translate_deny_rules(document, path, warnings)


def _read_document(path: Path, warnings: list[str]) -> dict[str, Any]:
    """Another program owns the file, so an error does not stop the launch."""
    if not os.access(path, os.F_OK):
        return {}
    try:
        return parse_document(read_text(path, MAX_FILE_BYTES), path)
    except UsageError as error:
        warnings.append(f"{error} Its hooks and deny rules are left out.")
        return {}


def _list_unused_fields(document: dict[str, Any]) -> list[str]:
    fields = [name for name in document if name.strip().lower() not in _USED_FIELDS]
    permissions = find_member(document, "permissions")
    if not isinstance(permissions, dict):
        return fields
    for name, value in permissions.items():
        if name.strip().lower() == "deny" or not value:
            continue
        size = f" ({pluralize(len(value), 'item')})" if isinstance(value, list) else ""
        fields.append(f"permissions.{name}{size}")
    return fields


def _translate_deny_rules(document: dict[str, Any], path: Path, warnings: list[str]) -> tuple[str, ...]:
    permissions = find_member(document, "permissions") or {}
    texts = (find_member(permissions, "deny") or []) if isinstance(permissions, dict) else None
    if not isinstance(texts, list):
        warnings.append(f"{path}: permissions is ignored: it must be an object whose deny is a list of rules.")
        return ()
    rules = []
    texts_by_problem: dict[str, list[str]] = {}
    for text in map(str, texts):
        try:
            rules.append(translate_rule(text))
        except ValueError as error:
            texts_by_problem.setdefault(str(error), []).append(text)
    for problem, rejected_texts in texts_by_problem.items():
        names = truncate_line(", ".join(rejected_texts), _MAX_LIST_CHARS)
        warnings.append(f"{path}: these deny rules have no effect, because {problem}: {names}.")
    return tuple(rules)


def translate_rule(text: str) -> str:
    """Return a rule of Claude Code in deepctx's syntax. Raise ValueError with the reason if there is none."""
    match = _RULE.fullmatch(text.strip())
    if match is None:
        raise ValueError("they are not of the form Tool or Tool(pattern)")
    tool = match["tool"].lower()
    pattern = (match["pattern"] or "").strip()
    if tool.startswith("mcp__"):
        return match["tool"]
    kind = _KINDS_BY_TOOL.get(tool)
    if kind is None and pattern:
        kind = _KINDS_BY_PATH_TOOL.get(tool)
    if kind is None:
        raise ValueError("deepctx has no permission for that tool")
    if pattern in ("", "*", ":*"):
        return kind
    if kind == "shell":
        _validate_command_pattern(pattern)
    elif kind == "fetch":
        pattern = pattern.removeprefix("domain:") or "*"
    elif pattern.startswith("//"):
        pattern = pattern[1:]
    elif pattern.startswith("/"):  # relative to the project
        pattern = f".{pattern}"
    return f"{kind}({pattern})"


def _validate_command_pattern(pattern: str) -> None:
    try:
        words = shlex.split(pattern)
    except ValueError:
        raise ValueError("they have an unclosed quote") from None
    if any(re.search(r"[|;<>]|&&", word) for word in words):
        raise ValueError("a rule matches one command, without pipes or redirections")
