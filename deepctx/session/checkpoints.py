"""A compaction as the user sees it: its heading, and its summary as a Markdown file."""

import re
from pathlib import Path

from deepctx.session.entries import Compaction
from deepctx.util.files import translate_write_errors, write_atomically
from deepctx.util.redaction import find_masks

CHECKPOINTS_DIRECTORY = "checkpoints"
MAX_SLUG_CHARS = 50  # at most 200 bytes, which every file system accepts
CAUSE_LABELS = frozendict(threshold="automatic", manual="manual", overflow="overflow", handoff="handoff")
_METHOD_LABELS = frozendict(chunks="summarized in parts", digest="a digest made without a model")


def format_checkpoint_heading(checkpoint: Compaction, time_text: str) -> str:
    """Return the number, `time_text`, the cause, the sizes and any fallback method, on one line."""
    parts = [
        f"Checkpoint {checkpoint.number}",
        time_text,
        CAUSE_LABELS[checkpoint.cause],
        f"{checkpoint.before:,} → {checkpoint.after:,} tokens",
    ]
    if checkpoint.method in _METHOD_LABELS:
        parts.append(_METHOD_LABELS[checkpoint.method])
    return " · ".join(parts)


def write_checkpoint_file(directory: Path, number: int, title: str, summary: str) -> Path:
    """Durably write checkpoint `number` to `directory`, replacing any earlier file of that number."""
    path = directory / f"{number:03}-{_build_slug(title)}.md"
    document = summary if summary.startswith("# ") else f"# {title}\n\n{summary}"
    write_atomically(path, f"{document}\n".encode())
    with translate_write_errors(path):
        for other_path in directory.glob(f"{number:03}-*.md"):
            if not other_path.samefile(path):
                other_path.unlink()
    return path


def _build_slug(title: str) -> str:
    for mask in find_masks(title):
        title = title.replace(mask, "")
    words = re.findall(r"[^\W_]+", title.lower())
    return "-".join(words)[:MAX_SLUG_CHARS].strip("-") or "checkpoint"
