"""Termination of commands, and background jobs."""

import asyncio
import signal
import sys
from pathlib import Path

import pytest

from deepctx.util.errors import UsageError
from tests.support.polling import is_running, wait_for_pid_file, wait_until
from tests.support.tool_harness import find_saved_output_path

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="finding extra process groups needs /proc")


async def test_a_timeout_kills_children_that_ignore_sigterm(harness, project):
    command = "trap '' TERM; echo started; sleep 600 & echo $! >pid; wait"
    result = await harness.call_tool("bash", command=command, timeout=1)
    assert result.failed
    assert result.text.startswith("started\n[ended after 1 s")
    pid = await wait_for_pid_file(project / "pid")
    await wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize("setup", ["", pytest.param("set -m;", marks=LINUX_ONLY)])
async def test_cancellation_terminates_the_whole_pipeline(harness, project, setup):
    command = f"{setup} sh -c 'echo $$ >pid; exec sleep 600' | cat; true"
    task = asyncio.create_task(harness.call_tool("bash", command=command))
    pid = await wait_for_pid_file(project / "pid")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await wait_until(lambda: not is_running(pid))
    assert not harness.jobs


async def test_a_background_job_is_listed_and_runs_until_close(harness, project):
    command = "(until [ -e go ]; do sleep 0.01; done; echo later; exec sleep 600) & echo $! >pid; echo now"
    result = await harness.call_tool("bash", command=command)
    pid = await wait_for_pid_file(project / "pid")
    assert not result.failed
    assert result.text.startswith("now\n[still running")
    assert [job.command for job in harness.jobs] == [command]

    (project / "go").touch()
    await wait_until(lambda: find_saved_output_path(result.text).read_text() == "now\nlater\n")
    await harness.call_tool("bash", command="sleep 600", timeout=0.05)
    assert is_running(pid)
    assert harness.streamed_output == ["now\n"]

    await harness.jobs.close()
    await wait_until(lambda: not is_running(pid))


async def test_the_user_or_the_model_can_stop_a_job(harness):
    await harness.call_tool("bash", command="sleep 600 &")
    result = await harness.call_tool("bash", command="sleep 600 &")
    first_job, second_job = harness.jobs
    await harness.jobs.stop(first_job.pid)
    assert list(harness.jobs) == [second_job]

    kill_command = result.text.split("end it with ")[1].removesuffix("]")
    await harness.call_tool("bash", command=kill_command)
    await wait_until(lambda: not harness.jobs)
    with pytest.raises(UsageError):
        await harness.jobs.stop(first_job.pid)


async def test_children_are_terminated_when_deepctx_is_killed(project):
    program = (
        "import asyncio, pathlib; from tests.support.tool_harness import ToolHarness;"
        f"harness = ToolHarness(pathlib.Path({str(project)!r}), allow_all=True);"
        "asyncio.run(harness.call_tool('bash', command='sleep 600 & sleep 0.1; echo $! >pid; wait'))"
    )
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, cwd=Path(__file__).parents[2])
    pid = await wait_for_pid_file(project / "pid")
    process.send_signal(signal.SIGKILL)
    await process.wait()
    await wait_until(lambda: not is_running(pid))
