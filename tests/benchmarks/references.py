"""Tracks the identifiers that a recorded step uses, and the earlier lines that showed them.

This is deliberately independent of the name extraction in deepctx.context, which it is there to judge.
"""

import re

CONTEXT_LINES = 10  # on each side of a re-fetched line
MAX_LINE_CHARS = 300
_WORD = re.compile(r"[A-Za-z0-9_]{8,}")
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|^(?=.*\d)(?=.*[a-f])[0-9a-f]+$")
_LINE_PREFIX = re.compile(r"^ *\d+→|^\S*?\d+[:-]")  # the line numbers of read and grep output
_NOT_ALPHANUMERIC = re.compile(r"\\+(?:[nrt]|u[0-9a-f]{4})|[^A-Za-z0-9\\]+|\\")


def normalize_text(text):
    """Keep only letters and digits, so that text matches under any escaping or indentation."""
    return _NOT_ALPHANUMERIC.sub("", text)


def contains_lines(normalized_text, text):
    return all(normalize_text(line) in normalized_text for line in text.split("\n"))


def find_identifiers(text):
    """Return the camelCase and snake_case names and the hexadecimal ids of eight characters or more."""
    return {word for word in _WORD.findall(text) if _IDENTIFIER.search(word)}


class ReferenceIndex:
    """An identifier is in view if the request holds a whole line that contained it. A list of names does not count."""

    def __init__(self):
        self._lines = {}
        self._last_sources = {}

    def add_text(self, text, *, is_tool_result=False):
        lines = [_LINE_PREFIX.sub("", line) for line in text.split("\n")]
        for index, line in enumerate(lines):
            if len(line) > MAX_LINE_CHARS:
                continue
            for identifier in find_identifiers(line):
                self._lines.setdefault(identifier, set()).add(normalize_text(line))
                if is_tool_result:
                    self._last_sources[identifier] = (lines, index)

    def find_references(self, text):
        """Return the identifiers in `text` that an earlier tool result showed."""
        return find_identifiers(text) & self._last_sources.keys()

    def is_in_view(self, identifier, normalized_request):
        return any(line in normalized_request for line in self._lines[identifier])

    def format_search_output(self, identifiers):
        """Return what a search for `identifiers` with CONTEXT_LINES of context would print."""
        output = ""
        for identifier in sorted(identifiers):
            lines, index = self._last_sources[identifier]
            if identifier not in output:
                excerpt = lines[max(0, index - CONTEXT_LINES) : index + CONTEXT_LINES + 1]
                output += "\n".join(line[:MAX_LINE_CHARS] for line in excerpt) + "\n--\n"
        return output
