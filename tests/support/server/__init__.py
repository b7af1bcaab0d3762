"""A model server for tests, on a real loopback port, that rejects what real providers reject.

server.queue_replies(Reply(calls=[("read", {"path": "a.py"})]), "It adds two numbers.")
...  # run deepctx with server.build_environment() or server.build_settings()
assert server.requests[-1].messages[-1].role == "tool" and not server.rejections
"""

from tests.support.server.model_server import MODELS, ModelServer
from tests.support.server.recording import RecordedMessage, RecordedRequest
from tests.support.server.script import SUMMARY, Reply

__all__ = ["MODELS", "SUMMARY", "ModelServer", "RecordedMessage", "RecordedRequest", "Reply"]
