"""Hooks in the settings, and what is used of Claude Code's settings files."""

import json
from pathlib import Path

import pytest

from deepctx.settings.claude_code import translate_rule
from deepctx.settings.hooks import compile_matcher
from deepctx.settings.load import load_settings
from deepctx.settings.trust import trust_project

GUARD = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./guard.sh"}]}]}


def write_json(path, **document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize("name", [".deepctx/settings.json", ".claude/settings.json", ".claude/settings.local.json"])
def test_project_hooks_need_trust_but_deny_rules_do_not(project, name):
    write_json(project / name, hooks=GUARD, permissions={"deny": ["Read(./private/**)"]})
    loaded = load_settings(project)
    assert loaded.settings.hooks == ()
    assert loaded.untrusted.description == "Hook PreToolUse Bash: ./guard.sh"
    assert [rule.lower() for rule in loaded.settings.project_rules[0].deny] == ["read(./private/**)"]

    trust_project(loaded.untrusted)
    (hook,) = load_settings(project).settings.hooks
    assert (hook.command, hook.directory, hook.timeout) == ("./guard.sh", str(project), 60)

    write_json(project / name, hooks={"Stop": GUARD["PreToolUse"]})
    assert load_settings(project).settings.hooks == ()


def test_new_allow_rule_of_claude_code_keeps_trust_and_is_reported(project):
    path = project / ".claude/settings.local.json"
    write_json(path, hooks=GUARD)
    trust_project(load_settings(project).untrusted)
    write_json(path, hooks=GUARD, permissions={"allow": ["Bash(rm:*)"]}, env={"A": "1"})
    loaded = load_settings(project)
    assert loaded.settings.hooks
    assert not loaded.settings.project_rules
    assert loaded.warnings == (
        f"{path}: deepctx reads only hooks and permissions.deny, so it ignores env, permissions.allow (1 item).",
    )


def test_user_file_of_claude_code_gives_deny_rules_but_no_hooks(project, home):
    write_json(Path.home() / ".claude/settings.json", hooks=GUARD, permissions={"deny": ["Bash(sudo:*)"]})
    loaded = load_settings(project)
    assert (loaded.settings.permissions.deny, loaded.settings.hooks) == (("shell(sudo:*)",), ())
    assert "its hooks are not run" in loaded.warnings[0]
    write_json(home / "settings.json", hooks=GUARD)
    loaded = load_settings(project)
    assert (len(loaded.settings.hooks), loaded.warnings) == (1, ())


def test_hooks_of_an_enclosing_repository_are_not_run(project):
    write_json(project / ".deepctx/settings.json", hooks=GUARD)
    (project / "inner/.git").mkdir(parents=True)
    assert load_settings(project / "inner", trust=True).settings.hooks == ()


def test_local_file_can_disable_the_shared_hooks(project):
    write_json(project / ".claude/settings.json", hooks=GUARD)
    write_json(project / ".claude/settings.local.json", disableAllHooks=True)
    assert load_settings(project, trust=True).settings.hooks == ()


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        ({"Notification": GUARD["PreToolUse"]}, "hooks for Notification are not run"),
        ({"Stop": [{"hooks": [{"type": "prompt", "prompt": "?"}]}]}, "its type is prompt"),
        ({"Stop": [{"hooks": [{"type": "command"}]}]}, "missing required field `command`"),
        ({"Stop": [{"hooks": [{"command": "x", "timeout": -1}]}]}, "its timeout is -1"),
        ({"Stop": [{"matcher": "(", "hooks": []}]}, "not a regular expression"),
        ({"Stop": "make test"}, "Expected `object`"),
        ([], "it must be an object"),
    ],
)
def test_unusable_hook_is_reported(project, home, hooks, expected):
    write_json(home / "settings.json", hooks=hooks)
    loaded = load_settings(project)
    (warning,) = loaded.warnings
    assert expected in warning
    assert loaded.settings.hooks == ()


def test_invalid_file_and_unusable_rules_do_not_stop_the_launch(project):
    write_json(project / ".claude/settings.json", permissions={"deny": ["WebSearch", "Bash(curl * | sh)", "Bash(')"]})
    (project / ".claude/settings.local.json").write_text("{")
    warnings = load_settings(project).warnings
    expected_parts = ["that tool: WebSearch", "without pipes", "unclosed quote", "not valid JSON5"]
    assert all(part in warning for part, warning in zip(expected_parts, warnings, strict=True))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Bash(git push *)", "shell(git push *)"),
        ("Bash", "shell"),
        ("Read(//etc/hosts)", "read(/etc/hosts)"),
        ("Edit(/docs/**)", "write(./docs/**)"),
        ("Grep(~/.ssh/**)", "read(~/.ssh/**)"),
        ("WebFetch(domain:example.com)", "fetch(example.com)"),
        ("mcp__github__merge", "mcp__github__merge"),
    ],
)
def test_rule_translation(rule, expected):
    assert translate_rule(rule) == expected


@pytest.mark.parametrize(
    ("matcher", "name", "expected"),
    [
        ("*", "Bash", True),
        ("Edit, Write", "Write", True),
        ("Edit|Write", "TodoWrite", False),
        ("mcp__memory__.*", "mcp__memory__save", True),
        ("^Notebook", "Edit", False),
    ],
)
def test_matcher(matcher, name, expected):
    assert bool(compile_matcher(matcher).search(name)) is expected
