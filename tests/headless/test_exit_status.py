"""Failures and signals under `-p`: each gives one line on standard error, no traceback, and its exit status."""

import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from deepctx import __version__, cli
from tests.support.cli import COMMAND, TIMEOUT_SECONDS, parse_events, run_cli, start_cli
from tests.support.polling import poll_until
from tests.support.server import Reply

RUN_MAIN_SOURCE = "from deepctx.__main__ import main; main()"


@pytest.fixture
def run_main(project, monkeypatch, capfd):
    """Returns a function that runs `cli.main` in this process and returns (exit status, stdout, stderr)."""

    def run_with_arguments(*arguments):
        monkeypatch.setattr(sys, "argv", ["deepctx", *arguments])
        monkeypatch.setattr("deepctx.headless.runner.SHUTDOWN_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
        with Path(os.devnull).open() as null_input, pytest.raises(SystemExit) as exit_info:
            monkeypatch.setattr(sys, "stdin", null_input)
            cli.main()
        return exit_info.value.code, *capfd.readouterr()

    return run_with_arguments


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--contnue"], "--continue"),
        (["-p"], "There is no prompt"),
        (["-p", "  "], "There is no prompt"),
        (["-p", "Hi"], "No model is set up"),
        (["-p", "Hi", "--max-steps", "0"], "--max-steps"),
        (["-p", "Hi", "--max-cost", "nan"], "--max-cost"),
        (["-p", "Hi", "--output-format", "xml"], "--output-format"),
        (["-p", "Hi", "--preset", "copilt"], "copilot"),
        (["-p", "Hi", "--provider", "\x1b[2J"], "anthropic"),
        (["-p", "Hi", "--allow-tool", "shell(git"], "shell(git"),
        (["-p", "Hi", "--continue"], "no earlier session"),
        (["-p", "Hi", "--resume", "../elsewhere"], "No session"),
        (["-p", "Hi", "--resume"], "needs a session's id"),
        (["-p", "Hi", "--continue", "--resume", "x"], "not both"),
        (["-p", "/contxt"], "Did you mean /context?"),
        (["-p", "/session checkpoints 2"], "no checkpoints"),
        (["--demo", "--model", "x"], "--model cannot be used with --demo"),
        (["--output-format", "json"], "requires -p"),
        ([], "needs a terminal"),
    ],
)
def test_invalid_usage_exits_with_status_2(run_main, home, arguments, cause):
    status, stdout, stderr = run_main(*arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert cause in stderr
    assert "\x1b" not in stderr
    assert not (home / "sessions").exists()


def test_invalid_settings_error_names_the_file_and_the_field(run_main, home):
    (home / "settings.json").write_text('{"contextWindow": "lots"}')
    status, stdout, stderr = run_main("-p", "Hi", "--output-format", "json")
    assert (status, stderr.count("\n")) == (2, 1)
    assert str(home / "settings.json") in stderr
    assert "contextWindow" in stderr
    assert [(event["type"], event["outcome"]) for event in parse_events(stdout)] == [("result", "failed")]


def test_version_flag(run_main):
    assert run_main("--version") == (0, f"deepctx {__version__}\n", "")


@pytest.mark.parametrize("function_name", ["deepctx.cli.create_agent", "deepctx.cli.run_headless"])
def test_internal_error_prints_one_line_and_writes_a_crash_report(run_main, home, monkeypatch, function_name):
    monkeypatch.setattr(function_name, lambda *_, **__: 1 / 0)
    status, _, stderr = run_main("-p", "Hi")
    assert (status, stderr.count("\n")) == (1, 1)
    assert str(home / "crash.txt") in stderr
    assert "Traceback" in (home / "crash.txt").read_text()
    assert "reinstalled" not in stderr


def test_internal_error_after_an_upgrade_names_the_upgrade(run_main, tmp_path, monkeypatch):
    new_file = tmp_path / "interpreter.py"
    new_file.touch()
    monkeypatch.setattr("deepctx.util.interpreter.__file__", str(new_file))
    monkeypatch.setattr("deepctx.cli.create_agent", lambda *_: __import__("deepctx.removed_module"))
    _, _, stderr = run_main("-p", "Hi")
    assert "reinstalled while it was running" in stderr


def test_rejected_key_prints_one_line_and_keeps_the_message(project, server):
    process = run_cli(
        "-p", "My long request", env=server.build_environment() | {"DEEPCTX_API_KEY": "wrong-key-0123456789"}
    )
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert "key" in process.stderr
    assert "wrong-key-0123456789" not in process.stderr
    assert run_cli("--continue", "-p", "Try again", env=server.build_environment()).returncode == 0
    assert "My long request" in server.requests[-1].text


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_terminates_the_running_command_and_leaves_the_session_resumable(project, server, signal_number):
    server.queue_replies(Reply(calls=[("bash", {"command": "echo $$ > pid; exec sleep 600"})]))
    with start_cli("-p", "Wait", "--allow-all", "--output-format", "json", env=server.build_environment()) as process:
        child_pid = int(poll_until(lambda: (project / "pid").exists() and (project / "pid").read_text().strip()))
        process.send_signal(signal_number)
        stdout, stderr = process.communicate()
    final_event = parse_events(stdout)[-1]
    assert (process.returncode, final_event["outcome"]) == (128 + signal_number, "interrupted")
    assert stderr == f"deepctx: Interrupted. To resume: deepctx --resume {final_event['session']}\n"
    with pytest.raises(ProcessLookupError):
        os.kill(child_pid, 0)
    if signal_number == signal.SIGINT:
        assert run_cli("--continue", "-p", "Go on", env=server.build_environment()).stdout == "Done.\n"


def test_sigint_does_not_wait_for_a_blocked_dns_lookup(project, server):
    patch_source = "socket.getaddrinfo = lambda *_, **__: (open('lookup_started', 'w').close(), time.sleep(600))"
    command = [sys.executable, "-c", f"import socket, time; {patch_source}; {RUN_MAIN_SOURCE}", "-p", "Hi"]
    env = os.environ | server.build_environment() | {"DEEPCTX_BASE_URL": server.url.replace("127.0.0.1", "localhost")}
    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        poll_until((project / "lookup_started").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130


def test_closed_stdout_pipe_exits_silently(project, server):
    gate = threading.Event()
    server.script = lambda request: Reply(calls=[("glob", {"pattern": f"{len(server.requests)}*"})], start_gate=gate)
    with start_cli("-p", "Go", "--output-format", "json", env=server.build_environment()) as process:
        process.stdout.readline()
        process.stdout.close()
        gate.set()
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGPIPE)


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
def test_stdout_write_error_exits_with_status_1(project, server):
    with Path("/dev/full").open("w") as full_device:
        process = run_cli("-p", "Hi", env=server.build_environment(), stdout=full_device)
    assert (process.returncode, process.stderr) == (1, "deepctx: Cannot write the output: No space left on device\n")


def test_closed_standard_streams_do_not_corrupt_the_log(project, server):
    closed_process = subprocess.run(
        ["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *COMMAND, "-p", "Hi"], env=os.environ | server.build_environment()
    )
    process = run_cli("--continue", "-p", "/copy")
    assert (closed_process.returncode, process.stdout, process.stderr) == (0, "Done.\n", "")


def test_unreachable_server_prints_one_line(project, server):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        process = run_cli("-p", "Hi", env=server.build_environment() | {"DEEPCTX_BASE_URL": f"http://{address}/v1"})
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert address in process.stderr


def test_retry_is_reported_on_both_streams(project, server):
    server.queue_replies(Reply("Slow down", status=429, headers={"Retry-After": "0"}))
    process = run_cli("-p", "Hi", "--output-format", "json", env=server.build_environment())
    assert [event["attempt"] for event in parse_events(process.stdout, "retry")] == [1]
    assert (process.returncode, process.stderr.count("retry 1")) == (0, 1)
