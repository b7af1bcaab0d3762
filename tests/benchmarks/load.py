"""Long sessions with a scripted model in the same process: CPU for a step, memory, log size and time to resume."""

import asyncio
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.support.agent import ScriptedModel, make_agent, make_text, make_tool_call, make_tool_reply, run_turn

STEP_COUNT = int(os.environ.get("STEPS", "10000"))  # a multiple of 100
STEPS_PER_TURN = 20
STEPS_PER_ROW = STEP_COUNT // 5
FILE_COUNT = 50
MAX_STEP_CPU_GROWTH = 1.4


class InstantModel(ScriptedModel):
    """Answers without reading the request, and records when each request arrived in CPU time."""

    def __init__(self, replies):
        super().__init__(window=1_000_000)
        self.remaining_replies = iter(replies)
        self.cpu_times = []

    async def complete(self, request, report):
        self.cpu_times.append(time.process_time())
        return next(self.remaining_replies)


@contextmanager
def create_project():
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, DEEPCTX_HOME=home, DEEPCTX_OFFLINE="1"):
        project = Path(home, "project").resolve()
        (project / ".git").mkdir(parents=True)
        for index in range(FILE_COUNT):
            (project / f"module_{index}.py").write_text(f"{make_text(12)}\n" * 80 + "# end\n")
        yield project


def get_peak_megabytes():
    units_per_megabyte = 1 << 20 if sys.platform == "darwin" else 1 << 10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte


def make_step_reply(step):
    """Return an edit for every fourth step, and a read for the others."""
    path = f"module_{step % FILE_COUNT}.py"
    if step % 4:
        return make_tool_reply(make_tool_call("read", path=path), text=make_text(30))
    return make_tool_reply(make_tool_call("edit", path=path, old_string="# end", new_string=f"step = {step}\n# end"))


async def run_long_session(project, pruning_mode):
    model = ScriptedModel(window=65_536)
    model.default_summary = f"# Summary\n## Goals\n{make_text(700)}\n## Work done\n{make_text(800)}"
    agent = make_agent(project, model, contextPruning={"mode": pruning_mode})
    print(f"\npruning {pruning_mode}\n{'steps':>7}{'compactions':>13}{'ms a step':>11}{'peak MB':>9}{'log MB':>8}")
    row_start_time = time.process_time()
    for step_count in range(STEPS_PER_TURN, STEP_COUNT + 1, STEPS_PER_TURN):
        model.replies += [make_step_reply(step_count + offset) for offset in range(STEPS_PER_TURN - 1)]
        model.replies.append(make_text(150))
        assert await run_turn(agent, f"Request {step_count}: {make_text(40)}") == "done"
        assert not model.overflow_count
        model.requests.clear()
        if step_count % STEPS_PER_ROW == 0:
            step_milliseconds = 1000 * (time.process_time() - row_start_time) / STEPS_PER_ROW
            log_megabytes = (agent.session.directory / "log.jsonl").stat().st_size / 1e6
            counts = f"{step_count:>7}{len(agent.context.checkpoints):>13}"
            print(f"{counts}{step_milliseconds:>11.2f}{get_peak_megabytes():>9.0f}{log_megabytes:>8.1f}")
            row_start_time = time.process_time()
    await agent.close()


def time_resume(project):
    command = [sys.executable, "-m", "deepctx", "--continue", "-p", "/context"]
    start_time = time.perf_counter()
    subprocess.run(command, cwd=project, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


async def measure_step_cpu_growth(project):
    """Return the engine's CPU time for step 600 over that for step 50, each a median of 40, with pruning off."""
    calls = [make_tool_call("read", path=f"module_{step % FILE_COUNT}.py", limit=20) for step in range(620)]
    model = InstantModel([*map(make_tool_reply, calls), make_tool_reply(text="Done.")])
    agent = make_agent(project, model, contextPruning={"mode": "off"})
    assert await run_turn(agent, "Read them all") == "done"
    await agent.close()

    def get_step_seconds(middle_step):
        steps = range(middle_step - 20, middle_step + 20)
        return median(model.cpu_times[step + 1] - model.cpu_times[step] for step in steps)

    return get_step_seconds(600) / get_step_seconds(50)


def report_long_session(pruning_mode):
    with create_project() as project:
        asyncio.run(run_long_session(project, pruning_mode))
        print(f"A new process resumes it and prints /context in {time_resume(project):.2f} s", flush=True)


def main():
    for pruning_mode in ("off", "auto"):
        with ProcessPoolExecutor(max_workers=1) as executor:  # peak memory is measured for a whole process
            executor.submit(report_long_session, pruning_mode).result()
    with create_project() as project:
        growth = asyncio.run(measure_step_cpu_growth(project))
    print(f"\nCPU for step 600 over step 50, pruning off: {growth:.2f} (at most {MAX_STEP_CPU_GROWTH})")
    return growth > MAX_STEP_CPU_GROWTH
