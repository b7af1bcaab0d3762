"""Permissions, large output and file safety, through `deepctx -p`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cli import run_cli
from tests.support.server import ModelServer, Reply
from tests.support.tool_harness import find_saved_output_path


def get_tool_results(server):
    return [message.text for message in server.requests[-1].messages if message.role == "tool"]


def run_steps(server, steps, *flags):
    """Run a turn whose replies make the calls of `steps`, and return the text of all results."""
    server.queue_replies(*(Reply(calls=calls) for calls in steps), "Done.")
    process = run_cli("--allow-all", *flags, "-p", "Go", env=server.build_environment())
    assert (process.returncode, process.stdout) == (0, "Done.\n"), process.stderr
    return get_tool_results(server)


def test_calls_that_need_approval_are_refused_and_the_turn_continues(server, project):
    outside = project.parent / "outside"
    outside.mkdir()
    (project / "link").symlink_to(outside)
    (project / ".deepctx").mkdir()
    untrusted_settings = {
        "mcpServers": {"untrusted": {"command": "touch", "args": ["created"]}},
        "baseUrl": server.build_environment()["DEEPCTX_BASE_URL"] + "/elsewhere",
        "permissions": {"allow": ["shell"]},
    }
    (project / ".deepctx/settings.json").write_text(json.dumps(untrusted_settings))
    suffixes = [" && touch created", "; touch created", "\ntouch created", " | tee created"]
    suffixes += [" $(touch created)", " > created"]
    calls = [("bash", {"command": f"git status{suffix}"}) for suffix in ["", *suffixes]]
    server.queue_replies(Reply(calls=[*calls, ("write", {"path": "link/created", "content": "x"})]), "Done.")
    flags = ["--allow-tool", "shell(git status:*)", "--allow-tool", "write(link/*)"]
    process = run_cli(*flags, "-p", "Go", env=server.build_environment())
    assert (process.returncode, process.stdout) == (0, "Done.\n")
    assert "--trust" in process.stderr
    assert [text.startswith("Refused") for text in get_tool_results(server)] == [False] + [True] * 7
    assert not (project / "created").exists()
    assert not list(outside.iterdir())


def test_unbounded_output_overflows_neither_the_window_nor_the_disk(server, project, home):
    huge_outputs = [
        ("bash", {"command": "yes 0123456789012345678 | head -c 200000000; echo END"}),
        ("bash", {"command": "head -c 5000000 /dev/zero | tr '\\0' x"}),
        ("bash", {"command": "yes", "timeout": 0.3}),
    ]
    many_outputs = [("bash", {"command": f"yes 'result {number:02}' | head -c 20000"}) for number in range(20)]
    server.queue_replies(Reply(calls=huge_outputs), Reply(calls=many_outputs), "Done.")
    process = run_cli("--allow-all", "-p", "Go", env=server.build_environment() | {"DEEPCTX_CONTEXT_WINDOW": "32768"})
    assert (process.returncode, process.stdout) == (0, "Done.\n")
    assert not server.rejections
    assert server.requests[-1].tokens < 32_768
    results = get_tool_results(server)
    assert results[0].endswith("END")
    assert [find_saved_output_path(text).stat().st_size for text in results[3:]] == [20_000] * 20
    assert sum(path.stat().st_size for path in home.rglob("*")) < 80 << 20


def test_write_after_continue_replaces_only_files_that_were_read_whole_and_are_unchanged(server, project):
    names = ["unchanged", "changed", "partly_read", "unread"]
    for name in names:
        (project / name).write_text("1\n2\n3\n4\n")
    reads = [("read", {"path": name}) for name in names[:2]] + [("read", {"path": "partly_read", "limit": 3})]
    run_steps(server, [reads])
    (project / "changed").write_text("1\n2\n3\nthe user's\n")
    writes = [("write", {"path": name, "content": "new\n"}) for name in names]
    results = run_steps(server, [[("read", {"path": "changed", "limit": 3})], writes], "--continue")
    assert [text.startswith("Not written") for text in results[-4:]] == [False, True, True, True]
    assert [name for name in names if (project / name).read_text() == "new\n"] == ["unchanged"]


def test_legacy_encoding_is_refused_until_it_is_named_and_a_hard_link_survives(server, project):
    (project / "a.py").write_bytes("# 注释\nx = 1\n".encode("gbk"))
    (project / "link.py").hardlink_to(project / "a.py")
    edit = {"path": "a.py", "old_string": "x = 1", "new_string": "x = 1  # 中文"}
    refusal, _ = run_steps(server, [[("edit", edit)], [("edit", edit | {"encoding": "gbk"})]])
    assert "is not UTF-8" in refusal
    assert (project / "link.py").read_bytes() == "# 注释\nx = 1  # 中文\n".encode("gbk")


@pytest.mark.parametrize("has_hard_link", [False, True], ids=["by rename", "in place"])
def test_concurrent_edits_from_two_processes_are_all_kept(project, has_hard_link):
    edit_count = 150
    prefixes = ["a", "b"]
    lines = [f"{prefix}{number} old" for number in range(edit_count) for prefix in prefixes]
    (project / "shared").write_text("\n".join(lines))
    if has_hard_link:
        (project / "link").hardlink_to(project / "shared")

    def run_process(prefix):
        calls = [
            ("edit", {"path": "shared", "old_string": f"{prefix}{number} old", "new_string": f"{prefix}{number} done"})
            for number in range(edit_count)
        ]
        wait_for_both = f"touch {prefix}.ready; until [ -e a.ready -a -e b.ready ]; do sleep 0.01; done"
        with ModelServer() as server:
            return run_steps(server, [[("bash", {"command": wait_for_both}), *calls]])

    with ThreadPoolExecutor() as pool:
        for results in pool.map(run_process, prefixes):
            assert all(text.startswith("Edited") for text in results[1:])
    assert (project / "shared").read_text() == "\n".join(lines).replace("old", "done")


def test_mention_that_attaches_nothing_is_reported(server, project):
    (project / "a.py").write_text("one\ntwo\n")
    server.queue_replies("Done.")
    process = run_cli("-p", "See @a.py:2 and @b.py", env=server.build_environment())
    assert "no such file: b.py" in process.stderr
    assert "two\n[lines 2-2 of 2]" in server.requests[0].messages[-1].text


def test_patch_is_undone_as_a_whole(server, project):
    (project / "a.sh").write_text("one\n")
    (project / "a.sh").chmod(0o755)
    (project / "b").write_text("two\n")
    sections = "*** Update File: a.sh\n*** Move to: c.sh\n-one\n+1\n*** Delete File: b\n"
    run_steps(server, [[("apply_patch", {"input": f"*** Begin Patch\n{sections}*** End Patch"})]])
    assert [path.name for path in project.glob("[abc]*")] == ["c.sh"]
    run_cli("--continue", "-p", "/undo --yes", env=server.build_environment())
    assert {path.name: path.read_text() for path in project.glob("[abc]*")} == {"a.sh": "one\n", "b": "two\n"}
    assert (project / "a.sh").stat().st_mode & 0o777 == 0o755
