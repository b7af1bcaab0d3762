"""What the first request after a compaction holds, through the real engine."""

from deepctx.permissions.approval import ApprovalResponse
from deepctx.providers.base import ProviderError
from tests.support.agent import (
    ScriptedModel,
    get_notices,
    get_request_text,
    make_read_replies,
    make_text,
    make_tool_call,
    make_tool_reply,
    run_turn,
)


async def compact_and_get_next_request(agent, model, project):
    """Push the earlier turns out of the verbatim tail, compact, and return the text of the next request."""
    model.replies.extend(make_read_replies(project, 8))
    await run_turn(agent, "Read the files.")
    agent.start_compaction()
    await agent.wait_until_idle()
    assert agent.context.checkpoints
    await run_turn(agent, "Do C.")
    return get_request_text(model.get_requests()[-1])


async def test_the_options_of_an_answer_and_the_replaced_range_are_carried(start_agent, project):
    options = "A: cache it.\nB: index it.\nC: shard it by tenant."
    model = ScriptedModel(options)
    agent = start_agent(model)
    await run_turn(agent, "What can we do?")
    text = await compact_and_get_next_request(agent, model, project)
    first_id, last_id = agent.context.checkpoints[0].replaced
    assert f'<answer id="{agent.context.outline.answer_ids[0]}">\n{options}\n</answer>' in text
    assert f"Ids {first_id}-{last_id}. recall" in text


async def test_a_refusal_reason_and_a_running_job_are_carried(start_agent, project):
    async def refuse_deployment(request):
        return ApprovalResponse("no", "never touch prod") if "deploy" in request.detail else ApprovalResponse("once")

    commands = ["./deploy prod", "sleep 60 &"]
    model = ScriptedModel(*(make_tool_reply(make_tool_call("bash", command=command)) for command in commands))
    agent = start_agent(model, approval_handler=refuse_deployment)
    await run_turn(agent, "Ship it.")
    text = await compact_and_get_next_request(agent, model, project)
    (job,) = agent.runtime.jobs
    assert '<user refused="bash ./deploy prod">\nnever touch prod\n</user>' in text
    assert f"`sleep 60 &` (output in {job.output_buffer.path}; end it with kill -- -{job.pid})" in text


async def test_allow_all_and_a_failed_request_are_reported_as_they_are(start_agent, project):
    model = ScriptedModel(ProviderError("Bad request."))
    agent = start_agent(model)
    assert await run_turn(agent, "Rename the module.") == "failed"
    text = await compact_and_get_next_request(agent, model, project)
    assert "<user turn failed>\nRename the module.\n</user>" in text
    assert "allow-all (nothing needs approval" in text


async def test_a_short_rule_survives_a_small_window_and_the_user_is_told_of_dropped_messages(start_agent):
    rule = "From now on, never edit anything under vendor/ without asking me."
    model = ScriptedModel(window=32_000)
    agent = start_agent(model)
    await run_turn(agent, "Hello.")
    await run_turn(agent, rule)
    for number in range(97):
        await run_turn(agent, make_text(600, f"w{number:02}"))
    assert agent.context.checkpoints[-1].carryover.dropped_request_ids
    assert rule in get_request_text(model.get_requests()[-1])
    assert any("of yours that no longer fit" in notice for notice in get_notices(agent))


async def test_the_file_list_includes_what_a_command_changed(start_agent, project):
    model = ScriptedModel(make_tool_reply(make_tool_call("bash", command="echo 1 > generated.py")))
    agent = start_agent(model)
    await run_turn(agent, "Generate it.")
    assert "You changed: generated.py\n" in await compact_and_get_next_request(agent, model, project)


async def test_the_file_list_separates_the_files_that_no_longer_exist(start_agent, project):
    commands = ["echo 1 > old.py; echo 2 > restored.py", "mv old.py new.py; rm restored.py", "echo 3 > restored.py"]
    model = ScriptedModel(*(make_tool_reply(make_tool_call("bash", command=command)) for command in commands))
    agent = start_agent(model)
    await run_turn(agent, "Move it.")
    request_text = await compact_and_get_next_request(agent, model, project)
    assert "You changed: restored.py, new.py\nYou deleted or moved: old.py\n" in request_text


async def test_the_attached_lines_of_an_open_request_outlast_a_compaction_as_they_are_now(start_agent, project):
    (project / "rates.py").write_text("".join(f"rate_{number} = {number}\n" for number in range(1, 200)))
    command = "sed -i.bak 's/^rate_102 = 102/rate_102 = 0/' rates.py"
    replies = [make_tool_reply(make_tool_call("bash", command=command)), *make_read_replies(project, 20, tokens=3000)]
    model = ScriptedModel(*replies, window=32_000)
    agent = start_agent(model, contextPruning={"mode": "off"})
    text = "Check @rates.py:101-104 and @rates.py:151-152 against the files."
    agent.send_message(text, *agent.mentions.load_attachments(text))
    assert await agent.wait_until_idle() == "done"
    assert agent.context.checkpoints
    request_text = get_request_text(model.get_requests()[-1])
    assert "@@ 101-104\nrate_101 = 101\nrate_102 = 0\nrate_103 = 103\nrate_104 = 104\n@@ 151-152\n" in request_text
    assert "rate_102 = 102" not in request_text
