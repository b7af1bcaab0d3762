from deepctx.session.call_summary import summarize_call
from deepctx.session.entries import ToolCall


def test_summary_is_one_printable_line():
    assert summarize_call(ToolCall("c", "grep", '{"pattern": "a", "path": "src"}')) == "a in src"
    assert summarize_call(ToolCall("c", "bash", '{"command": "ls\\n\\u001b[2J"}')) == "ls ␛[2J"
    assert summarize_call(ToolCall("c", "read", "{")) == ""
