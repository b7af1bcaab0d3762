"""Expected failures, which are reported as one line without a traceback."""


class DeepctxError(Exception):
    """Base class of expected failures. The message names the cause."""

    exit_status = 1


class UsageError(DeepctxError):
    """An invalid flag, command or argument."""

    exit_status = 2


class SettingsError(UsageError):
    """An invalid value or file in the settings."""


class SandboxError(UsageError):
    """The operating-system sandbox is missing, or failed its self-test."""


class SessionError(DeepctxError):
    """A stored session cannot be opened, read or appended to."""


class FileWriteError(DeepctxError):
    """The operating system refused to write a file."""


class ToolError(DeepctxError):
    """A failed tool call. The message is written for the model, which receives it as the call's result."""


def format_error(error: BaseException) -> str:
    """Return the one-line message that the user sees for `error`."""
    if isinstance(error, DeepctxError):
        return str(error)
    return f"Unexpected error: {error!r}"
