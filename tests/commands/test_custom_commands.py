"""Command files and skills as slash commands, and the instruction files that /setup lists."""

import threading
from pathlib import Path

import pytest

from deepctx.commands.registry import is_command, list_commands, run_command
from deepctx.commands.startup_warnings import list_startup_warnings, summarize_startup_warnings
from deepctx.permissions.approval import ApprovalResponse
from deepctx.resources.loader import load_resources
from deepctx.util.errors import DeepctxError
from tests.support.agent import get_notices, get_request_text, make_agent, run_turn
from tests.support.cli import run_cli


async def deny_request(request):
    return ApprovalResponse("no")


@pytest.fixture
async def create_agent(project):
    """A factory for an agent whose user refuses every approval, in a project with the given files."""
    agents = []

    def create(files):
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        agents.append(make_agent(project, approval_handler=deny_request))
        return agents[-1]

    yield create
    for agent in agents:
        await agent.close()


async def send_command(agent, line):
    assert is_command(line, agent)
    await run_command(line, agent)
    await agent.wait_until_idle()
    return agent.context.requests[-1]


@pytest.mark.parametrize(
    ("body", "argument", "expected"),
    [
        ("Fix $ARGUMENTS.", "it's $0 !`echo x`", "Fix it's $0 !`echo x`."),
        ("$1 then $0, $ARGUMENTS[1]; $5 and $HOME stay", '"a b" c', "c then a b, c; $5 and $HOME stay"),
        ("---\narguments: [issue, branch]\n---\n#$issue on $branch", "7", "#7 on "),
        ("Review.", "the API", "Review.\n\nARGUMENTS: the API"),
        ("Says !`echo $0`, and\n```!\necho two\n```", "one", "Says one, and\ntwo"),
    ],
)
async def test_substitution(create_agent, body, argument, expected):
    agent = create_agent({".claude/commands/git/Fix.md": body})
    assert (await send_command(agent, f"/git:fix {argument}")).text == expected


async def test_template_gets_no_more_access_than_the_model(create_agent, project):
    files = {".deepctx/commands/run.md": "!`touch a`", ".deepctx/commands/see.md": "@notes.txt @.env"}
    agent = create_agent(files | {"notes.txt": "notes", ".env": "A=1"})
    with pytest.raises(DeepctxError, match="/run needs `touch a`"):
        await run_command("/run", agent)
    assert not (project / "a").exists()
    assert [file.path for file in (await send_command(agent, "/see")).attachments] == ["notes.txt"]
    assert get_notices(agent) == ["@.env is not attached: reading it needs approval."]


async def test_skill_invocation_flags(create_agent):
    agent = create_agent(
        {
            ".github/skills/ship/SKILL.md": "---\ndescription: Deploys\ndisable-model-invocation: true\n---\nShip $0",
            Path.home() / ".claude/skills/lore/SKILL.md": "---\ndescription: History\nuser-invocable: false\n---\nOld",
        }
    )
    assert [command.name for command in list_commands(agent) if command.template] == ["ship"]
    assert (await send_command(agent, "/ship v2")).text.startswith("Ship v2")
    request = get_request_text(agent.provider.requests[0])
    assert ("History" in request, "Deploys" in request) == (True, False)


async def test_command_with_a_builtin_name_gets_a_prefix(create_agent):
    agent = create_agent({".claude/commands/undo.md": "---\nargument-hint: [file]\nmodel: x\n---\nMine"})
    field_warning, name_warning = list_startup_warnings(agent)
    assert "ignores model (1 file)" in field_warning
    assert "runs as /custom:undo" in name_warning
    assert list_commands(agent)[-1].usage == "[file]"
    assert (await run_command("/setup", agent)).data["commands"] == ["/custom:undo"]
    assert (await send_command(agent, "/custom:undo")).text == "Mine"


def test_headless_run_expands_a_command_and_appends_piped_input(project, server):
    (project / ".claude/commands").mkdir(parents=True)
    (project / ".claude/commands/review.md").write_text("---\nmodel: x\n---\nReview this.")
    server.queue_replies("Fine.")
    process = run_cli("-p", "/review", "-", env=server.build_environment(), input="a diff")
    assert (process.returncode, process.stdout) == (0, "Fine.\n")
    assert process.stderr.count("ignores model") == 1
    assert server.requests[-1].messages[-1].text == "Review this.\n\na diff"


async def test_imports_are_followed_or_refused_by_name(create_agent):
    agent = create_agent(
        {
            ".claude/CLAUDE.md": "See @../docs/a.md. Not `@../b.md`, @types/node or me@b.md\n```\n@../b.md\n```",
            "CLAUDE.local.md": "@.env @../outside.md @missing.md",
            "docs/a.md": "Imported. @../.claude/CLAUDE.md",
            ".claude/rules/always.md": "Always.",
            ".github/instructions/manual.instructions.md": "Manual.",
            "b.md": "Not imported.",
            ".env": "A=1",
            "../outside.md": "Outside.",
        }
    )
    setup = (await run_command("/setup", agent)).data
    assert setup["instructions"] == [".claude/CLAUDE.md", "docs/a.md", "CLAUDE.local.md", ".claude/rules/always.md"]
    expected_parts = [
        "CLAUDE.md is already being imported",
        ".env leads to a file that may hold secrets",
        "outside.md is outside the repository",
        "missing.md does not exist",
        "manual.instructions.md has no applyTo",
    ]
    assert all(part in warning for part, warning in zip(expected_parts, setup["not_used"], strict=True))


async def test_warnings_are_shown_in_full_only_when_they_change(create_agent):
    first_launch = summarize_startup_warnings(create_agent({".cursorrules": "x"}))
    assert ".cursorrules" in first_launch[0]
    assert summarize_startup_warnings(create_agent({})) == ["/setup repeats 1 warning about your settings and files."]
    assert len(summarize_startup_warnings(create_agent({"AGENTS.md": "@missing.md"}))) == 2


async def test_import_depth_is_bounded(create_agent):
    agent = create_agent({f"{number}.md": f"@{number + 1}.md" for number in range(1, 9)} | {"AGENTS.md": "@1.md"})
    assert len(agent.context.prefix.instructions) == 6
    assert "6.md is more than 5 imports deep" in agent.list_warnings()[0]


async def test_a_turn_reloads_the_files_once_and_outside_the_event_loop(create_agent, project, monkeypatch):
    loading_threads = []

    def record_thread(*arguments):
        loading_threads.append(threading.current_thread())
        return load_resources(*arguments)

    agent = create_agent({"AGENTS.md": "Use tabs."})
    monkeypatch.setattr("deepctx.agent.runtime.load_resources", record_thread)
    (project / "AGENTS.md").write_text("Use spaces.")
    await run_turn(agent, "go")
    assert [file.text for file in agent.context.prefix.instructions] == ["Use spaces."]
    assert len(loading_threads) == 1
    assert loading_threads != [threading.current_thread()]


def test_a_headless_prompt_in_a_project_with_commands_does_not_import_the_registry(project, server):
    (project / ".claude/commands").mkdir(parents=True)
    (project / ".claude/commands/help.md").write_text("Help me.")
    process = run_cli("-p", "Hi", env=server.build_environment() | {"PYTHONVERBOSE": "1"})
    assert "runs as /custom:help" in process.stderr
    assert "import 'deepctx.commands.names'" in process.stderr
    assert "import 'deepctx.commands.registry'" not in process.stderr
