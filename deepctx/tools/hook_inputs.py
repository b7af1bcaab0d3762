"""A tool call in the form that hooks written for Claude Code expect: its tool names and its argument names."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from deepctx.permissions.rules import parse_rule
from deepctx.settings.claude_code import translate_rule
from deepctx.settings.hooks import compile_matcher
from deepctx.settings.schema import Hook
from deepctx.tools.base import ToolOutcome
from deepctx.util.errors import DeepctxError
from deepctx.workspace.workspace import Workspace
lazy from deepctx.permissions.shell_parser import parse_script
lazy from deepctx.workspace.patch_parser import parse_patch

type JsonObject = dict[str, Any]

_CLAUDE_NAMES = frozendict(
    read="Read", write="Write", edit="Edit", bash="Bash", grep="Grep", glob="Glob", fetch="WebFetch",
    skill="Skill", task="Agent", plan="TodoWrite", ask="AskUserQuestion",
)  # fmt: skip
_FORMER_CLAUDE_NAMES = frozendict(task=("Task",))
_CLAUDE_ARGUMENTS = frozendict(
    read={"path": "file_path"},
    write={"path": "file_path"},
    edit={"path": "file_path"},
    skill={"name": "skill"},
    task={"agent": "subagent_type"},
)
_MILLISECONDS_PER_SECOND = 1000


class HookCall(NamedTuple):
    """One `tool_name` and `tool_input`. A matcher may also give one of `other_names`."""

    tool_name: str
    tool_input: JsonObject
    other_names: tuple[str, ...]


def describe_call(name: str, arguments: object, workspace: Workspace) -> list[HookCall]:
    """Describe a call of the tool `name` with parsed `arguments`. A patch is an Edit or a Write for each file."""
    values: JsonObject = msgspec.to_builtins(arguments)
    if name == "apply_patch":
        return list(_describe_patch(values["input"], workspace))
    if name == "mcp_call":
        return [HookCall(values["name"].strip(), _decode_object(values["arguments"]), (name,))]
    renamed_arguments = _CLAUDE_ARGUMENTS.get(name, {})
    tool_input = {renamed_arguments.get(key, key): value for key, value in values.items()}
    if "path" in renamed_arguments:
        tool_input["file_path"] = str(workspace.resolve_path(values["path"]).path)
    if name == "bash":
        tool_input["timeout"] = round(values["timeout"] * _MILLISECONDS_PER_SECOND)
    return [HookCall(_CLAUDE_NAMES.get(name, name), tool_input, (name, *_FORMER_CLAUDE_NAMES.get(name, ())))]


def convert_updated_input(name: str, hook_call: HookCall, updated_input: JsonObject) -> JsonObject:
    """Return the arguments of the tool `name` that a hook's `updatedInput` stands for."""
    if name == "mcp_call":
        return {"name": hook_call.tool_name, "arguments": updated_input}
    if name == "apply_patch":
        raise DeepctxError("A PreToolUse hook returned updatedInput, which cannot be applied to a patch.")
    if name == "bash" and isinstance(updated_input.get("timeout"), int | float):
        return updated_input | {"timeout": updated_input["timeout"] / _MILLISECONDS_PER_SECOND}
    return updated_input  # the tools accept Claude Code's argument names


def build_tool_response(hook_call: HookCall, outcome: ToolOutcome) -> JsonObject:
    """Return the `tool_response` of a PostToolUse event."""
    if hook_call.tool_name == "Bash":
        return {"stdout": outcome.text, "stderr": "", "interrupted": False}
    response = {"success": True, "content": outcome.text}
    if file_path := hook_call.tool_input.get("file_path"):
        response["filePath"] = file_path
    return response


def matches_condition(condition: str, hook_call: HookCall, workspace: Workspace) -> bool:
    """Apply a hook's `if` rule. When in doubt the hook runs, because it may be a guard."""
    if not condition:
        return True
    try:
        rule = parse_rule(translate_rule(condition), workspace.cwd)
    except ValueError, DeepctxError:
        return True
    if rule.has_mcp_prefix:
        return fnmatchcase(hook_call.tool_name.lower(), f"{rule.kind}*")
    if rule.kind == "shell":
        if hook_call.tool_name != "Bash":
            return False
        script = parse_script(hook_call.tool_input["command"])
        return not script.is_literal or any(rule.denies_command(command.words) for command in script.commands)
    if rule.kind in ("read", "write"):
        path = hook_call.tool_input.get("file_path", "")
        return bool(rule.compile_path_pattern(is_deny_rule=True).match(path))
    return True


def list_matcher_warnings(hooks: Iterable[Hook]) -> list[str]:
    """Report each hook of a tool event whose matcher accepts no built-in tool and cannot mean an MCP tool."""
    names = [*_CLAUDE_NAMES, *_CLAUDE_NAMES.values(), *_FORMER_CLAUDE_NAMES["task"], "apply_patch", "recall"]
    return [
        f"The {hook.event} hook for {hook.matcher} never runs: its matcher fits no tool."
        for hook in hooks
        if hook.event in ("PreToolUse", "PostToolUse")
        and not re.search("mcp|__", hook.matcher)
        and not any(map(compile_matcher(hook.matcher).search, names))
    ]


def _describe_patch(patch: str, workspace: Workspace) -> Iterator[HookCall]:
    for section in parse_patch(patch):
        old_text = "\n".join(line for chunk in section.chunks for line in chunk.old_lines)
        new_text = "\n".join(line for chunk in section.chunks for line in chunk.new_lines)
        for path in filter(None, [section.path, section.destination]):
            tool_input = {"file_path": str(workspace.resolve_path(path).path)}
            if section.kind == "add":
                yield HookCall("Write", tool_input | {"content": f"{new_text}\n"}, ("apply_patch",))
            else:
                yield HookCall("Edit", tool_input | {"old_string": old_text, "new_string": new_text}, ("apply_patch",))


def _decode_object(value: JsonObject | str) -> JsonObject:
    try:
        return msgspec.json.decode(value, type=dict) if isinstance(value, str) else value
    except msgspec.DecodeError:  # the tool reports it
        return {}
