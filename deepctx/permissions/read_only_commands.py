"""Recognizes the commands that write nothing and run no other program, from their words alone."""

import re
from collections.abc import Sequence

from deepctx.permissions.shell_arguments import (
    Words,
    find_output_option_targets,
    find_side_effect,
    list_operands,
    split_git_command,
)

_PLAIN_READERS = frozenset(
    {
        "basename", "cat", "cmp", "column", "comm", "cut", "diff", "dirname", "echo", "false", "grep", "head", "nl",
        "od", "paste", "pwd", "readlink", "realpath", "stat", "tac", "tail", "tr", "true", "uname", "which",
    }
)  # fmt: skip
_CHECKSUM_LIST_OPTION = r"-\w*c.*|--c.*"
# The arguments that disqualify a program, beyond those that `shell_arguments` knows. They write a file or a variable,
# read the environment or the files that a list names, or follow symlinks in a tree.
# Long options may be abbreviated.
_EXCLUDED_ARGUMENTS = frozendict(
    cd=r"-.*",
    du=r"--f.*|-\w*L\w*|--dere.*",
    file=r"-\w*[CfmzZ].*|--(?:[cfu]|ma).*",
    find=r"-[a-zA-Z]*L|-follow|-files0-from|-fls|-fprint.*",
    jq=r"-\w*[fL].*|--(?:from|lib|run).*|.*\b(?:import|include|modulemeta|(?<![.\w/-])(?:env|ENV)(?!\.json))\b.*",
    ls=r"-\w*L\w*|--dere.*",
    md5sum=_CHECKSUM_LIST_OPTION,
    printf=r"-v.*|.*%[^%a-zA-Z]*[hjlLtz]*n.*",
    rg=r"-[a-zA-Z]*z.*|--search-zip",
    sha1sum=_CHECKSUM_LIST_OPTION,
    sha256sum=_CHECKSUM_LIST_OPTION,
    sort=r"-\w*[oT].*|--(?:[ot]|fil).*",
    test=r"-(?![defLrswx]$).*",
    tree=r"-\w*[loR].*|--from.*",
    wc=r"--f.*",
)
_SED_OPTION = re.compile(r"-[Enrsuz]+|-[Enrsuz]*e|--(?:quiet|silent|regexp-extended)")
_UNIQ_OPTION = re.compile(r"-[cdDiuz]+|-[fsw]\d+|--(?:count|repeated|unique|ignore-case)")

_GIT_READERS = frozenset(
    {
        "blame", "check-ignore", "describe", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base", "rev-list",
        "rev-parse", "shortlog", "show", "show-ref", "status",
    }
)  # fmt: skip
_EXCLUDED_GIT_ARGUMENT = re.compile(
    r"--(?:ou|ext-|help|no-ind|op|recurse-|remerge).*|--(?:diff-merges=r.*|submodule=diff)"
)
_EXCLUDED_GIT_GREP_ARGUMENT = re.compile(r"-\w*O.*|--(?:u|no-i|no-ex|rec).*")
_REF_LIST_OPTION = re.compile(
    r"-[alrv]+|-n\d*|--(?:all|remotes|verbose|list|show-current|no-color|(?:sort|format|color)=.*)", re.DOTALL
)
_REF_FILTERS = frozenset({"-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at"})
_GIT_PATCH_OPTION = re.compile(r"-[a-zA-Z\d]*[cpuvGLSUW].*|--(?:pat|unif|cc|dd|word|color-w|diff-m|bin|func|check|v).*")
_GIT_SUMMARY_OPTIONS = frozenset({"--stat", "--numstat", "--shortstat", "--name-only", "--name-status"})


def is_read_only(words: Words) -> bool:
    """Return whether the command only reads. Its paths, and a repository's configuration, are checked elsewhere."""
    program, *arguments = words
    if program == "git":
        is_listed = _is_read_only_git_command(words)
    elif program == "sed":
        is_listed = _has_only_options(_SED_OPTION, arguments)
    elif program == "uniq":  # its second operand is the output file
        is_listed = _has_only_options(_UNIQ_OPTION, arguments) and len(list_operands(words)) <= 1
    elif program in _EXCLUDED_ARGUMENTS:
        is_listed = not any(re.fullmatch(_EXCLUDED_ARGUMENTS[program], argument, re.DOTALL) for argument in arguments)
    else:
        is_listed = program in _PLAIN_READERS
    return is_listed and not find_output_option_targets(words) and find_side_effect(words, 1) is None


def shows_tracked_content(words: Words) -> bool:
    """Return whether a read-only git command may print the content of files that it does not name."""
    subcommand, arguments = split_git_command(words)
    if subcommand in ("log", "status", "stash", "diff", "show") and any(map(_GIT_PATCH_OPTION.match, arguments)):
        return True
    return subcommand == "grep" or (subcommand in ("diff", "show") and _GIT_SUMMARY_OPTIONS.isdisjoint(arguments))


def _is_read_only_git_command(words: Words) -> bool:
    subcommand, arguments = split_git_command(words)
    if any(map(_EXCLUDED_GIT_ARGUMENT.match, arguments)):
        return False
    match subcommand:
        case "branch" | "tag":
            # Without a filter, an operand is the name of a ref to create.
            is_listing = not _REF_FILTERS.isdisjoint(arguments) or not list_operands([subcommand, *arguments])
            other_arguments = [argument for argument in arguments if argument not in _REF_FILTERS]
            return is_listing and _has_only_options(_REF_LIST_OPTION, other_arguments)
        case "stash" | "worktree":
            return list(arguments[:1]) == ["list"]
        case "remote":
            return set(arguments) <= {"-v", "--verbose"} or arguments[0] == "get-url"
        case "grep":
            return not any(map(_EXCLUDED_GIT_GREP_ARGUMENT.match, arguments))
    return subcommand in _GIT_READERS


def _has_only_options(option: re.Pattern[str], arguments: Sequence[str]) -> bool:
    return all(option.fullmatch(argument) for argument in arguments if argument.startswith("-"))
