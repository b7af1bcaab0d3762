"""The scripted model's summaries, assembled from its own descriptions in the conversation."""

import re
from pathlib import PurePosixPath

from deepctx.demo.descriptions import PAGE_DESCRIPTION_PATTERN
from deepctx.demo.markdown import format_code, join_names
from deepctx.providers.base import Request
from deepctx.session.entries import ToolResult
from deepctx.util.formatting import join_paragraphs
from deepctx.util.text import pluralize

_MAX_DESCRIPTIONS = 8


def write_summary(request: Request, project_name: str) -> str:
    """Return a summary of `request` with the sections that the summary prompt asks for."""
    conversation = "\n".join(message.text for message in request.messages if not isinstance(message, ToolResult))
    previous_file_lists = "".join(re.findall("## Important files\n(.*)", conversation))
    previous_paths = re.findall("`([^`]+)`", previous_file_lists)
    descriptions = {match["path"]: match[0] for match in PAGE_DESCRIPTION_PATTERN.finditer(conversation)}
    paths = list(dict.fromkeys([*previous_paths, *descriptions]))
    new_paths = [path for path in paths if path not in previous_paths]
    sections = {
        "Goals": f"Show the user around {format_code(project_name)} and answer their questions, changing nothing.",
        "Work done": _describe_work(paths),
        "Technical details": "\n".join(list(descriptions.values())[-_MAX_DESCRIPTIONS:]),
        "Important files": ", ".join(map(format_code, paths)),
        "Next steps": "Continue with the plan's open items.",
    }
    title = _format_title(new_paths or list(descriptions), project_name)
    return join_paragraphs([title, *(f"## {heading}\n{body or 'None yet.'}" for heading, body in sections.items())])


def _format_title(paths: list[str], project_name: str) -> str:
    file_names = list(dict.fromkeys(PurePosixPath(path).name for path in paths))
    if not file_names:
        return f"# Exploring {project_name}"
    return f"# Reading {join_names(file_names, max_count=2)}"


def _describe_work(paths: list[str]) -> str:
    sentence = f"Made notes on {pluralize(len(paths), 'source file')}"
    directories = dict.fromkeys(path.split("/")[0] for path in paths if "/" in path)
    if directories:
        sentence += f", under {join_names([format_code(f'{name}/') for name in directories])}"
    return f"{sentence}."
