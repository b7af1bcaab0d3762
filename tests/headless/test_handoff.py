"""`/handoff` through a real `deepctx -p`."""

import pytest

from tests.support.cli import parse_events, run_cli

SUMMARY = "# Pears\n## Goals\nPick pears.\n## Next steps\nSell them."


def test_handoff_works_on_the_goal_in_a_new_session_that_can_be_continued(project, server):
    environment = server.build_environment()
    server.queue_replies("Planted.", "Harvested.")
    server.summaries.append(SUMMARY)
    run_cli("-p", "Plant an orchard.", env=environment)
    assert run_cli("--continue", "-p", "/handoff", env=environment).returncode == 2

    process = run_cli("--continue", "-p", "/handoff harvest it", "--output-format", "json", env=environment)
    (handoff,) = parse_events(process.stdout, "handoff")
    (result,) = parse_events(process.stdout, "result")
    assert (handoff["summary"], result["text"], result["requests"]) == (SUMMARY, "Harvested.", 2)
    assert result["session"] == handoff["id"] != handoff["parent"]

    run_cli("--continue", "-p", "Go on.", env=environment)
    assert "Pick pears." in server.requests[-1].text
    assert "orchard" not in server.requests[-1].text

    heading, _, summary = run_cli("--continue", "-p", "/checkpoints 1", env=environment).stdout.partition("\n\n")
    assert " · handoff · " in heading
    assert summary.strip() == SUMMARY


@pytest.mark.parametrize("command", ["/handoff", "/compact"])
def test_a_secret_in_the_goal_of_a_summary_is_masked(server, project, command):
    (project / ".env").write_text("API_KEY=tok9Hh27Kq0abc\n")
    run_cli("-p", "Explain this text. " * 400, env=server.build_environment())
    run_cli("--continue", "-p", f"{command} rotate tok9Hh27Kq0abc", env=server.build_environment())
    bodies = [str(request.body) for request in server.requests if request.purpose == "summary"]
    assert "rotate [deepctx masked" in bodies[0]
    assert not any("tok9Hh27Kq0abc" in str(request.body) for request in server.requests)
