"""Language-independent heuristics that find the definitions in a `read` result."""

import re

from msgspec import Struct

from deepctx.session.entries import ToolResult
from deepctx.util.line_numbers import remove_line_numbers

_MAX_LINE_CHARS = 300  # bounds the regular expressions' work on minified files
_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final|abstract|async|unsafe"
    r"|open|data|sealed|declare|local)\s+)*"
)
_KEYWORD_DEFINITION = (
    rf"\s*{_MODIFIERS}(?P<keyword>class|struct|enum|interface|trait|module|def|fn|fun|func|function|sub)\*?\s+"
    r"(?:\([^)]*\)\s*)?(?:self\.)?(?P<name>[A-Za-z_$][\w$]*)\s*(?:[(:{<\[]|extends |implements |$)"
)
_TYPE_ALIAS = rf"{_MODIFIERS}type\s+(?P<alias>[A-Z]\w*)\b"
_ASSIGNED_FUNCTION = rf"{_MODIFIERS}(?:const|let|var)\s+(?P<variable>[\w$]+)\s*=\s*(?:async\s*)?(?:function\b|\(.*=>)"
_C_STYLE_FUNCTION = (
    r"\s{0,4}(?:[\w:<>\[\],*&?]+\s+)*\**(?!(?:if|for|while|switch|catch|return|function|with|func)\b)"
    r"(?P<function>[A-Za-z_]\w*)\((?:(?!function|=>|func\()[^;'\"])*\)[^;=()]*\{\s*$"
)
_DEFINITION = re.compile(f"{_KEYWORD_DEFINITION}|{_TYPE_ALIAS}|{_ASSIGNED_FUNCTION}|{_C_STYLE_FUNCTION}")
_TYPE_KEYWORDS = ("class", "struct", "enum", "interface", "trait", "module")
_BRANCH = re.compile(r"\s*(?:\} *)?(?:else +)?(?:if|elif|elsif|for|while|case|catch|except|match|when|unless)\b")


class Definition(Struct, frozen=True):
    """A function or type in a `SourcePage`."""

    name: str
    is_type: bool
    start_index: int  # into the page's lines
    indentation: int
    lines: list[str]  # empty if the definition continues past the page

    @property
    def branch_count(self) -> int:
        """The number of lines that open a conditional, loop or handler."""
        return sum(1 for line in self.lines if _BRANCH.match(line))


class SourcePage(Struct, frozen=True):
    """The lines that one `read` call returned."""

    entry_id: int
    path: str
    first_line_number: int
    lines: list[str]
    is_whole_file: bool
    definitions: list[Definition]

    @property
    def functions(self) -> list[Definition]:
        """The functions that lie wholly in this page."""
        return [definition for definition in self.definitions if definition.lines and not definition.is_type]

    def format_location(self, definition: Definition) -> str:
        """Return the `path:line` of `definition`."""
        return f"{self.path}:{self.first_line_number + definition.start_index}"


def parse_read_result(result: ToolResult) -> SourcePage | None:
    """Return the page in `result`, or None if it holds no lines of a text file."""
    if result.failed or result.file is None or not result.file.hunks:
        return None
    hunk = result.file.hunks[0]
    result_lines = result.text.split("\n")
    lines = [line[:_MAX_LINE_CHARS] for line in remove_line_numbers(result_lines[: hunk.added], hunk.line)]
    is_whole_file = len(result_lines) == hunk.added  # a partial page ends with a note of its range
    definitions = _find_definitions(lines, is_whole_file)
    return SourcePage(result.id, result.file.path, hunk.line, lines, is_whole_file, definitions)


def get_defined_name(line: str) -> str | None:
    """Return the name of the function or type that `line` defines."""
    match = _DEFINITION.match(line[:_MAX_LINE_CHARS])
    return _get_name(match) if match else None


def _get_name(match: re.Match[str]) -> str:
    return match["name"] or match["alias"] or match["variable"] or match["function"]


def _find_definitions(lines: list[str], is_whole_file: bool) -> list[Definition]:
    definitions = []
    for index, line in enumerate(lines):
        if match := _DEFINITION.match(line):
            is_type = match["alias"] is not None or match["keyword"] in _TYPE_KEYWORDS
            block = _extract_block(lines, index, is_whole_file)
            definitions.append(Definition(_get_name(match), is_type, index, _measure_indentation(line), block))
    return definitions


def _extract_block(lines: list[str], start_index: int, is_whole_file: bool) -> list[str]:
    """Return the lines from `start_index` to the last one that is indented further, or to the closing bracket."""
    indentation = _measure_indentation(lines[start_index])
    last_index = start_index
    for index in range(start_index + 1, len(lines)):
        text = lines[index].strip()
        if not text:
            continue
        continues_signature = text.startswith((")", "{", "where"))
        if continues_signature or _measure_indentation(lines[index]) > indentation:
            last_index = index
            continue
        if text.startswith("}") or text == "end":
            last_index = index
        return lines[start_index : last_index + 1]
    return lines[start_index : last_index + 1] if is_whole_file else []


def _measure_indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
