"""Runs the client scenarios of @modelcontextprotocol/conformance on loopback: `make test-mcp`.

Usage: conformance.py [SCENARIO...]. The suite starts this file again as the client, with its server's URL.
"""

import asyncio
import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp

from deepctx.mcp.manager import McpManager
from deepctx.permissions.questions import QuestionChannel
from deepctx.process.groups import Watchdog
from deepctx.settings.schema import McpOAuth, McpServer, Settings
from deepctx.util.errors import DeepctxError
from deepctx.util.network import is_loopback_host

SUITE_COMMAND = ["npx", "--yes", "@modelcontextprotocol/conformance@0.1.16"]
SKIPPED_SCENARIOS = {
    "auth/basic-cimd": "deepctx hosts no client metadata document",
    "auth/2025-03-26-oauth-metadata-backcompat": "its metadata names another issuer, which the SDK refuses",
    "auth/client-credentials-jwt": "an extension for services without a user",
    "auth/client-credentials-basic": "an extension for services without a user",
    "auth/cross-app-access-complete-flow": "an extension for enterprise identity providers",
}
MAX_LOGINS = 2


def run_suite(scenarios):
    if not scenarios:
        listing = subprocess.check_output([*SUITE_COMMAND, "list", "--client"], text=True)
        scenarios = [line.split()[1] for line in listing.splitlines() if line.startswith("  - ")]
    failure_count = 0
    for scenario in scenarios:
        if scenario in SKIPPED_SCENARIOS:
            print(f"skipped {scenario}: {SKIPPED_SCENARIOS[scenario]}")
            continue
        with tempfile.TemporaryDirectory() as directory:
            client_command = shlex.join([sys.executable, __file__])
            process = subprocess.run(
                [*SUITE_COMMAND, "client", "--command", client_command, "--scenario", scenario, "--timeout", "90000"],
                cwd=directory,
                env=os.environ | {"DEEPCTX_HOME": directory},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        if process.returncode:
            failure_count += 1
            print(f"FAILED {scenario}\n{process.stdout}", flush=True)
        else:
            print(f"passed {scenario}", flush=True)
    return min(failure_count, 1)


async def run_client(url):
    """Act as a user who logs in when told to, accepts every default and calls every tool."""
    browser_tasks = []

    async def choose_first_option(question):
        return question.options[0]

    questions = QuestionChannel(has_user=True)
    questions.connect(choose_first_option)
    watchdog = Watchdog()
    settings = Settings(mcp_servers={"s": McpServer(url=url, oauth=await build_oauth_settings(url))})
    manager = McpManager(settings, Path.cwd(), watchdog, questions)
    manager.start(lambda: None, print)
    await manager.wait_until_ready()
    server = manager.get_server("s")
    with patch("deepctx.mcp.oauth.open_browser", lambda url: browser_tasks.append(asyncio.create_task(visit_url(url)))):
        for _ in range(MAX_LOGINS):
            try:
                if server.state == "failed":
                    await manager.log_in("s")
                for tool in server.tools:
                    await server.call_tool(tool.remote_name, {"a": 1, "b": 2} if "add" in tool.remote_name else {})
            except DeepctxError as error:
                print(error)
            if server.state == "ready":
                break
    await manager.close()
    watchdog.close()


async def build_oauth_settings(url):
    """The suite gives a registered client's credentials without the issuer that a user would know."""
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if "client_id" not in context:
        return McpOAuth()
    discovery = await OAuthApp("test", store=InMemoryOAuthStore()).auth(url, user_id="test").discover()
    issuer = discovery.authorization_server.issuer
    return McpOAuth(client_id=context["client_id"], client_secret=context["client_secret"], issuer=issuer)


async def visit_url(url):
    """Follow redirects on loopback, in place of a browser."""
    with suppress(httpx2.TransportError):
        async with httpx2.AsyncClient(trust_env=False) as client:
            while url:
                assert is_loopback_host(urlsplit(url).hostname)
                url = (await client.get(url)).headers.get("location")


if __name__ == "__main__":
    if "MCP_CONFORMANCE_SCENARIO" in os.environ:
        asyncio.run(run_client(sys.argv[-1]))
    else:
        sys.exit(run_suite(sys.argv[1:]))
