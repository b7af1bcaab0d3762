"""Engine errors that a front end can recognize. Their messages name no keys: front ends add those hints."""

from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError


class AgentBusyError(DeepctxError):
    """The operation requires an idle agent, but a turn is running."""

    def __init__(self) -> None:
        super().__init__("The agent is working. Try again when the turn has ended.")


class DirectoryMissingError(DeepctxError):
    """The project directory was deleted, or moved to a path that cannot be found."""

    def __init__(self, session: Session) -> None:
        message = f"The project directory {session.cwd} no longer exists: it was moved or deleted."
        if session.is_persisted:
            message += f" To continue in another directory, run there: deepctx --resume {session.id}"
        super().__init__(message)


class ReplyRefusedError(DeepctxError):
    """The model or a content filter refused the request of a headless run, which must not report success."""


class LimitReachedError(DeepctxError):
    """The turn was stopped by `--max-steps`, `--max-cost` or the loop detector."""
