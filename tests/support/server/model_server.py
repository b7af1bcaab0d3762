"""The server's state: its configuration, its scripted replies and the requests that it has recorded."""

import json
import threading
from collections import deque
from http.server import ThreadingHTTPServer
from itertools import count

from deepctx.settings.schema import Settings
from tests.support.server.handler import RequestHandler
from tests.support.server.prompt_cache import PromptCache
from tests.support.server.rules import RejectionError, is_kimi, require, validate_conversation
from tests.support.server.script import SUMMARY, Completion, Reply, ScriptedCall

MODELS = {
    "deepseek": "deepseek-flash",
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "openrouter": "anthropic/claude-sonnet-5.6",
    "gemini": "gemini-4-hydrogen",
    "ollama": "test-model:latest",
    "llamacpp": "test-model",
    "lmstudio": "test-model",
    "vllm": "test-model",
    "openai-compatible": "test-model",
}
BASE_PATHS = {"anthropic": "", "ollama": "", "gemini": "/v1beta/openai"}
OUTPUT_RESERVING_PROVIDERS = ("deepseek", "openrouter", "vllm")  # they count `max_tokens` against the window
SHUTDOWN_POLL_SECONDS = 0.01


class ModelServer(ThreadingHTTPServer):
    """Serves each provider under a path of its name. Every attribute may be changed while it runs.

    It answers with the queued `replies` (`summaries` for a summary request; a heartbeat uses neither), then with
    `script(request)`, then with a default. A reply is a Reply or a string.
    """

    daemon_threads = True
    block_on_close = False

    def __init__(self, script=None, *, provider="openai-compatible", window=131_072, tls=None):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.provider = provider
        self.key = "test-key-0123456789abcdef"
        self.models = dict(MODELS)  # what each provider lists; any name is served unless it starts with "no-such"
        self.window = window
        self.trained_window = 4_000_000  # a local model's maximum, which a client must not mistake for `window`
        self.reports_window = True
        self.supports_images = True
        self.count_tokens = _estimate_tokens
        self.script = script
        self.replies = deque()
        self.summaries = deque()
        self.requests = []  # the completion requests
        self.metadata_paths = []  # the paths of all other requests
        self.connections = 0
        self.cache = PromptCache()
        self.closing = threading.Event()
        self._call_numbers = count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def rejections(self):
        return [request.rejection for request in self.requests if request.rejection]

    @property
    def url(self):
        return self.get_url(self.provider)

    def get_url(self, provider):
        return f"{self.address}/{provider}{BASE_PATHS.get(provider, '/v1')}"

    def queue_replies(self, *replies):
        self.replies.extend(replies)

    def build_environment(self, provider=None):
        provider = provider or self.provider
        return {
            "DEEPCTX_PROVIDER": provider,
            "DEEPCTX_BASE_URL": self.get_url(provider),
            "DEEPCTX_MODEL": self.models[provider],
            "DEEPCTX_API_KEY": self.key,
        }

    def build_settings(self, provider=None, **overrides):
        provider = provider or self.provider
        defaults = {"base_url": self.get_url(provider), "model": self.models[provider], "api_key": self.key}
        return Settings(provider=provider, offline=True, **defaults | overrides)

    def validate_request(self, request, wire_format):
        """Parse and measure `request`. Raises RejectionError as the provider would reject it."""
        try:
            request.body = json.loads(request.raw)
            json.dumps(request.body, ensure_ascii=False).encode()  # fails on a lone surrogate
            wire_format.parse_request(request)
        except (ValueError, LookupError, TypeError) as error:
            raise RejectionError(f"The request is malformed: {error!r}"[:300]) from None
        if request.model.startswith("no-such"):
            raise RejectionError(f"The model `{request.model}` does not exist.", 404, "model_not_found")
        validate_conversation(request)
        has_images = any(message.image_count for message in request.messages)
        require(self.supports_images or not has_images, "image input is not supported")
        self.cache.process_request(request, self.count_tokens)
        self._validate_length(request, wire_format)

    def create_completion(self, request):
        reply = self._take_reply(request)
        calls = [self._create_call(request, name, arguments) for name, arguments in reply.calls]
        input_tokens = request.tokens
        if reply.prompt_tokens is not None:
            input_tokens = reply.prompt_tokens
            request.cache_read = request.cache_write = 0
        output_text = reply.reasoning + reply.text + "".join(call.name + call.arguments for call in calls)
        output_tokens = self.count_tokens(output_text.encode(errors="replace").decode()) + 1
        return Completion(reply, calls, input_tokens, output_tokens)

    def _validate_length(self, request, wire_format):
        reserved_tokens = 0
        if request.provider in OUTPUT_RESERVING_PROVIDERS:
            reserved_tokens = request.max_output_tokens or 0
        if request.tokens + reserved_tokens <= self.window:
            return
        message = wire_format.get_overflow_template(request.provider).format(
            limit=self.window,
            prompt=request.tokens,
            output=reserved_tokens,
            total=request.tokens + reserved_tokens,
            lower_bound=self.window - reserved_tokens + 1,
        )
        raise RejectionError(message, code="context_length_exceeded" if request.provider.startswith("openai") else None)

    def _take_reply(self, request):
        queue = {"summary": self.summaries, "heartbeat": ()}.get(request.purpose, self.replies)
        reply = None
        if queue:
            reply = queue.popleft()
        elif self.script:
            reply = self.script(request)
        if reply is None:
            reply = SUMMARY if request.purpose == "summary" else "Done."
        return Reply(reply) if isinstance(reply, str) else reply

    def _create_call(self, request, name, arguments):
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        number = next(self._call_numbers)
        call_id = f"functions.{name}:{number - 1}" if is_kimi(request) else f"call_{number}"
        return ScriptedCall(call_id, name, arguments)


def _estimate_tokens(text):
    return len(text.encode()) // 4
