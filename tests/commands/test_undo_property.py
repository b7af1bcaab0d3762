"""Random turns of edits and commands, mixed with the user's own changes. `UNDO_SEEDS=200` runs more of them."""

import os
import random
import shlex

import pytest

from deepctx.commands.registry import run_command
from deepctx.workspace import change_tracker, mirror
from tests.support.agent import make_agent, make_tool_call, make_tool_reply, run_turn
from tests.support.workspace_tree import create_repository, make_command_reply, read_tree, run_git, write_files

SEED_COUNT = int(os.environ.get("UNDO_SEEDS", "6"))
TURN_COUNT = 3
STEPS_PER_TURN = 5
AGENT_NAMES = ["a.txt", "b c.txt", "é.bin", "src/d.py", "src/deep/e.py", "f.sh"]
USER_NAMES = ["user.txt", "src/user.py"]
CONTENTS = [b"one\ntwo\n", b"one\r\ntwo\r\n", b"\x00\xff\x01", b"", b"no newline", b"caf\xe9\r"]


def make_random_command(generator):
    first, second = map(shlex.quote, generator.sample(AGENT_NAMES, 2))
    content = "".join(f"\\x{byte:02x}" for byte in generator.choice(CONTENTS))
    command = generator.choice(
        [
            f"rm -f {first}; printf '{content}' > {first}",
            f"[ -L {first} ] || printf '{content}' >> {first}",
            f"rm {first}",
            f"mv {first} {second}",
            f"[ -L {first} ] || chmod {generator.choice(['600', '640', '755'])} {first}",
            f"ln -sf missing-{generator.randrange(3)} {first}",
            "rm -r src/deep",
        ]
    )
    return f"mkdir -p src/deep; {command}"


class RandomSession:
    """Drives one agent, and tracks the trees that `/undo` must reproduce."""

    def __init__(self, project, seed):
        self.project = project
        self.generator = random.Random(seed)
        self.agent = make_agent(project)
        self.edit_count = 0

    def change_user_file(self):
        name = self.generator.choice(USER_NAMES)
        write_files(self.project, {name: self.generator.randbytes(8)})

    async def make_random_reply(self, request):
        await self.agent.runtime.changes.wait_until_logged()
        self.change_user_file()  # while the model is replying
        if self.generator.random() < 0.7:
            return make_command_reply(make_random_command(self.generator))
        self.edit_count += 1
        path = self.generator.choice(AGENT_NAMES)
        if (self.project / path).is_symlink():
            path = "edited.txt"
        if (self.project / path).exists():
            return make_tool_reply(make_tool_call("edit", path=path, old_string="one", new_string="one more"))
        return make_tool_reply(make_tool_call("write", path=path, content=f"one {self.edit_count}\n"))

    async def run_random_turn(self):
        self.agent.provider.replies.extend([self.make_random_reply] * STEPS_PER_TURN)
        assert await run_turn(self.agent, "go") == "done"

    def read_agent_files(self):
        return {name: state for name, state in read_tree(self.project).items() if name not in USER_NAMES}

    async def check_command(self, line, expected_agent_files):
        self.change_user_file()
        user_files = {name: state for name, state in read_tree(self.project).items() if name in USER_NAMES}
        output = (await run_command(line, self.agent)).text
        assert read_tree(self.project) == expected_agent_files | user_files
        return output


@pytest.mark.parametrize("seed", range(SEED_COUNT))
async def test_undo_and_redo_are_exact_and_spare_the_user_and_the_repository(project, monkeypatch, seed):
    if seed % 3:
        monkeypatch.setattr(mirror, "MIN_WATCHED_FILE_COUNT", 0)
        monkeypatch.setattr(change_tracker, "REFRESH_DELAY_SECONDS", 0)
    if seed % 2:
        monkeypatch.setattr(change_tracker, "MAX_FOREGROUND_FILE_COUNT", 0)
        monkeypatch.setattr(mirror, "_TIMESTAMP_GRANULARITY_NS", 20_000_000)  # so that signatures are trusted
    files = dict(zip(AGENT_NAMES, CONTENTS, strict=True)) | {"user.txt": b"", ".gitattributes": b"* text=auto\n"}
    create_repository(project, files)
    write_files(project, {"a.txt": b"stashed"})
    run_git(project, "stash")
    write_files(project, {"a.txt": b"one staged\r\n"})
    run_git(project, "add", "a.txt")
    repository = read_tree(project / ".git")

    session = RandomSession(project, seed)
    trees = [session.read_agent_files()]
    for _ in range(TURN_COUNT):
        await session.run_random_turn()
        trees.append(session.read_agent_files())
    for tree in reversed(trees[:-1]):
        assert "skipped" not in await session.check_command("/undo --yes", tree)
    for tree in trees[1:]:
        assert "skipped" not in await session.check_command("/redo", tree)

    # The user overwrites a file that the agent has changed.
    changed_names = [name for name, state in trees[-1].items() if trees[0].get(name) != state]
    name = session.generator.choice(changed_names)
    (project / name).unlink()
    write_files(project, {name: b"the user's version"})
    output = await session.check_command("/rewind 1 --files", trees[0] | {name: read_tree(project)[name]})
    assert f"skipped {name}" in output
    assert read_tree(project / ".git") == repository
    await session.agent.close()
