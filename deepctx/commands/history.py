"""/search, /export and /copy."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import asdict

from deepctx.agent.agent import Agent
from deepctx.commands.arguments import strip_quotes
from deepctx.commands.result import CommandResult, CopyToClipboard
from deepctx.context.state import Context
from deepctx.session.entries import AssistantMessage
from deepctx.session.export import export_markdown
from deepctx.session.history import build_rewound_predicate
from deepctx.session.search import SearchMatch, search_session
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.formatting import format_table
from deepctx.util.text import pluralize, truncate_line

MAX_EXPORT_PREVIEW_CHARS = 1_000_000

_MAX_LISTED_MATCHES = 50


async def search_history(agent: Agent, argument: str) -> CommandResult:
    """List the messages that hold `argument`, each with whether it is still in the context."""
    if not argument:
        raise UsageError("Usage: /search TEXT")
    matches = search_session(agent.session, argument) or search_session(agent.session, strip_quotes(argument))
    item_states = _get_item_states(agent.context)
    states = {match.id: _get_match_state(match, item_states) for match in matches}
    data = {"type": "search", "matches": [asdict(match) | {"state": states[match.id]} for match in matches]}
    query = truncate_line(argument, 60)
    if not matches:
        return CommandResult(f"Nothing in this session holds {query}.", data=data)
    heading = f"{pluralize(len(matches), 'message')} with {query}"
    if len(matches) > _MAX_LISTED_MATCHES:
        heading += f", the latest {_MAX_LISTED_MATCHES}"
    rows = [_format_match(match, states[match.id]) for match in matches[-_MAX_LISTED_MATCHES:]]
    return CommandResult(f"{heading}:\n{format_table(rows, right_aligned=(0,))}", data=data)


async def export_session(agent: Agent, argument: str) -> CommandResult:
    """Write the session as Markdown to a new file, or return it if `argument` is "-"."""
    if not agent.session.is_persisted:
        raise UsageError("There is nothing to export yet.")
    if argument == "-":
        preview = _build_export_preview(export_markdown(agent.session))
        return CommandResult(preview, markdown=True, chunks=export_markdown(agent.session))
    path = _choose_export_path(agent, strip_quotes(argument))
    display_path = truncate_line(str(path), 1000)
    try:
        _write_new_file(path, export_markdown(agent.session))
    except FileExistsError:
        raise UsageError(f"{display_path} exists already. Give another name.") from None
    except OSError as error:
        raise DeepctxError(f"Cannot write {display_path}: {error.strerror}.") from error
    return CommandResult(f"Exported to {display_path}", data={"type": "export", "path": str(path)})


async def copy_answer(agent: Agent, argument: str) -> CommandResult:
    """Return the model's last message that has text, for the clipboard."""
    session = agent.session
    is_rewound = build_rewound_predicate(session)
    for entry_id in range(session.last_id, 0, -1):
        if entry_id not in session or is_rewound(entry_id):
            continue
        entry = session.read_entry(entry_id)
        if isinstance(entry, AssistantMessage) and entry.text.strip():
            return CommandResult(entry.text, action=CopyToClipboard())
    raise UsageError("There is no answer to copy yet.")


def _get_item_states(context: Context) -> dict[int, str]:
    """Map the id of each entry that no compaction has replaced to "present" or "pruned"."""
    states = {item.id: "pruned" if item.is_trimmed else "present" for item in context.items}
    for item in context.items:
        states.update(dict.fromkeys(item.covered_ids, "pruned"))
    return states


def _get_match_state(match: SearchMatch, item_states: dict[int, str]) -> str:
    if match.rewound:
        return "rewound"
    if match.label in ("pin", "checkpoint"):
        return "present"
    return item_states.get(match.id, "compacted")


def _format_match(match: SearchMatch, state: str) -> tuple[str, str, str]:
    label = match.label if state == "present" else f"{match.label} {state}"
    return f"#{match.id}", truncate_line(label, 40), truncate_line(match.snippet, 90)


def _build_export_preview(chunks: Iterable[str]) -> str:
    """Join as much of an export as the chat can show."""
    included_chunks = []
    char_count = 0
    for chunk in chunks:
        char_count += len(chunk)
        if char_count > MAX_EXPORT_PREVIEW_CHARS:
            included_chunks.append("\n*The rest is too long to show here. `/export FILE` saves all of it.*\n")
            break
        included_chunks.append(chunk)
    return "".join(included_chunks)


def _choose_export_path(agent: Agent, name: str) -> Path:
    """Return the file `name`, or an unused name in it if it is a directory."""
    default_directory = agent.session.directory if agent.is_demo else Path()  # the demo never writes to the project
    # The pathlib equivalents raise for an unknown user and for an overlong name.
    target = Path(os.path.expanduser(name) or default_directory).absolute()  # noqa: PTH111
    if not os.path.isdir(target):  # noqa: PTH112
        return target
    path = target / f"deepctx-{agent.session.id}.md"
    copy_number = 1
    while os.path.lexists(path):
        copy_number += 1
        path = target / f"deepctx-{agent.session.id}-{copy_number}.md"
    return path


def _write_new_file(path: Path, chunks: Iterable[str]) -> None:
    """Create `path`, and remove it again if writing fails."""
    file = path.open("x", encoding="utf-8")
    try:
        with file:
            file.writelines(chunks)
    except BaseException:
        path.unlink()
        raise
