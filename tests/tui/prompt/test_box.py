import asyncio
import threading

import pytest
from PIL import Image, ImageGrab
from textual import events

from deepctx.tui.prompt.history import PromptHistory
from deepctx.util.errors import DeepctxError
from tests.support.agent import ScriptedModel, get_request_text, make_agent
from tests.support.polling import is_running, read_pid
from tests.support.screen import TerminalProcess, open_screen
from tests.support.server import Reply
from tests.tui.chat.helpers import find_offset

pytestmark = pytest.mark.usefixtures("model")  # without a provider, the first-run dialog opens


def get_user_messages(screen):
    return [request.text for request in screen.agent.context.requests]


async def submit_draft(screen):
    """Press Enter, wait for the turn, and return the last message that the model received."""
    request_count = len(screen.agent.provider.requests)
    await screen.press("enter")
    await screen.wait_until(lambda: len(screen.agent.provider.requests) > request_count and not screen.agent.is_busy)
    return screen.agent.provider.requests[-1].messages[-1]


async def test_enter_submits_and_the_editor_grows_with_its_lines(project):
    async with open_screen(make_agent(project), size=(80, 24)) as screen:
        await screen.press("enter", *"one", "shift+enter", *"日本語", "ctrl+j", *"three", "up", "ctrl+e", "!")
        await screen.wait_for_text("│ › one", "│   日本語!", "│   three")
        await screen.press("down", *["ctrl+j"] * 10, *"last")
        await screen.wait_for_text("│   last", "↑ 5 more")
        assert (await submit_draft(screen)).text == "one\n日本語!\nthree" + "\n" * 10 + "last"
        assert screen.draft == ""
        assert len(get_user_messages(screen)) == 1


async def test_up_recalls_history_from_earlier_runs_and_keeps_the_draft(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.run_turn("first")
        await screen.run_turn("second\nof two lines")
        await screen.type_text("left unsent")
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("draft")
        for expected in ("left unsent", "second\nof two lines", "first", "first"):
            await screen.press("up")
            assert screen.draft == expected
        await screen.wait_for_text("history 3 of 3")
        await screen.press("down", "down", "down", "down")
        assert screen.draft == "draft"
        await screen.press("up", "enter", "up", "up")
        assert screen.draft == "draft"


async def test_cleared_draft_can_be_undone_and_open_draft_is_autosaved(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("precious")
        await screen.press("ctrl+c")
        assert screen.draft == ""
        await screen.press("ctrl+z", "!")
        assert screen.draft == "precious!"
        await screen.wait_until(lambda: PromptHistory(project, redact=str).load_entries() == ["precious!", "precious"])


async def test_ctrl_r_searches_the_history(project):
    for text in ("fix the parser", "write docs", "test the Parser"):
        PromptHistory(project, redact=str).add_entry(text)
    async with open_screen(make_agent(project)) as screen:
        await screen.press("ctrl+r", *"parser")
        await screen.wait_for_text("▸ test the Parser", "fix the parser")
        assert "write docs" not in screen.text
        await screen.press("ctrl+r", "enter")
        assert screen.draft == "fix the parser"
        assert not get_user_messages(screen)


@pytest.mark.parametrize("draft", ["", "my draft", "two\nlines"])
@pytest.mark.parametrize(
    "keys", [[*"aud", "escape"], [*"aud", "ctrl+c"], [*"no match", "escape"], [*"no match", "enter"]], ids=str
)
async def test_canceled_history_search_restores_the_draft_and_the_cursor(project, draft, keys):
    PromptHistory(project, redact=str).add_entry("audit the parser")
    async with open_screen(make_agent(project)) as screen:
        await screen.paste(draft)
        await screen.press("left", "ctrl+r", *keys, "!")
        assert screen.draft == f"{draft[:-1]}!{draft[-1:]}"
        assert not get_user_messages(screen)


async def test_history_search_keeps_the_draft_that_it_replaces(project):
    PromptHistory(project, redact=str).add_entry("audit the parser")
    async with open_screen(make_agent(project)) as screen:
        await screen.paste("line\n" * 50)
        await screen.press("ctrl+r", *"aud", "escape")
        await screen.wait_for_text("[Pasted 50 lines")
        await screen.press("ctrl+r", *"aud", "enter")
        assert screen.draft == "audit the parser"
        await screen.press("up")
        assert screen.draft == "line\n" * 50


async def test_keys_apply_in_order_when_they_arrive_in_one_burst(project):
    async with open_screen(make_agent(project)) as screen:
        for key in ["a", "b", "backspace", "c", "left", "d", "ctrl+a", "e"]:
            screen.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await screen.wait_until(lambda: "e" in screen.draft)
        assert screen.draft == "eadc"


async def test_ctrl_c_copies_selected_text_before_it_clears_the_draft(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.press(*"one two", "ctrl+shift+left", "ctrl+c")
        assert screen.app.clipboard == "two"
        assert screen.draft == "one two"
        await screen.press("ctrl+c")
        assert screen.draft == ""


async def test_clicks_accept_a_candidate_and_move_the_cursor(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("/co")
        await screen.wait_for_text("/compact")
        await screen.pilot.pause()  # the menu moves as it shrinks
        await screen.pilot.click(offset=find_offset(screen, "/compact"))
        await screen.wait_until(lambda: screen.draft == "/compact ")
        await screen.press("right", "ctrl+o")
        await screen.wait_for_text("› /compact")
        x, y = find_offset(screen, "› /compact")
        await screen.pilot.click(offset=(x + 3, y))
        await screen.press("x")
        assert screen.draft == "/xcompact "


async def test_slash_commands_are_completed_and_run(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("/co")
        await screen.wait_for_text("▸ /context", "/compact", "Esc close the list")
        await screen.press("down", "tab")
        await screen.wait_for_text("/compact [FOCUS | cancel | undo]")
        await screen.press("ctrl+u", *"/sea", "enter")
        assert screen.draft == "/search "
        await screen.press("ctrl+u", *"/the", "escape")
        await screen.wait_until_hidden("Change the colors")
        await screen.press("ctrl+u", *"/cont", "enter")
        await screen.wait_for_text("▏ ■ System prompt")


async def test_file_mention_is_completed_and_attached(project):
    (project / "my docs").mkdir()
    (project / "my docs/notes.md").write_text("the secret plan\n")
    (project / "other.py").write_text("pass\n")
    async with open_screen(make_agent(project)) as screen:
        await screen.press(*"read @my", "tab")
        await screen.wait_until(lambda: screen.draft == 'read @"my docs/')
        await screen.wait_for_text("notes.md")
        await screen.press("n", "enter")
        await screen.wait_until(lambda: screen.draft == 'read @"my docs/notes.md" ')
        await screen.type_text("mail a@b.c and @other.py")
        message = await submit_draft(screen)
        assert "the secret plan" in message.text
        assert "pass" in message.text
        await screen.wait_for_text("+ my docs/notes.md · 1 line")


async def test_enter_does_not_accept_a_fuzzy_file_match(project):
    (project / "proper_types.py").touch()
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("use @property")
        await screen.wait_for_text("proper_types.py")
        assert (await submit_draft(screen)).text == "use @property"


async def test_long_paste_is_folded_and_sent_in_full(project):
    pasted = "\r".join(f"row {number}" for number in range(300))
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("see ")
        await screen.paste(pasted)
        await screen.wait_for_text("see [Pasted 300 lines · ~", "tokens]", "Tab to unfold")
        await screen.press("tab")
        await screen.wait_for_text("row 299")
        await screen.press("ctrl+z")
        await screen.wait_for_text("[Pasted 300 lines")
        assert (await submit_draft(screen)).text == "see " + pasted.replace("\r", "\n")
        await screen.wait_for_text("see row 0", "292 more lines", "row 299")


async def test_dropped_and_clipboard_images_are_attached(project, tmp_path, monkeypatch):
    Image.new("RGB", (30, 20)).save(tmp_path / "a shot.png")
    clipboard = [Image.new("RGB", (8, 8)), None]
    monkeypatch.setattr(ImageGrab, "grabclipboard", clipboard.pop)
    async with open_screen(make_agent(project, allowAll=False)) as screen:
        await screen.paste(f"'{tmp_path}/a shot.png'")
        await screen.press("ctrl+v")
        await screen.wait_for_text("The clipboard holds no image")
        await screen.press("ctrl+v")
        await screen.wait_until(lambda: screen.draft.count("@") == 2)
        assert [(image.width, image.height) for image in (await submit_draft(screen)).images] == [(30, 20), (8, 8)]
        await screen.wait_for_text("a shot.png · 30×20")


async def test_a_mentioned_secrets_file_is_shown_as_not_attached(project):
    (project / ".env").write_text("PASSWORD=1")
    async with open_screen(make_agent(project, allowAll=False)) as screen:
        await screen.run_turn("see @.env please")
        await screen.wait_for_text(".env · not attached: it may hold secrets")


async def test_shell_command_runs_and_its_output_reaches_the_model(project):
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("!echo $((6 * 7))")
        await screen.wait_for_text("Shell command")
        await screen.press("enter")
        await screen.wait_for_text("! echo $((6 * 7))", "│ 42")
        await screen.wait_until(lambda: not screen.agent.is_busy)
        await screen.run_turn("and?")
        assert "42" in get_request_text(screen.agent.provider.requests[-1])
        screen.app.main_screen.chat.load_session()
        await screen.wait_for_text("! echo $((6 * 7))", "│ 42")


async def test_queued_messages_are_listed_and_up_restores_them(project):
    reply = asyncio.get_running_loop().create_future()
    async with open_screen(make_agent(project, ScriptedModel(lambda request: reply))) as screen:
        await screen.submit_text("start")
        await screen.wait_until(lambda: screen.agent.provider.requests)
        for text in ("one", "two"):
            await screen.submit_text(text)
        await screen.wait_for_text("↳ one", "↳ two", "↑ to edit")
        await screen.press("up")
        assert screen.draft == "one\n\ntwo"
        await screen.wait_until_hidden("↳ one")
        await screen.press("!", "enter")
        await screen.wait_for_text("↳ one two!")
        reply.set_result("Started.")
        await screen.wait_for_text("Done.")
        assert get_user_messages(screen) == ["start", "one\n\ntwo!"]
        assert "↳" not in screen.text


async def test_failed_turn_restores_the_queue_before_the_draft(project):
    reply = asyncio.get_running_loop().create_future()
    async with open_screen(make_agent(project, ScriptedModel(lambda request: reply))) as screen:
        await screen.submit_text("start")
        await screen.wait_until(lambda: screen.agent.provider.requests)
        await screen.submit_text("queued")
        await screen.wait_for_text("↳ queued")
        await screen.type_text("typi")
        reply.set_result(DeepctxError("The server is down."))
        await screen.wait_for_text("✗ The server is down.")
        await screen.type_text("ng")
        assert screen.draft == "queued\n\ntyping"
        assert screen.text.count("server is down") == 1


async def test_external_editor_changes_the_draft_only_on_success(project, monkeypatch):
    async with open_screen(make_agent(project)) as screen:
        await screen.type_text("draft")
        for editor in ("echo ' edited' >>", 'fail() { echo changed > "$1"; false; }; fail'):
            monkeypatch.setenv("EDITOR", editor)
            await screen.press("ctrl+g")
            await screen.app.workers.wait_for_complete()
            assert screen.draft == "draft edited"
        monkeypatch.setenv("EDITOR", "no-such-editor")
        await screen.press("ctrl+g")
        await screen.wait_for_text("Cannot start the editor no-such-editor")
        assert screen.draft == "draft edited"


def test_agent_continues_while_the_external_editor_is_open(project, model):
    start_gate = threading.Event()
    model.queue_replies(Reply("Meanwhile.", calls=[("glob", {"pattern": "*"})], start_gate=start_gate))
    editor = 'edit() { echo Editing; read words; echo " $words" >> "$1"; }; edit'
    with TerminalProcess(env={"EDITOR": editor}) as terminal:
        terminal.wait_for_text("Ask, or describe")
        terminal.type_text("go\x1b[13;2uon\x1b[27;2;13~now\r")
        terminal.wait_until(lambda: model.requests and model.requests[0].messages)  # it is listed before it is parsed
        assert model.requests[0].messages[-1].text == "go\non\nnow"
        terminal.type_text("draft\x07")
        terminal.wait_until(lambda: "Editing" in terminal.output)
        start_gate.set()
        terminal.wait_until(lambda: len(model.requests) == 2)
        assert "Meanwhile" not in terminal.output
        terminal.type_text("from outside\n")
        terminal.wait_for_text("› draft from outside", "Meanwhile.", "Done.")


def test_sigterm_stops_the_external_editor_and_keeps_the_draft(project):
    with TerminalProcess(env={"EDITOR": "edit() { echo $$ > editor.pid; read words; }; edit"}) as terminal:
        terminal.wait_for_text("Ask, or describe")
        terminal.type_text("draft\x07")
        terminal.wait_until(lambda: read_pid("editor.pid"))
        terminal.process.terminate()
        assert terminal.wait_for_exit() == 143
        terminal.wait_until(lambda: not is_running(read_pid("editor.pid")))
        assert terminal.is_restored
    assert PromptHistory(project, redact=str).load_entries() == ["draft"]
