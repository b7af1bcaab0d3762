"""The YAML header, between two `---` lines, at the start of a Markdown file."""

import re
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
lazy import yaml

from deepctx.resources.discovery import MAX_RESOURCE_BYTES
from deepctx.util.files import read_text
from deepctx.util.text import sanitize_text, strip_ansi

MAX_FRONT_MATTER_CHARS = 16 * 1024
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<header>.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^(?P<key>[\w-]+):(?P<value>.*(?:\n(?![\w-]+:).*)*)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"\n[ \t]*#.*")
_LIST_ITEM = re.compile(r"(?:\([^()]*\)|\{[^{}]*\}|[^,\n])+")  # a comma inside parentheses or braces does not separate
_FLAG_VALUES = frozendict(
    {"1": True, "0": False, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
)

type _Fields = frozendict[str, object]


class FrontMatter(Struct, frozen=True):
    """A Markdown document's header fields and the text after them. Keys match ignoring case, "-" and "_"."""

    fields: _Fields
    body: str

    def __contains__(self, key: str) -> bool:
        return _normalize_key(key) in self.fields

    def get_text(self, key: str) -> str:
        """Return the scalar field `key`, or "" if it is absent or not a scalar."""
        value = self.fields.get(_normalize_key(key))
        return value.strip() if isinstance(value, str) else ""

    def get_flag(self, key: str) -> bool | None:
        """Return the Boolean field `key`, or None if it is absent or has another value."""
        return _FLAG_VALUES.get(self.get_text(key).lower())

    def get_list(self, key: str) -> list[str] | None:
        """Return the field `key`, a YAML sequence or comma-separated text. None if it is absent or blank.

        For a mapping, return the keys whose value is true.
        """
        match self.fields.get(_normalize_key(key)):
            case list(items):
                return [item.strip() for item in items if isinstance(item, str)]
            case dict(flags):
                return [name for name, flag in flags.items() if isinstance(flag, str) and flag.lower() == "true"]
            case str(text) if text.strip():
                items = [item.lstrip(" \t-").strip(" \t'\"") for item in _LIST_ITEM.findall(text.strip().strip("[]"))]
                return [item for item in items if item]
        return None


def read_document(path: Path) -> str:
    """Return the text of a resource file, without color codes. Raise UsageError if it cannot be used."""
    return strip_ansi(sanitize_text(read_text(path, MAX_RESOURCE_BYTES)))


def read_front_matter(path: Path) -> FrontMatter:
    """Read the resource file at `path`, and split it into its header and its body."""
    return parse_front_matter(read_document(path))


def parse_front_matter(document: str) -> FrontMatter:
    """Split `document`, which has LF line endings and no BOM. Without a header, all of it is the body."""
    match = _FRONT_MATTER.match(document)
    if match is None:
        return FrontMatter(frozendict(), document)
    return FrontMatter(_parse_header(match["header"]), document[match.end() :])


@lru_cache(maxsize=1024)  # resources are read again at every turn
def _parse_header(header: str) -> _Fields:
    fields = _load_mapping(header)
    if fields is None:
        # "description: Use when: …" is invalid YAML, but common. It must not affect the other fields.
        fields = {}
        for field in _FIELD.finditer(header):
            fields |= _load_mapping(field[0]) or {field["key"]: _COMMENT_LINE.sub("", field["value"])}
    return frozendict({_normalize_key(key): value for key, value in fields.items()})


def _load_mapping(text: str) -> dict[str, object] | None:
    if len(text) > MAX_FRONT_MATTER_CHARS:
        return None
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # a base loader keeps every scalar as text
    try:
        value = yaml.load(text, loader)
    except yaml.YAMLError, RecursionError:
        return None
    return value if isinstance(value, dict) else None


def _normalize_key(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "")
