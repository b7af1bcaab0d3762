"""Approvals, and how the tools obey the policy."""

import asyncio
import shlex

from deepctx.permissions.approval import ApprovalResponse
from deepctx.settings.load import load_settings
from tests.support.tool_harness import API_KEY


async def test_no_passes_the_reason_to_the_model_and_starts_nothing(create_harness, project):
    harness = create_harness()
    harness.answers = [ApprovalResponse("no", "use make")]
    result = await harness.call_tool("bash", command="touch created")
    assert result.failed
    assert "use make" in result.text
    assert harness.start_count == 0
    assert not (project / "created").exists()


async def test_once_is_not_remembered_and_always_is_saved_outside_the_project(create_harness, sample_project):
    harness = create_harness()
    harness.answers = ["once", "always"]
    actions = [await harness.get_decision("bash", command=command) for command in ("mypy", "mypy src; tsc", "mypy -v")]
    assert actions == ["ask", "ask", "allow"]
    assert harness.start_count == 3
    assert harness.approval_requests[1].rules == ("shell(mypy:*)", "shell(tsc:*)")
    assert load_settings(sample_project).settings.permissions.allow == ("shell(mypy:*)", "shell(tsc:*)")
    assert not (sample_project / ".deepctx").exists()


async def test_always_covers_no_write_outside_read_or_further_target(create_harness, sample_project):
    harness = create_harness(allow=["shell(git diff:*)", "shell(cat:*)"])
    harness.answers = ["always"]
    assert await harness.get_decision("bash", command="make test") == "ask"
    for command in ["git diff --stat", "cat notes.md", "make test"]:
        assert await harness.get_decision("bash", command=command) == "allow"
    for command in ["git diff --output=notes.md", "cat ../outside/o.txt", "make test clean"]:
        assert await harness.get_decision("bash", command=command) == "ask"


async def test_concurrent_calls_ask_one_at_a_time_and_share_an_always(create_harness, sample_project):
    harness = create_harness()
    harness.answers = ["always"]
    results = await asyncio.gather(*(harness.call_tool("read", path=".env") for _ in range(3)))
    assert len(harness.approval_requests) == 1
    assert not any(result.failed for result in results)


async def test_switching_to_plan_mode_during_a_dialog_denies_the_call(create_harness, project):
    harness = create_harness()

    def enter_plan_mode_and_approve():
        harness.policy.set_mode("plan")
        return "once"

    harness.answers = [enter_plan_mode_and_approve]
    assert "plan mode" in (await harness.call_tool("bash", command="touch created")).text
    assert not (project / "created").exists()


async def test_a_key_is_neither_shown_nor_offered_as_a_rule(create_harness):
    harness = create_harness(allow=["shell(ls)"])
    await harness.call_tool("bash", command=f"ls; deploy {API_KEY}")
    (request,) = harness.approval_requests
    assert API_KEY not in request.detail + request.reason
    assert not request.rules


async def test_without_a_handler_the_denial_names_the_missing_rule(create_harness):
    result = await create_harness(attended=False).call_tool("bash", command="pytest -q")
    assert result.failed
    assert "--allow-tool 'shell(pytest:*)'" in result.text


async def test_the_flag_in_a_denial_can_be_pasted_into_a_shell(create_harness):
    command = "touch 'a b'"
    result = await create_harness(attended=False).call_tool("bash", command=command)
    flags = result.text.partition("rerun with ")[2].removesuffix(".")
    assert shlex.split(flags) == ["--allow-tool", f"shell({command})"]


async def test_searches_skip_denied_and_secrets_files_even_with_allow_all(create_harness, sample_project):
    harness = create_harness(allow_all=True, deny=["read(private/*)"])
    expected_files = [".env.example", "a.py", "notes.md", "src/a.py", "src/deep/b.py"]
    assert (await harness.call_tool("glob", pattern="**/*")).text.split("\n") == expected_files
    assert (await harness.call_tool("grep", pattern="needle")).text.split("\n")[::2] == expected_files
    assert "p.txt" not in (await harness.call_tool("grep", pattern="needle", path="alias")).text
    assert await harness.get_decision("grep", pattern="needle", path="private/p.txt") == "deny"


async def test_a_search_outside_the_project_or_in_a_secrets_file_asks(create_harness, sample_project):
    harness = create_harness()
    assert await harness.get_decision("glob", pattern="../outside/*") == "ask"
    assert await harness.get_decision("grep", pattern="needle", path="src/out") == "ask"
    harness.answers = ["once"]
    assert (await harness.call_tool("grep", pattern="needle", path=".env")).text == ".env\n1:needle in .env"
    assert len(harness.approval_requests) == 3


async def test_a_failed_edit_does_not_quote_a_secrets_file_without_approval(create_harness, sample_project):
    result = await create_harness().call_tool("edit", path=".env", old_string="needle  in .env", new_string="x")
    assert result.brief == "refused"
    assert "needle" not in result.text
