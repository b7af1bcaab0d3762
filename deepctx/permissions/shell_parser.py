"""Parses a shell command line with tree-sitter, and verifies that bash would read it the same way.

The verification is an allowlist: any syntax that this module does not know clears `Script.is_literal`.
"""

import re
import shlex
from functools import cache

from msgspec import Struct
lazy import tree_sitter_bash
lazy from tree_sitter import Language, Node, Parser

_MULTILINE_NODE_TYPES = {"program", "list", "pipeline", "subshell"}
_SINGLE_LINE_NODE_TYPES = {"command", "redirected_statement", "negated_command", "file_redirect"}
_WORD_NODE_TYPES = {"command_name", "word", "number", "string", "raw_string", "concatenation", "variable_assignment"}
_QUOTING_NODE_TYPES = {"string", "raw_string", "concatenation", "command_substitution", "variable_assignment"}
_OPERATORS = {"&&", "||", ";", "&", "|", "|&", "!", "(", ")", "<", ">", ">>", ">|", "&>", "&>>", ">&", "<&"}
_LITERAL_WORD = re.compile(
    rb"""(?:
        @\{\w+\} | [^\x00-\x20\x7f\\'"$`;&|<>(){}] | \\[^\n\r] | '[^']*'
      | "(?:[^"\\$`] | \\[^\n\r] | \$\? | \$(?=["|)\\]))*+"  # $? is a number, and a regex's $ anchor is literal
    )++""",
    re.VERBOSE,
)
_MAX_UNQUOTED_SUBSTITUTION_CHARS = 4096
_BLANKS = re.compile(rb"(?:[ \t](?:\\\n)?)*")
_BLANKS_OR_NEWLINES = re.compile(rb"(?:[ \t](?:\\\n)?|\n)*")

_STANDARD_STREAMS = frozenset({"/dev/stdin", "/dev/stdout", "/dev/stderr"})
STANDARD_DEVICES = frozenset({"/dev/null", *_STANDARD_STREAMS})


class Command(Struct, frozen=True):
    """One simple command."""

    text: str  # as written, without redirections
    words: tuple[str, ...]  # with quotes removed


class Script(Struct):
    """The commands and redirections of a command line."""

    commands: list[Command] = []  # including those in substitutions and loops
    input_files: list[str] = []
    output_files: list[str] = []
    is_literal: bool = True  # the lists above describe everything that it does
    may_hide_commands: bool = False  # it may run programs that are missing from `commands`


def parse_script(text: str) -> Script:
    """Parse `text`. A syntax error is no exception: it gives a Script that is not literal."""
    source = text.encode()
    root = _get_parser().parse(source).root_node
    script = Script(is_literal=not root.has_error, may_hide_commands=root.has_error)
    opens_standard_stream = False
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if node.type == "command":
            _add_command(script, node)
        elif node.type == "file_redirect":
            _add_redirection(script, node)
        is_structural = node.type in _MULTILINE_NODE_TYPES or node.type in _SINGLE_LINE_NODE_TYPES
        if is_structural and not _has_only_literal_children(node, source):
            script.is_literal = False
        if _may_hide_command(node):
            script.may_hide_commands = True
        if node.type in _WORD_NODE_TYPES and _is_standard_stream(node):
            opens_standard_stream = True
    if opens_standard_stream and script.input_files:
        script.is_literal = False  # `< file > /dev/stdin` opens the file again, for writing
    return script


@cache
def _get_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _add_command(script: Script, node: Node) -> None:
    name = node.child_by_field_name("name")
    if name is None or not _LITERAL_WORD.fullmatch(name.text or b""):
        script.may_hide_commands = True
    word_nodes = [child for child in node.children if not child.type.endswith("redirect")]
    if word_nodes:
        text = " ".join(map(_get_text, word_nodes))
        script.commands.append(Command(text, tuple(map(_unquote_word, word_nodes))))


def _add_redirection(script: Script, node: Node) -> None:
    destinations = [_unquote_word(child) for child in node.children_by_field_name("destination")]
    if not destinations:
        return
    target, *arguments = destinations
    if arguments:
        # In `git >out push`, tree-sitter attaches `push` to the redirection, but bash passes it to the command.
        script.is_literal = False
        if script.commands:
            command = script.commands[-1]
            script.commands.append(Command(command.text, (*command.words, *arguments)))
    operator = next((child.type for child in node.children if not child.is_named), "")
    duplicates_descriptor = operator.endswith("&") and target.isdigit()
    if duplicates_descriptor or target in STANDARD_DEVICES:
        return
    if operator.startswith("<"):
        script.input_files.append(target)
    else:
        script.output_files.append(target)


def _may_hide_command(node: Node) -> bool:
    """Detect what tree-sitter misses: backticks in here-documents and `${x:-…}`, and some command-ending newlines."""
    match node.type:
        case "word":
            return "`" in _get_text(node)
        case "heredoc_redirect":
            delimiters = [_get_text(child) for child in node.children if child.type == "heredoc_start"]
            is_quoted = any(re.search(r"""['"\\]""", delimiter) for delimiter in delimiters)
            return not is_quoted and "`" in _get_text(node)
        case "command" | "file_redirect":
            return _has_unquoted_newline(node)
    return False


def _has_unquoted_newline(node: Node) -> bool:
    text = _get_text(node)
    if "\n" not in text:
        return False
    for child in node.children:
        if child.type in _QUOTING_NODE_TYPES:
            text = text.replace(_get_text(child), "", 1)
    return "\n" in text.replace("\\\n", "")


def _has_only_literal_children(node: Node, source: bytes) -> bool:
    """Check that each child has a known type, and that only whitespace lies between the children."""
    separator = _BLANKS_OR_NEWLINES if node.type in _MULTILINE_NODE_TYPES else _BLANKS
    start, end = node.byte_range
    if node.parent is None:  # the root node's range omits leading and trailing text that the parser skipped
        start = 0
        end = len(source)
    position = start
    for child in node.children:
        starts_new_word = child.start_byte == start or child.start_byte > position
        if not _is_literal_child(node, child, source, starts_new_word):
            return False
        if not separator.fullmatch(source, position, child.start_byte):
            return False
        position = child.end_byte
    return separator.fullmatch(source, position, end) is not None


def _is_literal_child(parent: Node, child: Node, source: bytes, starts_new_word: bool) -> bool:
    text = child.text or b""
    if child.type in _WORD_NODE_TYPES:
        is_whole_word = parent.type == "file_redirect" or (parent.type == "command" and starts_new_word)
        return is_whole_word and _LITERAL_WORD.fullmatch(text) is not None
    if child.type == "comment":
        return starts_new_word and b"\n" not in text
    if child.type == "file_descriptor":
        preceding_byte = source[child.start_byte - 1 : child.start_byte]
        return text.isdigit() and preceding_byte in (b"", b" ", b"\t", b"\n")
    if child.type in _MULTILINE_NODE_TYPES:
        return parent.type != "command" and not text.startswith(b"((")
    return child.type in _SINGLE_LINE_NODE_TYPES or child.type in _OPERATORS


def _is_standard_stream(node: Node) -> bool:
    return re.sub(r"""[\\'"]""", "", _get_text(node)) in _STANDARD_STREAMS


def _get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _unquote_word(node: Node) -> str:
    text = _get_text(node)
    if len(text) > _MAX_UNQUOTED_SUBSTITUTION_CHARS and "$(" in text:
        return text  # its commands are parsed separately, and unquoting each nesting level takes quadratic time
    quoted = text[1:] if text.startswith(("$'", '$"')) else text
    try:
        return " ".join(shlex.split(quoted))
    except ValueError:  # an unclosed quote
        return text
