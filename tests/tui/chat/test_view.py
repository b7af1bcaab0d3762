import json
import random
import threading
from unittest.mock import Mock

import pytest
from textual import events

from deepctx.agent.events import ToolOutput
from deepctx.providers.base import ReasoningDelta, RetryScheduled, TextDelta
from deepctx.session.entries import AssistantMessage, Notice, ToolCall, ToolResult, UserMessage
from deepctx.tui.chat.items import CommandOutputItem
from deepctx.tui.prompt.editor import KEY_ACTIONS
from tests.support.agent import ScriptedModel, make_agent, make_text, make_tool_call, make_tool_reply, run_turn
from tests.support.screen import open_screen
from tests.support.server import Reply
from tests.tui.chat.helpers import (
    click_at,
    find_offset,
    get_chat,
    make_agent_calling,
    make_numbered_lines,
    post_mouse_event,
    stream_progress,
)

pytestmark = pytest.mark.usefixtures("model")  # without a provider, the first-run dialog opens


async def test_reply_is_shown_while_streaming_and_not_duplicated_when_logged(project, server, monkeypatch):
    for name, value in server.build_environment("deepseek").items():
        monkeypatch.setenv(name, value)
    end_gate = threading.Event()
    server.queue_replies(
        Reply("The **answer** is\n```python\nx = 42\n```", reasoning="Hmm.\n\nA second step", end_gate=end_gate)
    )
    async with open_screen() as screen:
        await screen.wait_for_text("What shall we work on?")
        await screen.submit_text("the question")
        await screen.wait_for_text("› the question", "Thinking", "The answer is", "x = 42")
        end_gate.set()
        await screen.wait_for_text("▸ Thought")
        assert screen.text.count("x = 42") == 1
        assert "What shall we work on?" not in screen.text
        await screen.press("ctrl+o", "up", "enter")
        await screen.wait_for_text("▾ Thought", "│ A second step")


async def test_tool_call_is_one_row_that_expands_by_key_or_click(project):
    (project / "a.py").write_text("def hidden_body():\n" + "    pass\n" * 9)
    async with open_screen(make_agent_calling(project, "read", path="a.py")) as screen:
        await screen.run_turn("look")
        await screen.wait_for_text("Done.")
        columns = screen.find_line("● read").split("│")[0].split()
        assert columns[:5] == ["●", "read", "a.py", "10", "lines"]
        assert int(columns[5]) > 20
        assert columns[6] == "tok"
        assert "hidden_body" not in screen.text
        await screen.press("ctrl+o", "up", "enter")
        await screen.wait_for_text("def hidden_body", "Enter fold", "Esc back to the prompt")
        await screen.press("escape")
        await click_at(screen, *find_offset(screen, "read"))
        await screen.wait_until_hidden("hidden_body")


async def test_edit_shows_its_diff_and_failed_command_its_last_lines(project):
    (project / "a.py").write_text("x = 1\n")
    calls = (
        make_tool_call("edit", path="a.py", old_string="1", new_string="2"),
        make_tool_call("bash", command="seq 100 130; exit 3"),
    )
    async with open_screen(make_agent(project, ScriptedModel(make_tool_reply(*calls)))) as screen:
        await screen.run_turn("change it")
        await screen.wait_for_text("1 - x = 1", "1 + x = 2", "✗ bash", "exit 3", "│ 130", "earlier lines")
        assert "│ 110" not in screen.text


async def test_live_command_output_is_shown_and_bounded(project):
    command = "printf '1%%\\r99%%\\n'; while [ ! -e go ]; do sleep 0.02; done"
    async with open_screen(make_agent_calling(project, "bash", command=command)) as screen:
        await screen.submit_text("run")
        await screen.wait_for_text("running", "│ 99%")
        for _ in range(50):
            get_chat(screen).handle_agent_event(
                ToolOutput(next(iter(screen.agent.context.history.open_calls)), "y\n" * 50_000)
            )
        assert len(get_chat(screen).transcript.items[-1].live_output) < 20_000
        (project / "go").touch()
        await screen.wait_for_text("● bash", "Done.")


async def test_retry_discards_the_streamed_text(project):
    async with open_screen(make_agent(project)) as screen:
        stream_progress(screen, ReasoningDelta("first idea"))
        stream_progress(screen, TextDelta("half an ans"))
        await screen.wait_for_text("first idea", "half an ans")
        stream_progress(screen, RetryScheduled("overloaded", 1, 0.0))
        stream_progress(screen, TextDelta("a new start"))
        await screen.wait_for_text("a new start", "overloaded")
        assert "half an" not in screen.text
        assert "first idea" not in screen.text


async def test_scroll_position_is_stable_while_text_streams(project):
    async with open_screen(make_agent(project), size=(80, 24)) as screen:
        chat = get_chat(screen)
        stream_progress(screen, TextDelta(make_numbered_lines(1, 100)))
        await screen.wait_for_text("line 100.")
        await screen.press("pageup")
        await screen.wait_for_text("More below")
        expected = [line[:40] for line in screen.lines[1:15]]
        stream_progress(screen, TextDelta(make_numbered_lines(101, 200)))
        chat.redraw()
        assert [line[:40] for line in screen.lines[1:15]] == expected
        await screen.press(*["pagedown"] * 9)
        stream_progress(screen, TextDelta(make_numbered_lines(201, 230)))
        await screen.wait_for_text("line 230.")
        await screen.press("ctrl+home")
        await screen.wait_for_text("What shall we work on?")
        await screen.pilot.resize_terminal(60, 20)
        await screen.wait_for_text("What shall we", "More below")
        await screen.press("ctrl+end")
        await screen.wait_for_text("line 230.")


async def test_messages_survive_compaction_and_resume_but_not_rewind(project):
    agent = make_agent(project, ScriptedModel(f"early answer {make_text(9000)}", make_text(9000), "late answer"))
    for text in ("first request", "second request", "third request"):
        await run_turn(agent, text)
    agent.start_compaction()
    await agent.wait_until_idle()
    await agent.close()
    async with open_screen(make_agent(project, resume=agent.session.id)) as screen:
        await screen.wait_for_text("late answer", "Checkpoint 1 · ", " → ")
        await screen.press("ctrl+o", "enter")
        await screen.wait_for_text("Ship it.")
        await screen.press("[", "[", "[")
        await screen.wait_for_text("› first request", "early answer")
        screen.agent.editor.undo_compaction()
        await screen.press("ctrl+end")
        await screen.wait_for_text("· undone")
        screen.agent.editor.rewind(screen.agent.context.requests[-1].id)
        await screen.wait_until_hidden("late answer")
        assert "Checkpoint 1 ·" not in screen.text
        get_chat(screen).load_session()
        assert "third request" not in screen.text
        assert "abc abc" in screen.text


async def test_dropped_result_is_marked_until_it_is_restored(project):
    (project / "a.txt").write_text(make_text(500))
    async with open_screen(make_agent_calling(project, "read", path="a.txt")) as screen:
        await screen.run_turn("look")
        result_id = next(item.id for item in screen.agent.context.items if item.kind == "result")
        screen.agent.editor.drop(result_id)
        await screen.wait_for_text("◌ read", "Dropped from the context")
        screen.agent.editor.restore(result_id)
        await screen.wait_for_text("● read")


async def test_search_steps_through_matches_and_expands_items_that_hide_them(project):
    (project / "a.txt").write_text("a Needle in a file\n")
    model = ScriptedModel(
        make_tool_reply(make_tool_call("read", path="a.txt")), make_numbered_lines(1, 60) + "one needle\ntwo needle"
    )
    async with open_screen(make_agent(project, model), size=(80, 24)) as screen:
        await screen.run_turn("find the NEEDLE")
        await screen.type_text("my draft")
        await screen.press("ctrl+f", *"needle")
        await screen.wait_for_text("1 of 3 messages ", "two needle")
        await screen.press("enter", "enter")
        await screen.wait_for_text("2 of 3 messages", "a Needle in a file")
        await screen.press("up")
        await screen.wait_for_text("3 of 3 messages", "find the NEEDLE")
        assert "in a file" not in screen.text
        await screen.press("down", "tab", "y")
        assert screen.app.clipboard.startswith("a.txt\na Needle in a file")
        await screen.press("/", *"[nothing")
        await screen.wait_for_text("no match")
        await screen.press("escape", "!")
        assert screen.draft == "my draft!"


async def test_wrapped_match_is_highlighted_in_both_rows(project):
    async with open_screen(make_agent(project, ScriptedModel("x" * 70 + " red kites fly")), size=(80, 24)) as screen:
        await screen.run_turn("go")
        await screen.press("ctrl+f", *"red kite")
        await screen.wait_for_text("1 of 1 message ")
        highlighted = [
            segment.text for line in screen.strips for segment in line if segment.style and segment.style.reverse
        ]
        assert highlighted[:2] == ["red", "kite"]


async def test_browse_keys_copy_a_reply_or_its_code_blocks(project):
    answer = "Try **this**:\n```sh\nmake\n```\nor\n```sh\nmake test\n```"
    async with open_screen(make_agent(project, ScriptedModel(answer))) as screen:
        await screen.run_turn("how?")
        await screen.press("ctrl+o", "y")
        assert screen.app.clipboard == answer
        await screen.press("c", "c")
        assert screen.app.clipboard == "make test"
        await screen.wait_for_text("Copied code block 2 of 2")


async def test_drag_copies_source_lines_and_double_click_copies_a_word(project):
    long_line = "start " + "word " * 20 + "end"
    model = ScriptedModel(f"{long_line}\n日本語のtext\nsee src/app.py.")
    async with open_screen(make_agent(project, model), size=(80, 24)) as screen:
        await screen.run_turn("go")
        await screen.wait_for_text("src/app.py")
        x, y = find_offset(screen, "start")
        await post_mouse_event(screen, events.MouseDown, x, y)
        await post_mouse_event(screen, events.MouseMove, x + 5, y + 2)
        await post_mouse_event(screen, events.MouseUp, x + 5, y + 2)
        assert screen.app.clipboard == f"{long_line}\n日本語"
        screen.app.copy_to_clipboard("")
        await screen.paste("my draft")
        await screen.press("ctrl+c")
        assert screen.app.clipboard.endswith("日本語")
        assert screen.draft == "my draft"
        await screen.press("ctrl+c")
        assert screen.draft == ""
        await screen.pilot.double_click(offset=find_offset(screen, "app.py"))
        assert screen.app.clipboard == "src/app.py"


@pytest.mark.parametrize("clicked_text", ["https", "middle", "end=1"])
async def test_double_click_copies_a_whole_url_that_wraps(project, clicked_text):
    url = f"https://example.test:8080/{'a' * 70}?middle={'b' * 70}&end=1"
    async with open_screen(make_agent(project, ScriptedModel(f"Open ({url}).")), size=(80, 24)) as screen:
        await screen.run_turn("go")
        await screen.wait_for_text("end=1")
        await screen.pilot.double_click(offset=find_offset(screen, clicked_text))
        assert screen.app.clipboard == url


@pytest.mark.parametrize("size", [(120, 60), (20, 8)])
async def test_untrusted_text_is_never_interpreted_as_markup_or_escape_codes(project, size):
    text = "[/x] [bold \x1b[2J\x1b]0;t\x07"
    agent = make_agent(project)
    calls = ToolCall("c", f"t{text}", json.dumps({"path": text})), ToolCall("d", "edit", "{}")
    for entry in (
        UserMessage(text=f"user {text}"),
        AssistantMessage(
            text=f"# {text}\n```{text}\n{text}\n```\n[a](<{text}>)",
            reasoning=text,
            calls=calls,
        ),
        ToolResult(call_id="c", name="t", text=text, brief=text, failed=True),
        ToolResult(
            call_id="d",
            name="edit",
            text="",
            diff=f"+++ {text}\n@@ -1 +1 @@\n-{text}\n+{text}",
        ),
        Notice(text=text),
    ):
        agent.session.append(entry)
    async with open_screen(agent, size=size) as screen:
        get_chat(screen).transcript.add_item(CommandOutputItem(text, text))
        await screen.paste(text)
        await screen.press("ctrl+o")
        for key in ("enter", "up") * 7:
            await screen.press(key)
            assert not set(screen.text) & set("\x1b\x07")
        await screen.press("/")
        await screen.paste(text)
        assert not set(screen.text) & set("\x1b\x07")
        assert size == (20, 8) or screen.text.count("[/x] [bold") >= 10


async def test_long_session_reads_only_the_visible_entries(project, monkeypatch):
    agent = make_agent(project)
    for number in range(1000):
        agent.session.append(UserMessage(text=f"request {number}."))
        agent.session.append(AssistantMessage(text=f"answer {number}."))
    read_entry = Mock(wraps=agent.session.read_entry)
    monkeypatch.setattr(agent.session, "read_entry", read_entry)
    async with open_screen(agent) as screen:
        await screen.wait_for_text("answer 999.")
        await screen.press("ctrl+home")
        await screen.wait_for_text("request 0.")
        await click_at(screen, get_chat(screen).region.right - 1, 18)
        await screen.wait_for_text("request 5")
        assert read_entry.call_count < 150


async def test_browsing_scrolls_through_a_tall_reply_before_leaving_it(project):
    async with open_screen(make_agent(project, ScriptedModel(make_numbered_lines(1, 40))), size=(80, 24)) as screen:
        await screen.run_turn("count")
        await screen.press("ctrl+o")
        seen_text = ""
        while "▎› count" not in screen.text and len(seen_text) < 100_000:
            seen_text += screen.text
            await screen.press("up")
        assert "▎› count" in screen.text
        assert all(f"line {number}." in seen_text for number in range(1, 41))


async def test_selection_and_diff_are_readable_without_color(project, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    model = ScriptedModel(make_tool_reply(make_tool_call("write", path="a.py", content="pass\n")))
    async with open_screen(make_agent(project, model)) as screen:
        await screen.run_turn("write it")
        await screen.wait_for_text("1 + pass", "Done.")
        await screen.pilot.double_click(offset=find_offset(screen, "Done."))
        segments = [segment for line in screen.strips[1:12] for segment in line if segment.style]
        assert [segment.text for segment in segments if segment.style.reverse] == ["Done"]
        assert all(segment.style.color is None or segment.style.color.is_default for segment in segments)


@pytest.mark.parametrize("seed", range(2))
async def test_random_keys_clicks_and_resizes_do_not_crash_the_screen(project, seed):
    rng = random.Random(seed)
    keys = [*"ab /@[]ycgG日", *KEY_ACTIONS, "up", "down", "enter", "tab", "escape", "pageup", "pagedown", "ctrl+r"]
    keys = [key for key in keys if key != "ctrl+d"] + ["ctrl+o", "ctrl+f"] * 3
    (project / "a.py").write_text("a = 1\n" * 30)
    model = ScriptedModel(
        make_tool_reply(make_tool_call("read", path="a.py"), text="a **b**"), make_numbered_lines(1, 30)
    )
    async with open_screen(make_agent(project, model)) as screen:
        await screen.run_turn("a request")
        chat = get_chat(screen)
        prompt = screen.app.main_screen.prompt
        prompt.disable_messages(prompt.Submitted)
        for _ in range(400):
            sample = rng.random()
            region = chat.region
            if sample < 0.01:
                await screen.pilot.resize_terminal(rng.choice((5, 30, 110)), rng.choice((4, 9, 30)))
            elif sample < 0.15 and region:
                event_type = rng.choice((events.MouseDown, events.MouseMove, events.MouseUp, events.MouseScrollUp))
                await post_mouse_event(
                    screen, event_type, rng.choice(region.column_range), rng.choice(region.line_range)
                )
            elif sample < 0.25:
                stream_progress(
                    screen, rng.choice((TextDelta("a b\n" * 9), ReasoningDelta("a"), RetryScheduled("busy", 1, 0.0)))
                )
            else:
                await screen.press(rng.choice(keys))
            chat.redraw()
        await screen.pilot.resize_terminal(80, 24)
        await screen.press("ctrl+end", "ctrl+home")
        await screen.wait_for_text("› a request")
