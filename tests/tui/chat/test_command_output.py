import random
import tracemalloc

import pytest

from deepctx.session.entries import AssistantMessage, ToolCall, ToolResult
from deepctx.tui.chat.command_output import PAGE_BYTES, SavedOutput
from tests.support.agent import make_agent
from tests.support.screen import open_screen
from tests.tui.chat.helpers import click_at, find_offset, get_chat, make_agent_calling

pytestmark = pytest.mark.usefixtures("model")  # without a provider, the first-run dialog opens

SIZE = (80, 24)  # too narrow for the side panel
LONG_COMMAND = "seq -f 'test case %g done' 3825"


def get_output_lines(screen):
    """Return the text of the visible rows below a headline, without the edges and the margin."""
    return [line[5:-1].rstrip() for line in screen.lines if line[1:5] == "  │ "]


def find_saved_output(agent):
    (path,) = (agent.session.directory / "outputs").iterdir()
    return path


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "{ seq 40; echo '2 failed, 38 passed'; exit 1; } | tail -n 14",
            ["… 10 earlier lines", "38", "39", "40", "2 failed, 38 passed"],
        ),
        (
            f"{LONG_COMMAND}; exit 1",
            ["… 3,821 earlier lines", *(f"test case {number} done" for number in range(3822, 3826))],
        ),
        ("seq 20000", ["… 19,996 earlier lines", "19997", "19998", "19999", "20000"]),
        ("seq 9; echo; echo", ["… 5 earlier lines", "6", "7", "8", "9"]),
        ("seq 9; printf last; exit 2", ["… 6 earlier lines", "7", "8", "9", "last"]),
        ("echo only; exit 3", ["only"]),
        (r"printf '1%%\r50%%\r100%%\n'", ["100%"]),
        ("true", []),
    ],
)
async def test_command_shows_its_last_lines_and_the_real_count_also_after_resuming(project, command, expected):
    agent = make_agent_calling(project, "bash", command=command)
    async with open_screen(agent, size=SIZE) as screen:
        await screen.run_turn("run it")
        await screen.wait_for_text("Done.")
        assert get_output_lines(screen) == expected
    async with open_screen(make_agent(project, resume=agent.session.id), size=SIZE) as screen:
        await screen.wait_for_text("Done.")
        assert get_output_lines(screen) == expected


async def test_expanded_command_shows_every_line_of_its_saved_output(project):
    async with open_screen(make_agent_calling(project, "bash", command=LONG_COMMAND), size=(80, 400)) as screen:
        await screen.run_turn("run it")
        await screen.press("ctrl+o", "up", "enter")
        seen_lines = get_output_lines(screen)
        while "Done." not in screen.text:
            await screen.press("pagedown")
            seen_lines += get_output_lines(screen)
        assert list(dict.fromkeys(seen_lines)) == [f"test case {number} done" for number in range(1, 3826)]
        await screen.press("left")
        await screen.wait_for_text("run it", "… 3,821 earlier lines", "Done.")


async def test_search_finds_a_line_that_is_only_in_the_saved_output(project):
    async with open_screen(make_agent_calling(project, "bash", command=LONG_COMMAND), size=SIZE) as screen:
        await screen.run_turn("run it")
        await screen.press("ctrl+f", *"case 2000 ")
        await screen.wait_for_text("1 of 1 message ", "test case 2000 done", "test case 2001 done")


async def test_shell_command_shows_the_real_count_and_expands_to_its_saved_output(project):
    async with open_screen(make_agent(project), size=(80, 40)) as screen:
        await screen.submit_text(f"!{LONG_COMMAND}; exit 4")
        await screen.wait_for_text("… 3,805 earlier lines", "test case 3825 done", "[exit 4]")
        await screen.press("ctrl+o", "enter", *["pagedown"] * 5)
        await screen.wait_for_text("test case 170 done")


async def test_memory_is_bounded_while_scrolling_through_a_large_saved_output(project):
    agent = make_agent_calling(project, "bash", command="seq 1000000")
    async with open_screen(agent, size=SIZE) as screen:
        await screen.run_turn("run it")
        await screen.wait_for_text("… 999,996 earlier lines")
        tracemalloc.start()
        try:
            await click_at(screen, *find_offset(screen, "seq 1000000"))
            region = get_chat(screen).region
            await click_at(screen, region.right - 1, region.y + region.height // 2)
            middle_lines = get_output_lines(screen)
            await screen.press("ctrl+end")
            await screen.wait_for_text("│ 999990", "│ 1000000", "Done.")
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert 400_000 < int(middle_lines[0]) < 600_000
        assert peak_bytes < find_saved_output(agent).stat().st_size


async def test_expanded_command_shows_its_preview_if_the_saved_output_was_deleted(project):
    agent = make_agent_calling(project, "bash", command=LONG_COMMAND)
    async with open_screen(agent, size=SIZE) as screen:
        await screen.run_turn("run it")
        await screen.press("ctrl+o", "up", "enter")
        find_saved_output(agent).unlink()
        await screen.press(*["pagedown"] * 30, "left", "right")
        await screen.wait_for_text("test case 1 done")


async def test_preview_from_a_format_1_log_shows_no_wrong_count(project):
    agent = make_agent(project)
    preview = "1\n2\n[deepctx omitted the middle of 99,999 bytes, 3,825 lines]\n" + "tail\n" * 50 + "[exit 1]"
    agent.session.append(AssistantMessage(calls=(ToolCall("c", "bash", '{"command": "make"}'),)))
    agent.session.append(ToolResult(call_id="c", name="bash", text=preview, brief="exit 1", failed=True))
    async with open_screen(agent, size=SIZE) as screen:
        await screen.wait_for_text("✗ bash")
        assert get_output_lines(screen) == ["… earlier lines", "tail", "tail", "tail", "[exit 1]"]


@pytest.mark.parametrize("seed", range(10))
def test_pages_concatenate_to_the_file_and_never_split_a_character(tmp_path, seed):
    rng = random.Random(seed)
    lengths = [0, 1, 80, PAGE_BYTES // 3, PAGE_BYTES - 1, PAGE_BYTES, 3 * PAGE_BYTES]
    text = "\n".join(rng.choice("aé日👩") * rng.choice(lengths) for _ in range(20))
    path = tmp_path / "output.txt"
    path.write_text(text)
    saved_output = SavedOutput(path, page_count=len(text.encode()) // PAGE_BYTES + 1)
    pages = [saved_output.read_page(index) for index in range(saved_output.page_count)]
    assert "".join(pages) == text
    assert max(len(page.encode()) for page in pages) <= 2 * PAGE_BYTES
