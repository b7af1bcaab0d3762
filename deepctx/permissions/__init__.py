"""Decides whether a tool call runs, needs the user's approval, or is denied.

- `requests`: the typed permission requests, `PermissionDecision` and `PermissionDeniedError`.
- `policy`: `PermissionPolicy`, which owns the mode and the remembered rules and decides each request.
- `gate`: `PermissionGate`, which enforces a decision and asks the user when it is "ask".
- `approval`: `ApprovalRequest`, `ApprovalResponse` and `ApprovalHandler`, the gate's interface to a front end.
- `grants`: `RuleGrants`, the rules granted in this run. `questions`: `QuestionChannel`, how a tool asks the user.
- `rules`: `Rule`, `RuleSet` and rule parsing. `path_patterns`: glob translation for path rules.
- `restrictions`: `find_restriction_denial`, for the argument patterns that limit a sub-agent.
- `fetch_policy`: `check_fetch`, the decision for a host.
- `file_policy`: `FilePolicy`, the decision on reading or writing one path.
- `control_files`: `ControlFileDetector`, for files that other programs run or that instruct agents.
  `git_configuration` tells it where a repository's hooks are.
- `shell_policy`: `check_command`, the decision on a shell command. It uses `shell_parser` (syntax),
  `shell_arguments` (what a program's arguments do), `shell_paths` (which files they name) and `recursive_reads`
  (which files a search opens), `git_reads` (which files git prints), and
  `shell_footprint` for deny rules and the auto mode, with `deletions`.
- `read_only_commands`: `is_read_only`, from a command's words. `read_only_policy`: its exceptions on disk, for which
  `git_repository` inspects a repository.
"""
