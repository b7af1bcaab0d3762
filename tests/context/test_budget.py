from unittest.mock import Mock

import pytest

from deepctx.context.gauge import compute_context_usage
from deepctx.context.request import build_request
from deepctx.session.entries import Instruction, Prefix, ToolSpec, Usage, WindowLimit
from tests.support.agent import make_text
from tests.support.log import InMemoryLog


@pytest.mark.parametrize(("window", "buffer"), [(8192, 1024), (16_384, 2048), (65_536, 4096), (200_000, 10_000)])
def test_the_buffer_is_five_percent_with_a_floor(window, buffer):
    budget = InMemoryLog(window).budget
    assert (budget.buffer, budget.hard_limit) == (buffer, window - buffer)


@pytest.mark.parametrize(
    ("configured", "threshold"), [(None, 80_000), (50_000, 50_000), (0.7, 70_000), (500_000, 95_000), ("off", None)]
)
def test_the_threshold_never_passes_the_hard_limit(configured, threshold):
    assert InMemoryLog(100_000, autoCompactWindow=configured).budget.threshold == threshold


def test_compaction_starts_where_the_price_steps_up_unless_the_preset_or_the_user_says_otherwise():
    stepped = {"window": 1_000_000, "model": {"long_context_threshold": 272_000}}
    assert InMemoryLog(**stepped).budget.threshold == 272_000
    assert InMemoryLog(**stepped, compaction={"atPriceStep": False}).budget.threshold == 800_000
    assert InMemoryLog(**stepped, autoCompactWindow=0.5).budget.threshold == 500_000


def test_a_learned_limit_holds_for_its_own_model_only():
    log = InMemoryLog(100_000)
    log.add_entry(WindowLimit(model="other", window=8000))
    assert log.budget.window == 100_000
    log.add_entry(WindowLimit(model="test", window=32_000))
    assert log.budget.window == 32_000


@pytest.mark.parametrize("tokens", [0, 500, 14_000, 15_500, 40_000])
def test_the_categories_sum_up_to_the_window_however_full_it_is(tokens):
    log = InMemoryLog(16_384)
    tools = (ToolSpec("read", make_text(90), {}), ToolSpec("mcp__a__b", make_text(200), {}, server="a"))
    log.add_entry(Prefix(system=make_text(100), instructions=(Instruction("AGENTS.md", make_text(300)),), tools=tools))
    log.add_user_message(make_text(tokens) or "hi")
    rows = compute_context_usage(log.budget).categories
    assert sum(rows.values()) == 16_384
    assert min(rows.values()) >= 0
    assert rows["instructions"] > rows["mcp_tools"] > rows["system_tools"] > 0


def test_a_request_asks_for_no_more_output_than_the_window_has_left():
    log = InMemoryLog(16_384)
    log.add_user_message(make_text(12_000))
    budget = log.budget
    assert 0 < budget.get_max_output_tokens(budget.used_tokens) <= 16_384 - budget.used_tokens
    assert InMemoryLog(1_000_000).budget.get_max_output_tokens(100) == 32_000


def test_used_is_the_servers_count_with_cached_tokens_once_plus_what_came_since():
    log = InMemoryLog()
    log.add_user_message(make_text(4000))
    log.add_answer(make_text(100), model="test", usage=Usage(input=4010, cache_read=3000, output=100))
    assert log.budget.used_tokens == pytest.approx(4115, abs=5)
    assert compute_context_usage(log.budget, streaming_tokens=50).used == log.budget.used_tokens + 50
    assert compute_context_usage(log.budget).estimated


@pytest.mark.parametrize(("sentence", "per_character"), [("plain words ", 0.33), ("日本語の文章です。", 2.4)])
def test_estimates_learn_how_this_model_counts(sentence, per_character):
    log = InMemoryLog()
    counted_tokens = 0
    for _ in range(2):
        counted_tokens += round(len(log.add_user_message(sentence * 200).text) * per_character)
        log.add_answer("ok", model="test", usage=Usage(input=counted_tokens))
    counted_tokens += len(log.add_user_message(sentence * 300).text) * per_character
    assert log.budget.used_tokens == pytest.approx(counted_tokens, rel=0.02)


@pytest.mark.parametrize("reported", [0, 10])
def test_a_missing_or_absurd_count_leaves_the_estimate(reported):
    log = InMemoryLog()
    log.add_user_message(make_text(5000))
    log.add_answer(model="test", usage=Usage(input=reported))
    assert log.budget.used_tokens == pytest.approx(5000, rel=0.02)


def test_old_reasoning_counts_only_where_it_is_sent_back():
    sizes = []
    for replays in (False, True):
        log = InMemoryLog(model={"replays_reasoning": replays})
        log.add_user_message()
        log.add_answer(reasoning=make_text(1000))
        sizes.append(log.budget.used_tokens)
    assert sizes[1] - sizes[0] == 1000


def test_a_learned_limit_lapses_when_the_server_lists_another_window():
    for listed, window in [(100_000, 2048), (32_768, 32_768)]:
        log = InMemoryLog(listed, model={"window_source": "server"})
        log.add_entry(WindowLimit(model="test", window=2048, assumed_window=100_000))
        assert log.budget.window == window


@pytest.mark.parametrize("reports_usage", [False, True])
def test_a_step_sizes_only_its_own_items_however_long_the_history(reports_usage, monkeypatch):
    log = InMemoryLog(1_000_000)
    log.add_user_message()

    def run_step():
        log.add_step()
        used_tokens = log.budget.used_tokens
        log.add_answer(model="test", usage=Usage(input=used_tokens if reports_usage else 0))
        build_request(log.budget, "session", "turn", log.context.items)

    for _ in range(200):
        run_step()
    get_item_size = Mock(wraps=log.context.estimator.get_item_size)
    monkeypatch.setattr(log.context.estimator, "get_item_size", get_item_size)
    run_step()
    assert get_item_size.call_count == 3
