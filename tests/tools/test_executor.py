import pytest

from deepctx.permissions.approval import ApprovalRequest, PermissionCheck
from deepctx.permissions.requests import WriteRequest
from deepctx.process.output_buffer import save_output
from deepctx.session.entries import PlanItem, ToolCall
from deepctx.tools.base import PreparedCall, Tool, ToolArguments, ToolOutcome
from tests.support.tool_harness import API_KEY


class TouchArguments(ToolArguments):
    names: list[str]


class TouchTool(Tool):
    """Needs one permission for each file, and is its own ToolSource."""

    name = "touch"
    description = "Create empty files."
    arguments_type = TouchArguments

    async def prepare(self, arguments, context):
        paths = [context.workspace.resolve_path(name) for name in arguments.names]

        async def execute():
            for path in paths:
                path.path.touch()
            return ToolOutcome(f"Created with {API_KEY}")

        checks = [PermissionCheck(WriteRequest(path), ApprovalRequest("Create?", path.name)) for path in paths]
        return PreparedCall(execute, tuple(checks))

    def find_tool(self, name):
        return self if name == self.name else None

    def list_specs(self):
        return (self.build_spec(),)


async def test_call_runs_only_after_all_its_permissions_and_is_redacted(create_harness, project):
    harness = create_harness()
    harness.executor.registry.add_source(TouchTool())
    harness.answers = ["once", "no"]
    assert (await harness.call_tool("touch", names=["a", "b"])).failed
    assert not (project / "a").exists()
    assert harness.start_count == 0
    harness.answers = ["once", "once"]
    result = await harness.call_tool("touch", names=["a", "b"])
    assert (project / "b").exists()
    assert harness.start_count == 1
    assert result.text == f"Created with {harness.session.redactor.get_mask(API_KEY)}"


async def test_rule_that_denies_one_request_refuses_the_call_before_any_approval(create_harness):
    harness = create_harness(deny=["write(b)"])
    harness.executor.registry.add_source(TouchTool())
    assert await harness.get_decision("touch", names=["a", "b"]) == "deny"


@pytest.mark.parametrize(
    ("name", "arguments", "expected_message"),
    [
        ("cat", {}, "Available tools: read, write, edit, apply_patch, bash"),
        ("read", {}, "missing required field `path`"),
        ("read", {"location": "a"}, "read takes: path, offset (optional)"),
        ("read", {"path": "a", "offset": "many"}, "`offset`"),
        ("read", {"path": "a\0b"}, "NUL"),
        ("read", {"path": "a" * 5000}, "exceeds 4,096 characters"),
        ("plan", {"items": [{"text": "a", "status": "busy"}]}, "active|done|pending"),
        ("bash", {"command": "x" * 200_000}, "Write a script"),
        ("recall", {}, "Give id"),
    ],
)
async def test_invalid_call_gets_a_short_actionable_error(harness, name, arguments, expected_message):
    result = await harness.call_tool(name, **arguments)
    assert result.failed
    assert expected_message in result.text
    assert len(result.text) < 400


async def test_call_with_a_parse_error_does_not_run(harness):
    result = await harness.execute_call(ToolCall("c", "bash", "{}", "The arguments were cut off."))
    assert (result.failed, result.text) == (True, "The arguments were cut off.")
    assert harness.start_count == 0


async def test_lone_surrogate_in_arguments_gives_a_result_that_can_be_logged(harness):
    assert (await harness.call_tool("bash", command="echo \ud800")).text.encode()
    assert (await harness.call_tool("write", path="\udc80", content="\ud800")).text.encode()


async def test_null_argument_means_the_default(harness):
    assert (await harness.call_tool("bash", command="echo hi", timeout=None)).text == "hi"


async def test_only_tools_without_side_effects_are_read_only(harness):
    registry = harness.executor.registry
    names = [spec.name for spec in registry.list_specs() if registry.is_read_only(ToolCall("c", spec.name, "{}"))]
    assert names == ["read", "grep", "glob", "fetch", "plan", "recall"]


async def test_plan_needs_no_approval_and_is_stored_in_the_result(create_harness):
    result = await create_harness().call_tool("plan", items=[{"text": "a", "status": "done"}, {"text": "b"}])
    assert (result.plan, result.brief) == ((PlanItem("a", "done"), PlanItem("b")), "1 of 2 done")


async def test_saved_output_is_redacted_private_and_readable_without_approval(create_harness):
    harness = create_harness()
    path = save_output(harness.session, f"a {API_KEY}")
    expected = f"a {harness.session.redactor.get_mask(API_KEY)}"
    assert (await harness.call_tool("read", path=str(path))).text == path.read_text() == expected
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read", {"path": "a.py"}),
        ("grep", {"pattern": "token"}),
        ("edit", {"path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}),
        ("bash", {"command": "cat a.py"}),
    ],
)
async def test_secret_that_was_added_since_the_last_call_is_masked(harness, project, name, arguments):
    secret = "zq81Lk29fjXw7730PbV4"
    (project / ".env").write_text(f"SERVICE_TOKEN={secret}\n")
    (project / "a.py").write_text(f"token = '{secret}'\nx = 1\n")
    result = await harness.call_tool(name, **arguments)
    assert harness.session.redactor.get_mask(secret) in result.text + result.diff
    assert secret not in result.text + result.diff
