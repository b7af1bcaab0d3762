"""Agent definition files, as Claude Code and Copilot write them."""

import pytest

from deepctx.resources.agent_definitions import BUILTIN_AGENTS, find_agent_definitions
from deepctx.resources.front_matter import parse_front_matter
from deepctx.settings.paths import get_config_directory
from deepctx.util.errors import DeepctxError

ALL_TOOLS = ["read", "write", "edit", "bash", "grep", "glob", "fetch", "plan", "task", "ask", "mcp__db__query"]


def write_definition(path, header, body="Review the code."):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{header}\n---\n{body}\n")


def load_definitions(project, validate_path=lambda path: None):
    warnings = []
    definitions = find_agent_definitions(project, validate_path, warnings)
    return {definition.name: definition for definition in definitions}, warnings


def list_tools(definition):
    return " ".join(filter(definition.allows_tool, ALL_TOOLS))


@pytest.mark.parametrize(
    ("path", "fields", "expected_tools", "is_read_only"),
    [
        (".claude/agents/a.md", "", "read write edit bash grep glob fetch plan mcp__db__query", False),
        (".claude/agents/a.md", "tools: Read, Grep, Glob, Task", "read grep glob", True),
        (".claude/agents/nested/a.MD", "Tools:\n  - Read\n  - MultiEdit # comment", "read edit", False),
        (".claude/agents/a.md", "tools: Read, Bash(git diff:*, git log:*)", "read bash", False),
        (".claude/agents/a.md", "tools: Read, Skill(release), mcp__db__query(select *), Bash()", "read", True),
        (".claude/agents/a.md", "tools:\n\t- Read\n\t# - Bash\n\t- Grep", "read grep", True),
        (".claude/agents/a.md", "tools: mcp__db, WebFetch", "fetch mcp__db__query", False),
        (
            ".claude/agents/a.md",
            "disallowedTools: Write, Edit, Bash(rm:*), mcp__db",
            "read grep glob fetch plan",
            False,
        ),
        (".claude/agents/a.md", "tools: Bash\npermissionMode: plan", "bash", True),
        (".github/agents/a.agent.md", "tools: ['search', 'edit']", "read write edit grep glob", False),
        (".github/agents/a.agent.md", 'tools: ["execute/runInTerminal", "db/*"]', "bash mcp__db__query", False),
        (".github/agents/a.agent.md", "tools: []", "", True),
        (".deepctx/agents/a.md", "tools:\n  read: true\n  write: false", "read", True),
    ],
)
@pytest.mark.parametrize("description", ["Reviews code", "Use when: the user says: review\nuser: 'hi'"])
def test_tool_names_of_other_agents_are_translated(project, path, fields, expected_tools, is_read_only, description):
    write_definition(project / path, f"description: {description}\n{fields}")
    definition = load_definitions(project)[0]["a"]
    assert list_tools(definition) == expected_tools
    assert definition.is_read_only is is_read_only
    assert definition.description == description.splitlines()[0]


@pytest.mark.parametrize(
    ("tools", "expected_rules"),
    [
        ("Bash(git diff:*, git log:*), Edit(/docs/**)", ("shell(git diff:*)", "shell(git log:*)", "write(./docs/**)")),
        ("WebFetch(domain:example.com), shell(make test)", ("fetch(example.com)", "shell(make test)")),
        ("Bash, Bash(git diff:*)", ()),
        ("Edit(docs/**), Write", ("write(docs/**)",)),
    ],
)
def test_argument_patterns_become_restrictions(project, tools, expected_rules):
    write_definition(project / ".claude/agents/a.md", f"description: d\ntools: {tools}")
    definitions, warnings = load_definitions(project)
    assert definitions["a"].restrictions == expected_rules
    assert warnings == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_read_like_a_clean_file(project, encoding):
    path = project / ".claude/agents/x.md"
    write_definition(path, "name: reviewer\ndescription: Reviews\ntools: Read\nmodel: sonnet", "One.\nTwo.")
    expected = load_definitions(project)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_definitions(project) == expected
    assert expected[0]["reviewer"].prompt == "One.\nTwo."
    assert expected[0]["reviewer"].models == ("sonnet",)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ("name: a", "must start with a description"),
        ("description: d\ntools: WebSearch", "lists no tool that deepctx has"),
        ("description: d\ndisable-model-invocation: true", "forbids the model to start it"),
    ],
)
def test_an_unusable_file_is_reported_with_the_reason(project, fields, reason):
    write_definition(project / ".claude/agents/a.md", fields)
    (project / ".claude/agents/README.md").write_text("Our agents.")
    definitions, (warning,) = load_definitions(project)
    assert tuple(definitions.values()) == BUILTIN_AGENTS
    assert "a.md" in warning
    assert reason in warning


def test_unused_tools_and_fields_are_reported(project):
    fields = "description: d\ntools: Read, WebSearch\npermissionMode: bypassPermissions\nmodel: inherit\nhooks: {}"
    write_definition(project / ".claude/agents/a.md", fields)
    definitions, warnings = load_definitions(project)
    assert definitions["a"].models == ()
    assert [warning.rpartition(": ")[2] for warning in warnings] == ["WebSearch.", "hooks, permissionMode."]


def test_the_project_overrides_the_user_and_explore_stays_read_only(project):
    write_definition(get_config_directory() / "agents/explore.md", "description: the user's", "User.")
    write_definition(project / ".deepctx/agents/explore.md", "description: the project's")
    definitions, warnings = load_definitions(project)
    assert definitions["explore"].description == "the project's"
    assert definitions["explore"].is_read_only
    assert warnings == []


def test_only_project_files_are_validated(project):
    def reject_path(path):
        raise DeepctxError(f"A deny rule covers {path.name}.")

    write_definition(get_config_directory() / "agents/mine.md", "description: d")
    write_definition(project / ".claude/agents/theirs.md", "description: d")
    definitions, warnings = load_definitions(project, reject_path)
    assert list(definitions) == ["explore", "general", "mine"]
    assert warnings == ["An agent definition was left out. A deny rule covers theirs.md."]


def test_a_field_after_an_oversized_one_is_still_read():
    header = parse_front_matter(f"---\ndescription: {'x' * 20_000}\nallowed_tools: a, src/*.{{b,c}}\n---\nBody")
    assert header.get_list("Allowed-Tools") == ["a", "src/*.{b,c}"]
    assert header.body == "\nBody"
