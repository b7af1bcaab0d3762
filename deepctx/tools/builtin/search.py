"""The `grep` and `glob` tools, which run ripgrep."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from functools import cache, partial
from typing import Annotated, Literal, NamedTuple, override

from msgspec import Meta

from deepctx.session.entries import ToolResult
from deepctx.session.session import Session
from deepctx.tools.base import (
    NonNegativeInt,
    PreparedCall,
    Tool,
    ToolArguments,
    ToolContext,
    ToolOutcome,
    build_read_check,
)
from deepctx.tools.truncation import truncate_to_head
from deepctx.util.errors import ToolError
from deepctx.util.globs import expand_braces, translate_glob
from deepctx.util.text import pluralize, truncate_line
from deepctx.workspace.ripgrep import build_ripgrep_command
from deepctx.workspace.text_files import normalize_text
from deepctx.workspace.workspace import ResolvedPath

MAX_RESULTS = 20_000
MAX_LINE_CHARS = 400
MAX_CONTEXT_LINES = 100
MAX_TRUNCATED_BYTES = 4000  # a search with too many results is narrowed, rather than read
TIMEOUT_SECONDS = 60.0
# Ripgrep passes on more of a line than is shown, so that a secret that crosses MAX_LINE_CHARS is whole when redacted.
_MAX_RIPGREP_COLUMNS = 2048
_RIPGREP_ERROR_STATUS = 2
_MATCHING_LINE = re.compile(rb"\d+:")  # a line of context has a hyphen after its number
_CHUNK_BYTES = 1 << 16
_APPROVAL_TITLE = "Search here?"


class GrepArguments(ToolArguments):
    """A regular expression, the file or directory to search, an optional file filter, and the form of the result."""

    pattern: Annotated[str, Meta(min_length=1, description="Rust regex")]
    path: str = "."
    glob: Annotated[str, Meta(description="Only these files, e.g. *.py")] = ""
    context: Annotated[NonNegativeInt, Meta(description="Lines around each match")] = 0
    ignore_case: bool = False
    output: Annotated[Literal["lines", "files", "counts"], Meta(description="Default lines")] = "lines"


class GlobArguments(ToolArguments):
    """A glob pattern, and the directory that it is relative to."""

    pattern: Annotated[str, Meta(min_length=1, description="e.g. *.py or src/**/*.{ts,tsx}")]
    path: str = "."


class GrepTool(Tool[GrepArguments]):
    """Lists matching lines, grouped by file."""

    name = "grep"
    description = "Search the text of files that git does not ignore."
    arguments_type = GrepArguments
    is_read_only = True

    @override
    async def prepare(self, arguments: GrepArguments, context: ToolContext) -> PreparedCall:
        root = context.resolve_readable_path(arguments.path)
        search = _search_lines if arguments.output == "lines" else _count_matches
        execute = partial(search, context, root, arguments)
        return PreparedCall(execute, (build_read_check(root, _APPROVAL_TITLE),))

    @override
    def truncate_result(self, result: ToolResult, max_bytes: int, session: Session) -> ToolResult:
        return truncate_to_head(result, min(max_bytes, MAX_TRUNCATED_BYTES), session)


class GlobTool(Tool[GlobArguments]):
    """Lists matching paths in sorted order."""

    name = "glob"
    description = "List the matching files that git does not ignore."
    arguments_type = GlobArguments
    is_read_only = True

    @override
    async def prepare(self, arguments: GlobArguments, context: ToolContext) -> PreparedCall:
        directory = arguments.path
        pattern = arguments.pattern
        # Leading literal directories become the search root, which lets a pattern reach into an ignored directory.
        literal_prefix = re.match(r"[^*?{]*/(?=.)", pattern)
        if literal_prefix:
            directory = os.path.join(directory, literal_prefix[0])  # noqa: PTH118 (it keeps a leading ~)
            pattern = "./" + pattern[literal_prefix.end() :]
        root = context.resolve_readable_path(directory)
        execute = partial(_search_paths, context, root, pattern)
        return PreparedCall(execute, (build_read_check(root, _APPROVAL_TITLE),))


async def _search_lines(context: ToolContext, root: ResolvedPath, arguments: GrepArguments) -> ToolOutcome:
    options = ["--line-number", f"--context={min(arguments.context, MAX_CONTEXT_LINES)}", "--no-context-separator"]
    options += [f"--max-columns={_MAX_RIPGREP_COLUMNS}", "--max-columns-preview"]
    records = await _collect_records(context, root, arguments, options)
    # Each path appears once, above its lines, because this text is sent again at every later step.
    lines = []
    match_count = 0
    for name, file_records in records.by_name.items():
        lines.append(name)
        lines.extend(_format_line(context, record) for record in file_records)
        match_count += sum(1 for record in file_records if _MATCHING_LINE.match(record))
    return _build_outcome(lines, match_count, "matching line", is_complete=records.is_complete)


async def _count_matches(context: ToolContext, root: ResolvedPath, arguments: GrepArguments) -> ToolOutcome:
    options = ["--count"] if arguments.output == "counts" else ["--count", "--max-count=1"]
    records = await _collect_records(context, root, arguments, options)
    lines = list(records.by_name)
    if arguments.output == "counts":
        lines = [f"{name}:{int(counts[0])}" for name, counts in records.by_name.items()]
    return _build_outcome(lines, len(lines), "file", is_complete=records.is_complete)


class _Records(NamedTuple):
    by_name: dict[str, list[bytes]]  # what ripgrep printed after each path, sorted by path
    is_complete: bool


async def _collect_records(
    context: ToolContext, root: ResolvedPath, arguments: GrepArguments, output_options: list[str]
) -> _Records:
    is_included = cache(_build_path_filter(context, root, arguments.glob or "*"))
    options = [*output_options, "--with-filename", "--no-heading", "--crlf", "--regexp", arguments.pattern]
    if arguments.ignore_case:
        options.append("--ignore-case")
    if root.path.is_file():
        options.append("--text")
    records_by_path: dict[bytes, list[bytes]] = {}
    record_count = 0
    async with aclosing(_stream_records(context, root, options, b"\n")) as batches:
        async for batch in batches:
            for record in batch:
                path, separator, rest = record.partition(b"\0")
                if separator and record_count <= MAX_RESULTS and is_included(os.fsdecode(path)):
                    records_by_path.setdefault(path, []).append(rest)
                    record_count += 1
            if record_count > MAX_RESULTS:
                break
    by_name = {_format_path(context, path): records_by_path[path] for path in sorted(records_by_path)}
    return _Records(by_name, record_count <= MAX_RESULTS)


async def _search_paths(context: ToolContext, root: ResolvedPath, pattern: str) -> ToolOutcome:
    is_included = _build_path_filter(context, root, pattern)
    is_visible = context.policy.build_search_filter(root)
    file_paths: list[str] = []
    other_directories: set[str] = set()  # those that hold a visible file that does not match
    async with aclosing(_stream_records(context, root, ["--files"], b"\0")) as batches:
        async for batch in batches:
            for path in map(os.fsdecode, batch):
                if is_included(path):
                    file_paths.append(path)
                elif _get_parent(path) not in other_directories and is_visible(path):
                    other_directories.add(_get_parent(path))
            if len(file_paths) > MAX_RESULTS:
                break
    paths = list(file_paths)
    if not pattern.startswith("!"):
        # A directory that matches is listed unless one of its files is, or the model would conclude that it is absent.
        unlisted = _collect_ancestors(other_directories, root) - _collect_ancestors(map(_get_parent, file_paths), root)
        paths += [f"{directory}/" for directory in unlisted if is_included(directory)]
    names = sorted(_format_path(context, os.fsencode(path)) for path in paths)
    return _build_outcome(names, len(names), "file", is_complete=len(file_paths) <= MAX_RESULTS)


def _get_parent(path: str) -> str:
    return path.rpartition("/")[0]


def _collect_ancestors(directories: Iterable[str], root: ResolvedPath) -> set[str]:
    """Return `directories` and their ancestors, as far as they are below `root`."""
    root_length = len(str(root.path))
    ancestors: set[str] = set()
    for directory in directories:
        ancestor = directory
        while len(ancestor) > root_length and ancestor not in ancestors:
            ancestors.add(ancestor)
            ancestor = _get_parent(ancestor)
    return ancestors


def _build_path_filter(context: ToolContext, root: ResolvedPath, pattern: str) -> Callable[[str], bool]:
    """Return a predicate on absolute paths. Ripgrep's --glob is not used, because it overrides .gitignore."""
    is_negated = pattern.startswith("!")
    pattern = pattern.removeprefix("!")
    matcher = _compile_glob(pattern)
    is_visible = context.policy.build_search_filter(root)
    directory = root.path if root.path.is_dir() else root.path.parent
    prefixes = {str(directory).rstrip("/") + "/"}
    if not pattern.startswith("./"):
        # Models write a pattern relative to either the searched directory or the project.
        prefixes.add(f"{context.workspace.cwd}/")

    def is_included(path: str) -> bool:
        is_match = any(matcher.fullmatch(path.removeprefix(prefix)) for prefix in prefixes)
        return is_match != is_negated and is_visible(path)

    return is_included


def _compile_glob(pattern: str) -> re.Pattern[str]:
    expressions = []
    for alternative in expand_braces([pattern]):
        # As in .gitignore, a pattern without a slash matches at any depth.
        anchored = alternative.removeprefix("./") if "/" in alternative else f"**/{alternative}"
        expressions.append(translate_glob(anchored))
    return re.compile("|".join(expressions), re.DOTALL)


async def _stream_records(
    context: ToolContext, root: ResolvedPath, options: Sequence[str], separator: bytes
) -> AsyncGenerator[list[bytes]]:
    """Run ripgrep on `root`, and yield its output in batches of complete records."""
    if not (root.path.is_dir() or root.path.is_file()):
        raise ToolError(f"No such file or directory: {root.name}.")
    command = [*build_ripgrep_command(context.workspace.cwd, root.path), *options, "--", str(root.path)]
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=context.workspace.cwd,
    )
    assert process.stdout and process.stderr
    deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
    partial_record = b""
    try:
        while True:
            async with asyncio.timeout_at(deadline):
                chunk = await process.stdout.read(_CHUNK_BYTES)
            if not chunk:
                break
            *records, partial_record = (partial_record + chunk).split(separator)
            yield records
        stderr = (await process.stderr.read()).decode(errors="replace")
        if await process.wait() == _RIPGREP_ERROR_STATUS and stderr:
            message = stderr.rpartition("error:")[2].removeprefix("rg:").strip()
            reason = truncate_line(message.partition("\n")[0], 200)
            raise ToolError(f"Invalid pattern: {reason}. It is a Rust regex for one line; escape ( [ {{ with \\.")
    except TimeoutError:
        raise ToolError(f"The search timed out after {TIMEOUT_SECONDS:g} s. Give a narrower path.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def _format_path(context: ToolContext, path: bytes) -> str:
    return normalize_text(os.fsdecode(path).removeprefix(f"{context.workspace.cwd}/"))


def _format_line(context: ToolContext, line: bytes) -> str:
    text = context.redact(normalize_text(line.decode(errors="replace"))).removesuffix("\r")
    if len(text) > MAX_LINE_CHARS:
        return text[:MAX_LINE_CHARS] + "…"
    return text


def _build_outcome(lines: list[str], result_count: int, noun: str, *, is_complete: bool) -> ToolOutcome:
    if not is_complete:
        brief = f"over {pluralize(min(result_count, MAX_RESULTS), noun)}"
        return ToolOutcome("\n".join([*lines, f"[stopped at {brief}; narrow the search]"]), brief)
    text = "\n".join(lines) or "[nothing found; ignored and secret files are skipped]"
    return ToolOutcome(text, pluralize(result_count, noun))
