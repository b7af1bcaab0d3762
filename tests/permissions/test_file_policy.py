"""Decisions on reading and writing files."""

from contextlib import closing

import pytest

from tests.support.policy import PolicyHarness, create_file


@pytest.mark.parametrize(
    ("allow", "options", "path", "expected"),
    [
        ([], {}, "src/a.py", "allow"),
        ([], {}, ".env.example", "allow"),
        ([], {}, ".env", "ask"),
        ([], {}, "config/.ENV.local", "ask"),
        ([], {}, "tls/server.key", "ask"),
        ([], {}, "src/harmless.txt", "ask"),
        ([], {}, "../outside/o.txt", "ask"),
        ([], {}, "src/out/o.txt", "ask"),
        ([], {}, "src/out/../home/keys.json", "ask"),
        (["read(../outside)"], {}, "src/out/o.txt", "allow"),
        (["read(*)"], {}, ".env", "ask"),
        (["Read(.env)"], {}, ".env", "allow"),
        ([], {"allow_all": True}, ".env", "allow"),
        ([], {"mode": "plan"}, "src/a.py", "allow"),
        ([], {"deny": ["read(private/*)"], "allow_all": True}, "alias/p.txt", "deny"),
        (["read"], {"deny": ["read(alias)"]}, "src/../private/p.txt", "deny"),
        ([], {"deny": ["read(*.txt)"]}, "../outside/O.TXT", "deny"),
        ([], {"deny": ["read(src/[ab].py)", "read([ab].py)"]}, "src/a.py", "deny"),
    ],
)
def test_read_decision(permissions, allow, options, path, expected):
    assert permissions.check_read(path, *allow, **options).action == expected


@pytest.mark.parametrize(
    ("allow", "options", "path", "expected"),
    [
        ([], {}, "notes.md", "ask"),
        ([], {"mode": "accept-edits"}, "notes.md", "allow"),
        ([], {"mode": "accept-edits"}, ".env", "ask"),
        ([], {"mode": "accept-edits"}, "src/out/new.txt", "ask"),
        ([], {"mode": "plan", "allow_all": True}, "notes.md", "deny"),
        (["write(src/*)"], {}, "src/deep/b.py", "allow"),
        (["write(src/*)"], {}, "src2/a.py", "ask"),
        (["write(src/*)"], {}, "src/../notes.md", "ask"),
        (["write(src/*)"], {}, "src/out/o.txt", "ask"),
        (["write(src/out/*)"], {}, "src/out/o.txt", "ask"),
        (["write(src/*.py)"], {}, "src/deep/b.py", "ask"),
        (["edit(*.py)"], {}, "src/deep/b.py", "allow"),
        (["write(app/[id]/*)"], {}, "app/[id]/page.tsx", "allow"),
        (["write"], {}, "../outside/o.txt", "ask"),
        (["write(../outside)"], {}, "../outside/o.txt", "allow"),
        (["write(src/*)"], {"deny": ["write(src/deep)"]}, "src/deep/b.py", "deny"),
        ([], {"deny": ["read(private)"], "allow_all": True}, "private/p.txt", "deny"),
    ],
)
def test_write_decision(permissions, allow, options, path, expected):
    assert permissions.check_write(path, *allow, **options).action == expected


@pytest.mark.parametrize("path", ["notes.md", ".env", "../outside/o.txt", "AGENTS.md", "notes (copy).md"])
def test_the_offered_rule_allows_the_write(permissions, path):
    (rule,) = permissions.check_write(path).rules
    assert permissions.check_write(path, rule).is_allowed


def test_own_files_are_protected_when_the_project_contains_them(project, home):
    keys_file = create_file(home / "keys.json")
    with closing(PolicyHarness(project.parent)) as harness:
        assert harness.check_read("home/keys.json").action == "ask"
        assert harness.check_write("home/settings.json", mode="accept-edits").action == "ask"
        is_visible = harness.policy.build_search_filter(harness.workspace.resolve_path("."))
        assert not is_visible(str(keys_file))


def test_the_users_deny_rule_holds_from_a_subdirectory(sample_project):
    with closing(PolicyHarness(sample_project / "src")) as harness:
        assert harness.check_read("deep/b.py", deny=["read(src/deep/*)"]).is_denied
        assert harness.check_read("deep/b.py", deny=["read(deep/*)"]).is_denied
        assert harness.check_read("a.py", deny=["read(src/deep/*)"]).is_allowed
