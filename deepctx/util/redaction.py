"""Replacing secret values with masks in everything that is sent, logged or exported."""

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
lazy from hashlib import blake2b

from deepctx.util.files import write_atomically
from deepctx.util.secret_files import SecretFile, SecretFileScanner, is_secret_path
from deepctx.util.secret_history import SecretHistoryScanner
from deepctx.util.secret_values import Secret, iter_environment_secrets, iter_file_secrets
from deepctx.util.text import sanitize_text

MIN_SECRET_CHARS = 16  # a shorter provider key is a placeholder such as "none", and would mask ordinary words
MAX_SECRETS = 2000
MAX_SECRETS_WITH_HISTORY = 1000  # values from git's history must leave capacity for those of new files
SEARCH_MAX_AGE_SECONDS = 1.0  # lets the calls of one step share a search for new secrets files

_MASK_PATTERN = r"\[deepctx masked (?:[0-9a-f]{8}|a key)\]"  # format 1 logs have one mask for all values
_MAX_DIFF_LINE_BYTES = 32_768
_MAX_PREFIX_BYTES = 100
_DIFF_HEADER = r"(?m)^diff --(?:git|cc) (?:.* )?([^\s\"]++)\"?\r?$"
_HUNK_HEADER = r"@@@? (?:-\d+(?:,(?P<old_count>\d{1,9}))? )+\+\d+(?:,(?P<new_count>\d{1,9}))? @@@?(?P<heading>.*)"
_DIFF_METADATA_PREFIXES = (
    "index ",
    "--- ",
    "+++ ",
    "\\",
    "old ",
    "new ",
    "deleted ",
    "similarity ",
    "rename ",
    "copy ",
)
_GIT_CONTENT_COMMAND = r"\bgit\b[^|;&\n]{0,200}?\b(?:blame|cat-file|diff|grep|log|show|stash|status -v)\b"
_GIT_BLOB_ARGUMENT = r"\bgit\b[^|;&\n]{0,200}?\b(?:show|cat-file)\b[^|;&\n:]{0,200}:([^\s|;&'\"]+)"


class SecretSpan(NamedTuple):
    """The position of a secret value in a text, and the mask that replaces it."""

    start: int
    end: int
    mask: str


class _SearchTerm(NamedTuple):
    """A secret's value with the text that must surround it, in the forms that are searched for."""

    secret: Secret
    text: str
    data: bytes
    json_data: bytes


def find_masks(text: str) -> set[str]:
    """Return the distinct masks that occur in `text`."""
    return set(re.findall(_MASK_PATTERN, text))


class Redactor:
    """A growing set of secret values, each with its own mask. Thread-safe.

    A value is never forgotten, because an old one still appears in diffs and backups. A mask holds a hash of its
    value, keyed with `salt`, so it is stable within a session and cannot be used to test guesses.
    """

    def __init__(self, values: Iterable[str] = (), *, salt: str = "", cwd: Path | None = None) -> None:
        """With `cwd`, `refresh` also discovers the secrets of that project and of the environment."""
        self.salt = salt or os.urandom(8).hex()
        self._terms: dict[Secret, _SearchTerm] = {}  # replaced, never mutated, so readers need no lock
        self._lock = threading.RLock()
        self._scanner = SecretFileScanner(cwd) if cwd else None
        self._history_scanner = SecretHistoryScanner(cwd) if cwd else None
        self._history_lock = threading.Lock()  # git can be slow, and `_lock` is also taken on the event loop
        self._has_read_environment = False
        self.add_values(values)

    @property
    def secret_count(self) -> int:
        """The number of known secrets, which rises whenever one is discovered."""
        return len(self._terms)

    def add_values(self, values: Iterable[str]) -> None:
        """Add API keys, ignoring placeholders that are shorter than `MIN_SECRET_CHARS`."""
        self._add_secrets(Secret(value) for value in values if len(value) >= MIN_SECRET_CHARS)

    def add_file(self, file: SecretFile) -> None:
        """Add the secrets in all or part of a secrets file."""
        self._add_secrets(iter_file_secrets(file.path, file.text), limit=MAX_SECRETS)

    def set_cwd(self, cwd: Path) -> None:
        """Discover secrets in the project at `cwd` from now on."""
        self._scanner = SecretFileScanner(cwd)
        self._history_scanner = SecretHistoryScanner(cwd)

    def refresh(self, max_age_seconds: float = 0.0) -> None:
        """Add the secrets of files that are new or changed since the last call. Blocks on the file system.

        Known files are always checked. A search for new ones is skipped if the last is within `max_age_seconds`.
        """
        if self._scanner is None:
            return
        with self._lock:
            if not self._has_read_environment:
                self._add_secrets(iter_environment_secrets(os.environ))
                self._has_read_environment = True
            for file in self._scanner.iter_changed_files(max_age_seconds):
                self.add_file(file)

    def refresh_git_history(self, command: str) -> None:
        """Add the secrets that git holds, if the shell `command` may print them. Blocks on git."""
        if self._history_scanner is None or not re.search(_GIT_CONTENT_COMMAND, command):
            return
        with self._history_lock:
            for file in self._history_scanner.iter_new_versions():
                self._add_secrets(iter_file_secrets(file.path, file.text), limit=MAX_SECRETS_WITH_HISTORY)

    def get_mask(self, value: str) -> str:
        """Return the text that stands for `value`."""
        digest = blake2b(value.encode(), key=self.salt.encode()[:64], digest_size=4)
        return f"[deepctx masked {digest.hexdigest()}]"

    def redact(self, text: str) -> str:
        """Replace every secret value in `text` with its mask. Idempotent, and keeps the number of lines."""
        if "diff --" in text:
            _DiffReader(self.add_file).read_lines(text)
        return _replace_spans(text, self.find_spans(text), str)

    def restore(self, text: str, original: str) -> str:
        """Replace the masks in `text` with their values, but only for values that occur in `original`.

        This lets the model edit a file that holds a secret, but not copy the secret to another file.
        """
        if not find_masks(text):
            return text
        values = {span.mask: original[span.start : span.end] for span in self.find_spans(original)}
        return re.sub(_MASK_PATTERN, lambda match: values.get(match[0], match[0]), text)

    def find_spans(self, text: str | bytes) -> list[SecretSpan]:
        """Return the spans that `redact` replaces, in order. In bytes, values are matched as UTF-8."""
        terms = self._terms.values()
        if isinstance(text, str):
            secrets = [term.secret for term in terms if term.text in text]
            return self._match_secrets(text, secrets, str)
        secrets = [term.secret for term in terms if term.data in text]
        if not secrets:
            return []
        # Latin-1 maps each byte to one character, so offsets carry over.
        return self._match_secrets(text.decode("latin-1"), secrets, lambda part: part.encode().decode("latin-1"))

    def occurs_in_json(self, document: bytes) -> bool:
        """Return whether a string in the UTF-8 JSON `document` may hold a secret, without decoding it."""
        return any(term.json_data in document for term in self._terms.values())

    def find_partial_secret(self, data: bytes) -> int:
        """Return the offset of the longest tail of `data` that is the start of a secret, or `len(data)`."""
        return min((_find_partial_match(term.data, data) for term in self._terms.values()), default=len(data))

    def create_stream(self, command: str = "") -> RedactionStream:
        """Return a filter for the output of `command`."""
        return RedactionStream(self, command)

    def _match_secrets(self, text: str, secrets: list[Secret], convert: Callable[[str], str]) -> list[SecretSpan]:
        if not secrets:
            return []
        # Existing masks match first, so that no value is found inside one. Longer values precede their prefixes.
        alternatives = [_MASK_PATTERN]
        values = {}
        for secret in sorted(secrets, key=lambda secret: len(secret.value), reverse=True):
            alternatives.append(_build_pattern(Secret(*map(convert, secret))))
            values[convert(secret.value)] = secret.value
        masks = {spelling: self.get_mask(value) for spelling, value in values.items()}
        matches = re.finditer("|".join(alternatives), text)
        return [SecretSpan(match.start(), match.end(), masks[match[0]]) for match in matches if match[0] in masks]

    def _add_secrets(self, secrets: Iterable[Secret], limit: int | None = None) -> None:
        with self._lock:
            terms = dict(self._terms)
            for secret in secrets:
                if limit is not None and len(terms) >= limit:
                    break
                # Programs print values as JSON too, and tool calls are logged as JSON in a string.
                for spelling in (secret, Secret(*map(_escape_json, secret))):
                    text = spelling.prefix + spelling.value + spelling.suffix
                    if spelling not in terms and sanitize_text(text) == text:
                        terms[spelling] = _SearchTerm(spelling, text, text.encode(), _escape_json(text).encode())
            self._terms = terms


class RedactionStream:
    """Redacts output that arrives in chunks, holding back only what may be the start of a secret."""

    def __init__(self, redactor: Redactor, command: str) -> None:
        self._redactor = redactor
        self._pending = b""
        self._partial_line = b""
        self._initial_secret_count: int | None = None
        self._diff_reader = _DiffReader(redactor.add_file)
        blob_paths = [path for path in re.findall(_GIT_BLOB_ARGUMENT, command) if is_secret_path(path)]
        if blob_paths and re.search(r";|&&|\n", command):
            self._diff_reader.start_file(".env")  # other output is mixed in, so mask only what looks like a secret
        elif blob_paths:
            self._diff_reader.start_file(blob_paths[0])

    @property
    def pending(self) -> bytes:
        """The bytes that are held back, redacted as if the output ended here."""
        return self._redact_bytes(self._pending)

    def feed(self, chunk: bytes) -> bytes:
        """Add `chunk`, and return the redacted bytes that are now safe to show."""
        if not chunk:
            return b""
        self._redactor.refresh(SEARCH_MAX_AGE_SECONDS)  # the command may have written the secret that it prints
        self._read_diff_lines(chunk)
        if self._initial_secret_count is None:
            self._initial_secret_count = self._redactor.secret_count

        data = self._pending + chunk
        safe_size = self._redactor.find_partial_secret(data)
        if self._diff_reader.is_in_secret_file:
            safe_size = min(safe_size, max(len(data) - len(self._partial_line), 0))
        spans = self._redactor.find_spans(data)
        while spans and spans[-1].end > safe_size:
            # A value that is held back keeps the name before it, without which it may not be recognized.
            start = spans.pop().start
            safe_size = min(safe_size, max(data.rfind(b"\n", 0, start) + 1, start - _MAX_PREFIX_BYTES))
        self._pending = data[safe_size:]
        return _replace_spans(data[:safe_size], spans, str.encode)

    def flush(self) -> bytes:
        """End the output, and return the rest of it."""
        self._read_diff_lines(b"\n")
        rest = self.pending
        self._pending = b""
        return rest

    def redact_file(self, path: Path) -> None:
        """Redact the saved output at `path` again, if secrets were discovered after its first chunk."""
        self._redactor.refresh()
        if self._initial_secret_count in (None, self._redactor.secret_count):
            return
        data = path.read_bytes()
        redacted = self._redact_bytes(data)
        if redacted != data:
            write_atomically(path, redacted, durable=False)

    def _redact_bytes(self, data: bytes) -> bytes:
        return _replace_spans(data, self._redactor.find_spans(data), str.encode)

    def _read_diff_lines(self, chunk: bytes) -> None:
        lines, _, partial_line = (self._partial_line + chunk).rpartition(b"\n")
        self._partial_line = partial_line[-_MAX_DIFF_LINE_BYTES:]
        if self._diff_reader.is_in_secret_file or b"diff --" in lines:
            self._diff_reader.read_lines(lines.decode(errors="replace"))


class _DiffReader:
    """Extracts the hunks of secrets files from a git diff, whose removed values are no longer on disk."""

    def __init__(self, on_file: Callable[[SecretFile], None]) -> None:
        self._on_file = on_file
        self._path = ""
        self._is_diff = True
        self._remaining_line_count = 0  # of the current hunk, old and new side added up

    @property
    def is_in_secret_file(self) -> bool:
        return bool(self._path)

    def start_file(self, path: str) -> None:
        """Treat the next lines as the plain content of the secrets file at `path`."""
        self._path = path
        self._is_diff = False

    def read_lines(self, text: str) -> None:
        position = 0
        for header in re.finditer(_DIFF_HEADER, text):
            self._read_section(text[position : header.start()])
            self._path = header[1] if is_secret_path(header[1]) else ""
            self._is_diff = True
            self._remaining_line_count = 0
            position = header.end()
        self._read_section(text[position:])

    def _read_section(self, text: str) -> None:
        path = self._path
        if path and self._is_diff:
            text = "\n".join(self._iter_hunk_lines(text))
        if path:
            self._on_file(SecretFile(path, text))

    def _iter_hunk_lines(self, text: str) -> Iterator[str]:
        """Count the lines of each hunk, because indented output after the diff looks like context lines."""
        for line in text.split("\n"):
            if header := re.match(_HUNK_HEADER, line):
                self._remaining_line_count = int(header["old_count"] or 1) + int(header["new_count"] or 1)
                yield header["heading"]
            elif self._remaining_line_count > 0 and line.startswith((" ", "-", "+")):
                self._remaining_line_count -= 2 if line.startswith(" ") else 1  # a context line is on both sides
                yield line[1:]
            elif line and not line.startswith(_DIFF_METADATA_PREFIXES):
                self._path = ""
                return


def _build_pattern(secret: Secret) -> str:
    value = re.escape(secret.value)
    if not secret.prefix:
        return value
    following = re.escape(secret.suffix) or r"\W|\Z"
    return f"{value}(?<={re.escape(secret.prefix)}{value})(?={following})"


def _replace_spans[Text: (str, bytes)](text: Text, spans: list[SecretSpan], encode: Callable[[str], Text]) -> Text:
    parts: list[Text] = []
    position = 0
    for span in spans:
        parts += [text[position : span.start], encode(span.mask)]
        position = span.end
    parts.append(text[position:])
    return text[:0].join(parts)


def _escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _find_partial_match(term: bytes, data: bytes) -> int:
    offset = data.find(term[0], max(len(data) - len(term) + 1, 0))
    while offset >= 0:
        if term.startswith(data[offset:]):
            return offset
        offset = data.find(term[0], offset + 1)
    return len(data)
