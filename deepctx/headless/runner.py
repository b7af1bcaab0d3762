"""A headless run, from the prompt to the exit status."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable

from deepctx.agent.agent import Agent
from deepctx.agent.events import Event, ReplyProgress, SummaryProgress, ToolStarted, TurnOutcome
from deepctx.commands.startup_warnings import list_startup_warnings
from deepctx.headless.json_events import build_session_event
from deepctx.headless.output import OutputWriter, print_warning
from deepctx.headless.stdin import read_piped_input
from deepctx.session.entries import ModelChange, Pin, Rename, UserMessage
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.interpreter import resume_garbage_collection
from deepctx.util.text import sanitize_text
lazy from deepctx.commands.arguments import split_first_word
lazy from deepctx.commands.crash_report import write_crash_report
lazy from deepctx.commands.registry import find_command, is_builtin_command, is_command, run_command

SHUTDOWN_TIMEOUT_SECONDS = 1.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_STATUS_BASE = 128  # the shell's convention: signal N gives status 128 + N
_EXIT_STATUS_BY_OUTCOME: frozendict[TurnOutcome, int] = frozendict({"done": 0, "failed": 1, "interrupted": 130})


def run_headless(create_agent: Callable[[], Agent], words: list[str], *, as_json: bool) -> int:
    """Run the prompt in `words` and return the exit status. The word "-" means: wait for standard input."""
    prompt = sanitize_text(" ".join(word for word in words if word != "-"))
    message = None
    if not (_starts_with_slash(prompt) and is_builtin_command(prompt)):
        message = _append_piped_input(prompt, wait="-" in words)
    with asyncio.Runner() as runner:
        exit_status = runner.run(_HeadlessRun(prompt, message, as_json).run(create_agent))
        # All output is written. Closing the runner joins its threads, and one may be blocked in a DNS lookup.
        forced_exit = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [exit_status])
        forced_exit.start()
    forced_exit.cancel()
    return exit_status


def _starts_with_slash(prompt: str) -> bool:
    """Test this before any function of the command registry, to avoid importing it."""
    return prompt.lstrip().startswith("/")


def _append_piped_input(prompt: str, *, wait: bool) -> str:
    piped_text = sanitize_text(read_piped_input(required=wait or not prompt.strip()))
    parts = [part for part in (prompt, piped_text) if part.strip()]
    if not parts:
        raise UsageError('There is no prompt. Give one, as in deepctx -p "explain main.py", or pipe it in.')
    return "\n\n".join(parts)


class _HeadlessRun:
    """`message` is `prompt` plus the piped input, or None if `prompt` is a built-in command."""

    def __init__(self, prompt: str, message: str | None, as_json: bool) -> None:
        self._prompt = prompt
        self._message = message
        self._output = OutputWriter(as_json, self._handle_write_error)
        self._task: asyncio.Task[TurnOutcome | None] | None = None
        self._exit_status: int | None = None  # takes precedence over the outcome's status

    async def run(self, create_agent: Callable[[], Agent]) -> int:
        agent = None
        try:
            agent = create_agent()
            outcome = await self._run_with_agent(agent)
        except DeepctxError as error:
            self._output.report_error(str(error))
            self._exit_status = error.exit_status
            outcome = "failed"
        except Exception as error:
            secrets = agent.settings.secrets if agent else ()
            self._output.report_error(write_crash_report(error, secrets))
            outcome = "failed"
        finally:
            if agent:
                await agent.close()
        if outcome:
            session_id = agent.session.id if agent and agent.session.is_persisted else None
            self._output.write_turn_result(outcome, session_id)
        return self._exit_status or _EXIT_STATUS_BY_OUTCOME[outcome or "done"]

    async def _run_with_agent(self, agent: Agent) -> TurnOutcome | None:
        """Return the outcome, or None for a command that started neither a turn nor a compaction."""
        agent.subscribe(self._output.handle_event)
        agent.subscribe(_end_startup_at_first_reply)
        _print_startup_warnings(agent)
        if self._message is None:
            self._task = asyncio.create_task(self._run_command(agent))
        else:
            self._task = asyncio.create_task(self._run_turn(agent, self._message))
        self._install_signal_handlers()
        try:
            return await self._task
        except asyncio.CancelledError:
            if self._exit_status and self._exit_status - _SIGNAL_STATUS_BASE in _STOP_SIGNALS:
                _print_interrupted_warning(agent.session)
            return "interrupted"

    async def _run_turn(self, agent: Agent, message: str) -> TurnOutcome | None:
        is_slash_command = _starts_with_slash(self._prompt) and is_command(self._prompt, agent)
        may_be_server_prompt = bool(agent.runtime.mcp.find_prompt_servers(self._prompt))
        if is_slash_command and not may_be_server_prompt and not find_command(self._prompt, agent).build_message:
            return await self._run_command(agent)
        # `session` is the first event and confirms that the message is logged, but sending can publish others.
        with self._output.defer_events():
            agent.start(is_headless=True)
            if is_slash_command:
                request = await self._expand_command(agent)
                message = request.text + message.removeprefix(self._prompt)
            else:  # piped text is untrusted, so only the prompt's mentions attach anything
                request = await agent.mentions.load_message(self._prompt)
            agent.send_message(message, request.attachments, request.images)
            agent.mentions.report_unresolved(self._prompt)
            self._output.write_json_event(build_session_event(agent.session))
        return await agent.wait_until_idle()

    async def _expand_command(self, agent: Agent) -> UserMessage:
        await agent.runtime.mcp.wait_for_prompt(self._prompt)
        command = find_command(self._prompt, agent)
        assert command.build_message
        return await command.build_message(agent, split_first_word(self._prompt)[1])

    async def _run_command(self, agent: Agent) -> TurnOutcome | None:
        requirement = find_command(self._prompt, agent).needs
        if requirement == "servers":
            agent.start(is_headless=True)
        if requirement:
            await agent.wait_until_ready()
        checkpoint_count = agent.context.checkpoint_count
        result = await run_command(self._prompt, agent)
        if result.text or result.data:
            self._output.write_command_result(result)
        if not agent.session.is_persisted and any(agent.session.iter_entries(Pin, ModelChange, Rename)):
            print_warning("A command alone starts no session, so this is not kept. Add --continue or --resume ID.")
        if agent.compaction_status:
            await agent.wait_until_idle()
            return "done" if agent.context.checkpoint_count > checkpoint_count else "failed"
        if agent.is_busy:
            return await agent.wait_until_idle()
        return None

    def _install_signal_handlers(self) -> None:
        loop = asyncio.get_running_loop()
        for signal_number in _STOP_SIGNALS:
            is_nohup = signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN
            if not is_nohup:
                loop.add_signal_handler(signal_number, self._stop_run, _SIGNAL_STATUS_BASE + signal_number)

    def _handle_write_error(self, error: OSError) -> None:
        if isinstance(error, BrokenPipeError):
            self._stop_run(_SIGNAL_STATUS_BASE + signal.SIGPIPE)
        else:
            print_warning(f"Cannot write the output: {error.strerror}")
            self._stop_run(_EXIT_STATUS_BY_OUTCOME["failed"])

    def _stop_run(self, exit_status: int) -> None:
        if self._exit_status is None:
            self._exit_status = exit_status
        if self._task:
            self._task.cancel()


def _end_startup_at_first_reply(event: Event) -> None:
    if isinstance(event, ReplyProgress | SummaryProgress | ToolStarted):
        resume_garbage_collection()


def _print_startup_warnings(agent: Agent) -> None:
    for warning in list_startup_warnings(agent):
        print_warning(warning)
    untrusted = agent.runtime.loaded_settings.untrusted
    if untrusted:
        ignored_settings = untrusted.description.replace("\n", "; ")
        print_warning(f"Ignoring this project's own settings without --trust: {ignored_settings}")


def _print_interrupted_warning(session: Session) -> None:
    if not session.is_persisted:
        print_warning("Interrupted.")
        return
    print_warning(f"Interrupted. To resume: {session.store.resume_command} {session.id}")
