"""The HTTP side of the server: routing, authentication and writing responses."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

from tests.support.server import anthropic, chat, ollama, responses
from tests.support.server.metadata import build_metadata_pages
from tests.support.server.recording import RecordedRequest
from tests.support.server.rules import RejectionError
from tests.support.server.script import EventStream, Reply

FORMATS_BY_PATH = {"/chat/completions": chat, "/v1/messages": anthropic, "/responses": responses, "/api/chat": ollama}
KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")
GATE_POLL_SECONDS = 0.02


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with suppress(OSError):  # the client disconnected
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        request = self._read_request()
        for path_suffix, wire_format in FORMATS_BY_PATH.items():
            if request.path.endswith(path_suffix):
                self._serve_completion(request, wire_format)
                return
        self._serve_metadata(request)

    do_POST = do_GET

    def _read_request(self):
        full_path = unquote(urlsplit(self.path).path)  # a proxy receives the whole URL
        provider, _, path = full_path.removeprefix("/").partition("/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        return RecordedRequest(provider, f"/{path}", headers, self.rfile.read(int(headers.get("content-length", 0))))

    def _authenticate(self, request):
        is_native_gemini = request.provider == "gemini" and "/openai/" not in request.path
        if is_native_gemini and "authorization" in request.headers:
            raise RejectionError("Expected OAuth 2 access token", 401)
        key = next(filter(None, map(request.headers.get, KEY_HEADERS)), "").removeprefix("Bearer ")
        if self.server.key and key != self.server.key:
            raise RejectionError(f"Incorrect API key provided: {key}", 401, "invalid_api_key")

    def _serve_metadata(self, request):
        self.server.metadata_paths.append(request.path)
        try:
            self._authenticate(request)
            pages = build_metadata_pages(self.server, request.provider)
            if request.path not in pages:
                raise RejectionError("Not Found", 404)
        except RejectionError as error:
            self._send_body(error.status, chat.build_error_body(request, error))
        else:
            self._send_body(200, pages[request.path])

    def _serve_completion(self, request, wire_format):
        self.server.requests.append(request)
        try:
            self._authenticate(request)
            self.server.validate_request(request, wire_format)
        except RejectionError as error:
            request.rejection = error.message
            self._send_rejection(request, wire_format, error)
        else:
            self._send_completion(request, wire_format, self.server.create_completion(request))

    def _send_rejection(self, request, wire_format, error):
        if wire_format is responses and error.code == "context_length_exceeded" and request.body.get("stream"):
            event = responses.build_error_event(error.message, error.code)
            self._send_stream(responses, Reply(), EventStream([], [event]))
        else:
            self._send_body(error.status, wire_format.build_error_body(request, error))

    def _send_completion(self, request, wire_format, completion):
        reply = completion.reply
        self._wait_for_gate(reply.start_gate)
        self.server.closing.wait(reply.delay)
        if reply.disconnect:
            self.close_connection = True
        elif reply.raw is not None:
            self._send_body(reply.status, reply.raw, {"Content-Type": "text/event-stream"} | reply.headers)
        elif reply.status != 200:
            error = RejectionError(reply.text, reply.status, reply.code)
            self._send_body(reply.status, wire_format.build_error_body(request, error), reply.headers)
        elif not request.body.get("stream"):
            self._send_body(200, wire_format.build_response(request, completion))
        else:
            stream = wire_format.build_stream(request, completion)
            if reply.error_event:
                stream = stream._replace(terminal=[wire_format.build_error_event(reply.error_event, reply.code)])
            elif reply.truncate_stream:
                stream = stream._replace(terminal=[])
            self._send_stream(wire_format, reply, stream)

    def _send_stream(self, wire_format, reply, stream):
        content_type = "application/x-ndjson" if wire_format is ollama else "text/event-stream"
        self._send_headers(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
        self._send_events(wire_format, stream.content, reply.event_interval)
        self._wait_for_gate(reply.end_gate)
        self._send_events(wire_format, stream.terminal, reply.event_interval)
        self.wfile.write(b"0\r\n\r\n")

    def _send_events(self, wire_format, events, interval_seconds):
        chunks = [wire_format.format_event(event).encode(errors="backslashreplace") for event in events]
        if chunks and not interval_seconds:
            chunks = [b"".join(chunks)]
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.server.closing.wait(interval_seconds)

    def _wait_for_gate(self, gate):
        while gate and not gate.wait(GATE_POLL_SECONDS):
            if self.server.closing.is_set():
                raise ConnectionAbortedError

    def _send_body(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._send_headers(status, {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {}))
        self.wfile.write(data)

    def _send_headers(self, status, headers):
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode())
