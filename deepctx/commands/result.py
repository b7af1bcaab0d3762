"""What a slash command returns: text for any front end, and optionally an action for the screen."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

lazy from deepctx.session.entries import SubagentStart, UserMessage
lazy from deepctx.workspace.file_restore import RestoreStep


class ShowGauge(Struct, frozen=True):
    """Draw the context gauge in the chat."""


class OpenDialog(Struct, frozen=True):
    """Open a dialog that takes no parameters."""

    name: Literal["help", "inspector", "models", "permissions", "sessions"]


class OpenCheckpoints(Struct, frozen=True):
    """Open the checkpoint browser at checkpoint `number`, or at the latest."""

    number: int | None = None


class OpenRewind(Struct, frozen=True):
    """Open the rewind picker at the user message `request_id`, or at the latest."""

    request_id: int | None = None


class OpenReview(Struct, frozen=True):
    """Open the review screen on the changes under `path`, in the last turn or in the whole session."""

    path: str
    is_turn_only: bool


class OpenSubagent(Struct, frozen=True):
    """Open the transcript of the sub-agent `start`."""

    start: SubagentStart


class OfferTrust(Struct, frozen=True):
    """Show the result's text, and ask again whether to trust the project."""


class ConfirmUndo(Struct, frozen=True):
    """Show the preview `steps`, then undo the turn that `request` began."""

    request: UserMessage
    steps: list[RestoreStep]


class ReviewHandoff(Struct, frozen=True):
    """Show the summary for a handoff to `goal`, then start the new session."""

    goal: str


class ConfirmSessionDeletion(Struct, frozen=True):
    """Ask for confirmation, then delete the session."""

    session_id: str


class CopyToClipboard(Struct, frozen=True):
    """Copy the result's text instead of showing it."""


class ApplyTheme(Struct, frozen=True):
    """Switch the running app to the theme `name`."""

    name: str


class RestoreDraft(Struct, frozen=True):
    """Show the result's text, and put `text` back into the prompt."""

    text: str


class ImportSession(Struct, frozen=True):
    """Import another agent's session from `path`, or from the file that the user picks."""

    path: Path | None


class ExitApp(Struct, frozen=True):
    """Close the app."""


type ScreenAction = (
    ShowGauge
    | OpenDialog
    | OpenCheckpoints
    | OpenRewind
    | OpenReview
    | OpenSubagent
    | OfferTrust
    | ConfirmUndo
    | ReviewHandoff
    | ConfirmSessionDeletion
    | CopyToClipboard
    | ApplyTheme
    | RestoreDraft
    | ImportSession
    | ExitApp
)


class CommandResult(Struct, frozen=True):
    """A command's output. `-p` prints `text` or `data`. The screen performs `action`, or shows `text` without one."""

    text: str = ""
    markdown: bool = False
    data: dict[str, Any] | None = None  # the JSON event, if it holds more than `text`
    action: ScreenAction | None = None
    colored: str = ""  # `text` with ANSI colors, for `-p` on a terminal
    chunks: Iterator[str] | None = None  # output of any size, which `-p` streams; `text` is then its start
