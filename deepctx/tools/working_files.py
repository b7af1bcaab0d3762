"""File content that deepctx adds to the context by itself, outside any tool call."""

from deepctx.permissions.requests import ReadRequest
from deepctx.tools.base import ToolEnvironment
from deepctx.util.errors import DeepctxError
from deepctx.util.redaction import SEARCH_MAX_AGE_SECONDS
from deepctx.workspace.text_files import decode_for_display, normalize_text, read_bytes, split_lines

MAX_WORKING_FILE_BYTES = 2 << 20


def read_current_lines(environment: ToolEnvironment, name: str) -> list[str] | None:
    """Return the lines of a file as `read` would show them now.

    Return None if the file is missing, binary or too large, or if reading it would need approval.
    """
    try:
        path = environment.workspace.resolve_path(name)
        if not environment.policy.check(ReadRequest(path)).is_allowed:
            return None
        data = read_bytes(path, MAX_WORKING_FILE_BYTES)
        decoded = decode_for_display(path, data)
        if decoded.is_lossy:
            decoded = decode_for_display(path, data, environment.file_tracker.find_encoding(path.name))
    except DeepctxError, OSError:
        return None
    environment.session.redactor.refresh(SEARCH_MAX_AGE_SECONDS)  # a resumed session may not have searched yet
    return split_lines(environment.redact(normalize_text(decoded.text)))
