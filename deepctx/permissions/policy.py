"""The permission policy: the one object that decides every request."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from deepctx.permissions.control_files import ControlFileDetector
from deepctx.permissions.fetch_policy import check_fetch
from deepctx.permissions.file_policy import FilePolicy
from deepctx.permissions.git_configuration import GitConfigurationCache
from deepctx.permissions.grants import RuleGrants
from deepctx.permissions.requests import (
    ALLOW,
    DENY_IN_PLAN_MODE,
    CommandRequest,
    FetchRequest,
    Isolation,
    McpRequest,
    PermissionDecision,
    PermissionRequest,
    ReadRequest,
    WriteRequest,
    deny_by_rule,
)
from deepctx.permissions.rules import BUILTIN_KINDS, KIND_ALIASES, RuleSet, build_rule_set, parse_rule
from deepctx.session.entries import Mode
from deepctx.session.session import Session
from deepctx.settings.schema import Settings
from deepctx.util.errors import DeepctxError
from deepctx.util.git import find_repository_root
from deepctx.workspace.workspace import ResolvedPath, Workspace
lazy from deepctx.permissions.restrictions import find_restriction_denial
lazy from deepctx.permissions.shell_policy import check_command, select_isolation

_LITERAL_MCP_RULE = re.compile(r"[^()]+\([^*?\[]+\)")


class PermissionPolicy:
    """Decides permission requests from the settings, the mode and the rules granted in this run.

    Construction and `configure` raise UsageError for a malformed rule.
    """

    def __init__(
        self, workspace: Workspace, settings: Settings, session: Session, grants: RuleGrants | None = None
    ) -> None:
        self._workspace = workspace
        self._mode: Mode = "ask"
        self._grants = grants or RuleGrants()
        self._skill_directories: tuple[Path, ...] = ()
        self._restrictions: tuple[str, ...] = ()
        self._git_configurations = GitConfigurationCache()
        self.configure(settings, session)

    @property
    def mode(self) -> Mode:
        """The current permission mode."""
        return self._mode

    @property
    def _rules(self) -> RuleSet:
        granted_rules = tuple(parse_rule(text, self._workspace.cwd) for text in self._grants.rules)
        return RuleSet(self._configured_rules.allow + granted_rules, self._configured_rules.deny)

    def configure(self, settings: Settings, session: Session) -> None:
        """Apply new settings, another session or a moved workspace. The mode and the granted rules are kept."""
        self._configured_rules = build_rule_set(settings, self._workspace.cwd)
        self._settings = settings
        self._session = session

    def set_mode(self, mode: Mode) -> None:
        """Apply `mode` to all later checks, including those of calls that await approval."""
        self._mode = mode

    def set_skill_directories(self, directories: Iterable[Path]) -> None:
        """Allow reading the files of the skills in `directories`, which may be outside the project."""
        self._skill_directories = tuple(directories)

    def set_restrictions(self, rules: Iterable[str]) -> None:
        """Deny each request of a kind that `rules` names unless they cover it, whatever else would allow it."""
        self._restrictions = tuple(rules)

    def grant_rules(self, rules: Iterable[str], *, is_permanent: bool) -> None:
        """Add allow rules for this session, or save them for this project."""
        if is_permanent:
            self._grants.grant_for_project(self._workspace.cwd, rules)
        else:
            self._grants.grant_for_session(rules)

    def check(self, request: PermissionRequest) -> PermissionDecision:
        """Decide `request` without asking the user or changing any state."""
        if self._restrictions:
            denial = find_restriction_denial(self.build_file_policy(), self._restrictions, request)
            if denial:
                return denial
        match request:
            case ReadRequest():
                return self.build_file_policy().check_read(request.path)
            case WriteRequest():
                return self.build_file_policy().check_write(request.path)
            case CommandRequest():
                return check_command(self.build_file_policy(), request)
            case FetchRequest():
                return check_fetch(self._rules, request, allow_all=self._settings.allow_all)
            case McpRequest():
                return self._check_mcp_call(request)

    def select_isolation(self, command: str, *, is_sandbox_requested: bool) -> Isolation:
        """Return the sandbox that `command` needs. Like `check` for a command, this blocks on the file system."""
        return select_isolation(self.build_file_policy(), command, is_sandbox_requested=is_sandbox_requested)

    def is_secret_path(self, path: ResolvedPath) -> bool:
        """Return whether `path` may hold credentials, whatever the rules allow."""
        return self.build_file_policy().is_secret(path)

    def build_search_filter(self, root: ResolvedPath) -> Callable[[str], bool]:
        """Return a predicate for the real, absolute paths that a permitted search of `root` may show."""
        return self.build_file_policy().build_search_filter(root)

    def validate_resource_path(self, path: Path) -> None:
        """Raise DeepctxError if a project's instruction or skill file must not be sent to the model.

        These files are sent without approval, so a repository must not be able to link one to the user's other files.
        """
        file_policy = self.build_file_policy()
        resolved = self._workspace.resolve_path(str(path))
        if file_policy.find_denial("read", resolved):
            raise DeepctxError(f"A deny rule covers {path}.")
        if not resolved.is_inside_project:
            self._require_repository_path(path, resolved)
        if file_policy.is_secret(resolved) or ".git" in resolved.path.parts:
            raise DeepctxError(f"{path} leads to a file that may hold secrets.")

    def list_warnings(self) -> list[str]:
        """Report rules that can match nothing. A typo such as `shel(rm:*)` parses as a rule for an MCP server."""
        known_kinds = BUILTIN_KINDS | {name.lower() for name in self._settings.mcp_servers}
        warnings = [
            f"The {action} rule {rule.text} has no effect: it does not name shell, read, write, fetch or a configured "
            "MCP server."
            for action, rules in {"deny": self._rules.deny, "allow": self._configured_rules.allow}.items()
            for rule in rules
            if rule.kind not in known_kinds and not rule.has_mcp_prefix
        ]
        return list(dict.fromkeys(warnings))

    def redact(self, text: str) -> str:
        """Mask the secrets in text that is about to be shown for approval."""
        return self._session.redactor.redact(text)

    def build_file_policy(self) -> FilePolicy:
        """Return the current rules and mode, for the duration of one request."""
        return FilePolicy(
            workspace=self._workspace,
            session=self._session,
            rules=self._rules,
            mode=self._mode,
            allow_all=self._settings.allow_all,
            skill_directories=self._skill_directories,
            control_files=ControlFileDetector(self._workspace.cwd, self._git_configurations),
        )

    def _require_repository_path(self, path: Path, resolved: ResolvedPath) -> None:
        root = find_repository_root(self._workspace.cwd) or self._workspace.cwd
        if resolved.path.is_relative_to(root):
            return
        if path.is_relative_to(root):
            raise DeepctxError(f"{path} is a link that leaves the repository.")
        raise DeepctxError(f"{path} is outside the repository.")

    def _check_mcp_call(self, request: McpRequest) -> PermissionDecision:
        for rule in self._rules.deny:
            if rule.matches_mcp_tool(request.server, request.tool):
                return deny_by_rule(rule.text)
        if self._mode == "plan" and not request.is_read_only:
            return DENY_IN_PLAN_MODE
        if self._settings.allow_all:
            return ALLOW

        # A server named "shell" must not be allowed by the rules for commands.
        has_reserved_name = request.server.lower() in {*BUILTIN_KINDS, *KIND_ALIASES}
        for rule in self._rules.allow:
            if (rule.has_mcp_prefix or not has_reserved_name) and rule.matches_mcp_tool(request.server, request.tool):
                return ALLOW
        offered_rule = f"{request.server}({request.tool})"
        if has_reserved_name or not _LITERAL_MCP_RULE.fullmatch(offered_rule):
            return PermissionDecision("ask")
        return PermissionDecision("ask", rules=(offered_rule,))
