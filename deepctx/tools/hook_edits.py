"""Shows the model what a hook, such as a formatter, did to the files that it has just written."""

from collections.abc import Mapping

from msgspec.structs import replace

from deepctx.session.entries import FileAccess, Hunk
from deepctx.tools.base import ToolEnvironment, ToolOutcome
from deepctx.workspace.diff import build_unified_diff, count_common_ends
from deepctx.workspace.snapshots import compute_digest, read_disk_state
from deepctx.workspace.text_files import BOM, UTF_8, split_lines

MAX_SHOWN_DIFF_CHARS = 6000


def read_written_files(outcome: ToolOutcome, environment: ToolEnvironment) -> dict[str, bytes]:
    """Return the content of each file that the call wrote. Blocks."""
    accesses = [access for access in (outcome.file, *outcome.files) if access and access.action != "read"]
    return {access.path: read_disk_state(environment.session, access.path).content for access in accesses}


def adopt_hook_edits(outcome: ToolOutcome, contents: Mapping[str, bytes], environment: ToolEnvironment) -> ToolOutcome:
    """Make the changes since `contents` part of the call, so that the model knows the files' new versions. Blocks."""
    if outcome.file is None:
        return outcome
    texts = [outcome.text]
    accesses: list[FileAccess] = []
    for access in (outcome.file, *outcome.files):
        new_content = read_disk_state(environment.session, access.path).content
        if not new_content or new_content == contents.get(access.path, new_content):
            accesses.append(access)
            continue
        old_lines = _decode_lines(contents[access.path], access.encoding, environment)
        new_lines = _decode_lines(new_content, access.encoding, environment)
        diff = build_unified_diff(access.path, old_lines, new_lines).text
        if len(diff) > MAX_SHOWN_DIFF_CHARS:
            texts.append(f"[deepctx: a hook then rewrote much of {access.path}. Read it before you quote from it.]")
        else:
            texts.append(f"[deepctx: a hook then changed {access.path}]\n{diff.rstrip()}")
        head_count, tail_count = count_common_ends(old_lines, new_lines)
        common_count = head_count + tail_count
        hunk = Hunk(head_count + 1, len(old_lines) - common_count, len(new_lines) - common_count)
        accesses.append(replace(access, after=compute_digest(new_content), hunks=(*access.hunks, hunk)))
    return replace(outcome, text="\n".join(texts), file=accesses[0], files=tuple(accesses[1:]))


def _decode_lines(content: bytes, encoding: str, environment: ToolEnvironment) -> list[str]:
    text = content.decode(encoding or UTF_8, errors="replace").removeprefix(BOM).replace("\r\n", "\n")
    return split_lines(environment.redact(text))
