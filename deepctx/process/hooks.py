"""Runs the hooks of an event in parallel, and reports their failures to the user."""

import asyncio
import json
import tempfile
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from deepctx.process.environment import build_child_environment
from deepctx.process.groups import Watchdog
from deepctx.process.hook_process import run_hook_process
from deepctx.process.hook_results import HookResult, create_failure, interpret_exit, merge_results
from deepctx.session.log import LOG_FILE_NAME
from deepctx.settings.hooks import compile_matcher
from deepctx.settings.schema import Hook, HookEvent, Mode, Settings
from deepctx.util.errors import DeepctxError
from deepctx.util.text import truncate_line
from deepctx.workspace.change_tracker import ChangeLog

CLOSE_TIMEOUT_SECONDS = 5.0  # for background hooks at exit

_CLAUDE_MODES = frozendict({"ask": "default", "accept-edits": "acceptEdits", "auto": "auto", "plan": "plan"})
_MAX_LABEL_CHARS = 80


class HookRunner:
    """Owns the hook processes of all agents. `log` is the main agent's: it names the session and gets the notices."""

    def __init__(self, log: ChangeLog, watchdog: Watchdog) -> None:
        self._log = log
        self._watchdog = watchdog
        self._background_tasks: set[asyncio.Task[Any]] = set()
        self._reported_failures: set[str] = set()
        self._stop_reason: str | None = None

    async def run_hooks(
        self, hooks: Sequence[Hook], fields: Mapping[str, object], settings: Settings, mode: Mode
    ) -> HookResult:
        """Run `hooks`, all of one event, with `fields` added to their input. Secrets in the result are masked."""
        if not hooks:
            return HookResult()
        session = self._log.session
        common_fields = {
            "session_id": session.id,
            "transcript_path": str(session.directory / LOG_FILE_NAME),
            "cwd": str(session.cwd),
            "permission_mode": "bypassPermissions" if settings.allow_all and mode != "plan" else _CLAUDE_MODES[mode],
            "hook_event_name": hooks[0].event,
        }
        # Scripts that use grep in place of a JSON parser expect Claude Code's compact form.
        document = json.dumps({**common_fields, **fields}, ensure_ascii=False, separators=(",", ":"))
        stdin = f"{document}\n".encode(errors="replace")
        tasks = []
        async with asyncio.TaskGroup() as group:
            for hook in hooks:
                if hook.is_async:
                    self.start_background_task(self._run_hook(hook, stdin, settings))
                else:
                    tasks.append(group.create_task(self._run_hook(hook, stdin, settings)))
        result = merge_results(task.result() for task in tasks)
        if hooks[0].event not in ("PreCompact", "PostCompact"):
            self._stop_reason = self._stop_reason or result.stop_reason
        return replace(result, reason=session.redactor.redact(result.reason))

    def pop_stop_reason(self) -> str | None:
        """Return and forget the reason of a hook that answered `"continue": false`."""
        stop_reason = self._stop_reason
        self._stop_reason = None
        return stop_reason

    def start_background_task[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start hook work that no turn owns."""
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)
        return task

    async def close(self) -> None:
        """Give the background hooks CLOSE_TIMEOUT_SECONDS to finish, then terminate them."""
        if self._background_tasks:
            await asyncio.wait(self._background_tasks, timeout=CLOSE_TIMEOUT_SECONDS)
        for task in self._background_tasks:
            task.cancel()
        await asyncio.gather(*self._background_tasks, return_exceptions=True)

    async def _run_hook(self, hook: Hook, stdin: bytes, settings: Settings) -> HookResult:
        environment = build_child_environment(settings.secrets) | {"CLAUDE_PROJECT_DIR": hook.directory}
        try:
            with self._provide_variables_file(hook, environment):
                hook_exit = await run_hook_process(hook, stdin, self._log.session.cwd, environment, self._watchdog)
            result = interpret_exit(hook, hook_exit)
        except (OSError, ValueError, DeepctxError) as error:  # ValueError: a NUL in the command
            result = create_failure(hook, f"could not be started: {error}")
        if result.failure:
            self._report_failure(hook, result.failure)
        if result.message:
            self._log.record_notice(f"{hook.event} hook: {result.message}")
        return result

    @contextmanager
    def _provide_variables_file(self, hook: Hook, environment: dict[str, str]) -> Iterator[None]:
        """SessionStart scripts append to CLAUDE_ENV_FILE, and would fail without one."""
        if hook.event != "SessionStart":
            yield
            return
        with tempfile.NamedTemporaryFile() as file:
            environment["CLAUDE_ENV_FILE"] = file.name
            yield
            if Path(file.name).stat().st_size:
                self._report_failure(hook, "wrote to CLAUDE_ENV_FILE, which deepctx does not apply to commands.")

    def _report_failure(self, hook: Hook, failure: str) -> None:
        """A hook that fails in the same way at every call is reported once."""
        text = f"The {hook.event} hook `{truncate_line(hook.command, _MAX_LABEL_CHARS)}` {failure}"
        if text not in self._reported_failures:
            self._reported_failures.add(text)
            self._log.record_notice(text, "warning")


def select_hooks(settings: Settings, event: HookEvent, *subjects: str) -> list[Hook]:
    """Return the hooks of `event` whose matcher accepts one of `subjects`. Without any, matchers are ignored."""
    hooks = [hook for hook in settings.hooks if hook.event == event]
    if not subjects:
        return hooks
    return [hook for hook in hooks if any(map(compile_matcher(hook.matcher).search, subjects))]
