"""Launch, one prompt, a step, resume, memory and stall, beside bare Textual and httpx programs, and pi if on PATH.

The programs take turns, and each figure is the median of RUNS runs. BASELINE names the Python of another deepctx
installation, which becomes a further column. pi runs only in a network namespace that has nothing but loopback.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.speed_programs import (
    FINAL_ANSWER,
    create_bare_client,
    create_bare_textual,
    create_deepctx,
    create_pi,
)
from tests.support.server import SUMMARY, ModelServer, Reply

RUN_COUNT = int(os.environ.get("RUNS", "7"))
STEP_COUNT = 150
FILE_BYTES = 6000
STALL_STEP_COUNT = 64
UNTIMED_STEP_COUNT = 44  # these only fill the window, so their replies need no delay
NETWORK_NAMESPACE_COMMAND = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
COLUMNS = ("deepctx", "baseline", "Textual", "httpx", "pi")


class TimingServer(ModelServer):
    """Parses no request, so that the time from one reply to the next request is the agent's own."""

    def __init__(self, window):
        super().__init__(lambda request: FINAL_ANSWER, window=window)
        self.arrival_times = []
        self.first_body = None

    def validate_request(self, request, wire_format):
        if request.purpose != "summary":
            self.arrival_times.append(time.perf_counter())
        self.first_body = self.first_body or request.raw
        request.body = {"model": "test-model", "stream": True, "stream_options": {"include_usage": True}}
        request.tokens = len(request.raw) // 4
        request.raw = b""


class Report:
    """Prints a row for each figure, and counts the missed targets."""

    def __init__(self):
        self.missed_count = 0
        print(f"{'':<44}{''.join(f'{name:>9}' for name in COLUMNS)}   ratio (target)", flush=True)

    def add_row(self, label, figures, max_value=None, **max_ratios):
        """`max_value` bounds deepctx's figure, and `max_ratios` its ratio to each other program's."""
        own_figure = figures["deepctx"]
        notes = []
        if max_value is not None:
            notes.append(self._check_target(f"(at most {max_value:,})", own_figure <= max_value))
        for name in COLUMNS[1:]:
            if name in figures:
                notes.append(self._format_ratio(name, own_figure / figures[name], max_ratios.get(name)))
        cells = "".join(_format_cell(figures.get(name)) for name in COLUMNS)
        print(f"{label:<44}{cells}   {', '.join(notes)}", flush=True)

    def _format_ratio(self, name, ratio, max_ratio):
        text = f"{ratio:.2f}× {name}"
        return text if max_ratio is None else self._check_target(f"{text} ({max_ratio})", ratio <= max_ratio)

    def _check_target(self, text, is_met):
        if is_met:
            return text
        self.missed_count += 1
        return f"{text} MISSED"


def _format_cell(figure):
    if figure is None:
        return " " * 9
    return f"{figure:>9,.1f}" if figure < 100 else f"{figure:>9,.0f}"


def map_values(function, mapping):
    return {name: function(value) for name, value in mapping.items()}


def time_programs(programs, run):
    """Return each program's median wall time and CPU time, in milliseconds."""
    map_values(run, programs)  # fills the file system's and the interpreter's caches
    rounds = [map_values(run, programs) for _ in range(RUN_COUNT)]
    wall_times = {name: 1000 * median(results[name].wall_seconds for results in rounds) for name in programs}
    cpu_times = {name: 1000 * median(results[name].cpu_seconds for results in rounds) for name in programs}
    return wall_times, cpu_times


def report_timing(report, label, programs, run, **max_ratios):
    wall_times, cpu_times = time_programs(programs, run)
    report.add_row(f"{label}, ms", wall_times, **max_ratios)
    report.add_row("  CPU", cpu_times)


def measure_prefix_bytes(program, server):
    server.first_body = None
    program.run_headless("-p", "Hello")
    body = json.loads(server.first_body)
    return len(body["messages"][0]["content"].encode()) + len(json.dumps(body["tools"], separators=(",", ":")))


def time_read_steps(program, server):
    """Return the milliseconds from each reply to the next request."""
    server.arrival_times.clear()
    server.queue_replies(*(Reply(calls=[("read", {"path": f"file{step}.py"})]) for step in range(STEP_COUNT)))
    program.run_headless("-p", "Read them all")
    assert len(server.arrival_times) == STEP_COUNT + 1
    return [1000 * (later - earlier) for earlier, later in pairwise(server.arrival_times)]


def measure_longest_stall(directory, project):
    """Return the longest wait for a request, in milliseconds, while a 5 s summary is written and applied."""
    with TimingServer(65_536) as server:
        server.summaries.append(Reply(SUMMARY, delay=5))
        for step in range(STALL_STEP_COUNT):
            call = ("read", {"path": f"file{step}.py", "limit": 1})
            delay_seconds = 1 if step >= UNTIMED_STEP_COUNT else 0
            server.queue_replies(Reply("word " * 760, [call], delay=delay_seconds, chunk_size=4000))
        create_deepctx(directory / "stall", project, server).run_headless("-p", "Work")
        summary_index = [request.purpose for request in server.requests].index("summary")
        assert UNTIMED_STEP_COUNT < summary_index < STALL_STEP_COUNT - 6
        assert server.requests[-1].tokens < 40_000
        timed_arrivals = server.arrival_times[UNTIMED_STEP_COUNT:]
        return max(1000 * (later - earlier - 1) for earlier, later in pairwise(timed_arrivals))


def write_project(project):
    (project / ".git").mkdir(parents=True)
    for step in range(STEP_COUNT):
        lines = [f"value_{step}_{index} = compute({index}, {step})".ljust(59) for index in range(FILE_BYTES // 60)]
        (project / f"file{step}.py").write_text("\n".join(lines) + "\n")


def report_startup(report, agents, bare_app, bare_client, server):
    clients = agents | {"httpx": bare_client}
    screens = agents | {"Textual": bare_app}
    prefix_sizes = map_values(lambda agent: measure_prefix_bytes(agent, server), agents)
    report.add_row("System prompt and tools, bytes", prefix_sizes, 6000)
    report_timing(report, "Launch to an echoed key", screens, lambda screen: screen.run_in_terminal(), Textual=1.1)
    memory = map_values(lambda screen: screen.run_in_terminal(idle_seconds=2).resident_megabytes, screens)
    report.add_row("Memory at the empty prompt, MB", memory, 52)
    report_timing(report, "One prompt with -p", clients, lambda client: client.run_headless("-p", "Hello"), pi=0.35)


def report_long_session(report, agents, bare_app, server):
    def resume_on_screen(program):
        if program is bare_app:
            return program.run_in_terminal()
        return program.run_in_terminal("-c", expected_text=FINAL_ANSWER)

    step_times = map_values(lambda agent: time_read_steps(agent, server), agents)
    report.add_row(f"A read step, mean of {STEP_COUNT}, ms", map_values(mean, step_times), pi=0.28)
    report.add_row("  median of the first 30", map_values(lambda times: median(times[:30]), step_times))
    report.add_row("  median of the last 30", map_values(lambda times: median(times[-30:]), step_times))
    report_timing(report, "Resuming those steps", agents | {"Textual": bare_app}, resume_on_screen, Textual=1.25)
    report_timing(report, "Resuming with -p", agents, lambda agent: agent.run_headless("-c", "-p", "Hello"), pi=0.35)


def compare_programs(pi_executable=None):
    report = Report()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory).resolve()
        project = directory / "project"
        write_project(project)
        with TimingServer(1_000_000) as server:
            agents = {"deepctx": create_deepctx(directory / "deepctx", project, server)}
            if baseline_python := os.environ.get("BASELINE"):
                agents["baseline"] = create_deepctx(directory / "baseline", project, server, baseline_python)
            if pi_executable:
                agents["pi"] = create_pi(pi_executable, directory / "pi", project, server)
            bare_app = create_bare_textual(directory / "bare", project)
            bare_client = create_bare_client(directory / "client", project, server)
            report_startup(report, agents, bare_app, bare_client, server)
            report_long_session(report, agents, bare_app, server)
        stall = measure_longest_stall(directory, project)
        report.add_row("Longest pause around a 5 s summary, ms", {"deepctx": stall}, 500)
    return report.missed_count


def can_isolate_network():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*NETWORK_NAMESPACE_COMMAND, "true"], capture_output=True).returncode == 0


def main():
    pi_executable = shutil.which("pi")
    if pi_executable is None:
        print("pi is left out: it is not on PATH.")
        return compare_programs()
    if not can_isolate_network():
        print("pi is left out: no network namespace could be created for it.")
        return compare_programs()
    return subprocess.run([*NETWORK_NAMESPACE_COMMAND, sys.executable, "-m", __name__, pi_executable]).returncode


if __name__ == "__main__":
    sys.exit(compare_programs(*sys.argv[1:]))
