"""Reverting the agent's changes to files, and applying them again, without touching changes by someone else."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal

from msgspec import Struct

from deepctx.session.entries import FileRestore, FileVersion, WorkspaceChange
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError
from deepctx.util.file_rewrite import create_file, lock_file, rewrite_file
from deepctx.util.files import translate_write_errors, write_atomically
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.change_history import (
    CHANGED_BY_OTHERS,
    LoggedChange,
    find_original_version,
    find_problem,
    load_change_history,
)
from deepctx.workspace.snapshots import load_snapshot, read_disk_state, resolve_logged_path, save_snapshot

_MAX_LABEL_CHARS = 50


class RestoreStep(Struct, frozen=True):
    """What a restore would do, or has done, to one file."""

    path: str  # for a command whose changes are unknown, a description of them
    action: Literal["restore", "delete", "skip"]
    reason: str = ""  # for a skip
    current: FileVersion = FileVersion()  # at the time of the preview
    target: FileVersion = FileVersion()
    command: str = ""  # the last command that changed the file, shortened; empty if only edits did


def preview_restore(session: Session, after_id: int) -> list[RestoreStep]:
    """Return the steps that revert the changes logged after `after_id`."""
    history = load_change_history(session, after_id)
    steps = [_plan_revert(session, name, changes) for name, changes in history.changes_by_path.items()]
    return [*filter(None, steps), *_describe_untracked_actions(history.untracked_actions)]


def preview_redo(session: Session, rewind_id: int) -> list[RestoreStep]:
    """Return the steps that reverse the file restore of the rewind `rewind_id`."""
    steps = []
    for restore in session.iter_entries(FileRestore):
        if restore.rewind != rewind_id:
            continue
        for transition in restore.files:
            current = read_disk_state(session, transition.path).version
            if current == transition.after:
                steps.append(_plan_step(session, transition.path, transition.after, transition.before))
            elif current != transition.before:
                steps.append(RestoreStep(transition.path, "skip", CHANGED_BY_OTHERS))
    return steps


def apply_steps(session: Session, preview: Iterable[RestoreStep]) -> list[RestoreStep]:
    """Apply a preview, and return what was done, in the same order. A file that has changed since is skipped.

    The content that a step replaces is saved first. This can wait for a file lock, so call it in a thread.
    """
    steps = list(preview)
    for action in ("delete", "restore"):  # a file may have to take the place of a directory, or the reverse
        steps = [_apply_step(session, step) if step.action == action else step for step in steps]
    return steps


def _plan_revert(session: Session, name: str, changes: list[LoggedChange]) -> RestoreStep | None:
    if problem := find_problem(changes):
        return RestoreStep(name, "skip", problem)
    current = read_disk_state(session, name).version
    target = current and find_original_version(current, changes)
    if current is None or target is None:
        return RestoreStep(name, "skip", CHANGED_BY_OTHERS)
    if target == current:
        return None
    command = next((change.label for change in reversed(changes) if change.label), "")
    return _plan_step(session, name, current, target, truncate_line(command, _MAX_LABEL_CHARS))


def _plan_step(
    session: Session, name: str, current: FileVersion, target: FileVersion, command: str = ""
) -> RestoreStep:
    if not target.digest:
        return RestoreStep(name, "delete", current=current, command=command)
    try:
        load_snapshot(session, target.digest)
    except DeepctxError as error:
        return RestoreStep(name, "skip", str(error))
    return RestoreStep(name, "restore", current=current, target=target, command=command)


def _describe_untracked_actions(actions: list[WorkspaceChange]) -> Iterator[RestoreStep]:
    for problem, group in groupby(actions, key=lambda action: action.problem):
        first_action, *other_actions = group
        description = f"the changes of `{truncate_line(first_action.label, _MAX_LABEL_CHARS)}`"
        if other_actions:
            description += f" and {pluralize(len(other_actions), 'later command')}"
        yield RestoreStep(description, "skip", f"not saved: {problem}")


def _apply_step(session: Session, step: RestoreStep) -> RestoreStep:
    path = resolve_logged_path(session, step.path)
    try:
        with translate_write_errors(path), lock_file(path):
            current = read_disk_state(session, step.path)
            if current.version != step.current or path.parent.resolve() != path.parent:
                return RestoreStep(step.path, "skip", CHANGED_BY_OTHERS)
            if step.current.digest:
                save_snapshot(session, current.content)
            if step.action == "delete":
                path.unlink()
                _remove_empty_parents(path, session.cwd.resolve())
            else:
                _write_version(path, load_snapshot(session, step.target.digest), step)
            result = read_disk_state(session, step.path).version or step.target  # now with its real mode
    except DeepctxError as error:
        return RestoreStep(step.path, "skip", str(error))
    return RestoreStep(step.path, step.action, current=step.current, target=result, command=step.command)


def _write_version(path: Path, content: bytes, step: RestoreStep) -> None:
    mode = step.target.mode
    if not path.is_symlink() and path.is_dir():
        path.rmdir()
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        path.unlink(missing_ok=True)
        path.symlink_to(os.fsdecode(content))
    elif _can_keep_inode(path, step):
        if step.current.digest != step.target.digest:
            rewrite_file(path, content)
        if step.current.mode != mode:
            path.chmod(stat.S_IMODE(mode))
    elif mode:
        write_atomically(path, content, mode=stat.S_IMODE(mode), durable=False)
    else:
        create_file(path, content)


def _can_keep_inode(path: Path, step: RestoreStep) -> bool:
    """A command may have made the path a hard link to another file, which writing in place would change too."""
    if not stat.S_ISREG(step.current.mode) or not os.access(path, os.W_OK):
        return False
    return not step.command or path.stat().st_nlink == 1


def _remove_empty_parents(path: Path, root: Path) -> None:
    with suppress(OSError):
        for directory in path.parents:
            if directory == root or not directory.is_relative_to(root):
                return
            directory.rmdir()
