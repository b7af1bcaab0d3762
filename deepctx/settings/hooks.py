"""Parsing the `hooks` object, which has Claude Code's shape: event, then matcher groups, then handlers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args
lazy import shlex

import msgspec

from deepctx.settings.schema import Hook, HookEvent
from deepctx.util.text import truncate_line

DEFAULT_TIMEOUT_SECONDS = 60.0
MAX_TIMEOUT_SECONDS = 3600.0

_EVENTS_BY_LOWERCASE_NAME = frozendict({event.lower(): event for event in get_args(HookEvent)})
_NAME_LIST = re.compile(r"[\w\s,|-]*")
_MAX_PROBLEM_CHARS = 200


class _MatcherGroup(msgspec.Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class _Handler(msgspec.Struct, rename={"condition": "if", "is_async": "async", "on_failure": "onFailure"}):
    command: str
    args: tuple[str, ...] | None = None
    timeout: float | None = None
    condition: str = ""
    is_async: bool = False
    on_failure: str = "continue"


def find_member(document: Mapping[str, Any], name: str) -> Any:
    """Return the member `name` of a JSON object in any letter case, or None."""
    return next((value for key, value in document.items() if key.strip().lower() == name.lower()), None)


def parse_hooks(document: Mapping[str, Any], source: str, directory: str, warnings: list[str]) -> tuple[Hook, ...]:
    """Return the hooks of a settings file whose project is `directory`. Each unusable one is reported in `warnings`."""
    section = find_member(document, "hooks")
    if section is None:
        return ()
    if not isinstance(section, dict):
        warnings.append(f"{source}: hooks is ignored: it must be an object with a list for each event.")
        return ()
    hooks: list[Hook] = []
    unsupported_events = []
    for name, groups in section.items():
        event = _EVENTS_BY_LOWERCASE_NAME.get(name.strip().lower())
        if event:
            problems: list[str] = []
            hooks += _parse_event(event, groups, directory, problems)
            warnings.extend(
                f"{source}: a {event} hook is not run: {truncate_line(problem, _MAX_PROBLEM_CHARS)}."
                for problem in dict.fromkeys(problems)
            )
        elif groups:
            unsupported_events.append(name)
    if unsupported_events:
        names = truncate_line(", ".join(unsupported_events), _MAX_PROBLEM_CHARS)
        warnings.append(f"{source}: the hooks for {names} are not run: deepctx has no such event.")
    return tuple(hooks)


def compile_matcher(matcher: str) -> re.Pattern[str]:
    """Compile a matcher for `search`: everything, a list of names in any letter case, or a regular expression."""
    if matcher in ("", "*"):
        return re.compile("")
    if _NAME_LIST.fullmatch(matcher):
        names = "|".join(re.escape(name.strip()) for name in re.split("[,|]", matcher))
        return re.compile(rf"\A(?:{names})\Z", re.IGNORECASE)
    return re.compile(matcher)


def describe_hook(hook: Hook) -> str:
    """Return the event, the matcher and the whole command on one line."""
    trigger = " ".join(filter(None, [hook.event, hook.matcher]))
    command = hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
    return f"{trigger}: {command}".replace("\n", "\\n")


def _parse_event(event: HookEvent, groups: object, directory: str, problems: list[str]) -> Iterator[Hook]:
    for group_fields in groups if isinstance(groups, list) else [groups]:
        try:
            group = msgspec.convert(group_fields, _MatcherGroup)
            matcher = (group.matcher or "").strip()
            compile_matcher(matcher)
        except msgspec.ValidationError as error:
            problems.append(f'{error}; expected {{"matcher": "…", "hooks": […]}}')
            continue
        except re.PatternError as error:
            problems.append(f"its matcher {error.pattern!r} is not a regular expression ({error.msg})")
            continue
        for handler_fields in group.hooks:
            try:
                yield _parse_handler(event, matcher, handler_fields, directory)
            except ValueError as error:
                problems.append(str(error))


def _parse_handler(event: HookEvent, matcher: str, fields: dict[str, Any], directory: str) -> Hook:
    handler_type = str(fields.get("type", "command"))
    if handler_type.lower() != "command":
        raise ValueError(f"its type is {handler_type}, and deepctx runs only command hooks")
    if fields.get("shell", "bash") != "bash":
        raise ValueError(f"its shell is {fields['shell']}, and deepctx runs only bash")
    handler = msgspec.convert(fields, _Handler, strict=False)
    timeout_seconds = handler.timeout or DEFAULT_TIMEOUT_SECONDS
    if not timeout_seconds > 0:
        raise ValueError(f"its timeout is {timeout_seconds:g}, but it must be a positive number of seconds")
    return Hook(
        event=event,
        matcher=matcher,
        condition=handler.condition.strip(),
        command=handler.command,
        args=handler.args,
        timeout=min(timeout_seconds, MAX_TIMEOUT_SECONDS),
        is_async=handler.is_async or fields.get("asyncRewake") is True,
        blocks_on_failure=handler.on_failure == "block",
        directory=directory,
    )
