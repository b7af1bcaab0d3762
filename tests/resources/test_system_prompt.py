"""Instruction files and skills, as they reach the request prefix."""

import os

import pytest

from deepctx.context.request import render_system_prompt
from deepctx.resources.system_prompt import build_prefix
from tests.support.policy import create_file
from tests.support.tool_harness import ToolHarness

SKILL = "---\nname: release\ndescription: >\n  Cut a release:\n  tag and publish.\n---\n# Steps\n\nRun tag.sh.\n"
ENCODERS = {
    "plain": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "surrounding blank lines": lambda text: f"\n{text}\n\n".encode(),
}


def get_prefix(harness):
    return build_prefix(harness.workspace.cwd, harness.resources, harness.registry.list_specs())


async def test_the_prefix_is_identical_in_every_mode(create_harness):
    prefix = get_prefix(create_harness())
    assert prefix == get_prefix(create_harness(mode="plan", allow_all=True))
    assert "skill" not in [tool.name for tool in prefix.tools]


async def test_instructions_are_ordered_from_the_user_down_to_cwd_without_duplicates(project, home):
    create_file(home / "AGENTS.md", "user")
    create_file(project.parent / "AGENTS.md", "above the repository")
    create_file(project / "AGENTS.md", "root\nrules\n")
    create_file(project / "CLAUDE.md", "\ufeffroot\r\nrules")
    create_file(project / ".github/copilot-instructions.md", "copilot")
    create_file(project / "app/agents.MD", "app")
    create_file(project / "other/AGENTS.md", "sibling directory")
    harness = ToolHarness(project / "app")
    prefix = get_prefix(harness)
    await harness.close()
    assert [instruction.text for instruction in prefix.instructions] == ["user", "root\nrules", "copilot", "app"]
    assert '<instructions file="../AGENTS.md">\nroot\nrules\n</instructions>' in render_system_prompt(prefix)


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
async def test_encoding_and_line_endings_do_not_matter(create_harness, project, encode):
    create_file(project / "AGENTS.md", encode("Правило\nTwo"))
    create_file(project / ".agents/skills/release/Skill.md", encode(SKILL))
    harness = create_harness()
    prefix = get_prefix(harness)
    assert prefix.instructions[0].text == "Правило\nTwo"
    assert prefix.skills == "- release: Cut a release: tag and publish."
    assert "tag.sh" not in render_system_prompt(prefix)

    result = await harness.call_tool("skill", name="Release")
    assert result.skill == "release"
    assert result.text.endswith("/skills/release\n\n# Steps\n\nRun tag.sh.")


@pytest.mark.parametrize(
    ("arguments", "expected_start"),
    [
        ({"name": "fix", "arguments": "42 now"}, "Fix <42 now>. !`touch 42`"),
        ({"skill": "fix", "args": "7"}, "Fix <7>. !`touch 7`"),
        ({"name": "fix"}, "Fix <>. !`touch $0`"),
    ],
)
async def test_a_loaded_skill_gets_its_arguments_and_runs_nothing(create_harness, project, arguments, expected_start):
    body = "Fix <$ARGUMENTS>. !`touch $0` in ${CLAUDE_SKILL_DIR}"
    path = create_file(project / ".agents/skills/fix/SKILL.md", f"---\ndescription: d\n---\n{body}")
    result = await create_harness().call_tool("skill", **arguments)
    assert result.text.endswith(f"\n\n{expected_start} in {path.parent}")
    assert [entry.name for entry in project.iterdir() if not entry.name.startswith(".")] == []


async def test_an_unusable_file_is_skipped_with_a_warning_that_names_the_cause(create_harness, project):
    create_file(project / "AGENTS.md", b"one\ncaf\xe9")
    os.mkfifo(project / "CLAUDE.md")
    create_file(project / ".github/copilot-instructions.md", "x" * 2_000_000)
    create_file(project / ".agents/skills/a/SKILL.md", "# ---\nname: unclosed")
    resources = create_harness().resources
    assert not resources.instructions
    assert not resources.skills
    for warning, cause in zip(resources.warnings, ("line 2", "not a regular", "limit", "description"), strict=True):
        assert cause in warning


async def test_a_symlink_to_a_secrets_file_or_out_of_the_repository_is_skipped(create_harness, project):
    outside_skill = create_file(project.parent / "outside/SKILL.md", SKILL)
    create_file(project / ".env", "PASSWORD=1")
    (project / "AGENTS.md").symlink_to(outside_skill)
    (project / "CLAUDE.md").symlink_to(".env")
    (project / ".agents/skills").mkdir(parents=True)
    (project / ".agents/skills/release").symlink_to(outside_skill.parent)
    resources = create_harness().resources
    assert not resources.instructions
    assert not resources.skills
    assert len(resources.warnings) == 3


async def test_a_project_skill_overrides_a_user_skill_and_skill_files_are_readable(create_harness, project, home):
    create_file(home / "skills/release/SKILL.md", SKILL)
    create_file(home / "skills/lint/SKILL.md", "---\ndescription: Use when: code is untidy\n---\nSee rules.txt")
    rules_file = create_file(home / "skills/lint/rules.txt", "rules")
    create_file(project / ".deepctx/skills/release/SKILL.md", SKILL.replace("Cut", "Sign"))
    harness = create_harness()
    descriptions = [skill.description for skill in harness.resources.skills]
    assert descriptions == ["Use when: code is untidy", "Sign a release: tag and publish."]
    assert (await harness.call_tool("read", path=str(rules_file))).text == "rules"
    assert "lint, release" in (await harness.call_tool("skill", name="deploy")).text


async def test_a_rule_file_of_another_type_is_reported(project):
    create_file(project / ".claude/rules/style.MD", "Use tabs.")
    create_file(project / ".claude/rules/api/errors.mdc", "Raise early.")
    create_file(project / ".claude/rules/.gitkeep", "")
    harness = ToolHarness(project)
    resources = harness.resources
    await harness.close()
    assert [instruction.text for instruction in resources.instructions] == ["Use tabs."]
    assert [warning.rpartition("left out: ")[2] for warning in resources.warnings] == ["api/errors.mdc"]
