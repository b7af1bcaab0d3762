"""Small sessions in the formats of Claude Code, Codex and pi. Each tells the same story.

The first request runs two calls at once and is compacted. A second request is taken back, and a third is answered.
"""

import json

SUMMARY = "# Cart totals\nThe total is summed in cart.py."
SOURCE_TEXT = "def total(items): ..."
TIMESTAMP = "2026-03-01T10:00:00.000Z"


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"timestamp": TIMESTAMP} | row) + "\n" for row in rows))
    return path


def make_claude_code_rows():
    def make_row(key, parent_key, role, content, reply_id=None, **fields):
        message = {"role": role, "content": content, "id": reply_id}
        return {"type": role, "uuid": key, "parentUuid": parent_key, "message": message, **fields}

    def make_call(call_id, name, **arguments):
        return [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]

    def make_result(call_id, text):
        return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]

    first_request = make_row("u1", "caveat", "user", "Find the total")
    return [
        {"type": "file-history-snapshot"},
        make_row("caveat", None, "user", "Caveat: local commands follow.", isMeta=True),
        first_request,
        first_request,
        make_row("a1", "u1", "assistant", [{"type": "text", "text": "Looking."}], "m1"),
        make_row("a2", "a1", "assistant", make_call("c1", "Read", file_path="cart.py"), "m1"),
        make_row("a3", "a2", "assistant", make_call("c2", "Bash", command="make test"), "m1"),
        make_row("s1", None, "user", "A sub-agent's prompt", isSidechain=True),
        make_row("r2", "a3", "user", make_result("c2", "1 passed")),
        make_row("r1", "a2", "user", make_result("c1", SOURCE_TEXT)),
        make_row("a4", "r1", "assistant", "It is in cart.py.", "m2"),
        {"type": "system", "subtype": "compact_boundary", "uuid": "b", "parentUuid": None, "logicalParentUuid": "a4"},
        make_row("summary", "b", "user", SUMMARY, isCompactSummary=True),
        make_row("u2", "summary", "user", "Delete it"),
        make_row("a5", "u2", "assistant", "Deleted.", "m3"),
        make_row("u3", "summary", "user", "Round it"),
        make_row("a6", "u3", "assistant", "Rounded.", "m4"),
        make_row("exit", "caveat", "user", "<command-name>/exit</command-name>"),
    ]


def make_codex_rows(cwd="/project"):
    def make_item(**payload):
        return {"type": "response_item", "payload": payload}

    def make_message(role, text):
        return make_item(type="message", role=role, content=[{"type": "input_text", "text": text}])

    def make_call(call_id, name, **arguments):
        return make_item(type="function_call", call_id=call_id, name=name, arguments=json.dumps(arguments))

    return [
        {"type": "session_meta", "payload": {"cwd": str(cwd)}},
        make_message("developer", "You are sandboxed."),
        make_message("user", "<environment_context>…</environment_context>"),
        make_message("user", "Find the total"),
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Find the total"}},
        make_message("assistant", "Looking."),
        make_call("c1", "read_file", path="cart.py"),
        make_call("c2", "shell", command=["bash", "-lc", "make test"]),
        make_item(type="function_call_output", call_id="c2", output="1 passed"),
        make_item(type="function_call_output", call_id="c1", output=SOURCE_TEXT),
        make_message("assistant", "It is in cart.py."),
        {"type": "compacted", "payload": {"message": SUMMARY, "replacement_history": []}},
        make_message("user", "Delete it"),
        make_message("assistant", "Deleted."),
        {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
        make_message("user", "Round it"),
        make_message("assistant", "Rounded."),
    ]


def make_pi_rows():
    def make_row(key, parent_key, role, content, **fields):
        return {
            "type": "message",
            "id": key,
            "parentId": parent_key,
            "message": {"role": role, "content": content, **fields},
        }

    blocks = [
        {"type": "text", "text": "Looking."},
        {"type": "toolCall", "id": "c1", "name": "read", "arguments": {"path": "cart.py"}},
        {"type": "toolCall", "id": "c2", "name": "bash", "arguments": {"command": "make test"}},
    ]
    return [
        {"type": "session", "version": 3, "id": "header"},
        make_row("u1", None, "user", "Find the total"),
        make_row("a1", "u1", "assistant", blocks),
        make_row("r1", "a1", "toolResult", SOURCE_TEXT, toolCallId="c1"),
        make_row("r2", "r1", "toolResult", "1 passed", toolCallId="c2"),
        make_row("a2", "r2", "assistant", "It is in cart.py."),
        {"type": "compaction", "id": "k", "parentId": "a2", "summary": SUMMARY, "firstKeptEntryId": "k"},
        make_row("u2", "k", "user", "Delete it"),
        make_row("a3", "u2", "assistant", "Deleted."),
        make_row("u3", "k", "user", "Round it"),
        make_row("a4", "u3", "assistant", "Rounded."),
    ]
