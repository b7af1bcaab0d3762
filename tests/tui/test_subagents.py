"""Sub-agents on the screen: their rows, their meters and their transcripts."""

import shutil

import pytest

from deepctx.session.entries import SubagentStart
from tests.support.agent import BlockedReply, get_entries, make_agent, make_tool_call, make_tool_reply
from tests.support.screen import open_screen
from tests.support.subagents import DelegatingModel, make_task_reply


@pytest.fixture
def report(project):
    (project / "parser.py").write_text("x = 1\n")
    return BlockedReply("The [bold]parser[/bold] is fine.")


@pytest.fixture
def agent(project, report):
    scripts = {
        "Audit the parser": [make_tool_reply(make_tool_call("read", path="parser.py")), report],
        "Audit the lexer": ["No findings."],
    }
    return make_agent(project, DelegatingModel(make_task_reply(*scripts), scripts=scripts))


async def test_a_running_subagent_has_a_row_a_meter_and_a_live_transcript(agent, report):
    async with open_screen(agent) as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("1 running", "explore · 1 step", "read parser.py", " done")
        assert "━" in screen.find_line("◐ Audit the parser")

        await screen.press("ctrl+o", "up", "t")
        await screen.wait_for_dialog("SubagentTranscript")
        await screen.wait_for_text("explore: Audit the parser", "parser.py")
        report.release()
        await screen.wait_for_text("The [bold]parser[/bold] is fine.")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        await screen.wait_for_text("Done.", "2 steps")
        await screen.wait_until_hidden("Sub-agents")
        assert "is fine" not in screen.text


async def test_a_transcript_opens_after_a_resume_by_click_or_command(agent, report, project):
    report.release()
    async with open_screen(agent) as screen:
        await screen.run_turn("go")
    async with open_screen(make_agent(project, resume=agent.session.id)) as screen:
        await screen.wait_for_text("transcript ›")
        line = screen.find_line("transcript ›")
        await screen.pilot.click(offset=(line.index("transcript ›"), screen.lines.index(line)))
        await screen.wait_for_text("explore: Audit the parser", "is fine.")
        await screen.press("/", *"x = 1")
        await screen.wait_for_text("1 of 1")
        await screen.press("escape", "escape")
        await screen.wait_for_dialog(None)

        titles = [start.title for start in get_entries(screen.agent, SubagentStart)]
        await screen.submit_text(f"/agents {titles.index('Audit the lexer') + 1}")
        await screen.wait_for_text("explore: Audit the lexer", "No findings.")
        await screen.press("escape")
        await screen.wait_for_dialog(None)
        shutil.rmtree(screen.agent.session.subagent_store.root)
        await screen.submit_text("/agents 2")
        await screen.wait_for_text("There is no session")


async def test_escape_stops_running_and_queued_subagents(project):
    scripts = {f"job {number}": [BlockedReply()] for number in range(5)}
    async with open_screen(make_agent(project, DelegatingModel(make_task_reply(*scripts), scripts=scripts))) as screen:
        await screen.submit_text("go")
        await screen.wait_for_text("4 running", " queued")
        await screen.press("escape")
        await screen.wait_for_text("Stopped", "interrupted")
        await screen.wait_until_hidden("Sub-agents")
        assert "recall with session" not in screen.text
