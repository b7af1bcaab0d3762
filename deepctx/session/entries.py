"""The entry types of a session's log, which docs/session-format.md specifies.

Tags and encoded field names are the stored format and never change. A new field needs a default.
"""

from typing import Any, Literal

from msgspec import Struct, field

from deepctx.settings import schema

Mode = schema.Mode
Purpose = Literal["turn", "summary", "heartbeat", "subagent"]
RecordForm = Literal["calls", "merged", "final"]  # a line for each call; a sentence and the narration; a sentence
StopReason = Literal["end", "calls", "length", "refused", "interrupted"]
RequestStatus = Literal["", "open", "answered", "failed", "interrupted"]  # empty if the log does not say

WITHHELD_ATTACHMENT_TEXT = "[not attached, as it may hold secrets; read asks the user]"


class EntryPart(Struct, frozen=True, omit_defaults=True, gc=False):
    """Base class of the records that are nested in entries."""


class Image(EntryPart, frozen=True):
    """An image, already scaled to the size that is sent."""

    media_type: str
    data: str  # base64
    width: int
    height: int
    name: str = ""


class Attachment(EntryPart, frozen=True):
    """A text file that the user attached with `@`."""

    path: str
    text: str
    digest: str = ""  # of the file's bytes when it was attached


class ToolCall(EntryPart, frozen=True):
    """The model's request to run one tool."""

    id: str
    name: str
    arguments: str  # always a valid JSON object, so that it can be sent back
    parse_error: str = field(default="", name="flaw")  # of the model's arguments; it becomes the call's result


class Usage(EntryPart, frozen=True):
    """The token counts that the server reported for one request."""

    input: int = 0  # the whole prompt, cached tokens included; 0 if not reported
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class ProviderState(EntryPart, frozen=True):
    """Opaque data that must be sent back with a reply, such as signatures or encrypted reasoning."""

    source: str
    data: Any


class Hunk(EntryPart, frozen=True, array_like=True):
    """`removed` lines from `line` on became `added` lines. Hunks apply in order. For a read, the counts are equal."""

    line: int
    removed: int
    added: int


class FileAccess(EntryPart, frozen=True):
    """The file and the lines that a tool read or changed."""

    path: str  # symlinks resolved; relative to the session's cwd when inside it
    action: Literal["read", "write", "edit"]
    hunks: tuple[Hunk, ...] = ()
    before: str = ""  # digest of the snapshot from before a change; empty if the file was new
    after: str = ""  # digest of the file after the access
    encoding: str = ""  # empty for UTF-8
    mode: int = 0  # the `st_mode` of a file that the change deleted


class FileVersion(EntryPart, frozen=True):
    """The content, type and permissions of a path. The default describes a path that does not exist."""

    digest: str = ""  # of a file's bytes, or of a symlink's target
    mode: int = 0  # `st_mode`; 0 if unknown


class FileTransition(EntryPart, frozen=True):
    """The change of one path. The content of `before` is in the session's snapshots."""

    path: str
    before: FileVersion = FileVersion()
    after: FileVersion = FileVersion()
    problem: str = ""  # why the change cannot be reverted; the versions are then meaningless


class CommandOutput(EntryPart, frozen=True):
    """The full extent of a command's output, of which the entry's text may be only a preview."""

    line_count: int
    file_name: str = ""  # in the session's outputs directory; empty if the text holds all of it
    trailer: str = ""  # the end of the text that the command did not print, such as "\n[exit 1]"


class PlanItem(EntryPart, frozen=True):
    """One step of the model's plan."""

    text: str
    status: Literal["pending", "active", "done"] = "pending"


class ToolSpec(EntryPart, frozen=True):
    """A tool as it is offered to the model."""

    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema
    server: str = ""  # the MCP server that provides it


class Instruction(EntryPart, frozen=True):
    """An instruction file, such as AGENTS.md."""

    path: str
    text: str


class Excerpt(EntryPart, frozen=True):
    """Lines of a file, as they were when a pruning or compaction carried them over."""

    path: str
    spans: tuple[tuple[int, int], ...]  # first and last line of each part
    text: str


class Trim(EntryPart, frozen=True):
    """The message `id` stays in the context with this text, and without its images unless `images` is set."""

    id: int
    text: str
    images: bool = False
    calls: tuple[ToolCall, ...] = ()  # the same calls with shortened arguments


class Fold(EntryPart, frozen=True):
    """The adjacent items `ids` are replaced with one record, or removed if `text` is empty."""

    ids: tuple[int, ...]
    text: str
    form: RecordForm = "final"


class CarriedMessage(EntryPart, frozen=True):
    """A user message, a final answer, the reason for a refused call, or the user's reply to the model's question."""

    id: int
    kind: Literal["request", "answer", "refusal", "reply"]
    text: str
    status: RequestStatus = ""
    subject: str = ""  # the refused call, or the question
    is_shortened: bool = False


class CarriedSkill(EntryPart, frozen=True):
    """A skill that the model has loaded."""

    name: str
    text: str = ""  # empty if it did not fit


class CarriedJob(EntryPart, frozen=True):
    """A command that was running in the background."""

    pid: int
    command: str
    output_path: str = ""


class Carryover(EntryPart, frozen=True):
    """What code preserves across a compaction, whatever the summary says."""

    mode: str  # a permission mode, or "allow-all"
    messages: tuple[CarriedMessage, ...] = ()  # oldest first
    dropped_request_ids: tuple[int, ...] = ()  # of all the user's words that did not fit, refusals and replies included
    dropped_answer_ids: tuple[int, ...] = ()
    pins: tuple[str, ...] = ()
    plan: tuple[PlanItem, ...] = ()
    skills: tuple[CarriedSkill, ...] = ()
    changed_files: tuple[str, ...] = ()  # most recent first
    deleted_files: tuple[str, ...] = ()
    read_files: tuple[str, ...] = ()
    unlisted_file_count: int = 0
    jobs: tuple[CarriedJob, ...] = ()
    instructions: tuple[Instruction, ...] = ()  # the scoped files that had been sent


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    """Base class of log entries. `Session.append` sets both fields."""

    id: int = 0  # increases from 1; also the argument of `recall`
    at: float = 0.0  # seconds since the Unix epoch


class Header(Entry, frozen=True, kw_only=True, tag="header"):
    """The first entry. A later one replaces a lost header, or upgrades the format."""

    format: int
    cwd: str
    forked_from: str = ""
    directory_id: str = ""  # identifies `cwd` after a rename
    salt: str = ""  # the key of the hashes in masks


class DirectoryChange(Entry, frozen=True, kw_only=True, tag="directorychange"):
    """The project directory was moved, and the session continues in `cwd`."""

    cwd: str
    directory_id: str = ""


class Prefix(Entry, frozen=True, kw_only=True, tag="prefix"):
    """The fixed start of every later request."""

    system: str
    instructions: tuple[Instruction, ...] = ()
    skills: str = ""  # the list of skills, as sent
    tools: tuple[ToolSpec, ...] = ()
    environment: str = ""  # the date, the git state and the top-level names; sent as the first message
    server_instructions: tuple[Instruction, ...] = ()  # `path` is the name of an MCP server


class UserMessage(Entry, frozen=True, kw_only=True, tag="user"):
    """A request from the user."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    images: tuple[Image, ...] = ()


class AssistantMessage(Entry, frozen=True, kw_only=True, tag="assistant"):
    """One reply of the model."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: StopReason = "end"
    replay: ProviderState | None = None
    model: str = ""
    usage: Usage = Usage()
    cost: float | None = None  # US dollars; None if the prices are unknown
    seconds: float = 0.0  # since the request was sent, which is when the cache's TTL starts
    rewritten: bool = False  # earlier history changed during the request, which invalidates signed reasoning
    stop_detail: str = ""  # the provider's explanation of a refusal


# These two values of `ToolResult.brief` are part of the log format.
REFUSED_BRIEF = "refused"
INTERRUPTED_BRIEF = "interrupted"


class ToolResult(Entry, frozen=True, kw_only=True, tag="result"):
    """The outcome of one tool call."""

    call_id: str
    name: str
    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False  # the call was refused or raised an error, or the command's exit status was not 0
    brief: str = ""  # a label for the chat: "212 lines", "+12 −31", "exit 1"
    diff: str = ""  # a unified diff for the chat; never sent
    file: FileAccess | None = None
    files: tuple[FileAccess, ...] = ()  # the further files of a call that changed several
    plan: tuple[PlanItem, ...] | None = None
    skill: str = ""
    output: CommandOutput | None = None

    @property
    def file_accesses(self) -> tuple[FileAccess, ...]:
        """`file` and `files` together."""
        return (self.file, *self.files) if self.file else ()

    @property
    def is_refused(self) -> bool:
        """Whether a rule, the mode or the user denied the call, so that it did not run."""
        return self.failed and self.brief == REFUSED_BRIEF

    @property
    def is_interrupted(self) -> bool:
        """Whether the turn ended before the call had a result of its own."""
        return self.failed and self.brief == INTERRUPTED_BRIEF


class FileChangeIntent(Entry, frozen=True, kw_only=True, tag="file_change"):
    """A write-ahead record of a file change, which keeps it reversible if its result is never logged."""

    file: FileAccess


class WorkspaceChange(Entry, frozen=True, kw_only=True, tag="workspace_change"):
    """The files that a command, an MCP call, a hook or a sub-agent changed."""

    label: str  # the command line, or the name of the tool
    since: int  # `files` includes the effect of any edit of the same paths that was logged after this id
    files: tuple[FileTransition, ...] = ()
    problem: str = ""  # why the changes are unknown


class FileRestore(Entry, frozen=True, kw_only=True, tag="file_restore"):
    """The user reverted the changes to `files` that were logged after the id `since`."""

    since: int
    files: tuple[FileTransition, ...]
    rewind: int = 0  # the id of the `Rewind` that this is part of


class TurnChanges(Entry, frozen=True, kw_only=True, tag="turn_changes"):
    """The net size of the file changes of a turn, which started at the id `since`."""

    since: int
    file_count: int
    added: int = 0  # lines
    removed: int = 0


class Note(Entry, frozen=True, kw_only=True, tag="note"):
    """A message from deepctx to the model, sent in the user role."""

    text: str
    kind: Literal["shell", "warning", "state", "date", "hook", "instructions", "outdated"]  # "state": a new mode or pin
    command: str = ""  # of a "shell" note, for the chat
    output: CommandOutput | None = None  # of a "shell" note
    path: str = ""  # the file of an "instructions" note
    digests: dict[str, str] = {}  # of an "outdated" note: each changed file's new digest, or "" if it is gone


class Notice(Entry, frozen=True, kw_only=True, tag="notice"):
    """A message from deepctx to the user. Never sent to the model."""

    text: str
    level: Literal["info", "warning", "error"] = "info"


class Pruning(Entry, frozen=True, kw_only=True, tag="pruning"):
    """Items of the context were shortened or removed, without a summary."""

    cause: Literal["cache-ttl", "cold", "paid-off", "room", "images", "dropped", "too-large"]
    trims: tuple[Trim, ...] = ()
    folds: tuple[Fold, ...] = ()
    working_set: tuple[Excerpt, ...] = ()  # inserted after the last fold or trim
    evidence: str = ""  # single lines of pruned results, sent with the working set
    before: int = 0  # tokens in the context
    after: int = 0
    recached: int = 0  # tokens that were cached and must be written to the cache again


class Refetch(Entry, frozen=True, kw_only=True, tag="refetch"):
    """The result `target` returned content that a pruning had removed."""

    target: int
    tokens: int  # of that content
    request_tokens: int = 0  # its share of the prompt of a request that did nothing but re-fetch


class Restore(Entry, frozen=True, kw_only=True, tag="restore"):
    """The pruned item `target` returns to the context."""

    target: int


class Compaction(Entry, frozen=True, kw_only=True, tag="compaction"):
    """A summary replaces a range of messages."""

    number: int
    title: str
    summary: str
    cause: Literal["threshold", "manual", "overflow", "handoff"]
    method: Literal["summary", "chunks", "digest"] = "summary"
    replaced: tuple[int, int]  # ids of the first and last replaced message
    carried: str = ""  # the carry-over as it is sent
    carryover: Carryover | None = None  # the same as data; format 1 has none
    parent: str = ""  # of a handoff: the session that was summarized, whose log holds the ids in `replaced`
    working_set: tuple[Excerpt, ...] = ()
    evidence: str = ""
    trims: tuple[Trim, ...] = ()  # messages after the replaced range that had to be shortened
    before: int = 0  # tokens in the context
    after: int = 0


class SummaryRevision(Entry, frozen=True, kw_only=True, tag="revision"):
    """The user edited the summary of compaction `target`."""

    target: int
    title: str
    summary: str


class CompactionUndo(Entry, frozen=True, kw_only=True, tag="undo"):
    """Compaction `target` no longer applies."""

    target: int


class Rewind(Entry, frozen=True, kw_only=True, tag="rewind"):
    """The conversation continues from just before the user message `target`."""

    target: int


class RewindUndo(Entry, frozen=True, kw_only=True, tag="redo"):
    """The `Rewind` entry `target`, and its `FileRestore`, no longer apply."""

    target: int


class Pin(Entry, frozen=True, kw_only=True, tag="pin"):
    """Text that is kept verbatim: a rule from the user, or a copy of the message `target`."""

    text: str
    target: int = 0


class Unpin(Entry, frozen=True, kw_only=True, tag="unpin"):
    """The `Pin` entry `target` no longer applies."""

    target: int


class ModeChange(Entry, frozen=True, kw_only=True, tag="modechange"):
    """The permission mode from here on."""

    mode: Mode


class ModelChange(Entry, frozen=True, kw_only=True, tag="modelchange"):
    """The model from here on."""

    provider: str
    model: str
    effort: str = ""
    environment: str = ""  # the provider and model that environment variables named at the time


class WindowLimit(Entry, frozen=True, kw_only=True, tag="windowlimit"):
    """The server enforced a smaller context window than the one in use."""

    model: str
    window: int
    assumed_window: int = field(default=0, name="believed")  # what the settings or the server named at the time


class AuxiliaryUsage(Entry, frozen=True, kw_only=True, tag="spend"):
    """A billed request whose reply is not part of the conversation."""

    purpose: Purpose
    model: str
    usage: Usage
    cost: float | None = None


class SubagentStart(Entry, frozen=True, kw_only=True, tag="subagent"):
    """The `task` call `call_id` started a sub-agent, which has its own log."""

    call_id: str
    session: str  # the id of the sub-agent's session
    name: str  # of the agent definition
    title: str  # the start of the prompt


class Rename(Entry, frozen=True, kw_only=True, tag="rename"):
    """The user named the session."""

    name: str


# Not `type` statements: `isinstance` and `get_args` need the unions themselves.
Message = UserMessage | AssistantMessage | ToolResult
AnyEntry = (
    Header
    | DirectoryChange
    | Prefix
    | Message
    | FileChangeIntent
    | WorkspaceChange
    | FileRestore
    | TurnChanges
    | Note
    | Notice
    | Pruning
    | Refetch
    | Restore
    | Compaction
    | SummaryRevision
    | CompactionUndo
    | Rewind
    | RewindUndo
    | Pin
    | Unpin
    | ModeChange
    | ModelChange
    | WindowLimit
    | AuxiliaryUsage
    | SubagentStart
    | Rename
)
