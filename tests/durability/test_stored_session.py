"""Sessions as versions 0.1 and 0.2 wrote them, which every later version must open. Never edit the fixtures."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from deepctx.commands.registry import run_command
from deepctx.session.entries import Rewind, ToolResult, UserMessage
from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from deepctx.workspace.snapshots import load_snapshot
from tests.support.agent import ScriptedModel, get_notices, get_request_text, make_agent, run_turn

FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"
only_format_2 = pytest.mark.parametrize("log_path", ["format-2"], indirect=True)


@pytest.fixture(params=["format-1", "format-2"])
def log_path(request, home, project):
    path = shutil.copytree(FIXTURES_DIRECTORY / request.param, home / "sessions/stored") / "log.jsonl"
    cwd_field = b'"cwd":' + json.dumps(str(project)).encode()
    path.write_bytes(re.sub(rb'"cwd":"/\w+"', lambda _: cwd_field, path.read_bytes()))
    return path


async def get_next_request(project, session_id="stored"):
    model = ScriptedModel()
    agent = make_agent(project, model, resume=session_id)
    outcome = await run_turn(agent, "Go on.")
    await agent.close()
    assert outcome == "done", get_notices(agent)
    return model.get_requests()[-1]


def test_every_entry_and_field_is_read_without_changing_the_log(log_path):
    data = log_path.read_bytes()
    with closing(Session.open("stored", Clock())) as session:
        entries = list(session.iter_entries())
    assert session.warnings == ()
    assert json.loads(msgspec.json.encode(entries[1:])) == [json.loads(line) for line in data.splitlines()[1:]]
    (access,) = (result.file for result in session.iter_entries(ToolResult) if result.name == "edit")
    assert load_snapshot(session, access.before) == b"def total(prices):\n    return sum(prices[1:])\n"
    assert [info.title for info in SessionStore().list_sessions(None)] == ["Shop totals"]
    assert log_path.read_bytes() == data


@pytest.mark.parametrize("is_forked", [False, True], ids=["resumed", "forked"])
@pytest.mark.parametrize(
    ("log_path", "removed_texts"),
    [("format-1", ["Details.", "Ran seq 60", "58\n59\n60"]), ("format-2", ["order_3075", "stray.txt"])],
    indirect=["log_path"],
    ids=["format-1", "format-2"],
)
async def test_next_request_has_the_stored_context(log_path, project, is_forked, removed_texts):
    with closing(Session.open("stored", Clock())) as session:
        continued = session.fork() if is_forked else session
        continued.close()
    text = get_request_text(await get_next_request(project, continued.id))
    for expected in (
        "# The total is fixed",
        "Fix the total.\u2028合計を直して",
        "Never round prices.",
        "Nothing else is",
    ):
        assert expected in text
    for removed in ("Use tabs.", "A false start.", *removed_texts):
        assert removed not in text


async def test_continuing_changes_only_the_format_number_of_the_existing_records(log_path, project):
    data = log_path.read_bytes()
    await get_next_request(project)
    assert log_path.read_bytes().startswith(data.replace(b'"format":1', b'"format":2', 1))


async def test_rewind_restores_an_edited_file(log_path, project):
    (project / "shop.py").write_bytes(b"def total(prices):\n    return sum(prices)\n")
    agent = make_agent(project, resume="stored")
    result = await run_command("/rewind 1 --files", agent)
    await agent.close()
    assert "restored shop.py" in result.text
    assert (project / "shop.py").read_bytes() == b"def total(prices):\n    return sum(prices[1:])\n"


@only_format_2
async def test_rewind_reverts_the_changes_of_a_command_and_of_a_subagent(log_path, project):
    (project / "test_shop.py").write_text("from shop import total\n\nassert total([1, 2]) == 3\n")
    agent = make_agent(project, resume="stored")
    await run_command("/rewind 1 --files", agent)
    await agent.close()
    assert (project / "obsolete.txt").read_text() == "No longer used.\n"
    assert not (project / "test_shop.py").exists()


@only_format_2
async def test_transcript_of_a_subagent_is_shown(log_path, project):
    agent = make_agent(project, resume="stored")
    result = await run_command("/agents 1", agent)
    await agent.close()
    assert "I added test_shop.py." in "".join(result.chunks)


async def test_rewind_into_the_stored_history_keeps_the_session_intact(log_path, project):
    await get_next_request(project)
    with closing(Session.open("stored", Clock())) as session:
        _, second_message, *_ = session.iter_entries(UserMessage)
        session.append(Rewind(target=second_message.id))
    text = get_request_text(await get_next_request(project))
    assert "Fix the total.\u2028合計を直して" in text
    assert "# The total is fixed" not in text
    assert Session.open("stored", Clock()).redactor.salt == session.redactor.salt


@pytest.mark.parametrize("line_count", [21, None], ids=["before the compactions", "whole"])
async def test_session_continues_whichever_record_is_lost(log_path, project, line_count):
    lines = log_path.read_bytes().splitlines(keepends=True)[:line_count]
    for index in range(len(lines)):
        log_path.write_bytes(b"".join([*lines[:index], b"damaged\n", *lines[index + 1 :]]))
        messages = (await get_next_request(project)).messages
        assert isinstance(messages[0], UserMessage), f"entry {index + 1}"
        texts = [message.text for message in messages if not message.text.startswith("<deepctx>\nDate: ")]
        assert texts[-1] == "Go on."
