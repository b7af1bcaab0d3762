"""The command line's flags: their definitions, and the combinations that are valid."""

import re
from argparse import ArgumentParser, ArgumentTypeError, HelpFormatter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import NoReturn

from msgspec import Struct

from deepctx import __version__
from deepctx.util.errors import UsageError
lazy from deepctx.commands.arguments import find_closest_name

SETTING_BY_FLAG = frozendict(provider="provider", model="model", effort="reasoningEffort", preset="preset")
_HELP_COLUMNS = 100


class LaunchOptions(Struct, frozen=True):
    """The parsed command line. A flag whose value is optional is "" without one, and None if it is absent."""

    words: list[str]
    prompt: str | None
    continue_latest: bool
    resume: str | None
    import_file: str | None
    demo: bool
    provider: str | None
    model: str | None
    effort: str | None
    preset: str | None
    mode: str | None
    allow_tool: list[str]
    deny_tool: list[str]
    allow_all: bool
    trust: bool
    output_format: str | None
    max_steps: int | None
    max_cost: float | None
    debug: bool

    @property
    def message_words(self) -> list[str]:
        """The words of the first message: the value of `-p`, then the positional arguments."""
        return [_unescape_argument(word) for word in (self.prompt, *self.words) if word]


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See deepctx --help.")


def parse_arguments(arguments: Sequence[str]) -> LaunchOptions:
    """Parse `arguments`, or raise UsageError. `--help` and `--version` print their text and raise SystemExit."""
    parser = create_parser()
    namespace, unknown_arguments = parser.parse_known_intermixed_args(list(map(_escape_argument, arguments)))
    options = LaunchOptions(**vars(namespace))
    # argparse takes an unknown `--flag=value` for a word if the value has a space, as a misspelled deny rule may.
    for argument in takewhile(lambda argument: argument != "--", arguments):
        if re.match(r"-[\w-]+=", argument) and argument in options.message_words:
            unknown_arguments.append(argument)
    if unknown_arguments:
        parser.error(_describe_unknown_flag(unknown_arguments[0].partition("=")[0], parser))
    _validate_combination(options)
    return options


def create_parser() -> ArgumentParser:
    """Define every flag."""
    parser = _Parser(
        prog="deepctx",
        usage="deepctx [OPTIONS] [MESSAGE]",
        description="A coding agent for long sessions. Opens the TUI in this directory, and sends MESSAGE if given.",
        allow_abbrev=False,
        # Detecting colors and the terminal's width would import more than all of the parsing does.
        color=False,
        formatter_class=partial(HelpFormatter, max_help_position=32, width=_HELP_COLUMNS),
    )
    add_value = parser.add_argument
    add_switch = partial(add_value, action="store_true")
    add_optional_value = partial(add_value, nargs="?", const="")
    add_rule = partial(add_value, action="append", default=[], metavar="RULE")

    add_value("words", nargs="*", metavar="MESSAGE", help="The first message.")
    add_optional_value("-p", "--prompt", help="Run one turn without the TUI.")
    add_switch("-c", "--continue", dest="continue_latest", help="Continue this directory's latest session.")
    add_optional_value("-r", "--resume", metavar="ID", help="Resume by id, prefix or name, or pick one.")
    add_optional_value(
        "--import", dest="import_file", metavar="FILE", help="Copy a Claude Code, Codex or pi session, or pick one."
    )
    add_switch("--demo", help="Watch a scripted model tour this project. Needs no key.")
    add_value("--provider", metavar="NAME", help="Such as deepseek, anthropic, openai or ollama.")
    add_value("-m", "--model", metavar="NAME", help="The model to use.")
    add_value("--effort", metavar="LEVEL", help="Reasoning effort: low, medium, high, xhigh or max.")
    add_value("--preset", metavar="NAME", help="Context rules: default, copilot, deepcode or openclaw.")
    add_value("--mode", help="What needs approval: ask, accept-edits, auto or plan.")
    add_rule("--allow-tool", help="Allow without asking, e.g. 'shell(git status:*)'.")
    add_rule("--deny-tool", help="Always refuse, e.g. 'write(vendor/*)'.")
    add_switch("--allow-all", help="Never ask for approval. Deny rules still apply.")
    add_switch("--trust", help="Trust this project's own settings for this run.")
    add_value("--output-format", choices=("text", "json"), help="With -p: the answer, or one event a line.")
    add_value("--max-steps", type=partial(_parse_positive, int), metavar="N", help="Stop a turn after N model calls.")
    add_value(
        "--max-cost", type=partial(_parse_positive, float), metavar="DOLLARS", help="Stop once the run costs this much."
    )
    add_switch("--debug", help="Write a diagnostic log, with secrets masked, and print its path.")
    add_value("-V", "--version", action="version", version=f"deepctx {__version__}", help="Show the version and exit.")
    return parser


def _describe_unknown_flag(flag: str, parser: ArgumentParser) -> str:
    known_flags = re.findall(r"--[\w-]+", parser.format_help())
    if suggestion := find_closest_name(flag, known_flags, min_similarity=0.6):
        return f"no such flag: {flag} (did you mean {suggestion}?)"
    return f"no such flag: {flag}"


def _parse_positive(number_type: Callable[[str], float], text: str) -> float:
    with suppress(ValueError):
        number = number_type(text)
        if number > 0:  # false for NaN
            return number
    kind = "a whole number" if number_type is int else "a number"
    raise ArgumentTypeError(f"expected {kind} above 0, not {text!r}")


def _validate_combination(options: LaunchOptions) -> None:
    if options.import_file is not None and (options.continue_latest or options.resume is not None or options.demo):
        raise UsageError("--import starts a new session, so it cannot be used with --continue, --resume or --demo.")
    if options.continue_latest and options.resume is not None:
        raise UsageError("Give either --continue or --resume, not both.")
    for flag in (*SETTING_BY_FLAG, "mode"):
        if options.demo and getattr(options, flag):
            raise UsageError(f"The demo has its own model and settings, so --{flag} cannot be used with --demo.")
    if options.prompt is None:
        if options.output_format:
            raise UsageError("--output-format requires -p.")
    elif options.resume == "":
        raise UsageError("With -p, --resume needs a session's id or name. To list them: deepctx -p /resume")
    elif options.import_file == "":
        raise UsageError("With -p, --import needs a file. To list them: deepctx -p /import")


def _escape_argument(argument: str) -> str:
    """Prefix a space to a prompt such as "- add tests" or "--force fails", which would be parsed as a flag."""
    return f" {argument}" if re.match(r"-[^\s=]*\s", argument) else argument


def _unescape_argument(argument: str) -> str:
    return re.sub("^ (?=-)", "", argument)
