"""Builds the agent that the flags select, and starts a front end. Each mode imports only what it uses."""

import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from deepctx.flags import SETTING_BY_FLAG, LaunchOptions, parse_arguments
from deepctx.util.errors import DeepctxError, UsageError
lazy from deepctx.agent.agent import Agent
lazy from deepctx.agent.debug_log import DebugLog
lazy from deepctx.agent.runtime import AgentRuntime, RunLimits
lazy from deepctx.commands.crash_report import write_crash_report
lazy from deepctx.demo import OPENING_PROMPT
lazy from deepctx.demo.agent_factory import create_demo_agent, get_demo_store
lazy from deepctx.headless.importing import import_with_progress
lazy from deepctx.headless.runner import run_headless
lazy from deepctx.permissions.approval import ApprovalHandler
lazy from deepctx.session.index import SessionStore
lazy from deepctx.session.session import Session
lazy from deepctx.settings.load import load_settings
lazy from deepctx.tui.dispatcher import DialogName
lazy from deepctx.tui.launch import run_tui
lazy from deepctx.util.clock import Clock
lazy from deepctx.util.text import truncate_line

MAX_ERROR_CHARS = 2000
INTERRUPTED_EXIT_STATUS = 130


def main() -> NoReturn:
    """Run the command line and exit. Every failure is reported in one line, without a traceback."""
    _reopen_closed_streams()
    try:
        exit_status = _run_front_end(parse_arguments(sys.argv[1:]))
    except DeepctxError as error:
        _print_diagnostic(str(error))
        exit_status = error.exit_status
    except KeyboardInterrupt:
        exit_status = INTERRUPTED_EXIT_STATUS
    except Exception as error:
        _print_diagnostic(write_crash_report(error))
        exit_status = DeepctxError.exit_status
    sys.exit(exit_status)


def create_agent(options: LaunchOptions, approval_handler: ApprovalHandler | None) -> Agent:
    """Open or create the session that `options` select, and build its main agent."""
    try:
        cwd = Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current directory no longer exists.") from None
    overrides = _build_setting_overrides(options)
    limits = RunLimits(max_steps=options.max_steps, max_cost=options.max_cost)
    if options.demo:
        is_interactive = approval_handler is not None
        open_session = partial(_open_session, options)
        return create_demo_agent(
            load_settings(cwd, overrides).settings, cwd, open_session, is_paced=is_interactive, limits=limits
        )
    session = _open_session(options, cwd)
    if session.cwd != cwd:
        session.warnings += (f"This session works in {session.cwd}.",)
    runtime = AgentRuntime(
        session.cwd,
        load_settings(session.cwd, overrides, trust=options.trust),
        overrides=overrides,
        trust=options.trust,
        approval_handler=approval_handler,
        limits=limits,
    )
    agent = Agent(runtime, session)
    if options.mode:  # it also overrides the mode of a resumed session
        agent.set_mode(runtime.settings.permissions.default_mode)
    return agent


def _run_front_end(options: LaunchOptions) -> int:
    if options.prompt is None and not _has_terminal():
        if options.words or not options.import_file:
            raise UsageError("The TUI needs a terminal. In a pipe or a script, use: deepctx -p PROMPT")
        options = replace(options, prompt=f"/import {options.import_file}", import_file=None)
    is_headless = options.prompt is not None
    if options.import_file:
        session_id = import_with_progress(Path(options.import_file), trust=options.trust, reports_result=is_headless)
        options = replace(options, resume=session_id)

    debug_log = None
    if options.debug:
        debug_log = DebugLog()
        _print_diagnostic(f"Debug log: {debug_log.path}")
    create = partial(_create_logged_agent, debug_log)
    message_words = options.message_words
    if is_headless:
        if options.demo and not message_words:
            message_words = [OPENING_PROMPT]
        return run_headless(partial(create, options, None), message_words, as_json=options.output_format == "json")
    return run_tui(
        partial(create, options),
        make_demo=partial(create, replace(options, demo=True, continue_latest=False, resume=None)),
        first_dialog=_select_first_dialog(options),
        first_prompt=" ".join(message_words),
    )


def _select_first_dialog(options: LaunchOptions) -> DialogName | None:
    if options.import_file == "":
        return "import"
    return "sessions" if options.resume == "" else None


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _create_logged_agent(
    debug_log: DebugLog | None, options: LaunchOptions, approval_handler: ApprovalHandler | None
) -> Agent:
    agent = create_agent(options, approval_handler)
    if debug_log:
        debug_log.attach_agent(agent)
    return agent


def _build_setting_overrides(options: LaunchOptions) -> dict[str, object]:
    overrides: dict[str, object] = {}
    for flag, setting in SETTING_BY_FLAG.items():
        if value := getattr(options, flag):
            overrides[setting] = value
    if options.allow_tool or options.deny_tool:
        overrides["permissions"] = {"allow": options.allow_tool, "deny": options.deny_tool}
    if options.mode:
        overrides["permissions.defaultMode"] = options.mode
    if options.allow_all:
        overrides["allowAll"] = True
    return overrides


def _open_session(options: LaunchOptions, cwd: Path) -> Session:
    store = get_demo_store() if options.demo else SessionStore()
    if options.resume:
        return Session.open(store.find_session(options.resume, cwd), Clock(), store, cwd)
    if not options.continue_latest:
        return Session.create(cwd, Clock(), store)
    session_id = store.find_latest_session(cwd)
    if session_id is None:
        raise UsageError(_describe_missing_session(store, cwd))
    return Session.open(session_id, Clock(), store, cwd)


def _describe_missing_session(store: SessionStore, cwd: Path) -> str:
    """Explain why --continue found nothing. A directory that was copied here and then deleted is not recognized."""
    message = f"There is no earlier session in {cwd} to continue."
    for info in store.list_sessions(None):
        if not Path(info.cwd).is_dir():
            return f"{message} If this project was moved from {info.cwd}, run: deepctx --resume {info.id}"
    return message


def _print_diagnostic(message: str) -> None:
    with suppress(OSError):  # the terminal was closed; an unbuffered write cannot fail again at exit
        os.write(2, f"deepctx: {truncate_line(message, MAX_ERROR_CHARS)}\n".encode())


def _reopen_closed_streams() -> None:
    """Open /dev/null for closed standard streams. After `deepctx >&-`, the session log would get descriptor 1."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
