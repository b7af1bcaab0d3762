"""Instruction files that arrive when a matching path is first touched."""

import pytest

from deepctx.commands.registry import run_command
from deepctx.session.entries import Pruning
from tests.support.agent import (
    ScriptedModel,
    get_entries,
    get_notices,
    get_request_text,
    make_agent,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
    serialize_request,
)

RULE = f"Validate every input. {make_text(300)}".strip()


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read_file(path):
    return make_tool_reply(make_tool_call("read", path=path))


def count_rules(model):
    return [get_request_text(request).count(RULE) for request in model.get_requests()]


@pytest.fixture(autouse=True)
def source_files(project):
    for name in ("src/api/a.ts", "src/api/b.ts", "other.py"):
        write_file(project / name, "code\n")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("src/AGENTS.md", ""),
        ("src/api/CLAUDE.md", ""),
        (".claude/rules/api/a.md", '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\n'),
        (".claude/rules/a.md", "---\npaths: **/*.ts\n---\n"),
        ("src/.claude/rules/a.md", "---\npaths: api/\n---\n"),
        (".github/instructions/a.instructions.md", "---\napplyTo: '**/*.js, **/*.ts'\n---\n"),
    ],
)
async def test_rule_arrives_once_at_the_first_match_and_keeps_the_cached_prefix(project, name, header):
    write_file(project / name, header + RULE)
    model = ScriptedModel(read_file("other.py"), read_file("src/api/a.ts"), read_file("src/api/b.ts"))
    agent = make_agent(project, model)
    await run_turn(agent, "go")
    assert count_rules(model) == [0, 0, 1, 1]
    before, after = map(serialize_request, model.requests[1:3])
    assert after[: len(before)] == before
    await agent.close()


async def test_rule_survives_pruning_compaction_and_resume_and_counts_as_instructions(project):
    write_file(project / "src/AGENTS.md", RULE)
    commands = [make_tool_reply(make_tool_call("bash", command=f"seq {start} 3000")) for start in range(14)]
    model = ScriptedModel(read_file("src/api/a.ts"), *commands, window=40_000)
    agent = make_agent(project, model)
    await run_turn(agent, "go")
    assert get_entries(agent, Pruning)
    assert 250 < agent.get_context_usage().categories["instructions"] < 500
    for _ in range(2):
        model.replies.append(make_text(6000))
        await run_turn(agent, "more")
        agent.start_compaction()
        await agent.wait_until_idle()
    assert len(agent.context.checkpoints) >= 2
    await agent.close()

    agent = make_agent(project, model, resume=agent.session.id)
    model.replies.append(read_file("src/api/b.ts"))
    await run_turn(agent, "again")
    assert set(count_rules(model)[1:]) == {1}
    usage = agent.get_context_usage()
    assert 250 < usage.categories["instructions"] < 500
    assert sum(usage.categories.values()) == usage.window
    assert sum(usage.message_categories.values()) == usage.categories["messages"]
    await agent.close()


async def test_attachment_and_command_touch_a_file_and_undo_forgets_the_rule(project):
    write_file(project / "src/AGENTS.md", RULE)
    model = ScriptedModel("Seen.", make_tool_reply(make_tool_call("bash", command="cat src/api/a.ts")))
    agent = make_agent(project, model)
    await run_turn(agent, "look", attachments=agent.mentions.load_attachments("@src/api/a.ts:1")[0])
    await run_command("/undo --yes", agent)
    await run_turn(agent, "go")
    assert count_rules(model) == [1, 0, 1]
    await agent.close()


async def test_oversized_or_escaping_file_is_reported_once(project):
    write_file(project / "src/AGENTS.md", make_text(30_000))
    write_file(project.parent / "private.md", "Private text")
    (project / "src/api/AGENTS.md").symlink_to(project.parent / "private.md")
    model = ScriptedModel(read_file("src/api/a.ts"), "Done.", read_file("src/api/b.ts"), window=32_000)
    agent = make_agent(project, model)
    assert [await run_turn(agent, text) for text in ("one", "two")] == ["done", "done"]
    link_notice, size_notice = get_notices(agent)
    assert "src/api/AGENTS.md is a link that leaves the repository" in link_notice
    assert "src/AGENTS.md does not fit" in size_notice
    request = get_request_text(model.requests[-1])
    assert (request.count("too large to keep here"), request.count("Private text")) == (1, 0)
    await agent.close()
