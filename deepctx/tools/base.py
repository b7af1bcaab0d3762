"""The interface between a tool and the executor.

A call has two phases. `Tool.prepare` validates the arguments and describes what the call would do, without side
effects. The executor then authorizes each permission request, and only then runs `PreparedCall.execute`.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.policy import PermissionPolicy
from deepctx.permissions.requests import ReadRequest
from deepctx.session.entries import CommandOutput, FileAccess, Image, PlanItem, ToolCall, ToolResult, ToolSpec
from deepctx.session.history import decode_arguments
from deepctx.session.saved_output import resolve_output_path
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from deepctx.tools.aliases import normalize_arguments
from deepctx.tools.schema import build_json_schema, summarize_schema
from deepctx.tools.truncation import truncate_to_preview
from deepctx.util.errors import ToolError
from deepctx.workspace.file_tracker import FileTracker
from deepctx.workspace.workspace import ResolvedPath, Workspace

NonNegativeInt = Annotated[int, Meta(ge=0)]


class ToolArguments(Struct, forbid_unknown_fields=True):
    """Base class of argument types. The fields define both the JSON Schema and the validation."""


class ToolOutcome(Struct, frozen=True):
    """The `ToolResult` fields that a tool provides, before redaction and truncation."""

    text: str
    brief: str = ""
    failed: bool = False
    images: tuple[Image, ...] = ()
    diff: str = ""
    file: FileAccess | None = None
    files: tuple[FileAccess, ...] = ()
    plan: tuple[PlanItem, ...] | None = None
    skill: str = ""
    output: CommandOutput | None = None


class ToolEnvironment(Struct, frozen=True):
    """What the tools of one agent work with. It is replaced when the agent's session or settings change."""

    workspace: Workspace
    settings: Settings
    session: Session
    policy: PermissionPolicy
    file_tracker: FileTracker

    def redact(self, text: str) -> str:
        """Return `text` with every known secret masked."""
        return self.session.redactor.redact(text)

    def resolve_readable_path(self, text: str) -> ResolvedPath:
        """Resolve a path to read. In a fork, the path of the parent's saved output leads to the fork's copy."""
        path = self.workspace.resolve_path(text)
        actual_path = resolve_output_path(self.session, path.path)
        return path if actual_path == path.path else self.workspace.resolve_path(str(actual_path))


class ToolContext(ToolEnvironment, frozen=True):
    """The environment, with the values that are specific to one call."""

    budget_bytes: int  # the maximum size of the result text
    on_output: Callable[[str], None]  # receives output for display while the call runs
    authorize: Callable[[PermissionCheck], Awaitable[None]]  # for a need that appears only while the call runs
    record_edit: Callable[[FileAccess], None]  # call it before the file is written
    call_id: str = ""
    # Set while a step's changes are previewed together: what the earlier ones would leave in each file.
    staged_contents: dict[Path, bytes | None] | None = None


class PreparedCall(Struct, frozen=True):
    """A validated call. `execute` runs only after every check in `permissions` has passed."""

    execute: Callable[[], Awaitable[ToolOutcome]]
    permissions: tuple[PermissionCheck, ...] = ()


class Tool[ArgumentsT](ABC):
    """A function that the model can call. Both phases report failures by raising `ToolError`."""

    name: str
    description: str
    arguments_type: type[ArgumentsT]
    is_read_only = False  # adjacent read-only calls run concurrently
    changes_files = False  # one step's calls of such tools are approved in one dialog
    paginates_output = False  # the tool fits its text to the budget, so the large-output threshold does not apply

    @property
    def is_offered(self) -> bool:
        """Whether requests include this tool's spec."""
        return True

    def build_spec(self) -> ToolSpec:
        """Return the definition that is sent to the model."""
        arguments_type: type = self.arguments_type
        return ToolSpec(self.name, self.description, build_json_schema(arguments_type))

    def parse_arguments(self, call: ToolCall) -> ArgumentsT:
        """Validate the arguments of `call`. The error lists the parameters, so that the model can correct the call."""
        # Models send null for an omitted argument, and numbers as strings.
        values = {name: value for name, value in decode_arguments(call).items() if value is not None}
        schema = self.build_spec().parameters
        values = normalize_arguments(self.name, values, schema.get("properties", {}))
        try:
            return msgspec.convert(values, self.arguments_type, strict=False)
        except msgspec.ValidationError as error:
            problem = str(error).replace("$.", "")
            parameters = summarize_schema(schema)
            raise ToolError(f"{problem}. {self.name} takes: {parameters}.") from None

    def truncate_result(self, result: ToolResult, max_bytes: int, session: Session) -> ToolResult:
        """Shorten a result of this tool whose text exceeds `max_bytes`. It runs in a worker thread."""
        return truncate_to_preview(result, max_bytes, session)

    @abstractmethod
    async def prepare(self, arguments: ArgumentsT, context: ToolContext) -> PreparedCall:
        """Describe the call without performing it.

        Nothing is authorized yet, so this must not change anything, and its errors must not reveal file content.
        """


def build_read_check(path: ResolvedPath, title: str = "Read this file?") -> PermissionCheck:
    """Return the check for a call whose result reveals the content of `path`."""
    return PermissionCheck(ReadRequest(path), ApprovalRequest(title, path.name))
