"""Decisions on shell commands. Only the last test runs any, with an empty PATH."""

import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deepctx.process.runner import find_bash

ALLOW_RULES = ["shell(git status:*)", "shell(cat:*)", "shell(make test)", "shell(cd:*)", "write(out/*)"]


@pytest.mark.parametrize(
    "command",
    [
        "git status",
        "  git   'status' -s \\\n --branch # why\n",
        'git status -- "a b" *.py 2>&1 | cat >/dev/null',
        "make test && git status || (cat a.py; cat < a.py)",
        "git status '$(rm x); `rm y`' > out/log",
        "cat a.py\ncat a.py",
        'git status HEAD@{1} "^a$" >/dev/stderr; cat "exit $?"',
        "cd src && cat deep/b.py ../a.py",
    ],
)
def test_a_command_that_the_rules_cover_is_allowed(permissions, command):
    assert permissions.check_command(command, *ALLOW_RULES).is_allowed


def test_anything_beyond_the_rules_asks(permissions):
    suffixes = [
        " && rm x", "; rm x", "\nrm x", " | rm x", " || rm x", " & rm x", " $(rm x)", " `rm x`", ' "$(rm x)"',
        " <(rm x)", " > x", " >> x", " &> x", " >& x", " >| x", " 2>x", " <> x", " > out/../x", " >/dev/null rm",
        " ${x:-`rm x`}", " <<EOF\n`rm x`\nEOF", " <<< x", " $X", " {a,b}", "\n\\rm x", "\rrm x", "x", "\\\nx", " '",
        " #\nrm x", "#;rm x", " $((a[`rm x`]))", "; X=1", "; ((X=1))", "; f() { :; }", " < ../outside/o.txt",
        " < src/o*/o.txt", " <a.py >/dev/stdin", " 2<a.py >/dev/stderr", "; export A=1",
    ]  # fmt: skip
    commands = [f"git status{suffix}" for suffix in suffixes]
    commands += ["git push", "git -c a=b status", "PATH=. git status", "./git status", "make test more"]
    commands += ["cd .. && cat > out/x"]
    for command in commands:
        assert permissions.check_command(command, *ALLOW_RULES, mode="accept-edits").action == "ask", command


@pytest.mark.parametrize(
    "command",
    [
        "cat .env",
        "cat .e*",
        "cat .[^x]nv",
        "cat <.env",
        "cd private; cat ../.env",
        "cat --file=.env",
        "cat -f.env",
        "tee .git/config",
        "tee ../elsewhere",
        "git status --output ../elsewhere",
    ],
)
def test_an_allowed_program_still_asks_for_protected_files(permissions, command):
    assert permissions.check_command(command, *ALLOW_RULES, "shell(tee:*)").action == "ask"


@pytest.mark.parametrize(
    ("prefix", "arguments"),
    [
        ("git diff", "--output=notes.md"),
        ("git diff", "--output json"),
        ("git log", "-p --output notes.md"),
        ("git diff", "--no-index a.py ../outside/o.txt"),
        ("git commit", "-F../outside/o.txt"),
        ("cat", "../outside/o.txt"),
        ("cat", "src/out/o.txt"),
        ("cat", "../*/o.txt"),
        ("cat", "../*/*/*"),
        ("ls", "~"),
        ("echo", "../outside/*"),
        ("grep", "-r needle .."),
        ("grep", "--file=../outside/o.txt a.py"),
        ("grep", "-Rn needle src"),
        ("rg", "--follow needle"),
        ("diff", "-r src private"),
        ("pytest", "/"),
        ("cp", "../outside/o.txt ."),
        ("cd", ""),
        ("make test", "clean"),
        ("make test", "-f other.mk"),
        ("make test", "CC=rm"),
        ("./gradlew test", "publish"),
        ("pytest", "--junitxml=notes.md"),
        ("uv run pytest", "--basetemp src"),
        ("python -m pytest", "--cov-report=html:src"),
        ("pytest", "../outside/o.txt::test"),
        ("ruff check", "--fix"),
        ("ruff", "format"),
        ("eslint", "-o notes.md"),
        ("tsc", "--outFile notes.md"),
        ("go build", "-o notes.md"),
        ("go test", "-exec rm"),
        ("npm run lint", "-- --fix"),
        ("sort", "-ro notes.md a.py"),
        ("uniq", "a.py notes.md"),
        ("sed", "-ni p a.py"),
        ("sed -n", "'w notes.md' a.py"),
        ("find", ". -delete"),
        ("rg", "--pre rm x"),
    ],
)
def test_a_wildcard_covers_no_write_outside_read_or_further_target(permissions, prefix, arguments):
    command = f"{prefix} {arguments}"
    decision = permissions.check_command(command, f"shell({prefix}:*)", mode="accept-edits")
    assert decision.action == "ask"
    assert decision.reason
    if decision.rules:
        assert decision.rules != (f"shell({prefix}:*)",)
        assert permissions.check_command(command, *decision.rules).is_allowed


@pytest.mark.parametrize(
    ("prefix", "arguments"),
    [
        ("git diff", "--stat main..HEAD -- src"),
        ("git diff", "--output-indicator-new=x"),
        ("git commit", "-m 'Serve /api/users from ../lib'"),
        ("grep", "-rno '../utils' src"),
        ("grep", "-r /api/users src"),
        ("grep", "-E '(.*)/(.*)/(.*)' a.py"),
        ("grep", "-Rn needle src/deep"),
        ("cut", "-d/ -f1 a.py"),
        ("diff", "a.py /dev/null"),
        ("echo", "../outside/o.txt --fix"),
        ("make test", "-j 4"),
        ("make", "test clean"),
        ("./gradlew test", "--tests Parser"),
        ("pytest", "-q -x src/a.py::test -k /api --cov-report=term-missing"),
        ("go test", "-count=1 -cover ./..."),
        ("npm run build", "-- --watch"),
        ("ruff check --fix", "src"),
        ("kubectl get", "pods --output json"),
        ("sed", "-n '1,20p;/word/p' a.py"),
        ("sed -i", "s/old/new/g a.py"),
        ("rm", "notes.md"),
        ("cp", "a.py src"),
        ("cat ../outside/o.txt", "a.py"),
    ],
)
def test_a_wildcard_covers_ordinary_arguments_and_what_the_rule_shows(permissions, prefix, arguments):
    assert permissions.check_command(f"{prefix} {arguments}", f"shell({prefix}:*)").is_allowed


@pytest.mark.parametrize("deny_rule", ["read(private/*)", "read(p.txt)"])
def test_a_recursive_search_asks_if_a_denied_file_is_under_it(permissions, deny_rule):
    def get_action(command):
        return permissions.check_command(command, "shell(grep:*)", "shell(rg:*)", deny=[deny_rule]).action

    for command in ["grep -rn needle .", "grep -r src", "grep --recursive needle", "rg needle"]:
        assert get_action(command) == "ask", command
    for command in ["grep -rn needle src", "grep needle a.py", "rg needle src"]:
        assert get_action(command) == "allow", command


def test_a_path_rule_extends_a_wildcard(permissions):
    assert permissions.check_command("git diff --output=out/a", "shell(git diff:*)", "write(out)").is_allowed
    assert permissions.check_command("cat ../outside/o.txt", "shell(cat:*)", "read(../outside)").is_allowed


def test_a_wildcard_covers_no_outside_read_after_an_allowed_cd(permissions):
    assert (
        permissions.check_command("cd ../outside && cat o.txt", "shell(cd ../outside)", "shell(cat:*)").action == "ask"
    )
    assert permissions.check_command("cd src; (cd deep); cat out/o.txt", *ALLOW_RULES).action == "ask"


@pytest.mark.parametrize(("allow", "allow_all"), [([], True), (["shell"], False), (["shell(rm:*)"], False)])
def test_a_deny_rule_finds_a_nested_or_disguised_command(permissions, allow, allow_all):
    deny = ["shell(rm:*)", "shell(git push)", "shell(git reset --hard:*)", "read(private)", "write(*.lock)"]
    denied_commands = [
        "rm x", "/bin/rm x", "\\rm x", "r''m x", "A=1 rm x", "ls && rm x", "echo $(rm x)", "ls\n\\rm x",
        "sudo -u a rm x", "ls | xargs rm", "find . -exec rm {} +", "bash -c 'ls; rm x'", "eval 'rm x'",
        "for a in b; do rm $a; done", "echo ==\nrm x",
        "cat <<EOF\n`rm x`\nEOF", "echo ${x:-`rm x`}", "echo rm x | sh", "r=rm; $r x", "rm x '", "git push origin",
        "git -C . push", "git >/dev/null push", "git reset HEAD~ --hard", "cat private/p.txt", "cd private; cat *",
        "echo > a.lock", "cp a.py a.lock", "sed -i s/a/b/ a.lock", "sh -c 'cat private/p.txt'", "sort -o a.lock a.py",
        "git show HEAD:private/p.txt",
    ]  # fmt: skip
    other_commands = ["echo rm", "git stash push", "git commit -m 'rm private'", "git reset a", "rmdir x", "cat a.lock"]
    for command in denied_commands:
        assert permissions.check_command(command, *allow, deny=deny, allow_all=allow_all).is_denied, command
    for command in other_commands:
        assert not permissions.check_command(command, *allow, deny=deny, allow_all=allow_all).is_denied, command


def test_words_in_a_quoted_message_are_not_commands(permissions):
    command = "git commit -m \"$(cat <<'EOF'\nStop calling `rm`\nEOF\n)\""
    assert permissions.check_command(command, deny=["shell(rm:*)"], allow_all=True).is_allowed


def test_a_long_chain_of_cd_commands_is_followed(permissions):
    command = "".join(f"cd d{index}; cat f{index}; " for index in range(1000)) + "cd private; cat p.txt"
    assert permissions.check_command(command, *ALLOW_RULES, deny=["read(p.txt)"]).is_denied


def test_cd_within_the_project_needs_no_rule(permissions, project):
    assert permissions.check_command(f"cd {project} && git status", "shell(git status:*)").is_allowed
    assert permissions.check_command(f"cd {project} && make").rules == ("shell(make)",)
    assert permissions.check_command(f"cd {project}/.. && git status", "shell(git status:*)").action == "ask"


def test_plan_mode_permits_only_read_only_commands(permissions):
    assert permissions.check_command("git status -s | cat", *ALLOW_RULES, mode="plan").is_allowed
    assert permissions.check_command("git --no-pager log -3 && ls private", mode="plan").is_allowed
    assert permissions.check_command("cat .env", *ALLOW_RULES, mode="plan").action == "ask"
    for command in [
        "make test", "git commit", "git log > out/x", "git diff --output=x", "ls; rm x", "ls $(rm x)", "./ls", "lsof",
        "A=1 git log", "git -c a=b log", "'git log'",
    ]:  # fmt: skip
        assert permissions.check_command(command, *ALLOW_RULES, allow_all=True, mode="plan").is_denied, command


@pytest.mark.parametrize(
    ("command", "expected_rules"),
    [
        ("git add -u && pytest -q tests", ("shell(git add:*)", "shell(pytest:*)")),
        ("npm run build -- --watch", ("shell(npm run build:*)",)),
        ("uv run ruff check src", ("shell(uv run ruff check:*)",)),
        ("make test", ("shell(make test)",)),
        ("cat ../outside/o.txt | wc", ("shell(cat ../outside/o.txt)",)),
        ("python -c 'print(1)'", ("shell(python -c 'print(1)')",)),
        ("git push origin main", ("shell(git push origin main)",)),
        ("rm *.py *", ()),
        ("ls $HOME", ()),
        ("ls > x", ()),
    ],
)
def test_always_offers_a_wildcard_only_where_arguments_run_nothing_else(permissions, command, expected_rules):
    assert permissions.check_command(command).rules == expected_rules
    assert permissions.check_command(command, *expected_rules).is_allowed == bool(expected_rules)


SPECIAL_CHARACTERS = "a2 \t\n\r\\;|&'\"`$(){}#<>=![]~é-"
TOKENS = [
    "ok",
    "ok",
    "ok a",
    " ok",
    "bad",
    " bad",
    " ",
    " #",
    "\\\n",
    "&&",
    "$(",
    ">&",
    "2>&1",
    "<<",
    "$?",
    '$"',
    "@{a}",
]
COMMANDS = st.lists(st.sampled_from([*TOKENS, *SPECIAL_CHARACTERS]), max_size=7).map(lambda each: f"ok {''.join(each)}")
RULES = st.lists(
    st.sampled_from(["shell", "shell(ok:*)", "shell(ok a)", "shell(bad:*)", "write(a)", "read(a)"]), max_size=3
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(COMMANDS, RULES, RULES, st.booleans())
def test_allow_rules_never_restrict_and_never_lift_a_denial(permissions, command, allow, deny, allow_all):
    without_allow = permissions.check_command(command, deny=deny)
    without_deny = permissions.check_command(command, *allow, allow_all=allow_all)
    with_both = permissions.check_command(command, *allow, deny=deny, allow_all=allow_all)
    assert with_both.is_denied == without_allow.is_denied
    assert with_both.is_allowed or not without_allow.is_allowed
    assert with_both.action in ("deny", without_deny.action)


@settings(max_examples=1500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(COMMANDS)
def test_bash_runs_and_writes_nothing_else_for_an_allowed_command(permissions, tmp_path, command):
    if not permissions.check_command(command, "shell(ok:*)").is_allowed:
        return
    empty_directory = tmp_path / "empty"
    empty_directory.mkdir(exist_ok=True)
    process = subprocess.run(
        [find_bash(), "-c", f"ok() {{ :; }}\n{command}"],
        cwd=empty_directory,
        env={"PATH": str(empty_directory)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    assert b"not found" not in process.stderr
    assert not list(empty_directory.iterdir())
