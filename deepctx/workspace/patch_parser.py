"""Parsing the `*** Begin Patch` format that OpenAI's models are trained to write."""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from deepctx.util.errors import ToolError
from deepctx.util.text import truncate_line

_ENVELOPE = re.compile(r"^\*\*\* Begin Patch *\n(?P<body>.*?)^\*\*\* End Patch *$", re.MULTILINE | re.DOTALL)
_FILE_HEADER = re.compile(r"\*\*\* (?P<kind>Add|Update|Delete) File: *(?P<path>\S.*)")
_MOVE_PREFIX = "*** Move to:"
_END_OF_FILE = "*** End of File"


class PatchLine(NamedTuple):
    """A line of context (` `), a removed line (`-`) or an added line (`+`)."""

    sign: str
    text: str


class Chunk(Struct):
    """One change to consecutive lines."""

    anchors: list[str] = []  # the texts after `@@`: lines above the change, outermost first
    lines: list[PatchLine] = []
    is_at_end: bool = False

    @property
    def old_lines(self) -> list[str]:
        """The lines that the file has before the change."""
        return [line.text for line in self.lines if line.sign != "+"]

    @property
    def new_lines(self) -> list[str]:
        """The lines that the file has after the change."""
        return [line.text for line in self.lines if line.sign != "-"]


class FilePatch(Struct):
    """One section of a patch. The content of an added file is its only chunk."""

    kind: Literal["add", "update", "delete"]
    path: str
    destination: str = ""  # of a move
    chunks: list[Chunk] = []


def parse_patch(text: str) -> list[FilePatch]:
    """Return the sections of a patch, or raise ToolError. Text around the envelope, such as a fence, is ignored."""
    text = text.strip().replace("\r\n", "\n")
    envelope = _ENVELOPE.match(text, max(text.find("*** Begin Patch"), 0))
    if envelope is None or "\n*** " in text[envelope.end() :]:
        raise ToolError('A patch has one line "*** Begin Patch" first, and one line "*** End Patch" last.')
    sections: list[tuple[re.Match[str], list[str]]] = []
    for line in envelope["body"].split("\n")[:-1]:
        if header := _FILE_HEADER.fullmatch(line.rstrip()):
            sections.append((header, []))
        elif sections:
            sections[-1][1].append(line)
        elif line.strip():
            raise _build_line_error(line, '"*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH"')
    if not sections:
        raise ToolError("The patch names no file.")
    return [_parse_section(header["kind"], header["path"], lines) for header, lines in sections]


def _parse_section(kind: str, path: str, lines: list[str]) -> FilePatch:
    while lines and not lines[-1]:  # blank lines between sections
        lines.pop()
    if kind == "Delete":
        if lines:
            raise _build_line_error(lines[0], "the next file, since a deletion has no lines")
        return FilePatch("delete", path)
    if kind == "Add":
        for line in lines:
            if line and not line.startswith("+"):
                raise _build_line_error(line, '"+" before each line of an added file')
        return FilePatch("add", path, chunks=[Chunk(lines=[PatchLine("+", line[1:]) for line in lines])])
    destination = ""
    if lines and lines[0].startswith(_MOVE_PREFIX):
        destination = lines.pop(0).removeprefix(_MOVE_PREFIX).strip()
    chunks = _parse_chunks(lines)
    if not chunks and not destination:
        raise ToolError(f"The update of {path} has no lines.")
    return FilePatch("update", path, destination, chunks)


def _parse_chunks(lines: list[str]) -> list[Chunk]:
    chunks = [Chunk()]
    for line in lines:
        if line.startswith("@@"):
            if chunks[-1].lines:
                chunks.append(Chunk())
            if anchor := line.removeprefix("@@").strip():
                chunks[-1].anchors.append(anchor)
        elif line.rstrip() == _END_OF_FILE:
            chunks[-1].is_at_end = True
        elif line[:1] in ("", " ", "+", "-"):
            chunks[-1].lines.append(PatchLine(line[:1] or " ", line[1:]))
        else:
            raise _build_line_error(line, '"@@", or a space, "-" or "+" before each line')
    return [chunk for chunk in chunks if chunk.lines]


def _build_line_error(line: str, expected: str) -> ToolError:
    return ToolError(f'Invalid patch line "{truncate_line(line, 80)}": expected {expected}.')
