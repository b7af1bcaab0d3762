"""Searching and exporting a session."""

import json

from markdown_it import MarkdownIt

from deepctx.session.entries import (
    AssistantMessage,
    Attachment,
    Compaction,
    Rename,
    Rewind,
    ToolCall,
    ToolResult,
    UserMessage,
)
from deepctx.session.export import export_markdown
from deepctx.session.history import iter_active_entries
from deepctx.session.search import SearchMatch, search_session


def make_call(name, **arguments):
    return ToolCall("1", name, json.dumps(arguments))


def test_rewind_discards_its_message_and_all_later_entries(session):
    ids = [session.append(UserMessage(text=text)).id for text in "abc"]
    session.append(Rewind(target=ids[1]))
    session.append(UserMessage(text="d"))
    assert [entry.text for entry in iter_active_entries(session) if isinstance(entry, UserMessage)] == ["a", "d"]
    assert search_session(session, "C") == [SearchMatch(ids[2], "user", "c", 1, rewound=True)]


def test_search_covers_every_entry_type_with_text(session):
    session.append(UserMessage(text="see this", attachments=(Attachment("a.py", 'print("Zoë.*")'),)))
    session.append(AssistantMessage(calls=(make_call("write", content='x\nprint("zoë.*")'),)))
    session.append(ToolResult(call_id="1", name="bash", text='PRINT("ZOË.*")\x1b[2J print("zoë.*")'))
    session.append(Compaction(number=1, title="T", summary='print("zoë.*")', cause="manual", replaced=(2, 4)))
    matches = search_session(session, 'print("zoë.*")')
    assert [(match.label, match.count) for match in matches] == [
        ("user", 1), ("assistant", 1), ("bash", 2), ("checkpoint", 1),
    ]  # fmt: skip
    assert all(match.snippet.isprintable() for match in matches)
    assert search_session(session, " ") == search_session(session, "z.ë") == []


def test_snippet_shows_the_match_in_a_long_line(session):
    session.append(UserMessage(text="ß" * 5000 + " Straße " + "x" * 5000))
    (match,) = search_session(session, "STRASSE")
    assert match.snippet.startswith("…" + "ß" * 39 + " Straße xx")


def test_export_contains_the_whole_conversation(session):
    session.append(UserMessage(text="Fix it"))
    session.append(AssistantMessage(text="Looking.", calls=(make_call("bash", command="make"),)))
    session.append(ToolResult(call_id="1", name="bash", text="no rule", failed=True, brief="exit 2"))
    session.append(
        Compaction(number=1, title="T", summary="# T", cause="manual", replaced=(2, 4), before=9000, after=9)
    )
    session.append(Rewind(target=session.append(UserMessage(text="a false start")).id))
    session.append(Rename(name="The build"))
    title, _, *rest = "".join(export_markdown(session)).split("\n\n")
    assert [title, *rest] == [
        "# The build",
        "## You",
        "Fix it",
        "## Assistant",
        "Looking.",
        "Called `bash` with command `make`",
        "Error from `bash` (exit 2):",
        "```\nno rule\n```",
        "> **Checkpoint 1** (9K → 9 tokens)\n>\n> # T",
        "> The conversation was rewound to this point.\n",
    ]


def test_content_cannot_change_the_structure_of_an_export(session):
    session.append(UserMessage(text="key " + "k" * 20))
    session.append(
        AssistantMessage(text="```python\ncut off", calls=(make_call("write", path="a`b", content="````\n# In"),))
    )
    session.append(ToolResult(call_id="1", name="read", text="```\n# Inside\x1b[2J"))
    session.append(UserMessage(text="next"))
    session.redactor.add_values(["k" * 20])
    exported = "".join(export_markdown(session))
    tokens = MarkdownIt().parse(exported)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    assert headings == [f"key {session.redactor.get_mask('k' * 20)}", "You", "Assistant", "You"]
    assert "k" * 20 not in exported
    assert "\x1b" not in exported
