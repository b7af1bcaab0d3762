"""Loading the files, directories and images that a user message mentions with `@`."""

import os
import re
from typing import NamedTuple

from deepctx.permissions.requests import ReadRequest
from deepctx.session.entries import WITHHELD_ATTACHMENT_TEXT, Attachment, Image
from deepctx.settings.paths import get_pasted_images_directory
from deepctx.tools.base import ToolEnvironment
from deepctx.util.errors import DeepctxError, ToolError
from deepctx.util.line_numbers import add_line_numbers, format_range_footer
from deepctx.util.text import pluralize
from deepctx.workspace.mentions import TRAILING_PUNCTUATION, find_mentions, split_line_range
from deepctx.workspace.pdf import PDF_SIGNATURE, extract_pdf_text
from deepctx.workspace.ripgrep import list_files
from deepctx.workspace.snapshots import compute_digest
from deepctx.workspace.text_files import (
    decode_for_display,
    format_decoding_note,
    normalize_text,
    read_bytes,
    split_lines,
)
from deepctx.workspace.workspace import ResolvedPath, Workspace
lazy from deepctx.workspace import images

MAX_ATTACHED_TEXT_BYTES = 10 << 20  # for all files of one message together
MAX_ATTACHMENTS = 50
MAX_LISTED_FILES = 200
_PATH_LIKE = re.compile(r"[^(\"'=]*(?:/[^/(\"'=]*|\.[A-Za-z]\w{0,3})")  # with a slash or an extension; not a decorator


class _Target(NamedTuple):
    path: ResolvedPath
    lines: range | None  # line numbers; None for the whole file


def load_attachments(text: str, environment: ToolEnvironment) -> tuple[tuple[Attachment, ...], tuple[Image, ...]]:
    """Return the text attachments and the images that `text` mentions.

    A mention that names no file, such as `@property`, is ignored. Raise DeepctxError if a file cannot be attached.
    """
    targets = _find_targets(text, environment.workspace)
    if len(targets) > MAX_ATTACHMENTS:
        raise DeepctxError(f"The message has {len(targets)} attachments, and the limit is {MAX_ATTACHMENTS}.")
    if targets:
        environment.session.redactor.refresh()
    attachments = []
    attached_images = []
    total_bytes = 0
    for path, lines in targets:
        try:
            content = _load_path(path, lines, environment)
        except (DeepctxError, OSError) as error:
            raise DeepctxError(f"Cannot attach {path.name}: {_describe_cause(error, path)}.") from None
        if isinstance(content, Image):
            attached_images.append(content)
            continue
        attachments.append(content)
        total_bytes += len(content.text.encode())
        if total_bytes > MAX_ATTACHED_TEXT_BYTES:
            limit = f"{MAX_ATTACHED_TEXT_BYTES >> 20} MB"
            raise DeepctxError(f"Cannot attach {path.name}: The attached text of a message is limited to {limit}.")
    return tuple(attachments), tuple(attached_images)


def can_read_mentions(text: str, environment: ToolEnvironment) -> bool:
    """Return whether the model could read every file that `text` mentions without approval."""
    targets = _find_targets(text, environment.workspace)
    return all(environment.policy.check(ReadRequest(path)).is_allowed for path, _ in targets)


def list_unresolved_mentions(text: str, workspace: Workspace) -> list[str]:
    """Return the mentions in `text` that look like paths, but attach nothing."""
    names = []
    for name in _list_mentioned_names(text):
        path, _ = split_line_range(name.rstrip(TRAILING_PUNCTUATION))
        if _PATH_LIKE.fullmatch(path) and _resolve_mention(name, workspace) is None:
            names.append(path)
    return names


def _list_mentioned_names(text: str) -> list[str]:
    names = [mention.path for mention in find_mentions(text) if mention.is_closed or not mention.is_quoted]
    return list(dict.fromkeys(names))


def _find_targets(text: str, workspace: Workspace) -> list[_Target]:
    targets = (_resolve_mention(name, workspace) for name in _list_mentioned_names(text))
    return list({(target.path.path, target.lines): target for target in targets if target}.values())


def _resolve_mention(name: str, workspace: Workspace) -> _Target | None:
    """A file's name may itself end in punctuation or in `:12`, so the literal name comes first."""
    trimmed_name = name.rstrip(TRAILING_PUNCTUATION)
    for candidate, lines in ((name, None), (trimmed_name, None), split_line_range(trimmed_name)):
        # The space before AM or PM in the name of a macOS screenshot is U+202F, which no one types.
        for spelling in dict.fromkeys([candidate, re.sub(r" (?=[AP]M\b)", "\u202f", candidate)]):
            if path := _resolve_existing_path(spelling, workspace):
                return _Target(path, lines)
    return None


def _resolve_existing_path(name: str, workspace: Workspace) -> ResolvedPath | None:
    if not name:
        return None
    try:
        path = workspace.resolve_path(name)
    except ToolError:
        return None
    if not os.path.exists(path.path):  # noqa: PTH110 (it never raises)
        return None
    if path.path.is_dir() and not path.is_inside_project:
        return None
    return path


def _load_path(path: ResolvedPath, lines: range | None, environment: ToolEnvironment) -> Attachment | Image:
    decision = environment.policy.check(ReadRequest(path))
    if decision.is_denied:
        raise DeepctxError("A deny rule covers it.")
    # With DEEPCTX_HOME set, this directory is among deepctx's own data, which counts as secret.
    is_pasted_image = path.path.parent == get_pasted_images_directory().resolve()
    # Pasted text can contain a mention too, so a mention is not consent to send secrets.
    if not (decision.is_allowed or is_pasted_image) and environment.policy.is_secret_path(path):
        return Attachment(path.name, WITHHELD_ATTACHMENT_TEXT)
    if path.path.is_dir():
        return Attachment(f"{path.name}/", _list_directory(path, environment))
    if path.path.suffix.lower() in images.IMAGE_SUFFIXES and path.path.is_file():
        return images.load_image(path.path)
    data = read_bytes(path, MAX_ATTACHED_TEXT_BYTES)
    if data.startswith(PDF_SIGNATURE):
        return Attachment(path.name, environment.redact(normalize_text(extract_pdf_text(path.name, data))))
    decoded = decode_for_display(path, data)
    text = environment.redact(normalize_text(decoded.text))
    text = _select_lines(text, lines) if lines else _number_lines(text)
    if decoded.is_lossy:
        return Attachment(path.name, f"{text}\n{format_decoding_note(decoded.encoding)}")
    return Attachment(path.name, text, digest=compute_digest(data))


def _number_lines(text: str) -> str:
    numbered_text = "\n".join(add_line_numbers(split_lines(text), 1))
    return f"{numbered_text}\n" if text.endswith("\n") else numbered_text


def _select_lines(text: str, line_numbers: range) -> str:
    lines = split_lines(text)
    selected = lines[line_numbers.start - 1 : line_numbers.stop - 1]
    if not selected:
        raise DeepctxError(f"It has only {pluralize(len(lines), 'line')}.")
    footer = format_range_footer(line_numbers.start, line_numbers.start + len(selected) - 1, len(lines))
    return "\n".join([*add_line_numbers(selected, line_numbers.start), footer])


def _list_directory(directory: ResolvedPath, environment: ToolEnvironment) -> str:
    is_visible = environment.policy.build_search_filter(directory)
    names = [name for name in list_files(directory.path) if is_visible(f"{directory.path}/{name}")]
    lines = names[:MAX_LISTED_FILES]
    if len(names) > MAX_LISTED_FILES:
        lines.append(f"[and {len(names) - MAX_LISTED_FILES:,} more files]")
    return normalize_text("\n".join(lines))


def _describe_cause(error: DeepctxError | OSError, path: ResolvedPath) -> str:
    """Return the first sentence of the error. The rest is advice for the model, not for the user."""
    message = str(error.strerror if isinstance(error, OSError) else error)
    if message.startswith(f"{path.name} "):
        message = "It" + message.removeprefix(path.name)
    return message.partition(". ")[0].rstrip(".")
