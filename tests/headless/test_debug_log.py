"""`--debug` through a real `deepctx -p`."""

import subprocess
import sys

from tests.support.cli import run_cli
from tests.support.server import Reply


def test_debug_log_has_requests_and_events_but_no_message_text(project, server, home):
    (project / "a.py").write_text("file content\n")
    server.queue_replies(Reply(calls=[("read", {"path": "a.py"})]), "The answer.")
    process = run_cli("-p", "The question", "--debug", env=server.build_environment())
    (path,) = (home / "logs").iterdir()
    assert (process.returncode, process.stdout, process.stderr) == (0, "The answer.\n", f"deepctx: Debug log: {path}\n")
    assert path.stat().st_mode & 0o777 == 0o600
    log = path.read_text()
    for expected in ("POST " + server.url, "[main] Tool read started", "[main] Turn done"):
        assert expected in log
    for message_text in ("The question", "The answer", "file content"):
        assert message_text not in log


def test_debug_log_masks_secrets_in_tracebacks_and_urls(project, server, home):
    script = f"""
import logging
from deepctx import cli
from deepctx.agent.turn_loop import TurnLoop

async def fail(self):
    logging.getLogger("httpx").info("GET http://user:url-password@127.0.0.1/v1?key=query-secret")
    raise ValueError("key {server.key}")

TurnLoop.run_turn = fail
cli.main()
"""
    command = [sys.executable, "-c", script, "-p", "Hi", "--debug"]
    environment = server.build_environment() | {"DEEPCTX_HOME": str(home), "DEEPCTX_OFFLINE": "1"}
    process = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    (path,) = (home / "logs").iterdir()
    log = path.read_text()
    assert process.returncode == 1
    assert "Traceback" in log
    assert "@127.0.0.1/v1" in log
    for secret in (server.key, "url-password", "query-secret"):
        assert secret not in log


def test_no_log_is_written_without_the_flag(project, server, home):
    assert run_cli("-p", "Hi", env=server.build_environment()).returncode == 0
    assert not (home / "logs").exists()
