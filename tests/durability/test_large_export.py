"""`/export -` streams a log of any size."""

import json
import tracemalloc
from contextlib import closing

import pytest

from deepctx.commands.history import MAX_EXPORT_PREVIEW_CHARS
from deepctx.commands.registry import run_command
from deepctx.session.entries import Notice, UserMessage
from deepctx.session.export import export_markdown
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from tests.support.agent import ScriptedModel, make_agent
from tests.support.cli import run_cli

NOTICE_COUNT = 300
NOTICE_TEXT = 'a "quoted" line with é\u2028 ' * 2000


@pytest.fixture
def session(project):
    with closing(Session.create(project, Clock())) as session:
        session.append(UserMessage(text="Go."))
        for _ in range(NOTICE_COUNT):
            session.append(Notice(text=NOTICE_TEXT, level="warning"))
    return session


def test_text_and_json_output_hold_the_whole_export(session):
    expected = "".join(export_markdown(session))
    assert run_cli("--continue", "-p", "/export -").stdout == expected
    output = run_cli("--continue", "--output-format", "json", "-p", "/export -").stdout
    assert json.loads(output) == {"type": "command", "text": expected}


async def test_memory_does_not_grow_with_the_log(session, project):
    agent = make_agent(project, ScriptedModel(), resume=session.id)
    tracemalloc.start()
    result = await run_command("/export -", agent)
    char_count = sum(map(len, result.chunks))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    await agent.close()
    assert char_count > NOTICE_COUNT * len(NOTICE_TEXT) > 10 * MAX_EXPORT_PREVIEW_CHARS
    assert peak_bytes < 6 * MAX_EXPORT_PREVIEW_CHARS
    assert result.text.endswith("saves all of it.*\n")
