"""A server's request for input: a form or a URL, put to the user as a series of questions."""

import math
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from deepctx.mcp.browser import open_browser
from deepctx.mcp.remote_tool import JsonObject
from deepctx.permissions.questions import AnswerKind, Question, QuestionChannel
from deepctx.util.network import is_loopback_host
from deepctx.util.text import sanitize_text, truncate_line

MAX_FIELDS = 50
MAX_MESSAGE_CHARS = 4000
DECLINE_OPTION = "Decline"
EMPTY_OPTION = "Leave it empty"
_MAX_LABEL_CHARS = 300


class ElicitationResponse(Struct, frozen=True):
    """The user's decision, in the protocol's terms."""

    action: Literal["accept", "decline", "cancel"]
    content: JsonObject | None = None


class _DismissedError(Exception):
    """The user closed a question without answering."""


class Elicitor:
    """Asks in the name of one server. Without a user, as with `-p`, every request is declined."""

    def __init__(self, server_name: str, questions: QuestionChannel) -> None:
        self._title = f"The MCP server {truncate_line(server_name, 60)} asks"
        self._questions = questions

    async def request_form(self, message: str, schema: JsonObject) -> ElicitationResponse:
        """Ask for each field of `schema`, then show the answers before they are sent."""
        fields = schema.get("properties") or {}
        if not self._questions.has_user or len(fields) > MAX_FIELDS:
            return ElicitationResponse("decline")
        try:
            if not await self._ask_confirmation(message, "Answer" if fields else "Accept"):
                return ElicitationResponse("decline")
            content = {}
            for name, field in fields.items():
                value = await self._ask_for_field(name, field, is_required=name in (schema.get("required") or ()))
                if value is not None:
                    content[name] = value
            review = [
                truncate_line(f"{name}: {_format_value(value)}", _MAX_LABEL_CHARS) for name, value in content.items()
            ]
            if fields and not await self._ask_confirmation("\n".join(["Send these answers?", *review]), "Send"):
                return ElicitationResponse("decline")
        except _DismissedError:
            return ElicitationResponse("cancel")
        return ElicitationResponse("accept", content)

    async def request_url(self, message: str, url: str) -> ElicitationResponse:
        """Show all of `url`, and open it if the user agrees. Other schemes than HTTPS could start any program."""
        if not self._questions.has_user or not _is_web_url(url):
            return ElicitationResponse("decline")
        try:
            if not await self._ask_confirmation(f"{url}\n\n{message}", f"Open {urlsplit(url).hostname} in the browser"):
                return ElicitationResponse("decline")
        except _DismissedError:
            return ElicitationResponse("cancel")
        open_browser(url)
        return ElicitationResponse("accept")

    async def _ask_for_field(self, name: str, field: JsonObject, *, is_required: bool) -> object:
        """Return a valid value, or None for an optional field that is left empty."""
        choices = _list_choices(field)
        lines = [
            truncate_line(str(text), _MAX_LABEL_CHARS)
            for text in (field.get("title") or name, field.get("description"))
            if text
        ]
        if field.get("type") == "array":
            lines.append(f"Any of these, separated by commas: {', '.join(choices)}")
            options = {}
        else:
            options = dict(choices)
        if (default := field.get("default")) not in (None, "", []):
            label = next((label for label, value in choices.items() if value == default), _format_value(default))
            options = {label: default} | options
        if not is_required:
            options[EMPTY_OPTION] = None
        answer_kind: AnswerKind = "choice" if choices and field.get("type") != "array" else "text"
        problem_lines: list[str] = []
        while True:
            answer = await self._ask_question("\n".join(lines + problem_lines), tuple(options), answer_kind)
            if answer in options:
                return options[answer]
            try:
                return _parse_value(answer, field, choices)
            except ValueError as error:
                problem_lines = [f"Invalid answer: {error}."]

    async def _ask_confirmation(self, text: str, accept_option: str) -> bool:
        return await self._ask_question(text, (accept_option, DECLINE_OPTION), "choice") == accept_option

    async def _ask_question(self, text: str, options: tuple[str, ...], answer_kind: AnswerKind) -> str:
        question = Question(sanitize_text(text[:MAX_MESSAGE_CHARS]), options, self._title, answer_kind)
        answer = await self._questions.ask_question(question)
        if answer is None:
            raise _DismissedError
        return answer


def _is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if len(url) > MAX_MESSAGE_CHARS or not url.isprintable() or not parts.hostname:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback_host(parts.hostname))


def _list_choices(field: JsonObject) -> dict[str, Any]:
    """Return the allowed values by their labels, or nothing for a free-form field."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    field = field.get("items") or field
    if variants := field.get("oneOf") or field.get("anyOf"):
        choices = {variant.get("title") or variant["const"]: variant["const"] for variant in variants}
    else:
        values = field.get("enum") or ()
        choices = dict(zip(field.get("enumNames") or values, values, strict=False))
    return {truncate_line(str(label), _MAX_LABEL_CHARS): value for label, value in choices.items()}


def _format_value(value: object) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return truncate_line(text, _MAX_LABEL_CHARS)


def _parse_value(text: str, field: JsonObject, choices: dict[str, Any]) -> object:
    """Raise ValueError with the expected form. The server checks `format` and `pattern` itself."""
    if field.get("type") == "array":
        values = [_find_choice(word, choices) for word in text.split(",") if word.strip()]
        _check_range("the number of choices", len(values), field.get("minItems"), field.get("maxItems"))
        return values
    if choices:
        return _find_choice(text, choices)
    if field.get("type") in ("integer", "number"):
        number = _parse_number(text)
        if field["type"] == "integer" and not isinstance(number, int):
            raise ValueError("expected a whole number")
        _check_range("the number", number, field.get("minimum"), field.get("maximum"))
        return number
    _check_range("the length", len(text), field.get("minLength"), field.get("maxLength"))
    return text


def _find_choice(text: str, choices: dict[str, Any]) -> object:
    for label, value in choices.items():
        if text.strip().lower() in (label.lower(), str(value).lower()):
            return value
    raise ValueError(f"expected one of {', '.join(choices)}")


def _parse_number(text: str) -> float:
    for convert in (int, float):
        try:
            if math.isfinite(number := convert(text)):
                return number
        except ValueError, OverflowError:
            continue
    raise ValueError("expected a number")


def _check_range(subject: str, value: float, minimum: float | None, maximum: float | None) -> None:
    if minimum is not None and value < minimum:
        raise ValueError(f"{subject} must be at least {minimum:g}")
    if maximum is not None and value > maximum:
        raise ValueError(f"{subject} must be at most {maximum:g}")
