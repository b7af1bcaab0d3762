"""The tool and argument names of other agents. Models use them by habit, so they are accepted but never advertised."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

type Arguments = dict[str, Any]


def _invert_aliases(aliases_by_name: dict[str, str]) -> frozendict[str, str]:
    """Map each of the space-separated aliases to its name."""
    return frozendict({alias: name for name, aliases in aliases_by_name.items() for alias in aliases.split()})


# Aliases are compared in lower case and without underscores.
_TOOL_ALIASES = _invert_aliases(
    {
        "read": "readfile view viewfile ls listdir listdirectory",
        "write": "writefile createfile create",
        "edit": "editfile strreplace replace",
        "apply_patch": "applypatch patch",
        "bash": "shell shellcommand execcommand runcommand runshellcommand",
        "grep": "rg grepsearch searchfilecontent",
        "glob": "findfiles",
        "plan": "todowrite updateplan writetodos",
        "fetch": "webfetch",
        "task": "agent",
    }
)
_ARGUMENT_ALIASES = _invert_aliases(
    {
        "path": "filepath filename file absolutepath targetfile directory dirpath",
        "offset": "startline",
        "content": "contents filetext text",
        "old_string": "oldstr oldtext",
        "new_string": "newstr newtext",
        "input": "patch patchtext",
        "command": "cmd",
        "workdir": "cwd workingdirectory",
        "pattern": "query regex",
        "glob": "include",
        "context": "-c",
        "ignore_case": "-i caseinsensitive",
        "output": "outputmode",
        "items": "todos plan steps",
        "name": "skill",
        "arguments": "args",
        "agent": "subagenttype",
    }
)
# Dropping one of these can only make the result larger or change its layout.
_IGNORED_ARGUMENTS = frozenset({"description", "explanation", "justification", "prompt", "-n", "headlimit"})
_GREP_OUTPUTS = frozendict(content="lines", files_with_matches="files", count="counts")
_PLAN_STATUSES = frozendict(in_progress="active", completed="done", cancelled="done", todo="pending")


def resolve_tool_alias(name: str) -> str:
    """Return the name of the built-in tool that `name` would mean, whether or not there is such a tool."""
    key = _fold_name(name.removeprefix("functions."))
    return _TOOL_ALIASES.get(key, key)


def normalize_arguments(tool_name: str, arguments: Arguments, properties: dict[str, Any]) -> Arguments:
    """Rewrite `arguments` for a tool whose schema has `properties`. What is not understood is left to validation."""
    names = {_fold_name(name): name for name in properties}
    normalized = {}
    for given_name, value in arguments.items():
        key = _fold_name(given_name)
        name = names.get(key) or _ARGUMENT_ALIASES.get(key, given_name)
        if name not in properties or (name != given_name and name in arguments):
            name = given_name
        if name in properties and properties[name]["type"] in ("array", "object") and isinstance(value, str):
            with suppress(ValueError):
                value = json.loads(value)
        if name in properties or key not in _IGNORED_ARGUMENTS:
            normalized[name] = value
    if convert_values := _CONVERTERS.get(tool_name):
        with suppress(KeyError, TypeError, ValueError):
            return convert_values(dict(normalized))
    return normalized


def _fold_name(name: str) -> str:
    return name.lower().replace("_", "")


def _convert_read(arguments: Arguments) -> Arguments:
    if "view_range" in arguments:
        arguments["offset"], arguments["end_line"] = arguments.pop("view_range")
    last_line = int(arguments.pop("end_line", -1))
    if last_line >= 0:
        arguments["limit"] = last_line - max(int(arguments.get("offset", 1)), 1) + 1
    return arguments


def _convert_bash(arguments: Arguments) -> Arguments:
    if isinstance(arguments["command"], list):
        match arguments["command"]:
            case ["bash" | "sh", "-c" | "-lc", script]:
                arguments["command"] = script
            case words:
                arguments["command"] = shlex.join(words)
    if "timeout_ms" in arguments:
        arguments["timeout"] = float(arguments.pop("timeout_ms")) / 1000
    if arguments.pop("run_in_background", False) in (True, "true"):
        arguments["command"] = f"(\n{arguments['command']}\n) &"
    return arguments


def _convert_grep(arguments: Arguments) -> Arguments:
    for name in ("-A", "-B"):
        if name in arguments:
            arguments["context"] = max(int(arguments.pop(name)), int(arguments.get("context", 0)))
    if "output" in arguments:
        arguments["output"] = _GREP_OUTPUTS.get(arguments["output"], arguments["output"])
    return arguments


def _convert_plan(arguments: Arguments) -> Arguments:
    if isinstance(arguments["items"], list):
        arguments["items"] = list(map(_convert_plan_item, arguments["items"]))
    return arguments


def _convert_plan_item(item: Any) -> Arguments:
    fields = {"text": item} if isinstance(item, str) else dict(item)
    for name in ("content", "step", "title", "description"):
        if name in fields:
            fields.setdefault("text", fields[name])
    status = fields.get("status", "pending")
    return fields | {"status": _PLAN_STATUSES.get(status, status)}


_CONVERTERS: frozendict[str, Callable[[Arguments], Arguments]] = frozendict(
    read=_convert_read, bash=_convert_bash, grep=_convert_grep, plan=_convert_plan
)
