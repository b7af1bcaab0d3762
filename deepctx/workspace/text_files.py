"""Reading, decoding and encoding text files.

A file's encoding is what its BOM says, what the caller names, or UTF-8. It is never guessed from the content.
"""

import codecs
import stat
from pathlib import Path
from typing import BinaryIO
lazy import difflib

from msgspec import Struct

from deepctx.util.errors import ToolError
from deepctx.util.text import sanitize_text, truncate_line
from deepctx.workspace.workspace import ResolvedPath

UTF_8 = "utf-8"
BOM = "\ufeff"
MAX_EDITABLE_FILE_BYTES = 16 << 20
BINARY_CHECK_BYTES = 8192
_MAX_SUGGESTION_CANDIDATES = 2000
# The codecs with an explicit byte order decode a BOM as U+FEFF, so it is written back unchanged.
_ENCODINGS_BY_BOM = frozendict(
    {
        codecs.BOM_UTF32_LE: "utf-32-le",  # starts with the UTF-16 LE BOM, so it comes first
        codecs.BOM_UTF32_BE: "utf-32-be",
        codecs.BOM_UTF16_LE: "utf-16-le",
        codecs.BOM_UTF16_BE: "utf-16-be",
        codecs.BOM_UTF8: UTF_8,
    }
)


class DecodedText(Struct, frozen=True):
    """File content for display. It may not encode back to the same bytes."""

    text: str
    encoding: str
    is_lossy: bool  # U+FFFD replaces bytes that are invalid in `encoding`


def open_regular_file(path: ResolvedPath, max_bytes: int) -> BinaryIO:
    """Open a file for reading. A pipe or a device is rejected unopened, since opening one can block or have effects."""
    try:
        status = path.path.stat()
    except FileNotFoundError, NotADirectoryError:
        raise build_missing_file_error(path) from None
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path.name} is a directory.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path.name} is a pipe, a socket or a device, not a file.")
    if status.st_size > max_bytes:
        raise ToolError(f"{path.name} has {status.st_size:,} bytes, and the limit is {max_bytes >> 20} MB.")
    return path.path.open("rb")


def read_bytes(path: ResolvedPath, max_bytes: int) -> bytes:
    """Return the content of a regular file of at most `max_bytes` bytes."""
    with open_regular_file(path, max_bytes) as file:
        return file.read()


def build_missing_file_error(path: ResolvedPath) -> ToolError:
    """Return the error for a file that does not exist, with a similar name from its directory if there is one."""
    return ToolError(f"{path.name} does not exist.{_suggest_similar_name(path)}")


def select_encoding(path: ResolvedPath, data: bytes, requested_encoding: str = "") -> str:
    """Return the canonical codec name for a file that starts with `data`."""
    encoding = _look_up_encoding(requested_encoding or UTF_8)
    for bom, bom_encoding in _ENCODINGS_BY_BOM.items():
        if not data.startswith(bom):
            continue
        if requested_encoding and not bom_encoding.startswith(encoding.removesuffix("-sig")):
            raise ToolError(f"{path.name} has a {bom_encoding} BOM, so it is not {encoding}. Omit encoding.")
        return bom_encoding
    return encoding


def decode_for_display(path: ResolvedPath, data: bytes, requested_encoding: str = "") -> DecodedText:
    """Decode as much of `data` as possible. Raise ToolError if it is binary."""
    encoding = select_encoding(path, data, requested_encoding)
    try:
        decoded = DecodedText(convert_cr_endings(data.decode(encoding)), encoding, is_lossy=False)
    except UnicodeDecodeError:
        decoded = DecodedText(convert_cr_endings(data.decode(encoding, "replace")), encoding, is_lossy=True)
    _reject_binary(path, decoded.text[:BINARY_CHECK_BYTES])
    return decoded


def decode_for_editing(path: ResolvedPath, data: bytes, encoding: str) -> str:
    """Return text that encodes back to exactly `data`, or raise ToolError."""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        _reject_binary(path, data[:BINARY_CHECK_BYTES].decode(encoding, "replace"))
        line_number = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ToolError(
            f"{path.name} is not {encoding.upper()}: line {line_number} has the byte 0x{data[error.start]:02X}. "
            "Set encoding to its codec, such as cp1252, gbk or shift_jis."
        ) from None
    _reject_binary(path, text)
    # Some codecs map several byte sequences to one character.
    if data and text.encode(encoding, "replace") != data:
        raise ToolError(f"Encoding {path.name} as {encoding} again would change bytes outside the edit.")
    return text


def encode_text(path: ResolvedPath, text: str, encoding: str) -> bytes:
    """Return bytes that decode back to exactly `text`, or raise ToolError."""
    try:
        data = text.encode(encoding)
        if data.decode(encoding) == text:
            return data
    except UnicodeError:
        pass
    # Some codecs substitute a character without an error: Shift-JIS encodes the yen sign as a backslash.
    invalid_chars = (char for char in text if char.encode(encoding, "replace").decode(encoding, "replace") != char)
    invalid_char = next(invalid_chars, None)
    description = "the new text" if invalid_char is None else f"U+{ord(invalid_char):04X}"
    raise ToolError(f"{path.name} is {encoding}, which cannot encode {description}.")


def format_decoding_note(encoding: str) -> str:
    """Return the line that follows lossily decoded text."""
    return f"[not {encoding.upper()}: \ufffd marks invalid bytes; read it with encoding set to its codec]"


def normalize_text(text: str) -> str:
    """Return `text` as the model sees it: with LF line endings, no BOM, and U+FFFD for NUL and lone surrogates."""
    return sanitize_text(text.removeprefix(BOM).replace("\r\n", "\n"))


def convert_cr_endings(text: str) -> str:
    """Replace CR with LF in a file that has no LF. In any other file, a lone CR is part of its line."""
    return text if "\n" in text else text.replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """Split at LF only. `str.splitlines` would also split at a form feed or U+2028."""
    return text.removesuffix("\n").split("\n") if text else []


def count_lines(text: str) -> int:
    """Return `len(split_lines(text))` without building the list."""
    if text and not text.endswith("\n"):
        return text.count("\n") + 1
    return text.count("\n")


def _look_up_encoding(name: str) -> str:
    try:
        "a".encode(name)  # also rejects codecs that are not text encodings, such as base64
        return codecs.lookup(name).name
    except LookupError, ValueError:
        raise ToolError(f"Unknown encoding {truncate_line(name, 40)}. Use a name such as cp1252 or gbk.") from None


def _reject_binary(path: ResolvedPath, text: str) -> None:
    if "\0" in text:
        raise ToolError(f"{path.name} is binary. Use a command that knows its format, or set encoding if it is UTF-16.")


def _suggest_similar_name(path: ResolvedPath) -> str:
    if not path.is_inside_project:
        return ""
    try:
        names = [sibling.name for sibling in path.path.parent.iterdir()]
    except OSError:
        return ""
    matches = difflib.get_close_matches(path.path.name, names[:_MAX_SUGGESTION_CANDIDATES], n=1, cutoff=0.8)
    return f" Did you mean {Path(path.name).with_name(matches[0])}?" if matches else ""
