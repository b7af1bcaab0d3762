"""A one-line summary of a tool call, for the chat, the inspector and headless output."""

import re

from deepctx.session.entries import ToolCall
from deepctx.session.history import decode_arguments
from deepctx.util.text import truncate_line

MAX_SUMMARY_CHARS = 200
# In order of precedence. `file_path` is other agents' name for `path`.
_MAIN_ARGUMENT_NAMES = ("command", "pattern", "path", "file_path", "url", "name", "query", "id", "prompt", "question")
_PATCHED_PATH = re.compile(r"^\*\*\* \w+ File: *(.+)", re.MULTILINE)


def summarize_call(call: ToolCall) -> str:
    """Return the main argument of `call`, such as its path or command, with control characters escaped."""
    arguments = decode_arguments(call)
    if call.name.startswith("mcp__"):
        summary = ", ".join(f"{name}: {value}" for name, value in arguments.items())
    elif call.name == "apply_patch":
        summary = ", ".join(path for patch in arguments.values() for path in _PATCHED_PATH.findall(str(patch)))
    elif arguments.get("pattern") and arguments.get("path"):
        summary = f"{arguments['pattern']} in {arguments['path']}"
    else:
        summary = next((str(arguments[name]) for name in _MAIN_ARGUMENT_NAMES if arguments.get(name)), "")
    return truncate_line(summary, MAX_SUMMARY_CHARS)


def format_call_label(call: ToolCall) -> str:
    """Return the tool's name and its main argument, as in "read src/main.py"."""
    return f"{call.name} {summarize_call(call)}"
