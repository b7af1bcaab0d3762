"""Extraction of the names that a model cannot guess: compound identifiers, defined names and ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

MAX_LINE_CHARS = 300  # a longer line is data or minified code
MIN_NAME_CHARS = 6
_BLANK_NON_WORD_BYTES = re.sub(rb"[^\w\n]", b" ", bytes(range(256)))
_DISTINCTIVE = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|\A(?=.*\d)(?=.*[a-f])[0-9a-f]{7,}\Z")
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|abstract|final|async) )*"
    r"(?:def|class|func|function|fn|fun|type|interface|struct|enum|trait) (?:\([^)]*\) )?(\w+)"
    r"(?= ?[^\w ]| [a-z]+ [{A-Z]|$)"
)
_ASSIGNMENT = re.compile(r"\s*(?:(?:export|const|let|var|val) )*(?:self\.|this\.)?(\w+)(?: ?: [^=]+)? :?= ")
_WORD_PART = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])")


class Source(NamedTuple):
    """Where a line is from: a file on disk, a result, or a file as a search result showed it."""

    path: str
    result_id: int | None = None


class SourceLine(NamedTuple):
    """A line without its indentation."""

    source: Source
    number: int
    text: str
    is_context: bool = False  # a search showed it only because it is near a hit


class NamedLine(NamedTuple):
    """A line that holds a name."""

    line: SourceLine
    is_definition: bool

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Higher is better: a line from disk, which is current; then a definition; then the shortest line."""
        return self.line.source.result_id is None, self.is_definition, -len(self.line.text)


def find_names(text: str) -> set[str]:
    """Return the distinctive names that occur anywhere in `text`."""
    return set(filter(_is_distinctive, set(_blank_punctuation(text).split())))


def find_line_names(line: str) -> set[str]:
    """Return the names on `line`. A function or type that it defines need not be distinctive."""
    if len(line) > MAX_LINE_CHARS:
        return set()
    definition = _DEFINITION.match(line)
    return find_names(line) | {definition[1]} if definition else find_names(line)


def find_named_lines(texts: Sequence[str], get_line: Callable[[int], SourceLine]) -> dict[str, NamedLine]:
    """Return for each name in `texts` its shortest definition, or else its shortest line. Of equal ones, the first.

    Planning spends most of its time here, so `get_line` is called only with the indices that are chosen.
    """
    lengths = list(map(len, texts))
    indices = [index for index, length in enumerate(lengths) if 0 < length <= MAX_LINE_CHARS]
    indices.sort(key=lengths.__getitem__)
    indices.reverse()  # the last index that is assigned to a word stays
    word_lines = _blank_punctuation("\n".join(texts)).split("\n")
    word_indices = {word: index for index in indices for word in word_lines[index].split()}
    definition_indices = dict(_iter_definitions(texts, indices))
    named_lines = {
        name: NamedLine(get_line(word_indices[name]), False)
        for name in filter(_is_distinctive, word_indices.keys() - definition_indices.keys())
    }
    return named_lines | {name: NamedLine(get_line(index), True) for name, index in definition_indices.items()}


@lru_cache(maxsize=8192)
def split_words(name: str) -> tuple[str, ...]:
    """Split an identifier into lowercase words."""
    return tuple(word.lower() for word in _WORD_PART.findall(name))


def find_words(text: str) -> set[str]:
    """Return the lowercase words of `text`, with identifiers split."""
    return {word.lower() for word in set(_WORD_PART.findall(text))}


def _iter_definitions(texts: Sequence[str], indices: list[int]) -> Iterator[tuple[str, int]]:
    for index in indices:
        text = texts[index]
        if "= " in text and (assignment := _ASSIGNMENT.match(text)) and _is_distinctive(assignment[1]):
            yield assignment[1], index
        if definition := _DEFINITION.match(text):
            yield definition[1], index


def _blank_punctuation(text: str) -> str:
    """Replace all but newlines and ASCII word characters with spaces. Splitting that is much faster than a pattern."""
    return text.encode("ascii", "replace").translate(_BLANK_NON_WORD_BYTES).decode()


@lru_cache(maxsize=32768)
def _is_distinctive(word: str) -> bool:
    return len(word) >= MIN_NAME_CHARS and bool(_DISTINCTIVE.search(word))
