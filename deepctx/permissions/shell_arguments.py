"""What the arguments of well-known programs do: which files they write, and which options have side effects.

Every function takes a command's words, the program first. None touches the file system.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise, takewhile

type Words = Sequence[str]

_ASSIGNMENT = re.compile(r"\w+\+?=")
_LAUNCHER = re.compile(r"(?:uv|poetry|pdm|pipenv) run|(?:npm|pnpm|yarn|bundle) exec|python[\d.]* -m|npx|bunx")

# Programs that change the files that their operands name.
_OPERAND_WRITERS = {"chgrp", "chmod", "chown", "mkdir", "rm", "rmdir", "shred", "tee", "touch", "truncate", "unlink"}
_COPIERS = {"cp", "install", "ln", "mv", "rsync"}
_RECURSIVE_OPTION = re.compile(r"-[a-zA-Z]*[rR][a-zA-Z]*|--rec\w*")

# Programs that write and run nothing, except through the options in the tables below.
_READ_ONLY_PROGRAMS = {
    "cat", "cd", "cut", "diff", "du", "echo", "grep", "head", "ls", "nl", "pwd", "stat", "tail", "wc", "which",
}  # fmt: skip
_READ_ONLY_GIT_SUBCOMMANDS = {
    "blame", "describe", "diff", "log", "ls-files", "ls-tree", "merge-base", "rev-parse", "show", "status",
}  # fmt: skip
_OTHER_READERS = {"file", "find", "jq", "printf", "rg", "sed", "sort", "tr", "tree", "uniq"}

# Options whose value is a file or directory to write.
_OUTPUT_OPTION = re.compile(
    r"""--?(?:
        out(?:put)?(?:[-_]?(?:file|dir|directory|path|document))?(?:\.\w+)? | junit-?xml | basetemp | log-file
      | (?:cache|target|artifact|declaration|coverage)-?(?:dir|directory|location|file) | tsBuildInfoFile
      | \w+-report | report-log | (?:cover|cpu|mem|block|mutex)profile | fprint[0f]? | fls
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_PROGRAMS_WITH_SHORT_OUTPUT_OPTION = {
    "cc", "clang", "curl", "eslint", "g++", "gcc", "go", "ruff", "rustc", "sort", "tree",
}  # fmt: skip
# Many programs use `--output` to choose a format. Git does not.
_OUTPUT_FORMATS = {"json", "name", "table", "term", "term-missing", "text", "tsv", "wide", "yaml"}

# Arguments that make a program modify files that it does not name, or run another program.
_COMMON_SIDE_EFFECTS = re.compile(
    r"--(?:fix(?:-only)?|write|in-place|update-?snapshots?|snapshot-update)(?:=.*)?", re.IGNORECASE
)
_PACKAGE_MANAGER_SIDE_EFFECTS = r"-u|--(?:script-shell|node-options|prefix|cwd|dir)(?:=.*)?"
_SIDE_EFFECTS = frozendict(
    bun=_PACKAGE_MANAGER_SIDE_EFFECTS,
    cargo=r"--config(?:=.*)?",
    eslint=r"--init",
    find=r"-(?:delete|exec|execdir|ok|okdir)",
    git=r"--(?:ext-diff|exec|upload-pack|receive-pack|open-files-in-pager)(?:=.*)?",
    go=r"--?(?:exec|toolexec|vettool)(?:=.*)?",
    jest=r"-u|--init",
    mypy=r"--(?:install-types|python-executable)(?:=.*)?",
    npm=_PACKAGE_MANAGER_SIDE_EFFECTS,
    pnpm=_PACKAGE_MANAGER_SIDE_EFFECTS,
    pytest=r"-o.*|--(?:override-ini|debug|pastebin)(?:=.*)?",
    rg=r"--(?:pre|hostname-bin)(?:=.*)?",
    ruff=r"format|--add-noqa(?:=.*)?",
    sed=r"-[a-zA-Z]*[if].*|--(?:i|fi).*",
    sort=r"--co.*",
    tsc=r"--init",
    vitest=r"-u|--update",
    yarn=_PACKAGE_MANAGER_SIDE_EFFECTS,
)

# Programs whose operands are targets, each of which runs its own commands.
_TASK_RUNNERS = {"gmake", "gradle", "gradlew", "just", "make", "mvn", "mvnw", "ninja", "rake", "task"}
_SAFE_MAKE_OPTION = re.compile(r"-[Bjklnsw\d]+|--(?:jobs(?:=\d+)?|keep-going|silent|dry-run|no-print-directory)|\d+")

_SED_ADDRESS = r"(?:\d+|\$|/(?:[^/\\]|\\.)*+/)"
# A sed script that only selects, prints and substitutes. The `w`, `r` and `e` commands access files and run programs.
_FILTERING_SED_SCRIPT = re.compile(
    rf"""(?:
        \s*+(?:{_SED_ADDRESS}(?:[,~]\+?{_SED_ADDRESS})?)?!?
        (?:[pdq=] | s(?P<delimiter>[/|\#,:@])(?:(?:(?!(?P=delimiter))[^\\\n]|\\.)*+(?P=delimiter)){{2}}[gIip\d]*)
        \s*+(?:;|\Z)
    )+""",
    re.VERBOSE,
)


def get_program(words: Words) -> str:
    """Return the program's name without its directory."""
    return words[0].rpartition("/")[2]


def strip_assignments(words: Words) -> Words:
    """Drop the variable assignments before the program."""
    start = 0
    while start < len(words) - 1 and _ASSIGNMENT.match(words[start]):
        start += 1
    return words[start:]


def list_operands(words: Words) -> list[str]:
    """Return the arguments that are not options. The value of an option counts if it is a separate word."""
    return [word for word in words[1:] if not word.startswith("-")]


def list_find_roots(words: Words) -> list[str]:
    """Return the directories that a `find` command searches."""
    return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words[1:])) or ["."]


def iter_path_candidates(arguments: Words) -> Iterator[str]:
    """Yield each part of `arguments` that a program might open: `PATH`, `--option=PATH`, `-fPATH` or `@PATH`."""
    for argument in arguments:
        yield argument
        if "=" in argument:
            yield argument.partition("=")[2]
        if argument.startswith("@"):
            yield argument[1:]
        elif re.match(r"-[a-zA-Z](?!/$)", argument):  # the slash in `cut -d/` is a delimiter
            yield argument[2:]
            yield re.sub(r"^-[a-zA-Z]+", "", argument)


def find_git_object_paths(words: Words) -> list[str]:
    """Return the paths in the `REVISION:PATH` arguments of `git show` and `git cat-file`."""
    if get_program(words) != "git" or not {"show", "cat-file"}.intersection(words):
        return []
    return [operand.rpartition(":")[2] for operand in list_operands(words) if ":" in operand]


def split_git_command(words: Words) -> tuple[str, Words]:
    """Return the subcommand of a git command, or its first global option, and the arguments after it."""
    subcommand, *arguments = list(dropwhile(lambda word: word == "--no-pager", words[1:])) or [""]
    return subcommand, arguments


def has_known_write_targets(words: Words) -> bool:
    """Return whether this module can tell which of its arguments the program writes to."""
    program = get_program(words)
    if program == "git":
        subcommand, _ = split_git_command(words)
        return subcommand in {*_READ_ONLY_GIT_SUBCOMMANDS, "add", "commit", "grep"}
    return any(program in programs for programs in (_READ_ONLY_PROGRAMS, _OTHER_READERS, _OPERAND_WRITERS, _COPIERS))


def find_operand_targets(words: Words) -> list[str]:
    """Return the files that a program whose purpose is to change files, such as `rm` or `cp`, changes."""
    program = get_program(words)
    operands = list_operands(words)
    if program in _OPERAND_WRITERS:
        return operands
    if program == "sed" and any(re.match(r"-[a-zA-Z]*i|--i", word) for word in words[1:]):
        return operands
    if program == "dd":
        return [operand.removeprefix("of=") for operand in operands if operand.startswith("of=")]
    if program not in _COPIERS:
        return []
    destinations = _find_target_directories(words) or operands[-1:]
    targets = list(destinations)
    for source in operands:
        if source in destinations:
            continue
        name = source.rstrip("/").rpartition("/")[2]
        targets += [f"{destination}/{name}" for destination in destinations]
        if program in ("ln", "mv"):  # the source is removed, or becomes writable under another name
            targets.append(source)
    return targets


def find_copied_operands(words: Words) -> list[str]:
    """Return the operands whose content, with all that is under them, gets another path."""
    program = get_program(words)
    if program not in ("cp", "mv", "rsync"):
        return []
    operands = list_operands(words)
    if program != "rsync" and (destinations := _find_target_directories(words)):
        return [operand for operand in operands if operand not in destinations]
    return operands[:-1]


def find_changed_trees(words: Words) -> list[str]:
    """Return the operands that the command removes, moves or changes with all that is under them."""
    program = get_program(words)
    if program == "mv":
        return find_copied_operands(words)
    if program in ("chgrp", "chmod", "chown", "rm") and any(map(_RECURSIVE_OPTION.fullmatch, words[1:])):
        return list_operands(words)
    return []


def find_replaced_operands(words: Words) -> list[str]:
    """Return the targets of `find_operand_targets` whose content is lost, unlike that of the source of `mv`."""
    program = get_program(words)
    if program in ("dd", "sed", "tee", "truncate"):
        return find_operand_targets(words)
    if program not in _COPIERS:
        return []
    sources = list_operands(words)[:-1]
    return [target for target in find_operand_targets(words) if target not in sources]


def find_output_option_targets(words: Words) -> list[str]:
    """Return the files that the command writes only because an argument such as `--output` names them."""
    words = _strip_launchers(words)
    program = get_program(words)
    if program == "uniq":
        return [operand for operand in list_operands(words) if not operand.isdigit()][1:]
    if program in _READ_ONLY_PROGRAMS:
        return []
    short_option = "o" if program in _PROGRAMS_WITH_SHORT_OUTPUT_OPTION else None
    targets = _find_option_values(words, _OUTPUT_OPTION, short_option)
    if program == "git":
        return targets
    # A report option may have the form FORMAT:PATH, as in `--cov-report=html:build`.
    targets = [re.sub(r"^[\w-]+:(?:skip-covered$)?", "", target) for target in targets]
    return [target for target in targets if target and target not in _OUTPUT_FORMATS]


def find_side_effect(words: Words, explicit_count: int) -> str | None:
    """Return the first word after `words[:explicit_count]` that makes the command do more than those words say."""
    program_words = _strip_launchers(words)
    program = get_program(program_words)
    arguments = words[explicit_count:]
    if program in _READ_ONLY_PROGRAMS:
        return None
    for argument in arguments:
        if _COMMON_SIDE_EFFECTS.fullmatch(argument):
            return argument
        if program in _SIDE_EFFECTS and re.fullmatch(_SIDE_EFFECTS[program], argument):
            return argument
    if program == "sed":
        scripts = _find_option_values(program_words, re.compile("--e[a-z]*"), short_option="e")
        for script in scripts or list_operands(program_words)[:1]:
            if script not in words[:explicit_count] and not _FILTERING_SED_SCRIPT.fullmatch(script):
                return script
    if program in _TASK_RUNNERS and list_operands(program_words[: len(program_words) - len(arguments)]):
        return _find_further_target(program, words[explicit_count - 1 :])
    return None


def _find_further_target(program: str, words: Words) -> str | None:
    for previous, argument in pairwise(words):
        if program in ("make", "gmake"):
            # Variables and options such as `-f` and `--eval` replace the target's commands.
            if not _SAFE_MAKE_OPTION.fullmatch(argument):
                return argument
        elif not argument.startswith("-") and previous not in ("--tests", "-pl", "-j"):
            return argument
    return None


def _find_target_directories(words: Words) -> list[str]:
    return _find_option_values(words, re.compile("--target-directory"), short_option="t")


def _find_option_values(words: Words, long_option: re.Pattern[str], short_option: str | None) -> list[str]:
    """Collect the values in `--name=VALUE`, `--name VALUE`, `-x VALUE`, `-xVALUE` and `-abx VALUE`."""
    values = []
    for word, next_word in pairwise([*words[1:], ""]):
        name, _, value = word.partition("=")
        if long_option.fullmatch(name):
            values.append(value if "=" in word else next_word)
        elif short_option and (match := re.fullmatch(rf"-[a-zA-Z]{{0,3}}?{short_option}=?(.*)", word, re.DOTALL)):
            is_go_option = get_program(words) == "go" and name != "-o"  # `-count` is one option, not a cluster
            if not is_go_option:
                values.append(match[1] or next_word)
    return [value for value in values if value]


def _strip_launchers(words: Words) -> Words:
    """Drop a prefix such as `uv run` or `python -m`, which passes the remaining words on unchanged."""
    words = strip_assignments(words)
    while True:
        program = get_program(words)
        if len(words) > 2 and _LAUNCHER.fullmatch(f"{program} {words[1]}"):
            words = words[2:]
        elif len(words) > 1 and _LAUNCHER.fullmatch(program):
            words = words[1:]
        else:
            return words
