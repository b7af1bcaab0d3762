"""Reporting of unexpected errors: one line for the user, and the traceback in a file."""

import traceback

from deepctx.settings.paths import get_data_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.files import create_private_directory, write_atomically
from deepctx.util.interpreter import is_installation_replaced
from deepctx.util.redaction import Redactor
from deepctx.util.text import sanitize_text, truncate_line


def write_crash_report(error: BaseException, secrets: tuple[str, ...] = ()) -> str:
    """Save the traceback of `error` with `secrets` masked, and return the line to show."""
    redactor = Redactor(secrets)
    message = f"Unexpected error: {truncate_line(redactor.redact(repr(error)), 200)}."
    if is_installation_replaced():
        message += " deepctx was reinstalled while it was running. To continue, run: deepctx --continue."
    details = sanitize_text(redactor.redact("".join(traceback.format_exception(error))))
    try:
        path = create_private_directory(get_data_directory()) / "crash.txt"
        write_atomically(path, details.encode(), durable=False)
    except DeepctxError, OSError:
        return message
    return f"{message} The details are in {path}"
