"""Text from models, tools, files and names is never interpreted as markup or escape sequences."""

import json

from rich.cells import cell_len

from tests.support.screen import open_screen
from tests.support.server import Reply

HOSTILE_TEXT = "[/x][b \x1b[2J\x9b\x07漢字"


async def assert_shown_literally(screen, *prefixes):
    """Check that HOSTILE_TEXT follows each of `prefixes` on the screen, with its control characters escaped."""
    await screen.wait_for_text(*(f"{prefix}[/x][b" for prefix in prefixes))
    assert not set(screen.text) & set("\x1b\x9b\x07")
    assert {cell_len(line) for line in screen.lines} == {screen.app.size.width}


async def test_outside_text_is_literal_on_the_main_screen_and_in_every_dialog(
    model, tmp_path, monkeypatch, no_enter_guard
):
    project = tmp_path / f"dir{HOSTILE_TEXT.replace('/', '')}"
    (project / ".git").mkdir(parents=True)
    (project / ".git/HEAD").write_text(f"ref: refs/heads/br{HOSTILE_TEXT}\n")
    monkeypatch.chdir(project)
    monkeypatch.setenv("DEEPCTX_MODEL", "m[/x][b")
    model.models["openai-compatible"] = "listed[/x][b"
    plan = ("plan", {"items": [{"text": f"plan{HOSTILE_TEXT}", "status": "active"}]})
    model.queue_replies(
        Reply(calls=[plan, ("write", {"path": f"file{HOSTILE_TEXT}", "content": f"line{HOSTILE_TEXT}\n"})]),
        "words " * 3000,
    )
    model.summaries.append(f"# title{HOSTILE_TEXT}\n## Goals\ngoal{HOSTILE_TEXT}\n## Next steps\nGo on.")
    async with open_screen(size=(200, 50)) as screen:
        await screen.submit_text(f"request{HOSTILE_TEXT}")
        await screen.wait_for_dialog("ApprovalDialog")
        await assert_shown_literally(screen, "file", "line")
        await screen.press("enter")
        await screen.wait_until(lambda: not screen.agent.is_busy)
        await screen.run_turn("more")
        await screen.press("f2", "s")
        await assert_shown_literally(screen, "request", "write file")
        await screen.press("escape")
        for command in (f"/pin pin{HOSTILE_TEXT}", f"/session rename name{HOSTILE_TEXT}", "/compact"):
            await screen.submit_text(command)
        await assert_shown_literally(screen, "(br", "name", "Context m", "1. title", "• pin", "▸ plan")
        for keys, prefixes in [(["f3"], ["1. title", "goal"]), (["f3", "m"], ["request"]), (["f4"], ["❯ name"])]:
            await screen.press(*keys)
            await assert_shown_literally(screen, *prefixes)
            await screen.press(*["escape"] * len(keys))
        await screen.submit_text("/rewind 1")
        await assert_shown_literally(screen, "› request", "delete   file")
        await screen.press("escape", "escape")
        await screen.submit_text("/model")
        await assert_shown_literally(screen, "listed")
        await screen.paste(f"typed{HOSTILE_TEXT}")
        await assert_shown_literally(screen, "typed")
        await screen.press("escape")
        model.queue_replies(Reply(f"reason{HOSTILE_TEXT}", status=429, headers={"Retry-After": "50"}))
        await screen.submit_text("again")
        await assert_shown_literally(screen, "reason")


async def test_outside_text_is_literal_in_the_trust_dialog(model, project):
    (project / ".deepctx").mkdir()
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"odd": {"command": f"program{HOSTILE_TEXT}"}}}))
    async with open_screen() as screen:
        await assert_shown_literally(screen, "program")
