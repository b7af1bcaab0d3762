"""Deny rules under `--allow-all`, for commands that reach a file without naming it literally."""

import pytest

DENY = ["read(private/*)"]


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn needle $PWD",
        'rg needle "$(pwd)"',
        "find . -name '*.txt' -exec cat {} +",
        "find -type f | xargs grep needle",
        "cat {src,private}/p.txt",
        "for name in private/*; do cat $name; done",
    ],
)
def test_an_indirect_read_of_a_denied_file_is_refused(permissions, command):
    assert permissions.check_command(command, deny=DENY, allow_all=True).is_denied
    assert permissions.check_command(command, "shell", deny=DENY).is_denied


@pytest.mark.parametrize(
    "command",
    ['grep -rn "$pattern" src', "find src | xargs cat", "find . | head", "find . | xargs wc -l", "cat src/{a,b}.py"],
)
def test_an_indirect_read_of_other_files_runs(permissions, command):
    assert permissions.check_command(command, deny=DENY, allow_all=True).is_allowed


@pytest.mark.parametrize(
    "command",
    ["cp -r private copy", "cp -a -t src alias/", "cd src && rsync -rt .. /tmp/copy", "sudo mv priv* public"],
)
def test_copying_or_moving_a_directory_with_a_denied_file_is_refused(permissions, command):
    assert permissions.check_command(command, deny=DENY, allow_all=True).is_denied
    assert permissions.check_command(command, "shell(cp:*)", deny=DENY).is_denied


@pytest.mark.parametrize("command", ["rm -rf src", "rm --recursive src/deep/", "mv src lib", "chmod -R 777 ."])
def test_changing_a_directory_with_a_write_denied_file_is_refused(permissions, command):
    assert permissions.check_command(command, deny=["write(src/deep/*)"], allow_all=True).is_denied


@pytest.mark.parametrize("command", ["cp -r src copy", "mv src/a.py .", "cp -t . src/a.py", "chmod 755 .", "ln -s . x"])
def test_a_command_that_leaves_the_denied_files_under_a_directory_alone_runs(permissions, command):
    assert permissions.check_command(command, deny=[*DENY, "write(src/deep/*)"], allow_all=True).is_allowed
