"""The main screen's keys, help and themes, and the recovery of unsent messages."""

import asyncio
import json
import socket
import sys
from pathlib import Path

import pytest
from PIL import Image

from deepctx.commands.registry import COMMANDS
from deepctx.settings.load import load_settings
from deepctx.tui.dialogs.help import KEY_SECTIONS
from deepctx.tui.main_screen import MainScreen
from deepctx.tui.panels.header import get_branch_name
from deepctx.tui.prompt.draft import MAX_PASTE_CHARS
from deepctx.tui.theme import DARK, LIGHT
from tests.support.polling import is_running, read_pid
from tests.support.screen import create_agent_factory, open_screen
from tests.support.server import Reply


async def test_help_lists_every_command(model):
    async with open_screen(size=(80, 24)) as screen:
        await screen.press("f1")
        pages = ""
        for _ in range(8):
            pages += screen.text
            await screen.press("pagedown")
        assert all(f"/{command.name}" in pages for command in COMMANDS)
        assert "Shift+Tab" in pages
        await screen.press("escape")
        await screen.wait_for_dialog(None)


def test_the_manual_has_every_key():
    manual = (Path(__file__).parents[2] / "docs/screen.md").read_text()
    keys = [key for hints in KEY_SECTIONS.values() for names, _ in hints for key in names.split(", ")]
    assert [key for key in keys if key not in manual] == []


def uses_light_palette(screen):
    styles = [segment.style for line in screen.strips for segment in line if segment.text.strip()]
    used = {color.triplet.hex for style in styles for color in (style.color, style.bgcolor)}
    return {LIGHT.background, LIGHT.accent} <= used <= set(LIGHT)


async def test_the_palette_runs_a_command_and_keeps_the_draft(model, project):
    async with open_screen() as screen:
        await screen.type_text("my draft")
        await screen.press("ctrl+p", *"light", "enter")
        await screen.wait_until(lambda: screen.app.theme == "deepctx-light")
        assert screen.draft == "my draft"
        assert load_settings(project).settings.theme == "light"
        await screen.press("ctrl+p", *"rename", "enter")
        await screen.wait_for_dialog("TextInputDialog")
        await screen.press(*"Plums", "enter")
        await screen.wait_until(lambda: "Plums" in screen.lines[0])
        assert screen.draft == "my draft"
        assert uses_light_palette(screen)
    async with open_screen() as screen:
        await screen.wait_for_text("Free space")
        assert uses_light_palette(screen)


@pytest.mark.parametrize("colors", [DARK, LIGHT], ids=lambda colors: colors.name)
def test_text_has_enough_contrast_in_both_themes(colors):
    def compute_luminance(color):
        parts = (byte / 255 for byte in bytes.fromhex(color[1:]))
        red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    for name in ("text", "muted", "accent", "success", "warning", "error", "violet", "teal", "orange", "pink"):
        for background in (colors.background, colors.surface):
            low, high = sorted(map(compute_luminance, (getattr(colors, name), background)))
            assert high / low >= 4.5, name


async def test_a_message_is_kept_after_a_server_error_and_f5_sends_it_once(model, monkeypatch):
    model.queue_replies(Reply("No such key", status=401))
    async with open_screen() as screen:
        await screen.run_turn("my careful words")
        await screen.wait_for_text("(401)", "my careful words", "F5")
        await screen.press("f5")
        await screen.wait_for_text("Done.")
    assert model.requests[-1].text.count("my careful words") == 1


async def test_a_refused_key_names_the_variable_that_holds_it(model):
    model.queue_replies(Reply("No such key", status=401))
    async with open_screen(size=(240, 40)) as screen:
        await screen.run_turn("go")
        await screen.wait_for_text("change DEEPCTX_API_KEY and restart")


async def test_a_missing_key_points_to_the_provider_setup(model, monkeypatch):
    monkeypatch.delenv("DEEPCTX_API_KEY")
    async with open_screen(size=(240, 40)) as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("requires an API key", "run /model in the TUI and press Ctrl+N")


async def test_the_status_line_counts_background_jobs_until_they_end(model, project):
    async with open_screen() as screen:
        await screen.submit_text("!until [ -e finished ]; do sleep 0.1; done &")
        await screen.wait_for_text("1 background job · /jobs")
        (project / "finished").touch()
        await screen.wait_until_hidden("1 background job · /jobs")


async def test_a_model_that_rejects_images_is_reported_for_each_message_with_one(model, project):
    Image.new("RGB", (8, 8)).save(project / "a.png")
    model.supports_images = False
    async with open_screen(size=(240, 40)) as screen:
        for text in ("see @a.png", "no image here", "see @a.png again"):
            await screen.run_turn(text)
        await screen.wait_until(lambda: screen.text.count("Done.") == 3)
        assert screen.text.count("takes no images, so it did not see yours") == 2


async def test_a_rejected_option_is_reported_although_the_retry_is_immediate(model):
    model.queue_replies(Reply("Unknown parameter: stream_options", status=400))
    async with open_screen(size=(240, 40)) as screen:
        await screen.run_turn("go")
        await screen.wait_for_text("(now sending", "Done.")


async def test_an_unreachable_server_is_reported_and_the_message_kept(model, monkeypatch):
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEEPCTX_BASE_URL", f"http://127.0.0.1:{unconnected_socket.getsockname()[1]}/v1")
        async with open_screen() as screen:
            await screen.run_turn("my careful words")
            await screen.wait_for_text("Cannot reach", "my careful words")
            await screen.press("up")
            assert screen.draft == "my careful words"


async def test_a_message_that_is_refused_returns_to_the_prompt(model, project):
    (project / "broken.png").write_bytes(b"no image")
    async with open_screen() as screen:
        await screen.submit_text("what is in @broken.png here")
        await screen.wait_for_text("✗")
        assert screen.draft == "what is in @broken.png here"
        assert not model.requests


async def test_a_mistyped_command_is_kept_in_the_history(model):
    async with open_screen() as screen:
        await screen.submit_text("/compcat the parser")
        await screen.wait_for_text("Did you mean /compact?")
        await screen.press("up")
        assert screen.draft == "/compcat the parser"


async def test_the_cause_of_a_retry_fits_on_the_status_line(model):
    model.queue_replies(Reply("Slow down", status=429, headers={"Retry-After": "50"}))
    async with open_screen(size=(80, 24)) as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("Retrying in", "reports a rate limit (429)")


@pytest.mark.parametrize("wait_kind", ["stream", "retry"])
async def test_esc_stops_a_wait_and_returns_the_queue_to_the_prompt(model, gate, wait_kind):
    replies = {
        "stream": Reply("Half", end_gate=gate),
        "retry": Reply("Slow down", status=429, headers={"Retry-After": "50"}),
    }
    model.queue_replies(replies[wait_kind])
    async with open_screen() as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("Half" if wait_kind == "stream" else "Retrying in", "Esc stop")
        await screen.submit_text("and then")
        await screen.press("f1", "escape")
        assert screen.agent.is_busy
        await screen.press("escape")
        await screen.wait_until_hidden("Esc stop")
        await screen.wait_until(lambda: screen.draft == "and then")
    assert len(model.requests) == 1


async def test_esc_ends_a_pipeline_and_starts_no_later_call(model, project):
    pipeline = ("bash", {"command": "sh -c 'echo $$ > pid; exec sleep 600' | cat"})
    model.queue_replies(Reply(calls=[pipeline, ("bash", {"command": "touch later"})]))
    async with open_screen(create_agent_factory("--allow-all")) as screen:
        await screen.submit_text("go")
        await screen.wait_until(lambda: read_pid("pid"))
        await screen.wait_for_text("Running bash")
        await screen.press("escape")
        await screen.wait_until(lambda: not screen.agent.is_busy and not is_running(read_pid("pid")))
    assert not (project / "later").exists()


async def test_esc_cancels_an_mcp_call_that_never_returns(model, home):
    program = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "mcp/mcp_server.py"), "0"]}
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"slow": program}}))
    model.queue_replies(Reply(calls=[("mcp__slow__hang", {"text": "pid"})]))
    async with open_screen(create_agent_factory("--allow-all")) as screen:
        await screen.wait_until(lambda: screen.agent.get_context_usage().categories["mcp_tools"])
        await screen.submit_text("go")
        await screen.wait_until(lambda: read_pid("pid"))
        await screen.press("escape")
        await screen.wait_for_text("Stopped")
    assert not is_running(read_pid("pid"))


async def test_an_mcp_server_that_fails_is_reported_once(model, home):
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"broken": {"command": "no-such-program"}}}))
    async with open_screen() as screen:
        await screen.wait_for_text("MCP server broken")
        await screen.run_turn("go")
        await screen.wait_for_text("Done.")
        assert screen.text.count("MCP server broken") == 1


async def test_a_background_child_and_a_reader_of_input_do_not_block_the_screen(model):
    async with open_screen() as screen:
        await screen.submit_text("!sleep 600 & echo $! > pid; cat; echo over-$((1 + 1))")
        await screen.wait_for_text("over-2")
        await screen.wait_until(lambda: not screen.agent.is_busy)
        assert is_running(read_pid("pid"))
    await screen.wait_until(lambda: not is_running(read_pid("pid")))


async def test_only_a_long_turn_or_its_approval_sends_a_notification(model, monkeypatch):
    notifications = []
    async with open_screen() as screen:
        monkeypatch.setattr(screen.app.main_screen, "send_notification", notifications.append)
        await screen.run_turn("quick")
        assert not notifications
        monkeypatch.setattr(MainScreen, "LONG_TURN_SECONDS", 0)
        model.queue_replies(Reply(calls=[("bash", {"command": "touch a"})]))
        await screen.submit_text("slow")
        await screen.wait_for_dialog("ApprovalDialog")
        await screen.press("escape")
        await screen.wait_until(lambda: len(notifications) == 2)
    assert notifications[0].startswith("Needs an answer")
    assert notifications[1] == "Finished"


async def test_ctrl_c_clears_then_warns_then_quits(model):
    async with open_screen() as screen:
        await screen.press(*"words", "ctrl+c")
        assert screen.draft == ""
        await screen.press("ctrl+c")
        assert screen.app.return_code is None
        assert "again to quit" in screen.text
        await screen.press("ctrl+c")
        assert screen.app.return_code == 0


@pytest.mark.parametrize("size", [(20, 6), (45, 12), (300, 80)])
async def test_every_dialog_opens_at_any_size(model, size):
    dialog_names = {"f1": "HelpDialog", "f2": "Inspector", "f3": "CheckpointBrowser", "f4": "SessionPicker"}
    async with open_screen(size=size) as screen:
        await screen.run_turn("hello")
        for key, dialog in dialog_names.items():
            await screen.press(key, "pagedown")
            assert screen.dialog_name == dialog
            assert len(screen.lines) == size[1]
            await screen.press("escape")


def test_the_branch_is_read_from_a_repository_or_a_worktree(project, tmp_path):
    (project / ".git/HEAD").write_text("ref: refs/heads/fix/parser\n")
    worktree = tmp_path / "tree"
    worktree.mkdir()
    (worktree / ".git").write_text(f"gitdir: {project}/.git\n")
    assert get_branch_name(project / "src") == get_branch_name(worktree) == "fix/parser"


async def test_escape_stops_waiting_for_a_slow_command(model, monkeypatch):
    async with open_screen() as screen:
        monkeypatch.setattr(type(screen.agent.provider), "list_models", lambda self: asyncio.Event().wait())
        await screen.submit_text("/model list")
        await screen.wait_for_text("Running /model list", "Esc stop waiting")
        await screen.press("escape")
        await screen.wait_for_text("Stopped waiting for /model list")
        await screen.run_turn("hello")
        await screen.wait_until_hidden("Esc stop")


async def test_escape_cancels_a_custom_command_and_its_shell_command(model, project):
    (project / ".deepctx/commands").mkdir(parents=True)
    (project / ".deepctx/commands/slow.md").write_text("Explain !`tail -f .deepctx/commands/slow.md`")
    async with open_screen() as screen:
        await screen.submit_text("/slow")
        await screen.wait_for_text("Running /slow")
        (command_task,) = [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "run_command"]
        await screen.press("escape")
        await screen.wait_for_text("Stopped waiting for /slow")
        assert command_task.cancelled()
        assert not screen.agent.context.requests


async def test_a_paste_past_the_limit_is_refused_and_the_draft_kept(model):
    async with open_screen() as screen:
        await screen.type_text("see ")
        await screen.paste("x" * (MAX_PASTE_CHARS + 1))
        await screen.wait_for_text("Nothing was pasted", f"{MAX_PASTE_CHARS:,}")
        assert screen.draft == "see "


async def test_the_side_panel_can_be_expanded_on_a_small_terminal(model):
    async with open_screen(size=(80, 24)) as screen:
        await screen.press("ctrl+b")
        await screen.wait_for_text("System prompt", "Free space", "Buffer")
        await screen.press("ctrl+b")
        await screen.wait_until_hidden("Free space")


async def test_output_is_headed_by_its_command(model):
    async with open_screen() as screen:
        await screen.submit_text("/diff")
        await screen.wait_for_text("▏ /diff")


async def test_a_resumed_shell_command_keeps_its_lines_apart_from_its_output(model):
    async with open_screen() as screen:
        await screen.run_turn("hello")
        await screen.submit_text("!echo $((6 * 7))\necho second")
        await screen.wait_until(lambda: "│ 42" in screen.text and not screen.agent.is_busy)
    async with open_screen(create_agent_factory("--continue")) as screen:
        await screen.wait_for_text("! echo $((6 * 7))", "   echo second", "│ 42", "│ second")
        assert "│ echo second" not in screen.text
