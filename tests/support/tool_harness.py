"""The real tool layer without an agent, and a user who answers approvals from a list.

Use it through the `harness` and `create_harness` fixtures:

    result = await harness.call_tool("read", path="a.py")
"""

import asyncio
import json
import re
from pathlib import Path

from deepctx.mcp.manager import McpManager
from deepctx.permissions.approval import ApprovalResponse
from deepctx.permissions.gate import PermissionGate
from deepctx.permissions.policy import PermissionPolicy
from deepctx.permissions.questions import QuestionChannel
from deepctx.process.groups import Watchdog
from deepctx.process.jobs import JobManager
from deepctx.resources.loader import load_resources
from deepctx.sandbox.manager import SandboxManager
from deepctx.session.entries import AssistantMessage, ToolCall, UserMessage
from deepctx.session.session import Session
from deepctx.settings.schema import Permissions, Settings
from deepctx.tools.base import ToolEnvironment
from deepctx.tools.builtin.catalog import create_builtin_tools
from deepctx.tools.executor import ToolExecutor
from deepctx.tools.registry import ToolRegistry
from deepctx.util.clock import Clock
from deepctx.workspace.change_tracker import ChangeTracker
from deepctx.workspace.file_tracker import FileTracker
from deepctx.workspace.workspace import Workspace

API_KEY = "sk-test-0123456789abcdefghij"
OUTPUT_BUDGET_BYTES = 100_000


class ToolHarness:
    """`settings` are fields of Settings. With `attended=False` there is no approval handler, as under `-p`."""

    def __init__(self, cwd, *, allow=(), deny=(), mode="ask", attended=True, **settings):
        self.approval_requests = []
        # Each is a choice, an ApprovalResponse, or a function that returns one. With none left, the answer is "no".
        self.answers = []
        self.streamed_output = []
        self.start_count = 0

        settings = Settings(
            permissions=Permissions(allow=tuple(allow), deny=tuple(deny)), secrets=(API_KEY,), **settings
        )
        self.session = Session.create(cwd, Clock())
        self.session.redactor.add_values(settings.secrets)
        self.session.append(UserMessage(text="Hello"))
        self.workspace = Workspace(cwd)
        self.policy = PermissionPolicy(self.workspace, settings, self.session)
        self.policy.set_mode(mode)
        self._gate = PermissionGate(self.policy, self._answer_approval if attended else None)
        self._watchdog = Watchdog()
        self.sandbox = SandboxManager()
        self.jobs = JobManager(self._watchdog)
        self.questions = QuestionChannel(has_user=attended)
        self.mcp = McpManager(settings, cwd, self._watchdog, self.questions)
        self.mcp.register_redactor(self.session.redactor)
        self.registry = ToolRegistry(
            create_builtin_tools(
                self.jobs, self.sandbox, QuestionChannel(has_user=False), lambda: self.resources.skills
            )
        )
        self.registry.add_source(self.mcp)
        self.configure(settings)
        self.reload_resources()

    def configure(self, settings):
        self.policy.configure(settings, self.session)
        self.mcp.configure(settings, self.workspace.cwd)
        self.environment = ToolEnvironment(
            self.workspace, settings, self.session, self.policy, FileTracker(self.session)
        )
        self.executor = ToolExecutor(self.registry, self._gate, self.environment, ChangeTracker())

    def reload_resources(self):
        self.resources = load_resources(self.workspace.cwd, self.policy.validate_resource_path, self.policy.redact)
        self.policy.set_skill_directories(skill.path.parent for skill in self.resources.skills)

    async def call_tool(self, tool_name, /, budget=OUTPUT_BUDGET_BYTES, **arguments):
        """Run one call as a step of its own, and log both the call and its result."""
        call = ToolCall("c1", tool_name, json.dumps(arguments))
        self.session.append(AssistantMessage(calls=(call,)))
        return await self.execute_call(call, budget)

    async def execute_call(self, call, budget=OUTPUT_BUDGET_BYTES):
        result = await self.executor.execute_call(call, budget, self._count_start, self.streamed_output.append)
        assert len(result.text.encode()) <= budget
        self.session.append(result)
        return result

    async def get_decision(self, tool_name, /, **arguments):
        """Run a call, and return "ask", "deny" or "allow"."""
        request_count = len(self.approval_requests)
        result = await self.call_tool(tool_name, **arguments)
        if len(self.approval_requests) > request_count:
            return "ask"
        return "deny" if result.is_refused else "allow"

    async def close(self):
        await asyncio.gather(self.jobs.close(), self.mcp.close())
        self.sandbox.close()
        self._watchdog.close()
        self.session.close()

    async def _answer_approval(self, request):
        self.approval_requests.append(request)
        await asyncio.sleep(0)
        answer = self.answers.pop(0) if self.answers else "no"
        if callable(answer):
            answer = answer()
        return ApprovalResponse(answer) if isinstance(answer, str) else answer

    def _count_start(self):
        self.start_count += 1


def find_saved_output_path(text):
    return Path(re.search(r"/\S+/outputs/\w+\.txt", text)[0])
