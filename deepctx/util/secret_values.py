"""Deciding which values in a secrets file or the environment are secret.

One tolerant scanner reads dotenv, INI, TOML, YAML, JSON, netrc, pgpass and PEM. Unlike a parser for each format, it
also works on a malformed file or the hunk of a diff, and it finds values as they are spelled in the file.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

MIN_SECRET_CHARS = 6
MIN_CONTEXTUAL_CHARS = 4
MIN_PASSPHRASE_CHARS = 16
MAX_SECRET_CHARS = 16_384

# The patterns are compiled on first use, by `re`'s cache: most launches need few of them.
_NAME_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_SECRET_NAME_WORD = (
    r"(?:api|access|secret|private|license|master|app)?keys?|.*(?:token|secret|password|passwd|passphrase)s?"
    r"|pass|pwd?|pat|pin|psk|auth|authorization|credentials?|creds|salt|pepper|cookie|webhook"
)
# The last word of a name that describes a secret without being one, as in TOKEN_TTL or KEY_FILE.
_PUBLIC_NAME_WORD = (
    r"id|name|user|username|login|email|host|hostname|domain|server|port|url|uri|endpoint|path|file|dir|directory"
    r"|sock|socket|region|bucket|database|type|kind|mode|method|provider|algorithm|header|prefix|scopes?|version"
    r"|ttl|timeout|expiry|expires|expiration|length|size|limit|count|enabled|env|environment|model|registry"
    r"|repository|namespace|description|level|issuer|audience"
)
# The last word of a name whose value can look random, but appears in ordinary code and output.
_IDENTIFIER_NAME_WORD = r"commit|sha|revision|branch|tag|version|model|bucket|region|name|namespace|database|project"
_ORDINARY_VALUE = (
    r"(?i)true|false|null|none|localhost|postgres(?:ql)?|mysql|redis|root|admin|guest|user|pass|password|secret|token"
    r"|change.?me|example|test(?:ing)?|development|production|staging|local|default|enabled|disabled|required|todo"
    r"|x+|\*+|\.+|your[-_ ].*|<.*>|\$\{.*\}|\$\(.*\)|\$(?-i:[A-Z_][A-Z0-9_]*)|\{\{.*\}\}|\[deepctx masked.*"
    r"|\d+(?:\.\d+){1,3}(?::\d+)?|localhost:\d+"
)
_WORDS_OR_NUMBER = r"(?:[^\W\d_][a-z]*+[-_. ]?)+|[A-Z_]+|\d+"
_PATH = r"(?:~|\.{0,2})/[\w.@ /-]*|[\w./-]+\.(?:json|pem|key|crt|ya?ml|toml|txt|db|sqlite3?|log|sock)"
_VENDOR_TOKEN = r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza)[\w-]{12,}"
_URL = r"[a-zA-Z][\w+.:-]{0,40}://"
_URL_PASSWORD = r"://[^\s:/@]*+:([^\s/]+)@"
_URL_PARAMETER = r"(?:^|[?&;])\s*([\w -]{1,40})=([^&;\s]+)"
_PUBLIC_PEM_BLOCK = r"-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY)[A-Z ]*-----[A-Za-z0-9+/=\s]*"
_BASE64_LINE = r"[A-Za-z0-9+/]{16,}={0,2}|[A-Za-z0-9+/]{6,}==?"
_QUOTED = r"""(?P<quote>["'`])(?P<value>(?:\\.|''|(?!(?P=quote))[^\\\n])*+)(?P=quote)"""
_KEY = r"""(?:["'](?P<quoted_name>[^"'\n]{1,200})["']|(?<![\w.-])(?P<name>[\w.-]++))[ \t]*+[:=][ \t]*+"""
_QUOTED_ASSIGNMENT = rf"(?:{_KEY})?(?<![\w\\]){_QUOTED}(?P<separator>[ \t]*[:=])?"
_ASSIGNMENT = r"""(?:export\s+|-\s+)?["']?(?P<name>//\S+?|[\w.-]++)["']?\s*+(?:=|:(?!//))\s*+(?P<value>.*)"""
_FLOW_ASSIGNMENT = r"[{,]\s*+(?P<name>[\w.-]++):\s++(?P<value>[^\s,{}\[\]\"']++)"
_NETRC_PASSWORD = r"\b(?P<name>password|account)\s+\"?(?P<value>[^\s\"]+)"
_PGPASS_PASSWORD = r"(?m)^(?:[^:\n]*+:){3}(?P<name>[^:\n]*+):(?P<value>[^\r\n]+)"


class Secret(NamedTuple):
    """A value to mask. One that could be an ordinary word is masked only between `prefix` and `suffix`."""

    value: str
    prefix: str = ""
    suffix: str = ""


def iter_environment_secrets(environment: Mapping[str, str]) -> Iterator[Secret]:
    """Yield the values of variables with a secret's name, vendors' tokens, and passwords in URLs."""
    for name, value in environment.items():
        if _is_secret_name(name):
            yield from _classify_value(value, f"{name}=", is_declared_secret=True)
        elif re.fullmatch(_VENDOR_TOKEN, value):
            yield Secret(value)
        elif "://" in value:
            yield from _iter_embedded_secrets(value)


def iter_file_secrets(path: str, text: str) -> Iterator[Secret]:
    """Yield the secrets in `text`, which is all or part of the secrets file at `path`."""
    file_name = path.rpartition("/")[2].lower()
    if file_name in (".netrc", ".pgpass"):
        for match in re.finditer(_NETRC_PASSWORD if file_name == ".netrc" else _PGPASS_PASSWORD, text):
            yield from _classify_value(match["value"], _get_prefix(match), is_declared_secret=True)
        return
    # A dotenv or rc file mixes secrets with configuration. The other files hold secrets under arbitrary names.
    is_mixed = "env" in file_name or file_name.endswith(("rc", "config", "config.json"))
    for line in re.sub(_PUBLIC_PEM_BLOCK, "", text).splitlines():
        for name, value, prefix in _iter_line_values(line.strip()):
            is_declared_secret = _is_secret_name(name) or not (is_mixed or _is_public_name(name))
            if not _is_identifier(name, value):
                yield from _classify_value(value, prefix, is_declared_secret=is_declared_secret)


class _Assignment(NamedTuple):
    name: str
    value: str
    prefix: str = ""  # the text from the name up to the value


def _iter_line_values(line: str) -> Iterator[_Assignment]:
    if line.startswith(("#", ";")):
        # A commented-out assignment often holds a key that still works. Other comments are prose.
        line = line.lstrip("#; \t")
        if not re.fullmatch(r"(?:export )?[\w.-]+ ?[:=] ?\S+", line):
            return
    if re.fullmatch(_BASE64_LINE, line.rstrip("\"'")):
        yield _Assignment("", line.rstrip("\"'"))
        return
    yield from _iter_quoted_values(line)
    for match in re.finditer(_FLOW_ASSIGNMENT, line):
        yield _Assignment(match["name"], match["value"], _get_prefix(match))
    if assignment := re.fullmatch(_ASSIGNMENT, line):
        yield from _iter_unquoted_values(assignment["name"], assignment["value"], _get_prefix(assignment))
    elif not line.startswith("["):  # a list item, or a line of a multi-line value
        yield from _iter_unquoted_values("", line.removeprefix("- ").rstrip("\"'"), "")


def _iter_quoted_values(line: str) -> Iterator[_Assignment]:
    for match in re.finditer(_QUOTED_ASSIGNMENT, line):
        if match["separator"]:  # the string is the key of a value that is not quoted
            continue
        name = match["quoted_name"] or match["name"] or ""
        prefix = line[match.start() : match.start("value")]
        value = match["value"]
        if match["quote"] == '"':
            with suppress(ValueError):  # not every format has JSON's escapes
                value = json.loads(f'"{value}"')
        else:
            value = value.replace("''", "'")
        yield _Assignment(name, value, prefix)
        if value != match["value"] and "\n" not in value:
            yield _Assignment(name, match["value"], prefix)


def _iter_unquoted_values(name: str, text: str, prefix: str) -> Iterator[_Assignment]:
    if re.match(_QUOTED, text) and not text.startswith(('"""', "'''")):
        return
    value = re.split(r"\s#", text, maxsplit=1)[0].strip().strip("\"'")
    if value.startswith("[") and value.endswith("]"):
        for item in value[1:-1].split(","):
            yield _Assignment(name, item.strip().strip("\"'"))
    elif not value.startswith("{") or prefix.endswith("="):
        yield _Assignment(name, value, prefix)


def _get_prefix(match: re.Match[str]) -> str:
    return match.string[match.start("name") : match.start("value")]


def _classify_value(value: str, prefix: str, *, is_declared_secret: bool) -> Iterator[Secret]:
    """`is_declared_secret` says that the value's name or file marks it as secret, whatever it looks like."""
    value = re.sub(r"^(?:Bearer|Basic) ", "", value.strip())
    if len(value) > MAX_SECRET_CHARS or re.match(r'\{\s*"', value):  # a document, such as a service account's JSON
        yield from _iter_random_tokens(value.replace("\\n", "\n"), r"[\w+/-]")
    elif "\n" in value or "-----" in value:
        # A mask for each line keeps line numbers, and survives the line prefixes of grep and diff.
        for line in re.split(r"\\n|\n|-----[A-Z ]*-----|-----", value):
            yield from _classify_value(line, "", is_declared_secret=is_declared_secret)
    elif len(value) < MIN_CONTEXTUAL_CHARS or re.fullmatch(_ORDINARY_VALUE, value):
        return
    elif re.match(_URL, value):
        yield from _iter_embedded_secrets(value)
        yield from _iter_random_tokens(re.sub(r"^.*?://(?:([^/@:]*)(?::[^/]*)?@)?[^/]*", r"\1", value), r"[\w+-]")
    elif re.fullmatch(_PATH, value) and not (re.fullmatch(_BASE64_LINE, value) and _looks_random(value)):
        return
    elif is_declared_secret:
        yield from _build_secret(value, prefix)
    elif _looks_random(value) and not re.search(r"\s|\.[a-z]{2,6}(?::\d+)?$", value):  # neither prose nor a host
        yield Secret(value)
    else:
        yield from _iter_embedded_secrets(value)


def _build_secret(value: str, prefix: str, suffix: str = "") -> Iterator[Secret]:
    if len(value) < MIN_CONTEXTUAL_CHARS or re.fullmatch(_ORDINARY_VALUE, value):
        return
    could_be_ordinary = len(value) < MIN_SECRET_CHARS or (
        len(value) < MIN_PASSPHRASE_CHARS and re.fullmatch(_WORDS_OR_NUMBER, value) and not _looks_random(value)
    )
    if not could_be_ordinary:
        yield Secret(value)
    elif len(prefix) > 1 or suffix:
        yield Secret(value, prefix, suffix)


def _iter_embedded_secrets(value: str) -> Iterator[Secret]:
    """Yield the credentials in a URL or a connection string, whose other parts stay readable."""
    for match in re.finditer(_URL_PASSWORD, value):
        for password in {match[1], unquote(match[1])}:
            yield from _build_secret(password, ":", "@")
    for name, parameter in re.findall(_URL_PARAMETER, value):
        if _is_secret_name(name):
            yield from _build_secret(parameter, f"{name}=")


def _iter_random_tokens(text: str, character_class: str) -> Iterator[Secret]:
    for token in re.findall(rf"{character_class}{{{MIN_PASSPHRASE_CHARS},{MAX_SECRET_CHARS}}}", text):
        if _looks_random(token):
            yield Secret(token)


def _looks_random(value: str) -> bool:
    """Return whether `value` is a vendor's token, or has a run that switches often between digits and letter cases."""
    if re.fullmatch(_VENDOR_TOKEN, value):
        return True
    for run in re.findall(r"[A-Za-z0-9]{10,}", value):
        segment_count = len(re.findall(r"[A-Z][a-z]{2,}|[A-Z]+|[a-z]+|\d+", run))
        has_digits_and_letters = not (run.isalpha() or run.isdigit())
        if has_digits_and_letters and (segment_count >= 4 or len(run) >= MIN_PASSPHRASE_CHARS):
            return True
        if segment_count * 2 >= len(run):
            return True
    return False


def _split_name(name: str) -> list[str]:
    return [word.lower() for word in re.findall(_NAME_WORD, name)]


def _is_public_name(name: str) -> bool:
    words = _split_name(name)
    if not words:
        return False
    return "max" in words or re.fullmatch(_PUBLIC_NAME_WORD, words[-1]) is not None  # as in MAX_TOKENS


def _is_identifier(name: str, value: str) -> bool:
    words = _split_name(name)
    if not words or not re.fullmatch(_IDENTIFIER_NAME_WORD, words[-1]) or not re.fullmatch(r"[\w./-]+", value):
        return False
    return not (re.fullmatch(_VENDOR_TOKEN, value) or any(re.fullmatch(_SECRET_NAME_WORD, word) for word in words))


def _is_secret_name(name: str) -> bool:
    if name == "PWD" or _is_public_name(name):
        return False
    return any(re.fullmatch(_SECRET_NAME_WORD, word) for word in _split_name(name))
