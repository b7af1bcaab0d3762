"""Login, refresh and expiry, against an MCP server and an authorization server on one loopback port."""

import json
import secrets
import shlex
import stat
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from deepctx.settings.load import load_settings
from deepctx.settings.oauth_records import get_oauth_path
from deepctx.settings.schema import McpOAuth, McpServer
from deepctx.util.errors import DeepctxError, UsageError
from tests.support.cli import run_cli
from tests.support.server import Reply


class ProtectedServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.access_token = None
        self.refresh_token = None
        self.denies_login = False
        self.client_ids = []  # of each login


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        origin = self.server.origin
        url = urlsplit(self.path)
        if url.path == "/.well-known/oauth-protected-resource/mcp":
            self.send_json(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
            self.send_json(200, {"issuer": origin, "code_challenge_methods_supported": ["S256"], **endpoints})
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.server.client_ids.append(query["client_id"])
            outcome = {"error": "access_denied"} if self.server.denies_login else {"code": "code"}
            self.send_json(
                302, {}, Location=f"{query['redirect_uri']}?{urlencode(outcome | {'state': query['state']})}"
            )
        else:
            self.send_json(405, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self.send_json(201, json.loads(body) | {"client_id": "dynamic"})
        elif self.path == "/token":
            self.issue_tokens(dict(parse_qsl(body)))
        elif self.path == "/open" or self.headers["Authorization"] == f"Bearer {self.server.access_token}":
            self.answer_message(json.loads(body))
        else:
            self.send_json(401, {}, **{"WWW-Authenticate": "Bearer"})

    def issue_tokens(self, form):
        if form["grant_type"] == "refresh_token" and form["refresh_token"] != self.server.refresh_token:
            self.send_json(400, {"error": "invalid_grant"})
            return
        self.server.access_token = secrets.token_hex(16)
        self.server.refresh_token = secrets.token_hex(16)
        tokens = {"access_token": self.server.access_token, "refresh_token": self.server.refresh_token}
        self.send_json(200, tokens | {"token_type": "Bearer", "expires_in": 3600})

    def answer_message(self, message):
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}, "prompts": {}},  # prompts/list fails, which must not matter
                "serverInfo": {"name": "test", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "token", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": str(self.headers["Authorization"])}]},
        }
        if "id" not in message:
            self.send_json(202, {})
        elif message["method"] in results:
            self.send_json(200, {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})
        else:
            self.send_json(200, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No"}})

    def send_json(self, status, content, **headers):
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": len(data)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def protected_server(monkeypatch):
    def follow_redirects(url):
        threading.Thread(target=lambda: build_opener(ProxyHandler({})).open(url).close()).start()

    monkeypatch.setattr("deepctx.mcp.oauth.open_browser", follow_redirects)
    with ProtectedServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def connect(create_harness, protected_server):
    async def connect_servers(notices, **fields):
        servers = {
            "web": McpServer(url=f"{protected_server.origin}/mcp", timeout=90, **fields),
            "open": McpServer(url=f"{protected_server.origin}/open", timeout=90),
        }
        harness = create_harness(mcp_servers=servers, allow_all=True)
        harness.mcp.start(lambda: None, notices.append)
        await harness.mcp.wait_until_ready()
        return harness

    return connect_servers


async def test_login_is_stored_masked_refreshed_and_reported_once_when_it_expires(connect, protected_server, project):
    notices = []
    harness = await connect(notices)
    assert notices == ["The MCP server web failed. It needs a login: run /mcp login web."]
    assert protected_server.client_ids == []

    await harness.mcp.log_in("web")
    get_mask = harness.session.redactor.get_mask
    assert (await harness.call_tool("mcp__web__token")).text == f"Bearer {get_mask(protected_server.access_token)}"
    assert (await harness.call_tool("mcp__open__token")).text == "None"
    assert stat.S_IMODE(get_oauth_path().stat().st_mode) == 0o600
    assert {protected_server.access_token, protected_server.refresh_token} <= set(
        load_settings(project).settings.secrets
    )
    printed_file = (await harness.call_tool("bash", command=f"cat {get_oauth_path()}")).text
    assert protected_server.refresh_token not in printed_file
    assert (await connect([])).mcp.get_server("web").state == "ready"

    protected_server.access_token = None
    result = await harness.call_tool("mcp__web__token")
    assert result.text == f"Bearer {get_mask(protected_server.access_token)}"

    notices.clear()
    protected_server.access_token = None
    protected_server.refresh_token = None
    for _ in range(2):
        assert "run /mcp login web" in (await harness.call_tool("mcp__web__token")).text
    assert notices == ["The MCP server web failed. Its login has expired: run /mcp login web."]
    assert not (await harness.call_tool("mcp__open__token")).failed


async def test_refused_login_can_be_repeated_and_logout_deletes_the_tokens(connect, protected_server):
    harness = await connect([], oauth=McpOAuth(client_id="registered"))
    protected_server.denies_login = True
    with pytest.raises(DeepctxError, match=r"^The login to web failed\. Access was denied\.$"):
        await harness.mcp.log_in("web")
    protected_server.denies_login = False
    await harness.mcp.log_in("web")
    assert harness.mcp.get_server("web").state == "ready"
    assert protected_server.client_ids == ["registered", "registered"]
    await harness.mcp.get_server("web").log_out()
    assert protected_server.access_token not in get_oauth_path().read_text()


async def test_authorization_header_is_not_replaced_by_a_login(connect, protected_server):
    protected_server.access_token = "configured"
    harness = await connect([], headers={"Authorization": "Bearer configured"})
    assert harness.mcp.get_server("web").state == "ready"
    with pytest.raises(UsageError, match="has no login"):
        await harness.mcp.log_in("web")


def test_headless_login_runs_the_browser_command_and_read_is_refused(protected_server, server, project, home):
    (home / "settings.json").write_text(json.dumps({"mcpServers": {"web": {"url": f"{protected_server.origin}/mcp"}}}))
    script = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
    environment = server.build_environment() | {"BROWSER": shlex.join([sys.executable, "-c", script])}
    process = run_cli("-p", "/mcp login web", env=environment)
    assert process.returncode == 0
    assert "Log in to web in your browser: http://127.0.0.1:" in process.stderr
    assert "ready" in process.stdout

    server.queue_replies(Reply(calls=[("read", {"path": str(get_oauth_path())})]), "Done.")
    run_cli("-p", "Go", env=environment)
    assert 'secrets":' not in server.requests[-1].messages[-1].text
