"""Reading of the text that is piped to `deepctx -p`."""

import os
import select
import sys
from contextlib import suppress
from pathlib import Path

from deepctx.headless.output import print_warning
from deepctx.util.errors import UsageError

MAX_INPUT_MEGABYTES = 10
INPUT_TIMEOUT_SECONDS = 3.0


def read_piped_input(*, required: bool) -> str:
    """Return all of standard input, or "" for a terminal.

    Callers often leave an unused pipe open. Unless input is `required` or a shell pipeline writes to it, a pipe is
    ignored if it stays silent for `INPUT_TIMEOUT_SECONDS`.
    """
    if sys.stdin.isatty():
        return ""
    if not (required or _wait_for_input() or _is_in_shell_pipeline()):
        print_warning(
            f"Nothing was piped in within {INPUT_TIMEOUT_SECONDS:g} s, so only the prompt is sent. "
            "Add - to wait, or </dev/null."
        )
        return ""
    max_bytes = MAX_INPUT_MEGABYTES * 1024**2
    try:
        data = sys.stdin.buffer.read(max_bytes + 1)
    except OSError:  # nohup opens standard input for writing only
        return ""
    if len(data) > max_bytes:
        raise UsageError(
            f"The piped input is larger than {MAX_INPUT_MEGABYTES} MB. Save it to a file and name that instead."
        )
    return data.decode("utf-8-sig", errors="replace")


def _wait_for_input() -> bool:
    readable, _, _ = select.select([sys.stdin], [], [], INPUT_TIMEOUT_SECONDS)
    return bool(readable)


def _is_in_shell_pipeline() -> bool:
    """Whether standard input is another process's standard output, as in `make | deepctx`."""
    for descriptor_directory in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            if os.path.samestat((descriptor_directory / "1").stat(), os.fstat(sys.stdin.fileno())):
                return True
    # Without /proc: an interactive shell puts a pipeline in the process group of its first command.
    return os.getpgrp() not in (os.getpid(), os.getpgid(os.getppid()))
