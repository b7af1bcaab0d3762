"""The permission decision on reading or writing one path."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from deepctx.permissions.control_files import CONTROL_PATH, ControlFileDetector
from deepctx.permissions.path_patterns import split_literal_prefix
from deepctx.permissions.requests import ALLOW, DENY_IN_PLAN_MODE, PermissionDecision, deny_by_rule
from deepctx.permissions.rules import Rule, RuleSet, parse_rule
from deepctx.session.entries import Mode
from deepctx.session.saved_output import is_saved_output
from deepctx.session.session import Session
from deepctx.util.secret_files import is_secret_path
from deepctx.workspace.workspace import ResolvedPath, Workspace

type AccessKind = Literal["read", "write"]

_SECRET_REASON = "This file may hold secrets."
_CONTROL_REASON = "Other programs run this file, or it instructs coding agents."


class FilePolicy(Struct, frozen=True, kw_only=True):
    """A PermissionPolicy's state for the duration of one request, which decides file access."""

    workspace: Workspace
    session: Session
    rules: RuleSet
    mode: Mode
    allow_all: bool
    skill_directories: tuple[Path, ...]
    control_files: ControlFileDetector

    def check_read(self, path: ResolvedPath) -> PermissionDecision:
        """Allow reading in the project, except for secrets files. Anything else needs a rule or approval."""
        if denial := self.find_denial("read", path):
            return denial
        if self.allow_all or is_saved_output(self.session, path.path) or self._belongs_to_skill(path):
            return ALLOW
        if self.is_secret(path):
            return self._check_rules("read", path, _SECRET_REASON, _names_secret)
        if path.is_inside_project:
            return ALLOW
        return self._check_rules("read", path, _describe_outside_path(path))

    def check_write(self, path: ResolvedPath) -> PermissionDecision:
        """Decide a write by a file tool. Only this kind of write is covered by the accept-edits and auto modes."""
        decision = self.check_write_restrictions(path)
        if not decision.is_allowed or self.mode in ("accept-edits", "auto"):
            return decision
        return self._check_ordinary_write(path)

    def check_command_write(self, path: ResolvedPath) -> PermissionDecision:
        """Decide a write through a command's redirection or output option, which only a write rule covers."""
        decision = self.check_write_restrictions(path)
        if not decision.is_allowed:
            return decision
        return self._check_ordinary_write(path)

    def check_write_restrictions(self, path: ResolvedPath) -> PermissionDecision:
        """Apply what holds for every write: deny rules, plan mode, protected files and the project boundary."""
        # A diff shows the file's content, so a file that may not be read may not be written either.
        if denial := self.find_denial("write", path) or self.find_denial("read", path):
            return denial
        if self.mode == "plan":
            return DENY_IN_PLAN_MODE
        if self.allow_all:
            return ALLOW
        if self.is_secret(path):
            return self._check_rules("write", path, _SECRET_REASON, _names_secret)
        if self.control_files.is_control_path(path):
            return self._check_rules("write", path, _CONTROL_REASON, self._names_control_path)
        if not path.is_inside_project:
            return self._check_rules("write", path, _describe_outside_path(path))
        return ALLOW

    def find_denial(self, kind: AccessKind, path: ResolvedPath) -> PermissionDecision | None:
        """Return a denial if a deny rule of `kind` matches `path`, before or after resolving symlinks."""
        rule = self.rules.find_path_deny_rule(kind, dict.fromkeys([str(path.path), path.unresolved]))
        return deny_by_rule(rule.text) if rule else None

    def is_secret(self, path: ResolvedPath) -> bool:
        """Return whether `path` is named like a secrets file, or is among deepctx's own settings and data."""
        return self._has_secret_name(path) or f"{path.path}/".startswith(self.workspace.own_directories)

    def build_search_filter(self, root: ResolvedPath) -> Callable[[str], bool]:
        """Return a predicate for the real, absolute paths that a permitted search of `root` may show."""
        deny_patterns = self.rules.compile_deny_patterns("read")
        real_root = str(root.path)
        project_prefix = f"{self.workspace.cwd}/"
        # If `root` itself is protected, then the permission to search it covered that.
        shows_secrets = self._has_secret_name(root)
        hidden_directories = self.workspace.own_directories
        if f"{real_root}/".startswith(hidden_directories):
            hidden_directories = ()

        def is_visible(path: str) -> bool:
            for pattern in deny_patterns:
                if pattern.match(path) or pattern.match(root.unresolved + path.removeprefix(real_root)):
                    return False
            if path.startswith(hidden_directories):
                return False
            return shows_secrets or not is_secret_path(path.removeprefix(project_prefix))

        return is_visible

    def _check_ordinary_write(self, path: ResolvedPath) -> PermissionDecision:
        if self.allow_all or self._find_allow_rules("write", path):
            return ALLOW
        return PermissionDecision("ask", rules=("write(*)",))

    def _check_rules(
        self, kind: AccessKind, path: ResolvedPath, reason: str, is_explicit: Callable[[Rule], bool] = lambda _: True
    ) -> PermissionDecision:
        """Allow `path` if a rule that satisfies `is_explicit` matches it. Otherwise ask, offering such a rule."""
        if any(map(is_explicit, self._find_allow_rules(kind, path))):
            return ALLOW
        pattern = f"./{path.name}" if path.is_inside_project else path.name
        rule = parse_rule(f"{kind}({pattern})", self.workspace.cwd)
        if "*" in pattern or "?" in pattern or not is_explicit(rule):
            return PermissionDecision("ask", reason)
        return PermissionDecision("ask", reason, (rule.text,))

    def _find_allow_rules(self, kind: AccessKind, path: ResolvedPath) -> list[Rule]:
        rules = self.rules.get_allow_rules(kind)
        return [rule for rule in rules if rule.compile_path_pattern(is_deny_rule=False).match(str(path.path))]

    def _names_control_path(self, rule: Rule) -> bool:
        if CONTROL_PATH.search(rule.pattern):
            return True
        literal_prefix, _ = split_literal_prefix(rule.pattern)
        if not literal_prefix.parts:
            return False
        prefix = self.workspace.resolve_path(str(rule.base_directory / literal_prefix))
        return self.control_files.is_control_path(prefix)

    def _has_secret_name(self, path: ResolvedPath) -> bool:
        unresolved_name = path.unresolved.removeprefix(f"{self.workspace.cwd}/")
        return is_secret_path(path.name) or is_secret_path(unresolved_name)

    def _belongs_to_skill(self, path: ResolvedPath) -> bool:
        return any(map(path.path.is_relative_to, self.skill_directories)) and not self._has_secret_name(path)


def _names_secret(rule: Rule) -> bool:
    return is_secret_path(rule.pattern)


def _describe_outside_path(path: ResolvedPath) -> str:
    if path.unresolved != str(path.path):
        return f"{path.unresolved} leads outside the project through a link."
    return "This is outside the project."
