r"""Helpers that run `deepctx` as a subprocess.

process = run_cli("-p", "hello", env=server.build_environment())
assert (process.returncode, process.stdout) == (0, "Done.\\n")
"""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "deepctx"]
TIMEOUT_SECONDS = 90  # only a hang takes this long


def run_cli(*arguments, env=None, input=None, **options):
    """Run to completion in the current directory. `env` is added to the test's environment."""
    stdin_options = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", "timeout": TIMEOUT_SECONDS}
    process = subprocess.run([*COMMAND, *arguments], env=os.environ | (env or {}), **stdin_options | defaults | options)
    assert "Traceback" not in str(process.stderr), process.stderr
    return process


@contextmanager
def start_cli(*arguments, env=None, program=COMMAND, **options):
    """Yield a running process, and kill it on exit from the block."""
    defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*program, *arguments], env=os.environ | (env or {}), **defaults | options) as process:
        try:
            yield process
        finally:
            process.kill()


def parse_events(stdout, event_type=None):
    """Parse the output of `--output-format json`, optionally keeping only `event_type`."""
    events = [json.loads(line) for line in stdout.splitlines()]
    return [event for event in events if event_type in (None, event["type"])]
