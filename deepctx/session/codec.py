"""Encoding entries as the lines of a log, and recovering every intact record from a damaged file."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, get_args

import msgspec

from deepctx.session.entries import AnyEntry
from deepctx.util.redaction import Redactor
from deepctx.util.text import sanitize_text

FORMAT_VERSION = 2
DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_KNOWN_TAGS = frozenset(entry_type.__struct_config__.tag for entry_type in get_args(AnyEntry))
# Quotes in strings are escaped, so no message text can look like the start of a record.
_RECORD_START = rb'\{"type":"[a-z_]+","id":(\d{1,15})[,}]'
_RECORD_BOUNDARY = rb"\x00++|(?=" + _RECORD_START + b")"
_FORMAT_FIELD = rb'"type":\s*"header"[^{}]*?"format":\s*(\d{1,9})'
# Identifiers and binary data. Masking part of one would make the entry unusable.
_UNREDACTED_FIELDS = frozenset(
    {"type", "id", "call_id", "cwd", "directory_id", "path", "before", "after", "data", "model", "provider", "salt"}
)


class UnknownEntry(msgspec.Struct, frozen=True):
    """An entry of a type that a later version added. It is kept in the file, and otherwise skipped."""

    type: str
    id: int


class Record(NamedTuple):
    """A range of the log file."""

    offset: int
    size: int
    entry: AnyEntry | UnknownEntry | None  # None if the range is damaged
    claimed_id: int = 0  # the id that a damaged range starts with, if any


class EncodedEntry(NamedTuple):
    """An entry as it is stored, and its line."""

    entry: AnyEntry
    line: bytes


class FormatField(NamedTuple):
    """The `format` of a log, and the offset of its digits in the file."""

    version: int
    offset: int


_encode_json = msgspec.json.Encoder().encode
_decode_entry = msgspec.json.Decoder(AnyEntry).decode


def encode_entry(entry: AnyEntry, redactor: Redactor) -> EncodedEntry:
    """Encode `entry` with its secrets masked and its lone surrogates replaced."""
    try:
        line = _encode_json(entry)
        if not redactor.occurs_in_json(line):
            return EncodedEntry(entry, line + b"\n")
    except UnicodeEncodeError:
        pass
    fields = _map_strings(msgspec.to_builtins(entry), sanitize_text)
    if "replay" in fields and redactor.occurs_in_json(_encode_json(fields["replay"])):
        del fields["replay"]  # its signature would not match the masked text
    line = _encode_json(_redact_fields(fields, redactor))
    return EncodedEntry(decode_entry(line), line + b"\n")


def _map_strings(value: Any, transform: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {transform(key): _map_strings(item, transform) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, transform) for item in value]
    return transform(value) if isinstance(value, str) else value


def _redact_fields(value: Any, redactor: Redactor, field_name: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _redact_fields(item, redactor, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_redact_fields(item, redactor, field_name) for item in value]
    if not isinstance(value, str) or field_name in _UNREDACTED_FIELDS:
        return value
    if field_name == "arguments" and redactor.find_spans(value):
        # Masking within the JSON text could break its syntax.
        with suppress(ValueError, RecursionError):
            arguments = _map_strings(json.loads(value), lambda text: redactor.redact(sanitize_text(text)))
            return _encode_json(arguments).decode()
    return redactor.redact(value)


def decode_entry(line: bytes) -> AnyEntry:
    """Decode one record of a known type. Raise one of `DECODE_ERRORS` if it is anything else."""
    entry: AnyEntry = _decode_entry(line)
    return entry


def scan_records(file: BinaryIO) -> Iterator[Record]:
    """Yield everything after the file's position, except blank lines."""
    offset = file.tell()
    for line in file:
        if entry := _try_decode(line):
            yield Record(offset, len(line), entry)
        else:
            yield from _recover_records(line, offset)
        offset += len(line)


def find_format_field(first_line: bytes) -> FormatField | None:
    """Read the header's `format` alone, because a later format may change the other fields."""
    match = re.search(_FORMAT_FIELD, first_line)
    return FormatField(int(match[1]), match.start(1)) if match else None


def _try_decode(data: bytes) -> AnyEntry | UnknownEntry | None:
    entry: AnyEntry | UnknownEntry
    try:
        entry = decode_entry(data)
    except DECODE_ERRORS:
        try:
            entry = msgspec.json.decode(data, type=UnknownEntry)
        except DECODE_ERRORS:
            return None
        if entry.type in _KNOWN_TAGS or not re.fullmatch("[a-z_]+", entry.type):
            return None
    return entry if entry.id > 0 else None


def _recover_records(line: bytes, offset: int) -> Iterator[Record]:
    """Split a damaged line, which also holds intact records if the damage destroyed a line break."""
    boundaries = {0, len(line)}
    for match in re.finditer(_RECORD_BOUNDARY, line):
        boundaries.update(match.span())
    for start, end in pairwise(sorted(boundaries)):
        value_end = start + _measure_first_value(line[start:end])
        if value_end > start and (entry := _try_decode(line[start:value_end])):
            yield Record(offset + start, value_end - start, entry)
            start = value_end
        if line[start:end].strip():
            record_start = re.match(_RECORD_START, line[start:end])
            yield Record(offset + start, end - start, None, int(record_start[1]) if record_start else 0)


def _measure_first_value(data: bytes) -> int:
    """Return the size of the JSON value that `data` starts with, or 0."""
    try:
        _, size = json.JSONDecoder().raw_decode(data.decode("latin-1"))  # one character for each byte
    except ValueError, RecursionError:
        return 0
    return size
