"""Four sub-agents against one, on the screen: each reads 100K tokens and compacts, with replies that take 1 s.

The server runs in another process, so that its validation of requests does not compete for this one's GIL.
"""

import asyncio
import multiprocessing
import os
import time
from contextlib import chdir
from statistics import quantiles
from typing import NamedTuple
from unittest.mock import patch

from deepctx.session.entries import Compaction, SubagentStart, ToolResult
from tests.benchmarks.load import create_project
from tests.support.agent import get_entries, make_text
from tests.support.screen import open_screen
from tests.support.server import SUMMARY, ModelServer, Reply
from tests.support.subagents import create_server_script, get_subagent_entries

WINDOW_TOKENS = 64_000
FILE_COUNT = 20
FILE_TOKENS = 8000
REPLY_SECONDS = 1.0
KEY_INTERVAL_SECONDS = 0.1
MAX_DURATION_RATIO = 1.3
MAX_KEY_MILLISECONDS = 50  # at the 95th percentile
MAX_GROWTH_TOKENS = 100  # for each sub-agent: its call and its one-line report


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    growth_tokens: int
    key_milliseconds: float
    min_read_tokens: int
    min_compaction_count: int


def serve_replies(subagent_count, connection):
    reads = [Reply(calls=[("read", {"path": f"{index}.txt"})], delay=REPLY_SECONDS) for index in range(FILE_COUNT)]
    scripts = {f"Audit {index}": [*reads, Reply("All clear.", delay=REPLY_SECONDS)] for index in range(subagent_count)}
    with ModelServer(create_server_script(scripts), window=WINDOW_TOKENS) as server:
        server.queue_replies("Ready.", Reply(calls=[("task", {"prompt": prompt}) for prompt in scripts]))
        server.summaries.extend([Reply(SUMMARY + make_text(300), delay=REPLY_SECONDS)] * 100)
        connection.send(server.build_environment())
        connection.recv()


async def type_until_idle(screen):
    """Return the time from each key press until the draft holds it, including any wait for the event loop."""
    latencies = []
    while screen.agent.is_busy:
        pressed_at = time.perf_counter() + KEY_INTERVAL_SECONDS
        await asyncio.sleep(KEY_INTERVAL_SECONDS)
        await screen.press("x")
        await screen.wait_until(lambda: len(screen.draft) > len(latencies))
        latencies.append(time.perf_counter() - pressed_at)
    return latencies


async def measure_turn():
    async with open_screen() as screen:
        agent = screen.agent
        await screen.run_turn("Hello")
        tokens_before = agent.get_context_usage().used
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        await screen.submit_text("Audit it")
        latencies = await type_until_idle(screen)
        seconds = time.perf_counter() - start_time
        cpu_seconds = time.process_time() - start_cpu_time
        assert not any(result.failed for result in get_entries(agent, ToolResult))
        starts = get_entries(agent, SubagentStart)
        read_sizes = [
            sum(map(agent.metrics.estimate_entry_tokens, get_subagent_entries(agent, start, ToolResult)))
            for start in starts
        ]
        return Measurement(
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            growth_tokens=agent.get_context_usage().used - tokens_before,
            key_milliseconds=1000 * quantiles(latencies, n=20)[-1],
            min_read_tokens=min(read_sizes),
            min_compaction_count=min(len(get_subagent_entries(agent, start, Compaction)) for start in starts),
        )


def measure_subagents(subagent_count):
    connection, server_connection = multiprocessing.Pipe()
    server_process = multiprocessing.Process(target=serve_replies, args=(subagent_count, server_connection))
    server_process.start()
    try:
        with create_project() as project, patch.dict(os.environ, connection.recv()), chdir(project):
            (project.parent / "settings.json").write_text('{"contextPruning": {"mode": "off"}}')
            for index in range(FILE_COUNT):
                (project / f"{index}.txt").write_text(f"{make_text(20, f'w{index:02}')}\n" * (FILE_TOKENS // 20))
            return asyncio.run(measure_turn())
    finally:
        connection.send(None)
        server_process.join()


def main():
    print("sub-agents  seconds  CPU s  tokens read  compactions  main context  key p95 ms")
    measurements = {}
    for count in (1, 4):
        result = measurements[count] = measure_subagents(count)
        print(
            f"{count:>10}{result.seconds:>9.1f}{result.cpu_seconds:>7.1f}{result.min_read_tokens:>13,}"
            f"{result.min_compaction_count:>13}{result.growth_tokens:>+14}{result.key_milliseconds:>12.0f}"
        )
    parallel = measurements[4]
    ratio = parallel.seconds / measurements[1].seconds
    print(f"Four take {ratio:.2f} times as long as one (at most {MAX_DURATION_RATIO})")
    targets = [
        ratio <= MAX_DURATION_RATIO,
        parallel.key_milliseconds <= MAX_KEY_MILLISECONDS,
        parallel.growth_tokens <= 4 * MAX_GROWTH_TOKENS,
        parallel.min_read_tokens >= 100_000 and parallel.min_compaction_count >= 1,
    ]
    return targets.count(False)
