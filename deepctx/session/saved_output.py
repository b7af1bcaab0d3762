"""Recognizing the files of saved output that a session may read: its own, an ancestor's and a sub-agent's."""

from pathlib import Path

from deepctx.session.index import OUTPUTS_DIRECTORY, SessionStore
from deepctx.session.session import Session


def resolve_output_path(session: Session, path: Path) -> Path:
    """Map the path of an ancestor's saved output to the fork's copy. Return any other path unchanged."""
    session = session.parent or session
    if not _has_saved_output(session, path) or path.exists():
        return path
    return session.directory.resolve() / OUTPUTS_DIRECTORY / path.name


def is_saved_output(session: Session, path: Path) -> bool:
    """Return whether the resolved `path` is saved output of `session`, its parent or their sub-agents."""
    session = session.parent or session
    if _is_output_path(session.subagent_store, path):
        return path.is_file()
    return _has_saved_output(session, path)


def _has_saved_output(session: Session, path: Path) -> bool:
    """Return whether `path` is the session's own saved output, or an ancestor's that a fork inherited."""
    if not _is_output_path(session.store, path):
        return False
    return (session.directory / OUTPUTS_DIRECTORY / path.name).is_file()  # names are random, hence unique


def _is_output_path(store: SessionStore, path: Path) -> bool:
    return path.parent.name == OUTPUTS_DIRECTORY and path.parent.parent.parent == store.root.resolve()
