import pytest

from deepctx.context.pruning.scope import is_tool_prunable
from deepctx.context.pruning.ttl import plan_ttl_pruning
from deepctx.session.entries import AuxiliaryUsage, Image, Pin, Usage
from deepctx.session.markers import CLEARED
from deepctx.settings.schema import Rules
from tests.support.log import InMemoryLog

LONG_OUTPUT = "H" * 1500 + "m" * 9000 + "T" * 1500  # 3,000 tokens


def create_log(results, window=100_000, text=LONG_OUTPUT, **rules):
    log = InMemoryLog(window, contextPruning={"mode": "cache-ttl", **rules})
    log.add_user_message()
    return log, [log.add_step(text) for _ in range(results)]


def advance_and_prune(log, seconds):
    log.now += seconds
    return log.add_entry(plan_ttl_pruning(log.budget, log.now))


def test_nothing_is_pruned_until_the_ttl_has_passed():
    log, _ = create_log(12)
    assert advance_and_prune(log, 299) is None
    assert advance_and_prune(log, 1)


def test_a_heartbeat_counts_as_a_use_of_the_cache():
    log, _ = create_log(12)
    log.now += 200
    log.add_entry(AuxiliaryUsage(purpose="heartbeat", model="test", usage=Usage()))
    assert advance_and_prune(log, 200) is None
    assert advance_and_prune(log, 100)


def test_nothing_is_pruned_below_the_soft_trim_ratio():
    assert advance_and_prune(create_log(9)[0], 300) is None
    assert advance_and_prune(create_log(10)[0], 300)


def test_old_results_keep_their_head_their_tail_and_a_note_of_their_size():
    log, results = create_log(12)
    advance_and_prune(log, 300)
    text = log.get_item_text(results[0])
    assert text.startswith("H" * 1500 + "\n...\n" + "T" * 1500 + "\n")
    assert "12000 characters" in text
    assert f"recall {results[0].id}" in text


@pytest.mark.parametrize("keep", [3, 5])
def test_the_last_replies_keep_their_results(keep):
    log, results = create_log(12, keepLastAssistants=keep)
    advance_and_prune(log, 300)
    assert [log.get_item_text(result) == LONG_OUTPUT for result in results] == [False] * (12 - keep) + [True] * keep


def test_with_too_few_replies_nothing_is_pruned():
    assert advance_and_prune(create_log(2, window=10_000)[0], 300) is None


def test_a_result_of_exactly_max_chars_is_not_trimmed():
    assert advance_and_prune(create_log(40, text="x" * 4000)[0], 300) is None


def test_clearing_goes_oldest_first_and_stops_below_the_ratio():
    log, results = create_log(60, text="x" * 4000)
    advance_and_prune(log, 300)
    cleared = [log.get_item_text(result) == CLEARED for result in results]
    assert cleared == sorted(cleared, reverse=True)
    assert any(cleared)
    assert 48_900 < log.budget.used_tokens < 50_000


def test_clearing_needs_enough_prunable_text_and_can_be_turned_off():
    assert advance_and_prune(create_log(15, window=20_000, text="x" * 4000)[0], 300) is None  # 48,000 characters
    assert advance_and_prune(create_log(16, window=20_000, text="x" * 4000)[0], 300)
    assert advance_and_prune(create_log(60, text="x" * 4000, hardClear={"enabled": False})[0], 300) is None


def test_the_placeholder_and_the_sizes_are_settings():
    trim = {"maxChars": 100, "headChars": 5, "tailChars": 3}
    log, results = create_log(12, softTrim=trim)
    advance_and_prune(log, 300)
    assert log.get_item_text(results[0]).startswith("HHHHH\n...\nTTT\n")
    log, results = create_log(60, text="x" * 4000, hardClear={"placeholder": "[gone]"})
    advance_and_prune(log, 300)
    assert log.get_item_text(results[0]) == "[gone]"


def test_only_a_pass_that_changes_something_resets_the_clock():
    log, _ = create_log(5)
    assert advance_and_prune(log, 300) is None
    for _ in range(7):
        log.add_step(LONG_OUTPUT)
    assert advance_and_prune(log, 1)
    for _ in range(4):
        log.add_step(LONG_OUTPUT)
    assert advance_and_prune(log, 1) is None


def test_pins_skills_images_denied_tools_and_what_precedes_the_first_request_stay():
    log = InMemoryLog(contextPruning={"mode": "cache-ttl", "tools": {"deny": ["GREP"]}})
    protected = [log.add_step(LONG_OUTPUT)]
    log.add_user_message()
    protected += [
        log.add_step(LONG_OUTPUT),
        log.add_step(LONG_OUTPUT, "skill", skill="tidy"),
        log.add_step(LONG_OUTPUT, "grep"),
    ]
    protected.append(log.add_step(LONG_OUTPUT, "read", images=(Image("image/png", "AAAA", 1, 1),)))
    log.add_entry(Pin(text=LONG_OUTPUT, target=protected[1].id))
    unprotected = [log.add_step(LONG_OUTPUT) for _ in range(8)]
    advance_and_prune(log, 300)
    assert all(log.get_item_text(result) == LONG_OUTPUT for result in protected)
    assert log.get_item_text(unprotected[0]) != LONG_OUTPUT


def test_what_was_removed_stays_removed_byte_for_byte():
    log, results = create_log(12)
    advance_and_prune(log, 300)
    first = log.get_item_text(results[0])
    for _ in range(6):
        log.add_step(LONG_OUTPUT)
    advance_and_prune(log, 300)
    assert log.get_item_text(results[0]) == first
    assert [item.message for item in log.rebuild_context().items] == [item.message for item in log.context.items]


@pytest.mark.parametrize(
    ("name", "allow", "deny", "allowed"),
    [
        ("bash", (), (), True),
        ("bash", ("BASH",), (), True),
        ("bash", ("bas",), (), False),
        ("bash", ("b*h",), (), True),
        ("bash", ("ba?h", "b.sh", "[b]ash"), (), False),
        ("bash", ("*",), ("Bash",), False),
        ("mcp__web__image", (), ("*image*",), False),
    ],
)
def test_tool_lists_match_whole_names_in_any_case_and_deny_wins(name, allow, deny, allowed):
    assert is_tool_prunable(name, Rules(allow=allow, deny=deny)) is allowed
