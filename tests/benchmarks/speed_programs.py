"""The programs that the speed benchmark times, each with its own home directory."""

import fcntl
import json
import os
import resource
import select
import struct
import subprocess
import sys
import termios
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from deepctx.context.tokenizer import get_vocabulary_path
from tests.support.vocabulary import install_vocabulary

FINAL_ANSWER = "Finished"
PROBE_KEY = "Ж"  # appears on no program's first screen
TIMEOUT_SECONDS = 120
KEY_INTERVAL_SECONDS = 0.02
LOCAL_MODES_INDEX = 3  # of termios.tcgetattr's result
BARE_APP_SOURCE = """
from textual.app import App
from textual.widgets import Input

class Bare(App):
    def compose(self):
        yield Input()

Bare().run()
"""
# The least that any `-p` on asyncio and httpx can cost, with the same interpreter settings as deepctx.
BARE_CLIENT_SOURCE = """
from deepctx.util.interpreter import skip_teardown, tune_interpreter
tune_interpreter()
import asyncio, httpx, os

async def request_reply():
    async with httpx.AsyncClient(verify=False, trust_env=False) as client:
        headers = {"Authorization": "Bearer " + os.environ["DEEPCTX_API_KEY"]}
        response = await client.post(os.environ["DEEPCTX_BASE_URL"] + "/chat/completions", json={}, headers=headers)
        print(response.text)

with skip_teardown():
    asyncio.run(request_reply())
    raise SystemExit(0)
"""


@dataclass
class Measurement:
    wall_seconds: float
    cpu_seconds: float
    resident_megabytes: float | None = None


@dataclass
class Program:
    command: list
    environment: dict
    project: Path

    def run_headless(self, *arguments):
        """Run to the final answer with no terminal."""
        initial_cpu_seconds = _get_child_cpu_seconds()
        start_time = time.perf_counter()
        process = self._spawn(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0 and FINAL_ANSWER.encode() in output, output
        return Measurement(time.perf_counter() - start_time, _get_child_cpu_seconds() - initial_cpu_seconds)

    def run_in_terminal(self, *arguments, expected_text="", idle_seconds=0.0):
        """Run until a key is echoed and `expected_text` is shown. With `idle_seconds`, then wait and read the RSS."""
        master, slave = _open_terminal()
        initial_cpu_seconds = _get_child_cpu_seconds()
        start_time = time.perf_counter()
        acquire_terminal = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
        process = self._spawn(
            arguments, stdin=slave, stdout=slave, stderr=slave, start_new_session=True, preexec_fn=acquire_terminal
        )
        megabytes = None
        try:
            _type_until_shown(process, master, [PROBE_KEY, expected_text])
            wall_seconds = time.perf_counter() - start_time
            if idle_seconds:
                _discard_output(master, idle_seconds)
                megabytes = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024
        finally:
            process.kill()
            process.wait()
            os.close(master)
            os.close(slave)
        return Measurement(wall_seconds, _get_child_cpu_seconds() - initial_cpu_seconds, megabytes)

    def _spawn(self, arguments, **options):
        return subprocess.Popen([*self.command, *arguments], cwd=self.project, env=self.environment, **options)


def create_bare_textual(home, project):
    return Program([sys.executable, "-c", BARE_APP_SOURCE], _build_environment(home), project)


def create_bare_client(home, project, server):
    environment = _build_environment(home) | server.build_environment()
    return Program([sys.executable, "-c", BARE_CLIENT_SOURCE], environment, project)


def create_deepctx(home, project, server, python=sys.executable, **variables):
    environment = _build_environment(home) | server.build_environment() | variables
    environment |= {
        "DEEPCTX_HOME": str(home),
        "DEEPCTX_OFFLINE": "1",
        "DEEPCTX_CONTEXT_WINDOW": str(server.window),
        "TIKTOKEN_CACHE_DIR": str(home / "tiktoken"),
    }
    install_vocabulary(home / "tiktoken" / get_vocabulary_path().name)
    return Program([python, "-m", "deepctx"], environment, project)


def create_pi(executable, home, project, server):
    environment = _build_environment(home) | {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
    model = {"id": "test-model", "contextWindow": server.window, "maxTokens": 8192}
    provider = {"baseUrl": server.url, "api": "openai-completions", "apiKey": server.key, "models": [model]}
    (home / ".pi/agent").mkdir(parents=True)
    (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"local": provider}}))
    return Program([executable, "--provider", "local", "--model", "test-model"], environment, project)


def _build_environment(home):
    home.mkdir()
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color"}


def _open_terminal():
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
    attributes = termios.tcgetattr(slave)
    attributes[LOCAL_MODES_INDEX] &= ~termios.ECHO  # only the program's own echo counts
    termios.tcsetattr(slave, termios.TCSANOW, attributes)
    return master, slave


def _type_until_shown(process, master, expected_texts):
    output = b""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    next_key_time = 0.0
    while not all(text.encode() in output for text in expected_texts):
        assert time.monotonic() < deadline and process.poll() is None, output[-2000:]
        is_raw_mode = not termios.tcgetattr(master)[LOCAL_MODES_INDEX] & termios.ICANON
        if is_raw_mode and time.monotonic() >= next_key_time:
            os.write(master, PROBE_KEY.encode())
            next_key_time = time.monotonic() + KEY_INTERVAL_SECONDS
        output += _read_output(master, timeout_seconds=0.004)


def _discard_output(master, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        _read_output(master, timeout_seconds=0.05)


def _read_output(master, timeout_seconds):
    readable, _, _ = select.select([master], [], [], timeout_seconds)
    return os.read(master, 1 << 16) if readable else b""


def _get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
