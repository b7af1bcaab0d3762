"""The agent's changes to each file according to the log: its edits, and what its commands changed."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from deepctx.session.entries import (
    AnyEntry,
    AssistantMessage,
    FileAccess,
    FileChangeIntent,
    FileRestore,
    FileTransition,
    FileVersion,
    RewindUndo,
    ToolResult,
    WorkspaceChange,
)
from deepctx.session.history import build_rewound_predicate
from deepctx.session.session import Session

CHANGED_BY_OTHERS = "changed since by someone else"


class LoggedChange(Struct):
    """One change of one file."""

    entry_id: int
    transition: FileTransition
    is_rewound: bool
    is_intent: bool = False  # no result was logged, so the write itself may have failed
    result_id: int = 0  # of an edit
    encoding: str = ""  # of an edit
    label: str = ""  # of a command


class ChangeHistory(Struct, frozen=True):
    """The changes in a range of the log, without those that the user has reverted."""

    changes_by_path: dict[str, list[LoggedChange]]  # in log order; no list is empty
    untracked_actions: list[WorkspaceChange]  # commands whose changes are unknown


def load_change_history(session: Session, after_id: int, through_id: int | None = None) -> ChangeHistory:
    """Read the entries after `after_id`, up to and including `through_id`."""
    builder = _HistoryBuilder(session)
    for entry in iter_entry_range(session, after_id, through_id):
        builder.add_entry(entry)
    changes_by_path = {path: changes for path, changes in builder.changes_by_path.items() if changes}
    return ChangeHistory(changes_by_path, builder.untracked_actions)


class _HistoryBuilder:
    def __init__(self, session: Session) -> None:
        self.changes_by_path: defaultdict[str, list[LoggedChange]] = defaultdict(list)
        self.untracked_actions: list[WorkspaceChange] = []
        self._is_rewound = build_rewound_predicate(session)
        self._undone_rewind_ids = {undo.target for undo in session.iter_entries(RewindUndo)}
        self._open_intents: list[LoggedChange] = []  # those of the current step that have no result yet

    def add_entry(self, entry: AnyEntry) -> None:
        match entry:
            case AssistantMessage():
                self._open_intents.clear()
            case FileChangeIntent():
                intent = self._add_edit(entry.id, entry.file)
                intent.is_intent = True
                self._open_intents.append(intent)
            case ToolResult(file=FileAccess(action="write" | "edit")):
                for access in entry.file_accesses:
                    self._add_edit_result(entry.id, access)
            case WorkspaceChange(problem=problem) if problem:
                self.untracked_actions.append(entry)
            case WorkspaceChange():
                for transition in entry.files:
                    if not transition.problem:
                        self._drop_changes_after(transition.path, entry.since)
                        self._drop_duplicate_change(transition)
                    change = LoggedChange(entry.id, transition, self._is_rewound(entry.id), label=entry.label)
                    self.changes_by_path[transition.path].append(change)
            case FileRestore() if entry.rewind not in self._undone_rewind_ids:
                for transition in entry.files:
                    self._drop_changes_after(transition.path, entry.since)

    def _add_edit(self, entry_id: int, access: FileAccess) -> LoggedChange:
        change = LoggedChange(entry_id, convert_access(access), self._is_rewound(entry_id), encoding=access.encoding)
        self.changes_by_path[access.path].append(change)
        return change

    def _add_edit_result(self, result_id: int, access: FileAccess) -> None:
        """The intent keeps its position, because a result can be logged after later calls have changed the file."""
        transition = convert_access(access)
        # The result's `after` includes what a PostToolUse hook changed.
        candidates = [
            intent for intent in self._open_intents if replace(intent.transition, after=transition.after) == transition
        ]
        change = max(candidates, key=lambda intent: intent.transition == transition, default=None)
        if change:
            self._open_intents.remove(change)
        else:  # format 1 has no intents
            change = self._add_edit(result_id, access)
        change.is_intent = False
        change.result_id = result_id
        if change.transition.after != transition.after:
            self._add_hook_change(change, transition.after)

    def _add_hook_change(self, edit: LoggedChange, after: FileVersion) -> None:
        """No scan finds a hook's change to a file that is ignored or outside the project, so derive it here."""
        changes = self.changes_by_path[edit.transition.path]
        before = edit.transition.after
        if edit not in changes:  # a scan has replaced it
            return
        next_index = changes.index(edit) + 1
        if next_index == len(changes) or is_same_version(changes[next_index].transition.before, after):
            changes.insert(next_index, replace(edit, transition=FileTransition(edit.transition.path, before, after)))

    def _drop_duplicate_change(self, transition: FileTransition) -> None:
        """An edit that is logged during one scan and written after it is found again by the next scan."""
        changes = self.changes_by_path[transition.path]
        if not changes or changes[-1].transition.problem:
            return
        previous = changes[-1].transition
        if is_same_version(previous.before, transition.before) and is_same_version(previous.after, transition.after):
            changes.pop()

    def _drop_changes_after(self, path: str, entry_id: int) -> None:
        changes = self.changes_by_path[path]
        while changes and changes[-1].entry_id > entry_id:
            changes.pop()


def iter_entry_range(session: Session, after_id: int, through_id: int | None = None) -> Iterator[AnyEntry]:
    """Decode only the entries in the range, so that the cost for a turn does not depend on the session's length."""
    last_id = session.last_id if through_id is None else through_id
    return (session.read_entry(entry_id) for entry_id in range(after_id + 1, last_id + 1) if entry_id in session)


def convert_access(access: FileAccess) -> FileTransition:
    """Describe an edit like a command's change. An edit keeps the file's mode, so the log does not record it."""
    return FileTransition(access.path, FileVersion(access.before, access.mode), FileVersion(access.after))


def is_same_version(first: FileVersion, second: FileVersion) -> bool:
    """Compare the digests, and the modes if both are known."""
    return first.digest == second.digest and (first.mode == second.mode or not first.mode or not second.mode)


def find_problem(changes: list[LoggedChange]) -> str:
    """Return why the file cannot be restored even if no one else has changed it, or an empty string."""
    return next((change.transition.problem for change in changes if change.transition.problem), "")


def find_original_version(current: FileVersion, changes: list[LoggedChange]) -> FileVersion | None:
    """Return the version from before `changes`, or None if someone else has changed the file since."""
    version = current
    for change in reversed(changes):
        transition = change.transition
        if is_same_version(transition.after, version):
            version = _inherit_mode(transition.before, version)
        elif not change.is_intent and not change.is_rewound:  # any other may have been reverted, or never written
            return current if is_same_version(current, changes[0].transition.before) else None
    return version


def _inherit_mode(version: FileVersion, later_version: FileVersion) -> FileVersion:
    if version.digest and not version.mode:
        return FileVersion(version.digest, later_version.mode)
    return version
