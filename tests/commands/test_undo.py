"""/undo, /redo, /rewind and /diff, over the changes that real commands make."""

import asyncio
import os
import shutil
import time
from pathlib import Path

import pytest

from deepctx.agent.agent import Agent
from deepctx.agent.events import EntryLogged
from deepctx.commands.registry import run_command
from deepctx.session.entries import ToolResult, TurnChanges, WorkspaceChange
from deepctx.session.session import Session
from deepctx.settings.paths import get_data_directory
from deepctx.util.errors import DeepctxError
from deepctx.util.file_rewrite import lock_file
from deepctx.workspace import change_tracker, git_listing, mirror, transitions
from deepctx.workspace.change_history import CHANGED_BY_OTHERS
from deepctx.workspace.file_changes import list_changed_paths
from tests.support.agent import (
    ScriptedModel,
    get_entries,
    get_notices,
    make_agent,
    make_tool_call,
    make_tool_reply,
    run_turn,
)
from tests.support.polling import wait_until
from tests.support.workspace_tree import (
    create_repository,
    make_command_reply,
    read_tree,
    run_commands_in_turn,
    run_git,
    write_files,
)


@pytest.fixture
async def open_agent(project):
    agents = []

    def open_agent(cwd=project, **options):
        agents.append(make_agent(cwd, **options))
        return agents[-1]

    yield open_agent
    for agent in agents:
        await agent.close()


@pytest.fixture
async def agent(open_agent):
    return open_agent()


async def get_output(agent, line):
    return (await run_command(line, agent)).text


def make_write_reply(path, content):
    return make_tool_reply(make_tool_call("write", path=path, content=content))


async def test_a_queued_request_starts_its_own_turn(agent, project):
    await run_commands_in_turn(agent, "echo first > first.txt")
    agent.provider.replies.append(make_write_reply("second.txt", "second\n"))
    agent.run_shell_command("true")
    await run_commands_in_turn(agent, "true")
    assert [turn.file_count for turn in get_entries(agent, TurnChanges)] == [1, 1]
    await run_command("/undo --yes", agent)
    assert [path.name for path in project.glob("*.txt")] == ["first.txt"]


async def test_rewind_brings_back_a_file_that_a_command_removed(agent, project):
    write_files(project, {"old.py": b"old\n"})
    original_tree = read_tree(project)
    agent.provider.replies.append(make_write_reply("new.py", "new\nnewer\n"))
    await run_commands_in_turn(agent, "rm old.py")
    [turn] = get_entries(agent, TurnChanges)
    assert (turn.file_count, turn.added, turn.removed) == (2, 2, 1)
    assert agent.context.file_actions == {"new.py": "changed", "old.py": "changed"}
    assert agent.context.turn_changed_paths == list_changed_paths(agent.session, 0) == ["new.py", "old.py"]
    assert "--- a/old.py\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-old\n" in await get_output(agent, "/diff")
    assert (await get_output(agent, "/rewind 1 --files")).endswith("  deleted new.py\n  restored old.py")
    assert read_tree(project) == original_tree


@pytest.mark.parametrize(
    "command",
    [
        "rm -r src && echo file > src",
        "rm a && mkdir -p a/b && echo nested > a/b/c",
        "mv src lib && ln -s lib src",
        "ln -f a private",
        "chmod 644 private; rm -f read-only; ln -sfn private link",
        "cp -p a .a && printf b > a && touch -r .a a && rm .a",
        "touch 'new\nline' ' -é*' && mkdir -p x/y && touch x/y/z",
        "git init -q nested && echo n > nested/file",
    ],
)
async def test_undo_and_redo_restore_types_modes_and_bytes(agent, project, command):
    write_files(project, {"a": b"a", "private": b"p", "read-only": b"r", "src/m.py": b"m\r\n"})
    (project / "private").chmod(0o600)
    (project / "read-only").chmod(0o444)
    (project / "link").symlink_to("a")
    create_repository(project, {".gitattributes": b"* text=auto eol=lf\n"})
    original_tree = read_tree(project)
    await run_commands_in_turn(agent, command)
    changed_tree = read_tree(project)
    assert changed_tree != original_tree
    assert "skipped" not in await get_output(agent, "/undo --yes")
    assert read_tree(project) == original_tree
    assert not (project / "x").exists()
    await run_command("/redo", agent)
    assert read_tree(project) == changed_tree


async def test_undo_previews_first_and_redo_brings_back_the_conversation(agent, open_agent, project):
    await run_commands_in_turn(agent, "echo 1 > a")
    await run_commands_in_turn(agent, "echo 2 > a")
    agent.editor.pin()
    items = agent.context.items
    assert await get_output(agent, "/undo") == "/undo --yes reverts the last turn: go\n  restore a"
    assert (project / "a").read_text() == "2\n"
    for _ in range(2):
        await run_command("/undo --yes", agent)
    assert (agent.context.items, read_tree(project)) == ([], {})
    await agent.close()

    agent = open_agent(resume=agent.session.id)
    for expected_text in ("1\n", "2\n"):
        await run_command("/redo", agent)
        assert (project / "a").read_text() == expected_text
    assert [item.id for item in agent.context.items] == [item.id for item in items]
    assert len(agent.context.pins) == 1
    with pytest.raises(DeepctxError, match="nothing to redo"):
        await run_command("/redo", agent)
    await run_command("/undo --yes", agent)
    await run_turn(agent, "something else")
    with pytest.raises(DeepctxError, match="conversation has changed"):
        await run_command("/redo", agent)


async def test_undo_covers_a_message_that_was_queued_during_the_turn(agent, project):
    def queue_message(request):
        agent.send_message("also b")
        return make_command_reply("touch a")

    agent.provider.replies.append(queue_message)
    await run_commands_in_turn(agent, "touch b")
    await run_command("/undo --yes", agent)
    assert (agent.context.requests, read_tree(project)) == ([], {})


async def test_changes_keep_their_order_when_a_large_result_delays_the_results_after_it(open_agent, project):
    agent = open_agent(model=ScriptedModel(window=16_000))
    write_files(project, {"a": b"one\n", "large": b"a long line of text\n" * 1500})
    calls = [
        make_tool_call("read", path="large"),
        make_tool_call("edit", path="a", old_string="one", new_string="two"),
        make_tool_call("edit", path="a", old_string="two", new_string="three"),
        make_tool_call("bash", command="echo four >> a"),
    ]
    agent.provider.replies.append(make_tool_reply(*calls))
    await run_turn(agent, "go")
    assert get_entries(agent, WorkspaceChange)[0].id < get_entries(agent, ToolResult)[0].id
    assert (project / "a").read_bytes() == b"three\nfour\n"
    assert "restored a" in await get_output(agent, "/undo --yes")
    assert (project / "a").read_bytes() == b"one\n"


async def test_later_changes_by_the_user_are_skipped_and_named(agent, project):
    write_files(project, {"a": b"old\n", "b": b"old\n"})
    await run_commands_in_turn(agent, "echo agent | tee a b")
    write_files(project, {"a": b"agent\nuser\n"})
    diff = await get_output(agent, "/diff a")
    assert "+agent" in diff
    assert "+user" not in diff
    assert f"skipped a ({CHANGED_BY_OTHERS})\n  restored b" in await get_output(agent, "/undo --yes")
    write_files(project, {"b": b"user\n"})
    assert f"skipped b ({CHANGED_BY_OTHERS})" in await get_output(agent, "/redo")
    assert (project / "b").read_bytes() == b"user\n"


@pytest.mark.parametrize(
    "command", ["rm .gitignore", "rm .gitignore; sed -i s/a/b/ notes build/data", "mv notes notes.txt", "mv ../gift ."]
)
async def test_file_that_was_not_tracked_before_is_never_deleted(agent, project, command):
    write_files(project, {".gitignore": b"notes\nbuild/\n", "notes": b"a", "build/data": b"a", "../gift": b"g"})
    for name in ("notes", "../gift"):
        os.utime(project / name, (0, 0))
    await run_commands_in_turn(agent, command)
    names = read_tree(project).keys()
    assert transitions.NOT_TRACKED_BEFORE in await get_output(agent, "/undo --yes")
    assert read_tree(project).keys() == names | {".gitignore"}


async def test_ignored_files_are_not_tracked_unless_they_are_committed(agent, project):
    create_repository(project, {".gitignore": b"*.log\n", "kept.log": b"k", "later": b"l"})
    write_files(project, {"logs/old/1.log": b"1", "draft": b"d"})
    await run_commands_in_turn(agent, "echo x | tee kept.log new.log logs/readme; echo draft >> .gitignore")
    assert agent.context.turn_changed_paths == [".gitignore", "kept.log", "logs/readme"]
    assert "skipped" not in await get_output(agent, "/undo --yes")


@pytest.mark.parametrize("directory", ["main", "worktree", "main/module", "main/ignored"])
async def test_worktrees_submodules_and_ignored_directories(open_agent, project, directory):
    create_repository(project / "library", {"file": b"library\n"})
    create_repository(project / "main", {"file": b"main\n", ".gitignore": b"ignored\n"})
    run_git(project / "main", "worktree", "add", "-q", "../worktree")
    run_git(project / "main", "submodule", "add", "-q", "../library", "module")
    write_files(project, {"main/ignored/file": b"ignored\n"})
    original_tree = read_tree(project)
    agent = open_agent(project / directory)
    await run_commands_in_turn(agent, "rm -f file module/file; touch new")
    assert read_tree(project) != original_tree
    await run_command("/undo --yes", agent)
    assert read_tree(project) == original_tree


async def test_repository_configuration_runs_no_program(agent, project):
    create_repository(project, {"a": b"a"})
    run_git(project, "config", "core.fsmonitor", "touch ran; false")
    await run_commands_in_turn(agent, "rm a")
    assert read_tree(project) == {}


async def test_edits_and_read_only_commands_scan_nothing(agent, project):
    agent.provider.replies.append(make_write_reply("a", "a\n"))
    await run_commands_in_turn(agent, "ls", "cat a")
    assert not (get_data_directory() / change_tracker.MIRRORS_DIRECTORY).exists()


async def test_changes_of_an_interrupted_command_can_be_undone(agent, project):
    write_files(project, {"a": b"a"})
    agent.provider.replies.append(make_command_reply("mv a b; sleep 60"))
    agent.send_message("go")
    await wait_until((project / "b").exists)
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"
    await run_command("/undo --yes", agent)
    assert list(read_tree(project)) == ["a"]


async def test_sparse_two_gigabyte_file_is_named_and_neither_copied_nor_deleted(agent, project):
    with (project / "disk.img").open("wb") as file:
        file.truncate(2 << 30)
    await run_commands_in_turn(agent, "mv disk.img moved.img; touch small")
    output = await get_output(agent, "/undo --yes")
    assert f"skipped moved.img ({transitions.NOT_SAVED})\n  deleted small" in output
    assert (project / "moved.img").stat().st_size == 2 << 30
    assert sum(path.stat().st_size for path in get_data_directory().rglob("*")) < 1 << 20


@pytest.mark.parametrize(
    ("cause", "expected_problem"),
    [
        ("home", "your home directory"),
        ("count", "more than 1 files"),
        ("size", "exceed"),
        ("disk", "almost full"),
        ("git", "git is not installed"),
    ],
)
async def test_untracked_command_still_runs_and_is_named(
    agent, project, monkeypatch, tmp_path, cause, expected_problem
):
    write_files(project, {"a": b"a", "b": b"b"})
    if cause == "home":
        monkeypatch.setattr(Path, "home", lambda: project)
    elif cause == "count":
        monkeypatch.setattr(git_listing, "MAX_FILE_COUNT", 1)
    elif cause == "size":
        monkeypatch.setattr(mirror, "MAX_TOTAL_BYTES", 1)
    elif cause == "disk":
        monkeypatch.setattr(mirror, "MIN_FREE_BYTES", 1 << 60)
    else:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    await run_commands_in_turn(agent, "echo > c", "echo > d")
    assert (project / "d").exists()
    [notice] = get_notices(agent)
    assert expected_problem in notice
    assert "skip the changes of `echo > c` and 1 later command (not saved: " in await get_output(agent, "/undo")


async def test_rename_is_not_half_reverted_when_the_snapshots_are_full(agent, project, monkeypatch):
    monkeypatch.setattr(change_tracker, "MAX_SESSION_SNAPSHOT_BYTES", 1)
    write_files(project, {"a": b"only copy"})
    await run_commands_in_turn(agent, "mv a b")
    assert "skipped b (not saved: the session's snapshots exceed" in await get_output(agent, "/undo --yes")
    assert (project / "b").read_bytes() == b"only copy"


async def test_damaged_mirror_is_rebuilt(agent, open_agent, project):
    await run_commands_in_turn(agent, "touch a")
    await agent.close()
    [store_path] = get_data_directory().rglob("*-0.sqlite")
    store_path.write_bytes(b"damaged" * 1000)
    agent = open_agent()
    await run_commands_in_turn(agent, "rm a")
    await run_command("/undo --yes", agent)
    assert list(read_tree(project)) == ["a"]


async def test_two_runs_in_one_project_undo_only_their_own_changes(open_agent, project):
    first_agent = open_agent()
    second_agent = open_agent()
    await run_commands_in_turn(first_agent, "touch a")
    await run_commands_in_turn(second_agent, "touch b")
    await run_commands_in_turn(first_agent, "touch c")
    await run_command("/rewind 1 --files", first_agent)
    assert list(read_tree(project)) == ["b"]


async def test_fork_can_undo_after_its_parent_and_the_mirror_are_deleted(agent, project):
    write_files(project, {"a": b"a"})
    await run_commands_in_turn(agent, "rm a")
    parent_directory = agent.session.directory
    await run_command("/fork", agent)
    shutil.rmtree(parent_directory)
    shutil.rmtree(get_data_directory() / change_tracker.MIRRORS_DIRECTORY)
    await run_command("/undo --yes", agent)
    assert (project / "a").read_bytes() == b"a"


async def test_changes_by_another_agent_and_overlapping_actions_count_in_the_main_session(agent, project):
    write_files(project, {"a": b"a"})
    original_tree = read_tree(project)
    model = ScriptedModel(make_command_reply("mv a b"), make_write_reply("c", "c\n"))
    session = Session.create(project, agent.runtime.clock)
    other_agent = Agent(agent.runtime, session, provider=model, agent_id="other")

    async def run_other_agent(request):
        async with agent.runtime.changes.track("hook"):
            await run_turn(other_agent, "task")
            write_files(project, {"c": b"formatted\n"})
        return "Done."

    agent.provider.replies.append(run_other_agent)
    await run_turn(agent, "go")
    await other_agent.close()
    assert not get_entries(other_agent, WorkspaceChange)
    assert sorted(read_tree(project)) == ["b", "c"]
    await run_command("/undo --yes", agent)
    assert read_tree(project) == original_tree


async def test_actions_that_start_together_are_all_undone(agent, project):
    write_files(project, {"a": b"a", "b": b"b"})
    original_tree = read_tree(project)

    async def delete_file(name):
        async with agent.runtime.changes.track(f"rm {name}"):
            (project / name).unlink()

    async def delete_both_files(request):
        await asyncio.gather(delete_file("a"), delete_file("b"))
        return "Done."

    agent.provider.replies.append(delete_both_files)
    await run_turn(agent, "go")
    await run_command("/undo --yes", agent)
    assert read_tree(project) == original_tree


async def test_another_agents_edit_is_in_the_main_log_before_it_is_written(agent, project):
    model = ScriptedModel(make_write_reply("new", "text\n"))
    other_agent = Agent(agent.runtime, Session.create(project, agent.runtime.clock), provider=model, agent_id="other")
    existed_when_logged = []

    def check_file(event):
        if isinstance(event, EntryLogged) and isinstance(event.entry, WorkspaceChange):
            existed_when_logged.append((project / "new").exists())

    agent.subscribe(check_file)
    await run_turn(agent, "go")
    await run_turn(other_agent, "task")
    await other_agent.close()
    assert existed_when_logged == [False]


async def test_an_edit_that_outlasts_another_agents_command_is_undone(agent, project, monkeypatch):
    monkeypatch.setattr(change_tracker, "MAX_FOREGROUND_FILE_COUNT", -1)
    tracker = agent.runtime.changes

    async def edit_as_command_ends(request):
        async with tracker.track_edit():
            async with tracker.track("true"):
                pass
            time.sleep(0.05)  # past the granularity of file timestamps; the queued scan cannot start meanwhile
            write_files(project, {"new": b"text"})
        return "Done."

    agent.provider.replies.append(edit_as_command_ends)
    await run_turn(agent, "go")
    await run_command("/undo --yes", agent)
    assert not (project / "new").exists()


async def test_an_edit_that_a_scan_logs_again_is_undone(agent, project):
    await run_commands_in_turn(agent, "echo text > new")
    (change,) = get_entries(agent, WorkspaceChange)
    agent.session.append(WorkspaceChange(label="true", since=change.id, files=change.files))
    await run_command("/undo --yes", agent)
    assert not (project / "new").exists()


@pytest.mark.parametrize("command", ["rm .env", "echo CODE=4711 > .env", "mv .env settings.txt"])
async def test_diff_shows_no_secret(agent, project, command):
    write_files(project, {".env": b"TOKEN=f3a9c81b77d04e26b5\nPIN=4711\n"})
    await run_commands_in_turn(agent, command)
    result = await run_command("/diff", agent)
    assert ".env holds secrets" in result.text
    for secret in ("f3a9c81b77d04e26b5", "4711"):
        assert secret not in f"{result.text}{result.data}"


async def test_secrets_file_is_not_copied_to_the_mirror_and_can_be_restored(agent, open_agent, project, monkeypatch):
    monkeypatch.setattr(mirror, "_TIMESTAMP_GRANULARITY_NS", 0)
    write_files(project, {".env": b"PIN=secret-4711\n"})
    await run_commands_in_turn(agent, "touch a")
    await agent.close()
    [store_path] = get_data_directory().rglob("*.sqlite")
    assert b"secret-4711" not in store_path.read_bytes()
    agent = open_agent()
    await run_commands_in_turn(agent, "rm .env")
    await run_command("/undo --yes", agent)
    assert (project / ".env").read_bytes() == b"PIN=secret-4711\n"


async def test_diff_describes_what_hunks_cannot_and_can_show_one_turn(agent, project):
    write_files(project, {"script": b"s\n"})
    (project / "script").chmod(0o644)
    await run_commands_in_turn(agent, "echo first > first")
    await run_commands_in_turn(agent, r"chmod 755 script; printf '\0\1' > blob; ln -s script link")
    assert (await get_output(agent, "/diff --turn")).splitlines()[3:-1] == [
        "# blob is binary or too large to compare: 0 → 2 bytes",
        "# link is now a symlink to script",
        "# script changed mode from -rw-r--r-- to -rwxr-xr-x",
    ]


async def test_waiting_for_a_file_lock_does_not_block_the_event_loop(agent, project):
    await run_commands_in_turn(agent, "touch a")
    with lock_file(project / "a"):
        undo = asyncio.create_task(run_command("/undo --yes", agent))
        await wait_until(lambda: not agent.context.requests)
        assert not undo.done()
    assert "deleted a" in (await undo).text
