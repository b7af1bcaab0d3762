"""Creating and comparing project trees, and turns that change them with commands."""

import stat
import subprocess

from tests.support.agent import make_tool_call, make_tool_reply, run_turn


def run_git(directory, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    options = ("-c", "protocol.file.allow=always", "-c", "gc.auto=0")  # a background gc would outlive the caller
    command = ["git", *identity, *options, *arguments]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def create_repository(directory, files):
    write_files(directory, files)
    run_git(directory, "init", "-q")
    run_git(directory, "add", "--force", ".")
    run_git(directory, "commit", "-qm", "Initial commit")


def read_tree(root):
    """Return the mode and the content or link target of each file by its path, except in `.git`."""
    tree = {}
    for directory, directory_names, file_names in root.walk():
        directory_names[:] = [name for name in directory_names if name != ".git"]
        for path in (directory / name for name in file_names):
            content = path.readlink() if path.is_symlink() else path.read_bytes()
            tree[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), content)
    return tree


def make_command_reply(command):
    return make_tool_reply(make_tool_call("bash", command=command))


async def run_commands_in_turn(agent, *commands):
    agent.provider.replies.extend(map(make_command_reply, commands))
    assert await run_turn(agent, "go") == "done"
