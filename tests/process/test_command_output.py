"""The input, environment and output of commands, through the `bash` tool."""

import asyncio
import time
import tracemalloc
from functools import partial

import pytest

from deepctx.process import output_buffer
from deepctx.session.entries import CommandOutput, ToolCall
from deepctx.tools.builtin.bash import run_command
from tests.support.polling import wait_until
from tests.support.tool_harness import API_KEY, find_saved_output_path

MEGABYTE = 1024 * 1024
MAX_PREVIEW_BYTES = 4096


async def test_the_result_has_both_streams_and_the_exit_status(harness, project):
    result = await harness.call_tool("bash", command="pwd; echo oops >&2; exit 3")
    assert result.text == f"{project}\noops\n[exit 3]"
    assert result.brief == "exit 3"
    assert result.failed
    assert result.output == CommandOutput(line_count=2, trailer="\n[exit 3]")
    assert (await harness.call_tool("bash", command="true")).text == "[no output]"
    assert (await harness.call_tool("bash", command="kill -9 $$")).text == "[signal 9]"


async def test_output_streams_while_the_command_runs(harness, project):
    command = "echo one; until [ -e go ]; do sleep 0.01; done; echo two"
    task = asyncio.create_task(harness.call_tool("bash", command=command))
    await wait_until(lambda: harness.streamed_output)
    (project / "go").touch()
    await task
    assert harness.streamed_output == ["one\n", "two\n"]


async def test_a_command_has_no_input_and_no_terminal(harness):
    command = "cat; read x || echo eof; (: </dev/tty) 2>/dev/null || echo no tty"
    assert (await harness.call_tool("bash", command=command)).text == "eof\nno tty"


async def test_no_other_shell_replaces_a_missing_bash(harness, project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    result = await harness.call_tool("bash", command="echo hello")
    assert result.failed
    assert "bash was not found" in result.text


async def test_nuls_invalid_bytes_and_colors_become_plain_text(harness):
    result = await harness.call_tool("bash", command=r"printf 'a\0b\xffc\033[31md\033[0m'")
    assert result.text == "a\ufffdb\ufffdcd"


async def test_the_large_output_threshold_is_exact(harness):
    at_threshold = await harness.call_tool("bash", command="head -c 20480 /dev/zero | tr '\\0' x")
    assert len(at_threshold.text) == 20_480
    above_threshold = await harness.call_tool("bash", command="head -c 20481 /dev/zero | tr '\\0' x")
    assert len(above_threshold.text.encode()) <= MAX_PREVIEW_BYTES
    assert find_saved_output_path(above_threshold.text).read_text() == "x" * 20_481


async def test_200_mb_of_output_use_bounded_memory_and_disk_and_keep_both_ends(harness):
    command = "echo START; yes 0123456789012345678 | head -c 200000000; echo END; exit 1"
    tracemalloc.start()
    result = await harness.call_tool("bash", command=command)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10 * MEGABYTE
    assert result.text.startswith("START\n")
    assert result.text.endswith("END\n[exit 1]")
    assert "200,000,010 bytes" in result.text
    assert len(result.text.encode()) <= MAX_PREVIEW_BYTES

    path = find_saved_output_path(result.text)
    assert result.output == CommandOutput(10_000_002, path.name, "\n[exit 1]")
    saved = path.read_bytes()
    assert len(saved) < 34 * MEGABYTE
    assert saved.startswith(b"START\n")
    assert saved.endswith(b"END\n")
    assert b"too many to keep" in saved


async def test_endless_output_stops_at_the_timeout(harness, monkeypatch):
    monkeypatch.setattr(output_buffer, "MAX_SESSION_OUTPUT_BYTES", 0)
    result = await harness.call_tool("bash", command="yes", timeout=0.5)
    assert result.brief == "timed out"
    assert find_saved_output_path(result.text).stat().st_size < 3 * MEGABYTE
    assert all(len(text) <= 8192 for text in harness.streamed_output)


async def test_a_saved_5_mb_line_can_be_read_and_searched_without_approval(create_harness):
    harness = create_harness()
    harness.answers = ["once"]
    command = r"printf 'A\0'; head -c 5000000 /dev/zero | tr '\0' x; printf 'Z\nneedle\n'"
    result = await harness.call_tool("bash", command=command)
    assert len(result.text.encode()) <= MAX_PREVIEW_BYTES
    assert result.text.startswith("A\ufffdxx")

    path = str(find_saved_output_path(result.text))
    assert (await harness.call_tool("read", path=path, column=5_000_000)).text == "xxxxZ\n[end of line 1]"
    assert (await harness.call_tool("grep", pattern="needle", path=path)).text.endswith("2:needle")

    parent_session = harness.session
    harness.session = parent_session.fork()
    parent_session.close()
    harness.configure(harness.environment.settings)
    assert (await harness.call_tool("read", path=path, offset=2)).text.startswith("needle")
    assert len(harness.approval_requests) == 1


@pytest.mark.parametrize("budget_bytes", [400, 5000])
async def test_output_below_the_threshold_is_saved_if_it_exceeds_the_budget(harness, budget_bytes):
    result = await harness.call_tool("bash", command="seq 4000", budget=budget_bytes)
    assert result.text.endswith("4000")
    assert find_saved_output_path(result.text).read_text().endswith("\n4000\n")


async def test_a_budget_too_small_for_a_preview_is_still_respected(harness):
    assert len((await harness.call_tool("bash", command="seq 4000", budget=40)).text) <= 40


async def test_the_preview_survives_a_failure_to_save(harness):
    (harness.session.directory / "outputs").touch()
    result = await harness.call_tool("bash", command="seq 100000")
    assert result.text.startswith("1\n")
    assert result.text.endswith("100000")
    assert "could not be saved" in result.text


async def test_a_command_gets_no_variable_with_a_provider_key(create_harness, monkeypatch):
    other_key = "sk-other-provider-0123456789"
    monkeypatch.setenv("DEEPCTX_API_KEY", "short")
    monkeypatch.setenv("GEMINI_API_KEY", other_key)
    monkeypatch.setenv("COPY", API_KEY)
    monkeypatch.setenv("HEADER", f"Bearer {other_key}")
    monkeypatch.setenv("UNRELATED", "short")
    harness = create_harness(allow_all=True, api_key=API_KEY)
    result = await harness.call_tool("bash", command="echo $DEEPCTX_API_KEY/$GEMINI_API_KEY/$COPY/$HEADER/$UNRELATED")
    assert result.text == "////short"


async def test_a_key_is_masked_in_the_result_the_live_output_and_the_saved_file(harness, project):
    (project / "line.txt").write_text(f"Bearer {API_KEY}")
    result = await harness.call_tool("bash", command='yes "$(cat line.txt)" | head -20000 | grep --color=always test')
    mask = harness.session.redactor.get_mask(API_KEY)
    assert find_saved_output_path(result.text).read_text() == f"Bearer {mask}\n" * 20_000
    assert API_KEY[-8:] not in result.text + "".join(harness.streamed_output)


async def test_the_users_own_command_needs_no_permission(create_harness):
    harness = create_harness(mode="plan", deny=["shell"])
    action = partial(run_command, harness.jobs, "echo hello", None)
    call = ToolCall("shell", "bash", "{}")
    result = await harness.executor.execute_user_action(call, action, 1000, harness.streamed_output.append)
    assert result.text == "hello"


async def test_the_preview_keeps_an_error_from_the_middle_and_the_end(harness, project):
    traceback = (
        "____ test_total ____\n>       assert total == 3\nE       assert 2 == 3\ntests/test_a.py:7: AssertionError"
    )
    progress = "".join(f"tests/test_{number}.py {'.' * 60}\n" for number in range(150))
    noise = "".join(f"12:00:{number} ERROR retry {number} of the connection\n" for number in range(100))
    coverage = "".join(f"src/module_{number}.py      120     12    90%\n" for number in range(200))
    (project / "log").write_text(f"{progress}{noise}{traceback}\n{coverage}1 failed, 9000 passed\n")
    text = (await harness.call_tool("bash", command="cat log; exit 1")).text
    assert traceback in text
    assert text.endswith("1 failed, 9000 passed\n[exit 1]")
    assert len(text) < 10_500


@pytest.mark.parametrize("frame_count", [3, 400, 4000])
async def test_a_line_that_is_redrawn_keeps_its_last_frame(harness, frame_count):
    command = rf"echo start; printf '\r[########################] %s' $(seq {frame_count}); printf '\r\ndone\n'"
    result = await harness.call_tool("bash", command=command)
    assert result.text == f"start\n[########################] {frame_count}\r\ndone"


async def test_a_line_that_is_redrawn_with_a_cursor_movement_keeps_its_last_frame(harness):
    result = await harness.call_tool("bash", command=r"printf '\033[2K\033[1Gstep %s' $(seq 400); printf '\033[G\n'")
    assert result.text.rstrip() == "step 400"


@pytest.mark.parametrize("command", ["cat old.csv", "cd . && head -n 50 old.csv", "grep 1 old.csv | cut -c1-80"])
async def test_a_printed_file_with_cr_line_endings_keeps_all_its_lines(harness, project, command):
    (project / "old.csv").write_bytes(b"1,10\r2,20\r3,30\r")
    assert (await harness.call_tool("bash", command=command)).text == "1,10\n2,20\n3,30"


@pytest.mark.parametrize("command", ["cat build.log", r"echo start; printf '10%%\r100%%'"])
async def test_a_saved_or_unterminated_progress_line_keeps_its_last_frame(harness, project, command):
    (project / "build.log").write_bytes(b"start\n10%\r100%")
    assert (await harness.call_tool("bash", command=command)).text == "start\n100%"


async def test_a_command_that_opens_an_editor_returns_at_once(harness, monkeypatch):
    monkeypatch.setenv("EDITOR", "sleep 600 #")
    monkeypatch.setenv("VISUAL", "sleep 600 #")
    assert (await harness.call_tool("bash", command="$EDITOR a && $VISUAL a && echo returned")).text == "returned"


async def test_a_command_that_ends_while_the_loop_is_suspended_has_not_timed_out(harness, project):
    command = "echo started; until [ -e go ]; do sleep 0.01; done; echo finished; touch done"
    task = asyncio.create_task(harness.call_tool("bash", command=command, timeout=1))
    await wait_until(lambda: harness.streamed_output)
    (project / "go").touch()
    time.sleep(1.2)  # stops the event loop, as SIGSTOP does
    result = await task
    assert (result.text, result.failed) == ("started\nfinished", False)


async def test_workdir_applies_to_the_whole_command_and_is_shown_for_approval(create_harness, project):
    (project / "a b").mkdir()
    harness = create_harness()
    harness.answers = ["once"]
    result = await harness.call_tool("bash", command="touch x & wait; pwd", workdir="a b")
    assert result.text == str(project / "a b")
    assert (project / "a b/x").exists()
    assert harness.approval_requests[0].detail.startswith("cd './a b'")
    assert "missing is not a directory" in (await harness.call_tool("bash", command="pwd", workdir="missing")).text


async def test_rules_apply_to_a_command_with_a_workdir(create_harness, project):
    (project / "app").mkdir()
    (project / "app/private").write_text("hidden")
    harness = create_harness(allow=["shell(sleep:*)"], deny=["read(app/private)"])
    assert await harness.get_decision("bash", command="sleep 0", workdir="app") == "allow"
    assert await harness.get_decision("bash", command="cat private", workdir="app") == "deny"
    assert await harness.get_decision("bash", command="ls", workdir="..") == "ask"


async def test_utf16_line_endings_are_not_a_redraw(harness, project):
    (project / "log.txt").write_bytes("first\r\nsecond\r\n".encode("utf-16"))
    result = await harness.call_tool("bash", command="cat log.txt")
    assert result.text.replace("\ufffd", "").split() == ["first", "second"]
