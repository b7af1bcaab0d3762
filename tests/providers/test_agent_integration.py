"""The agent over real HTTP: whatever happens in a session, no provider rejects the next request."""

import random
import threading

import PIL.Image
import pytest
from msgspec.structs import replace

from deepctx.agent.agent import Agent
from deepctx.agent.events import ReplyProgress, ToolOutput
from deepctx.agent.runtime import AgentRuntime
from deepctx.providers.base import RetryScheduled, TextDelta
from deepctx.providers.profiles import PROFILES
from deepctx.session.entries import AssistantMessage, Compaction, Pruning, ToolResult
from deepctx.session.session import Session
from deepctx.settings.load import load_settings
from tests.providers.conversation import ONE_OF_EACH_FORMAT
from tests.support.agent import get_entries, get_notices, make_text, run_turn
from tests.support.polling import wait_until
from tests.support.server import Reply

SESSION_OPERATIONS = ["stream", "tool", "prune", "compact", "undo", "resume", "mode", "rewind"]
EAGER_PRUNING = {"mode": "cache-ttl", "softTrimRatio": 0.01, "keepLastAssistants": 1}


@pytest.fixture
async def start_agent(server, project, clock, monkeypatch):
    """A factory that starts or resumes an agent. Every default URL points to `server`, so that /model can switch."""
    for name, profile in PROFILES.items():
        test_profile = replace(profile, base_url=server.get_url(name), default_model=server.models[name])
        monkeypatch.setitem(PROFILES, name, test_profile)
        if profile.key_variable:
            monkeypatch.setenv(profile.key_variable, server.key)
    server.key = ""
    agents = []

    async def start_agent(provider=None, resume=None, **settings):
        if resume:
            agents.remove(resume)
            await resume.close()
        flags = {"allowAll": True, **settings}
        if provider:
            flags["provider"] = provider
        session = Session.open(resume.session.id, clock) if resume else Session.create(project, clock)
        runtime = AgentRuntime(project, load_settings(project, flags), overrides=flags, clock=clock)
        agents.append(Agent(runtime, session))
        await agents[-1].wait_until_ready()
        return agents[-1]

    yield start_agent
    for agent in agents:
        await agent.close()


def create_reading_script(project):
    """A model that thinks at every step, and reads two new files for each request."""

    def build_reply(request):
        if request.purpose != "turn":
            return None
        number = len(list(project.glob("*.txt")))
        if request.messages[-1].role == "tool" and number % 2 == 0:
            return Reply("Both are read.", reasoning=f"Finished at {number}.")
        (project / f"{number}.txt").write_text(f"line of file {number}\n" * 400)
        return Reply(calls=[("read", {"path": f"{number}.txt"})], reasoning=f"Next comes file {number}.")

    return build_reply


def list_stream_events(events, event_type):
    stream_events = [event.progress for event in events if isinstance(event, ReplyProgress)]
    return [event for event in stream_events if isinstance(event, event_type)]


async def interrupt_turn(agent, server, in_tool):
    streaming = Reply("Half a sen", reasoning="Half a thought.", end_gate=threading.Event())
    running = Reply(calls=[("bash", {"command": "echo begun; sleep 60"})] * 2, reasoning="Wait for it.")
    server.queue_replies(running if in_tool else streaming)
    events = []
    agent.subscribe(events.append)
    agent.send_message("Something slow")
    if in_tool:
        await wait_until(lambda: any(isinstance(event, ToolOutput) for event in events))
    else:
        await wait_until(lambda: list_stream_events(events, TextDelta))
    agent.interrupt()
    assert await agent.wait_until_idle() == "interrupted"


async def run_random_session(server, start_agent, clock, provider, steps, pruning):
    """Run a turn before each of `steps`, which are session operations or the names of providers to switch to."""
    agent = await start_agent(provider, contextPruning=pruning)
    for step in steps:
        assert await run_turn(agent, f"Work on, before {step}") == "done", get_notices(agent)
        if step in ("stream", "tool"):
            await interrupt_turn(agent, server, in_tool=step == "tool")
        elif step == "prune":
            clock.advance(600)
        elif step in ("compact", "undo"):
            await run_turn(agent, "A little more")
            agent.start_compaction()
            await agent.wait_until_idle()
            if step == "undo":
                await run_turn(agent, "Think after the summary")
                agent.editor.undo_compaction()
        elif step == "resume":
            provider = agent.model.provider
            agent = await start_agent(resume=agent, contextPruning=pruning)
            assert agent.model.provider == provider
        elif step == "mode":
            agent.set_mode("accept-edits" if agent.context.mode == "ask" else "ask")
        elif step == "rewind":
            agent.editor.rewind(agent.context.requests[-1].id)
        else:
            await agent.switch_model(step)
    assert await run_turn(agent, "Finish") == "done"
    return agent


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("provider", ["llamacpp", "ollama"])
async def test_every_request_of_a_random_session_renders_through_strict_templates(
    server, start_agent, project, clock, provider, seed
):
    server.script = create_reading_script(project)
    server.window = 24_000
    steps = SESSION_OPERATIONS * 2
    random.Random(seed).shuffle(steps)
    agent = await run_random_session(server, start_agent, clock, provider, steps, {"mode": "auto"})
    assert not server.rejections
    assert get_entries(agent, Pruning) and get_entries(agent, Compaction)


@pytest.mark.parametrize("seed", range(4))
async def test_no_provider_rejects_a_request_of_a_random_session(server, start_agent, project, clock, seed):
    server.script = create_reading_script(project)
    rng = random.Random(seed)
    other_providers = ["deepseek", *rng.sample(["openai", "openrouter", "gemini", "ollama", "llamacpp"], 2)]
    steps = SESSION_OPERATIONS * 2 + other_providers + ["anthropic"] * 3
    rng.shuffle(steps)
    agent = await run_random_session(server, start_agent, clock, "anthropic", steps, EAGER_PRUNING)
    assert not server.rejections
    assert get_entries(agent, Pruning) and get_entries(agent, Compaction)
    assert {request.provider for request in server.requests} == {"anthropic", *other_providers}
    tool_result_requests = [
        request
        for request in server.requests
        if request.provider == "anthropic" and request.messages[-1].role == "tool"
    ]
    assert tool_result_requests[0].messages[-2].reasoning  # rejections are not avoided by sending no thinking at all


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openrouter", "gemini"])
async def test_a_resumed_session_sends_its_reasoning_and_hits_the_cache(server, start_agent, project, provider):
    server.script = create_reading_script(project)
    agent = await start_agent(provider)
    await run_turn(agent, "Work")
    before = server.requests[-1]
    await run_turn(await start_agent(resume=agent), "More")
    after = server.requests[3]
    assert after.cache_read == before.tokens
    assert [bool(message.reasoning) for message in after.messages if message.role == "assistant"] == [True] * 3


@pytest.mark.parametrize("provider", ONE_OF_EACH_FORMAT)
async def test_invalid_bytes_and_truncated_arguments_leave_every_request_valid(server, start_agent, project, provider):
    server.queue_replies(
        Reply("half \ud83d", [("bash", {"command": r"printf 'a\0b\377\376'"})]),
        Reply(calls=[("write", '{"path": "a.txt", "content": "cut of')], stop="length"),
        Reply(calls=[("bash", '{"command": "echo \\udc00"}')]),
    )
    agent = await start_agent(provider)
    assert await run_turn(agent, "Go \udcff") == "done"
    assert await run_turn(await start_agent(resume=agent), "Again") == "done"
    assert (len(server.requests), server.rejections) == (5, [])
    assert not (project / "a.txt").exists()


async def test_ten_large_images_and_then_a_text_only_model(server, start_agent, project):
    for number in range(10):
        PIL.Image.new("1", (4000, 1000)).save(project / f"{number}.png")
    server.queue_replies(Reply(calls=[("read", {"path": f"{number}.png"}) for number in range(10)]))
    server.window = 1_000_000
    agent = await start_agent("anthropic")
    await run_turn(agent, "Look at them")
    assert [image.width for result in get_entries(agent, ToolResult) for image in result.images] == [2000] * 10
    assert sum(message.image_count for message in server.requests[-1].messages) == 10
    server.supports_images = False
    await agent.switch_model("deepseek", "deepseek-v4-pro")
    assert await run_turn(agent, "And now?") == "done"
    assert server.requests[-1].text.count("reads text only") == 10
    assert not server.rejections


@pytest.mark.parametrize("provider", ONE_OF_EACH_FORMAT)
async def test_transient_errors_are_retried_and_trigger_no_compaction(server, start_agent, project, provider):
    server.script = create_reading_script(project)
    agent = await start_agent(provider)
    events = []
    await run_turn(agent, "Work")
    agent.subscribe(events.append)
    server.queue_replies(
        Reply("Too many tokens: the prompt is too long for your quota", status=429),
        Reply("Overloaded", status=529),
        Reply("discarded", error_event="Overloaded"),
        Reply("discarded", truncate_stream=True),
        "At last.",
    )
    assert await run_turn(agent, "More") == "done"
    assert [retry.attempt for retry in list_stream_events(events, RetryScheduled)] == [1, 2, 3, 4]
    assert [reply.text for reply in get_entries(agent, AssistantMessage)][-2:] == ["Both are read.", "At last."]
    assert not get_entries(agent, Compaction)

    server.queue_replies(Reply("invalid x-api-key", status=401))
    assert await run_turn(agent, "Once more") == "failed"
    assert "API key (401): invalid x-api-key" in get_notices(agent)[-1]


@pytest.mark.parametrize("usage", ["inside", "outside"])
async def test_the_gauge_shows_the_servers_count_wherever_cached_tokens_are_reported(server, start_agent, usage):
    server.script = lambda request: Reply("はい", usage=usage)
    agent = await start_agent("openai-compatible")
    for _ in range(2):
        await run_turn(agent, "日本語の文章です。" * 200)
    assert server.requests[-1].cache_read
    assert agent.get_context_usage().used == pytest.approx(server.requests[-1].tokens, abs=20)


async def test_a_window_that_was_set_too_high_is_corrected_by_the_overflow(server, start_agent, project, provider_name):
    server.script = create_reading_script(project)
    server.window = 12_000
    agent = await start_agent(provider_name, contextWindow=200_000, contextPruning={"mode": "off"})
    for _ in range(6):
        assert await run_turn(agent, "Work") == "done", get_notices(agent)
    assert get_entries(agent, Compaction)
    assert 1 <= len(server.rejections) <= 4


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openrouter"])
async def test_a_prunings_estimated_rewrite_is_within_a_tenth_of_what_the_server_caches_again(
    server, start_agent, project, provider
):
    agent = await start_agent(provider)
    for turn in range(12):
        path = f"file{turn}.py"
        (project / path).write_text("".join(f"def function_{turn}_{index}(): pass\n" for index in range(40)))
        narration = make_text(1200 if turn % 6 == 0 else 5)  # a long one makes a later pruning merge records
        edit = {"path": path, "old_string": f"function_{turn}_7()", "new_string": "renamed()"}
        server.queue_replies(Reply(calls=[("read", {"path": path})]), Reply(narration, calls=[("edit", edit)]))
        server.queue_replies(*(Reply(calls=[("bash", {"command": f"seq {index} 2500"})]) for index in range(6)))
        server.queue_replies(Reply(make_text(600)))
        assert await run_turn(agent, f"Request {turn}") == "done"
    prunings = get_entries(agent, Pruning)
    replies = get_entries(agent, AssistantMessage)
    assert len(prunings) >= 3
    assert any(fold.form == "final" and fold.text for pruning in prunings for fold in pruning.folds)
    for pruning in prunings:
        usage = next(reply.usage for reply in replies if reply.id > pruning.id)
        previous_usage = [reply.usage for reply in replies if reply.id < pruning.id][-1]
        unsent_tokens = pruning.before - previous_usage.input  # these are written with or without the pruning
        assert pruning.recached + unsent_tokens == pytest.approx(usage.input - usage.cache_read, rel=0.1)
