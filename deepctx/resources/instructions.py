"""Instruction files: those that are sent with every request, and those that apply only to some paths."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from deepctx.resources.discovery import PathValidator, find_case_insensitive, find_files, is_markdown_file
from deepctx.resources.front_matter import parse_front_matter, read_document
from deepctx.session.entries import Instruction
from deepctx.settings.paths import get_claude_directory, get_config_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.git import list_project_directories
from deepctx.util.secret_files import is_secret_path
from deepctx.util.text import truncate_line
lazy from deepctx.resources.imports import find_imports
lazy from deepctx.resources.path_scopes import compile_scope

USER_INSTRUCTION_FILE = "AGENTS.md"
PROJECT_INSTRUCTION_FILES = (
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "CLAUDE.local.md",
    ".github/copilot-instructions.md",
)
MAX_IMPORT_DEPTH = 5
MAX_IMPORT_COUNT = 100  # in one load

_OTHER_USER_FILES = (".codex/AGENTS.md", ".copilot/copilot-instructions.md", ".pi/agent/AGENTS.md")  # under ~
_MAX_RULE_DIRECTORY_DEPTH = 8
_MAX_LISTING_CHARS = 200
_UNIVERSAL_PATTERNS = frozenset({"**", "**/*", "*"})


class ScopedRule(Struct, frozen=True):
    """A rule file and its imports, which apply to the absolute paths that `scope` matches."""

    scope: re.Pattern[str]
    instructions: tuple[Instruction, ...]


class InstructionReader:
    """Collects instruction files. Identical texts count once, and an unusable file is reported in `warnings`."""

    def __init__(self, cwd: Path, validate_path: PathValidator, warnings: list[str]) -> None:
        self.scoped_rules: list[ScopedRule] = []
        self._cwd = cwd
        self._validate_path = validate_path
        self._warnings = warnings
        self._instructions_by_text: dict[str, Instruction] = {}
        self._import_count = 0

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        """The files without a scope, in the order in which they were read."""
        return tuple(self._instructions_by_text.values())

    def read_launch_files(self) -> None:
        """Read the user's files, then the project's from the repository root down to the working directory."""
        user_files = list(find_case_insensitive(get_config_directory(), USER_INSTRUCTION_FILE))
        if not user_files:
            candidates = [get_claude_directory() / "CLAUDE.md", *(Path.home() / name for name in _OTHER_USER_FILES)]
            user_files = [path for path in candidates if path.exists()]
        for path in user_files:
            self._read_file(path, is_user_file=True)
        for path in self._find_rule_files(get_claude_directory() / "rules"):
            self._read_file(path, scope_key="paths", is_user_file=True)
        for directory in list_project_directories(self._cwd):
            self.read_directory(directory)

    def read_directory(self, directory: Path) -> None:
        """Read the instruction files and the rule directories of one directory of the project."""
        for path in find_case_insensitive(directory, *PROJECT_INSTRUCTION_FILES):
            self._read_file(path)
        for name, scope_key in {".claude/rules": "paths", ".github/instructions": "applyTo"}.items():
            for rule_directory in find_case_insensitive(directory, name):
                for path in self._find_rule_files(rule_directory):
                    self._read_file(path, scope_key=scope_key, base_directory=directory)

    def _find_rule_files(self, directory: Path) -> list[Path]:
        paths = list(find_files(directory, _MAX_RULE_DIRECTORY_DEPTH))
        if other_names := [str(path.relative_to(directory)) for path in paths if not is_markdown_file(path)]:
            listing = truncate_line(", ".join(other_names), _MAX_LISTING_CHARS)
            self._warnings.append(f"Only .md files in {directory} are rules, so these were left out: {listing}")
        return list(filter(is_markdown_file, paths))

    def _read_file(
        self, path: Path, *, scope_key: str = "", base_directory: Path | None = None, is_user_file: bool = False
    ) -> None:
        try:
            text = self._read_text(path, is_user_file)
            patterns = None
            if scope_key:
                text, patterns = _split_rule(path, text, scope_key)
            scope = None
            if patterns and not _UNIVERSAL_PATTERNS.issuperset(patterns):
                scope = compile_scope(patterns, base_directory or list_project_directories(self._cwd)[0], path)
        except DeepctxError as error:
            self._warnings.append(f"An instruction file was left out. {error}")
            return
        if scope and patterns:
            text = f"These rules apply to {', '.join(patterns)}\n\n{text}"
        instructions = tuple(self._expand_imports(path, text, is_user_file, ()))
        if scope:
            self.scoped_rules.append(ScopedRule(scope, instructions))
            return
        for instruction in instructions:
            self._instructions_by_text.setdefault(instruction.text, instruction)

    def _read_text(self, path: Path, is_user_file: bool) -> str:
        if not is_user_file:
            self._validate_path(path)
        elif is_secret_path(str(path.resolve())):
            raise DeepctxError(f"{path} leads to a file that may hold secrets.")
        return read_document(path).strip()

    def _expand_imports(
        self, path: Path, text: str, is_user_file: bool, importers: tuple[Path, ...]
    ) -> Iterator[Instruction]:
        if text:
            yield Instruction(str(path) if is_user_file else os.path.relpath(path, self._cwd), text)
        if "@" not in text:
            return
        importers = (*importers, path.resolve())
        for target in find_imports(text, path, self._warnings):
            try:
                self._count_import(target, importers)
                imported_text = self._read_text(target, is_user_file)
            except DeepctxError as error:
                self._warnings.append(f"An import in {path} was left out. {error}")
                continue
            yield from self._expand_imports(target, imported_text, is_user_file, importers)

    def _count_import(self, target: Path, importers: tuple[Path, ...]) -> None:
        if target.resolve() in importers:
            raise DeepctxError(f"{target} is already being imported, so this is a cycle.")
        if len(importers) > MAX_IMPORT_DEPTH:
            raise DeepctxError(f"{target} is more than {MAX_IMPORT_DEPTH} imports deep.")
        if self._import_count == MAX_IMPORT_COUNT:
            raise DeepctxError(f"The instruction files have more than {MAX_IMPORT_COUNT} imports.")
        self._import_count += 1


def _split_rule(path: Path, text: str, scope_key: str) -> tuple[str, list[str] | None]:
    """Return a rule file's body and its patterns, which are None if it always applies."""
    header = parse_front_matter(text)
    patterns = header.get_list(scope_key) or header.get_list("globs")
    if scope_key == "applyTo" and not patterns:  # Copilot applies such a file only on request
        raise DeepctxError(f"{path} has no applyTo patterns. Add some, or attach it with @.")
    return header.body.strip(), patterns
