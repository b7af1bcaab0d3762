"""The screen's speed, as a terminal sees it: the real program in a pseudo-terminal, with a long session loaded.

python -m tests.benchmarks.screen [--messages 5000] [--checkpoints 500] [--files 100000]

Linux only: CPU time comes from /proc.
"""

import argparse
import fcntl
import json
import os
import random
import select
import statistics
import struct
import tempfile
import termios
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from tests.benchmarks.screen_session import (
    CHECKPOINT_SEARCH_TERM,
    FILES_PER_DIRECTORY,
    FIRST_SUMMARY_POINT,
    SEARCH_TERM,
    create_long_session,
    create_repository,
    generate_code,
    generate_prose,
)
from tests.support.screen import TerminalProcess
from tests.support.server import SUMMARY, ModelServer, Reply

REPLY_BYTES = 20_000
CHUNK_BYTES = 20
CHUNK_INTERVAL_SECONDS = 0.01  # about 500 tokens a second, for ten seconds
IDLE_SECONDS = 10
TIMEOUT_SECONDS = 60
WINDOW_TOKENS = 1_000_000
COMPACTION_THRESHOLD_TOKENS = 300_000
END_MARKER = "Zzyzx"
ECHO_TARGET_MS = 35
PANEL_TARGET_MS = 150

CTRL_C = "\x03"
CTRL_F = "\x06"
CTRL_U = "\x15"
CTRL_HOME = "\x1b[1;5H"
CTRL_END = "\x1b[1;5F"
# Each panel's key, and a text that appears only once its content has been drawn.
PANELS = {
    "help": ("\x1bOP", "Anywhere"),
    "the inspector": ("\x1bOQ", "As the model sees it"),
    "the checkpoints": ("\x1bOR", "Dropped"),
    "the sessions": ("\x1bOS", "open now"),
    "the palette": ("\x10", "/context"),
}


class Measurement(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None

    @property
    def is_missed(self):
        return self.target is not None and self.value > self.target


class TimedTerminal(TerminalProcess):
    """Searches the raw output. Emulating a terminal would take longer than what is being timed."""

    def read_bytes(self, timeout_seconds):
        if select.select([self.master], [], [], max(timeout_seconds, 0))[0]:
            return os.read(self.master, 1 << 20)
        return b""

    def wait_for_output(self, text):
        output = b""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while text.encode() not in output:
            assert time.monotonic() < deadline, f"{text!r} never appeared"
            output = output[-200:] + self.read_bytes(1)

    def measure_latency(self, keys, expected_text):
        """Return the milliseconds from typing `keys` until `expected_text` is output."""
        started_at = time.perf_counter()
        self.type_text(keys)
        self.wait_for_output(expected_text)
        return (time.perf_counter() - started_at) * 1000

    def wait_until_idle(self, idle_seconds=0.4):
        """Read until there has been no output for `idle_seconds`, and return the time of the last byte."""
        last_output_at = time.perf_counter()
        while self.read_bytes(idle_seconds):
            last_output_at = time.perf_counter()
        return last_output_at

    def send_keys(self, keys):
        self.type_text(keys)
        self.wait_until_idle()

    @property
    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def resident_megabytes(self):
        page_count = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return page_count * os.sysconf("SC_PAGESIZE") / 1e6


def create_paced_reply(text):
    return Reply(text, chunk_size=CHUNK_BYTES, event_interval=CHUNK_INTERVAL_SECONDS)


def measure_streaming_cpu(terminal, server, text):
    server.queue_replies(create_paced_reply(f"{text}\n\n{END_MARKER}"))
    initial_cpu_seconds = terminal.cpu_seconds
    terminal.measure_latency("go\r", END_MARKER)
    terminal.wait_until_idle()
    return terminal.cpu_seconds - initial_cpu_seconds


def measure_echo_p95(terminal, key_count, generator):
    """Each key is a letter that is nowhere else on the screen, so that its echo can be told from other output."""
    latencies = []
    for letter in map(chr, range(0x100, 0x100 + key_count)):
        latencies.append(terminal.measure_latency(letter, letter))
        next_key_at = time.monotonic() + generator.uniform(0.02, 0.06)
        while time.monotonic() < next_key_at:
            terminal.read_bytes(next_key_at - time.monotonic())
    terminal.type_text(CTRL_U)
    return statistics.quantiles(latencies, n=20)[-1]


def measure_streaming_echo_p95(terminal, server, text, generator, request="go"):
    server.queue_replies(create_paced_reply(f"Begins\n\n{text}"))
    terminal.measure_latency(f"{request}\r", "Begins")
    latency = measure_echo_p95(terminal, 120, generator)
    terminal.wait_until_idle()
    return latency


def measure_compacting_echo_p95(terminal, server, text, generator):
    """An attachment takes the context past the threshold, so a summary streams beside the reply."""
    Path("large.txt").write_text("word " * COMPACTION_THRESHOLD_TOKENS)
    server.summaries.append(create_paced_reply(f"{SUMMARY}\n\n{generate_prose(REPLY_BYTES, generator)}"))
    latency = measure_streaming_echo_p95(terminal, server, text, generator, request="@large.txt go")
    assert "summary" in [request.purpose for request in server.requests[-3:]], "no summary was requested"
    return latency


def measure_slowest_resize(terminal):
    latencies = []
    for width, height in ((100, 30), (160, 50), (80, 24), (140, 45), (120, 40)) * 2:
        started_at = time.perf_counter()
        fcntl.ioctl(terminal.slave, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))
        latencies.append((terminal.wait_until_idle() - started_at) * 1000)
    return max(latencies)


def measure_idle_cpu_percent(terminal):
    terminal.wait_until_idle(2.5)
    initial_cpu_seconds = terminal.cpu_seconds
    terminal.wait_until_idle(IDLE_SECONDS)
    return (terminal.cpu_seconds - initial_cpu_seconds) / IDLE_SECONDS * 100


def measure_panels(terminal):
    """Open each panel for the first time, which includes importing it."""
    for name, (key, expected_text) in PANELS.items():
        yield Measurement(f"Open {name}", terminal.measure_latency(key, expected_text), "ms", PANEL_TARGET_MS)
        terminal.wait_until_idle()
        terminal.send_keys(CTRL_C)
    terminal.send_keys(PANELS["the checkpoints"][0])
    latency = terminal.measure_latency(f"/{CHECKPOINT_SEARCH_TERM}", FIRST_SUMMARY_POINT)
    yield Measurement("Search through all checkpoints", latency, "ms")
    terminal.send_keys(CTRL_C)


def measure_chat_navigation(terminal):
    yield Measurement("Jump to the start of the chat", terminal.measure_latency(CTRL_HOME, SEARCH_TERM), "ms")
    terminal.send_keys(CTRL_END)
    yield Measurement("Search through the whole chat", terminal.measure_latency(CTRL_F + SEARCH_TERM, "Call it"), "ms")
    terminal.send_keys(CTRL_END)


def measure_file_completion(terminal, file_count):
    last_index = file_count - 1
    latency = terminal.measure_latency(f"@{last_index}", f"part{last_index // FILES_PER_DIRECTORY}/")
    yield Measurement(f"First @ in {file_count:,} files", latency, "ms")
    terminal.wait_until_idle()
    other_index = last_index - 60
    backspaces = "\b" * len(str(last_index))
    latency = terminal.measure_latency(f"{backspaces}{other_index}y", f"_{other_index}")
    yield Measurement("A later @, by fuzzy match", latency, "ms")


def iter_measurements(terminal, server, file_count):
    generator = random.Random(2)
    prose = generate_prose(REPLY_BYTES, generator)
    code = f"```python\n{generate_code(REPLY_BYTES, generator)}\n```"
    terminal.wait_for_output("deepctx")
    terminal.wait_until_idle(1)
    yield Measurement("Memory with the session loaded", terminal.resident_megabytes, "MB")
    yield Measurement("Key to echo when idle, p95", measure_echo_p95(terminal, 60, generator), "ms")
    yield from measure_panels(terminal)
    for kind, text in (("prose", prose), ("code", code)):
        yield Measurement(f"CPU for a 20 KB reply of {kind}", measure_streaming_cpu(terminal, server, text), "s", 2)
        latency = measure_streaming_echo_p95(terminal, server, text, generator)
        yield Measurement(f"Key to echo while {kind} streams, p95", latency, "ms", ECHO_TARGET_MS)
    latency = measure_compacting_echo_p95(terminal, server, prose, generator)
    yield Measurement("The same while a summary streams too", latency, "ms", ECHO_TARGET_MS)
    yield Measurement("Resize, the slowest of ten", measure_slowest_resize(terminal), "ms", 100)
    yield Measurement("Idle CPU", measure_idle_cpu_percent(terminal), "%", 0.3)
    yield from measure_chat_navigation(terminal)
    yield from measure_file_completion(terminal, file_count)


def format_measurement(measurement):
    decimal_count = 2 if measurement.value < 10 else 0
    line = f"  {measurement.name:<42}{measurement.value:>8.{decimal_count}f} {measurement.unit:<3}"
    if measurement.target is not None:
        line += f" target {measurement.target}"
    return f"{line}  MISSED" if measurement.is_missed else line


def main(arguments=()):
    """Print the measurements, and return how many missed their target."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=5000)
    parser.add_argument("--checkpoints", type=int, default=500)
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args(arguments)
    missed_count = 0
    with tempfile.TemporaryDirectory() as directory, ModelServer(window=WINDOW_TOKENS) as server:
        project = Path(directory, "project")
        home = Path(directory, "home")
        home.mkdir()
        settings = {"autoCompactWindow": COMPACTION_THRESHOLD_TOKENS, "contextPruning": {"mode": "off"}}
        (home / "settings.json").write_text(json.dumps(settings))
        environment = {"DEEPCTX_HOME": str(home), "DEEPCTX_OFFLINE": "1"} | server.build_environment()
        create_repository(project, options.files)
        with mock.patch.dict(os.environ, environment), chdir(project):
            session_id = create_long_session(project, options.messages, options.checkpoints)
            print(f"The screen at 120×40, with {options.messages:,} messages and {options.checkpoints:,} checkpoints")
            with TimedTerminal("--resume", session_id, size=(120, 40)) as terminal:
                for measurement in iter_measurements(terminal, server, options.files):
                    print(format_measurement(measurement), flush=True)
                    if measurement.is_missed:
                        missed_count += 1
    return missed_count


if __name__ == "__main__":
    raise SystemExit(bool(main(None)))
