"""A stored session with fixed content, figures and times, for the screen snapshots.

The log is written in format 1, which never changes, so no prompt, tool or estimator affects it.
"""

import json
import time

SESSION_ID = "0a1b2c3d"
START_TIME = time.mktime((2026, 3, 9, 10, 0, 0, 0, 0, -1))  # local time, so that every time zone shows the same

SOURCE = "def get_total(prices):\n    return sum(prices[1:])\n"
DIFF = (
    "--- a/cart.py\n+++ b/cart.py\n@@ -1,2 +1,2 @@\n"
    " def get_total(prices):\n-    return sum(prices[1:])\n+    return sum(prices)\n"
)
PLAN = [
    {"text": "Find the cause", "status": "done"},
    {"text": "Fix the total", "status": "active"},
    {"text": "Add a test", "status": "pending"},
]


class LogBuilder:
    """Collects log entries, one minute apart."""

    def __init__(self, project):
        self.entries = []
        self.add_entry("header", format=1, cwd=str(project))
        self.add_entry("prefix", system="You are a coding agent.")

    def add_entry(self, entry_type, **fields):
        entry_id = len(self.entries) + 1
        self.entries.append({"type": entry_type, "id": entry_id, "at": START_TIME + 60 * entry_id, **fields})
        return entry_id

    def add_reply(self, input_tokens, **fields):
        usage = {"input": input_tokens, "output": 100, "cache_read": input_tokens * 3 // 4}
        return self.add_entry("assistant", model="test-model", usage=usage, cost=0.02, **fields)

    def add_tool_call(self, input_tokens, name, arguments, **result_fields):
        call_id = f"call_{len(self.entries)}"
        call = {"id": call_id, "name": name, "arguments": json.dumps(arguments)}
        self.add_reply(input_tokens, calls=[call], stop="calls")
        self.add_entry("result", call_id=call_id, name=name, **result_fields)

    def add_compacted_turn(self, number, request, answer, title):
        first_id = self.add_entry("user", text=request)
        self.add_tool_call(20_000, "read", {"path": "cart.py"}, text=SOURCE, brief="2 lines")
        last_id = self.add_reply(50_000 + 10_000 * number, text=answer)
        self.add_entry(
            "compaction",
            number=number,
            title=title,
            summary=f"# {title}\n\n## Goals\nCorrect the cart's **total**.\n\n## Work done\n- {answer}",
            cause="threshold",
            replaced=[first_id, last_id],
            carried=f"## User messages\n{request}",
            before=50_000 + 10_000 * number,
            after=9_000,
        )

    def save(self, home, session_id):
        directory = home / "sessions" / session_id
        directory.mkdir(parents=True)
        lines = [json.dumps(entry, separators=(",", ":")) + "\n" for entry in self.entries]
        (directory / "log.jsonl").write_text("".join(lines))


def store_sessions(home, project):
    """Store the session SESSION_ID, which has two checkpoints, a pin, a plan and an edit, and one older session."""
    older = LogBuilder(project)
    older.add_entry("user", text="Explain the checkout")
    older.add_reply(2_000, text="It has three steps.")
    older.save(home, "9f8e7d6c")

    log = LogBuilder(project)
    log.add_entry("rename", name="Cart total")
    log.add_entry("pin", text="Never round prices.")
    log.add_compacted_turn(1, "Where is the total computed?", "In `cart.py`.", "Survey of the cart")
    log.add_compacted_turn(2, "Why is it too low?", "The first price is skipped.", "Cause of the low total")
    log.add_entry("user", text="Fix it")
    log.add_tool_call(12_000, "plan", {"items": PLAN}, text="Plan saved.", brief="1 of 3 done", plan=PLAN)
    log.add_tool_call(20_000, "read", {"path": "cart.py"}, text=SOURCE * 8, brief="16 lines")
    edit = {"path": "cart.py", "old_string": "prices[1:]", "new_string": "prices"}
    log.add_tool_call(30_000, "edit", edit, text="Edited at line 2.", brief="+1 −1", diff=DIFF)
    log.add_reply(40_000, text="The total now includes **every** price:\n\n```python\nreturn sum(prices)\n```")
    log.save(home, SESSION_ID)
