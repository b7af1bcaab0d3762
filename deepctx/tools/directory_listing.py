"""One level of a directory, as the model may see it."""

import os

from deepctx.tools.base import ToolEnvironment
from deepctx.util.text import escape_control_characters
from deepctx.workspace.workspace import ResolvedPath


def list_directory(environment: ToolEnvironment, directory: ResolvedPath) -> list[str]:
    """Return the sorted names, with a slash after a directory. Omit `.git`, secrets files and denied paths."""
    is_visible = environment.policy.build_search_filter(directory)
    names = []
    with os.scandir(directory.path) as entries:
        for entry in entries:
            if entry.name == ".git" or not is_visible(entry.path):
                continue
            name = escape_control_characters(entry.name).replace("\n", "␊")
            names.append(f"{name}/" if os.path.isdir(entry) else name)  # noqa: PTH112 (it never raises)
    return sorted(names)
