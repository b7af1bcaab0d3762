import pytest

from deepctx.context.pruning.truncation import plan_drop
from deepctx.context.usage import SizeSample, estimate_pruning_savings
from deepctx.providers.base import Prices
from deepctx.session.entries import Attachment, Image, Pin, PlanItem, ProviderState, Pruning, Restore, ToolResult, Usage
from tests.support.agent import make_text, make_tool_call
from tests.support.project_log import ProjectLog

CHEAP_CACHE_READS = {"prices": Prices(input=0.3, output=1.2, cache_read=0.006, cache_write=0.3)}
FREE_CACHE_READS = {"prices": Prices(input=1, output=1, cache_read=0, cache_write=1)}


def test_a_short_session_is_not_pruned_even_when_the_cache_is_cold():
    log = ProjectLog()
    log.run_commands(150, tokens=80)
    log.now += 10_000
    log.prune()
    assert not log.prunings


def test_prunings_are_rare_and_rarer_where_a_cache_miss_costs_more():
    counts = []
    for model in ({}, CHEAP_CACHE_READS):
        log = ProjectLog(model=model)
        log.run_commands(120)
        counts.append(len(log.prunings))
        assert log.budget.used_tokens < 35_000
    assert 2 <= counts[1] < counts[0] <= 120 / 8


def test_with_free_cache_reads_only_a_cold_cache_is_pruned():
    log = ProjectLog(model=FREE_CACHE_READS)
    log.run_commands(60)
    log.now += 300
    assert log.prune() is None
    log.now += 1
    pruning = log.prune()
    assert (pruning.cause, pruning.recached) == ("cold", 0)


def test_a_result_that_was_never_sent_is_not_part_of_a_rewrites_cost():
    log = ProjectLog()
    old_result = log.add_step(make_text(5000))
    log.add_step(make_text(1000))
    log.add_step(make_text(9000))
    pruning = plan_drop(log.context.history.get_item(old_result.id), log.budget)
    assert 1000 < pruning.recached < 1200


def test_pruning_postpones_a_compaction():
    log = ProjectLog(20_000, model=FREE_CACHE_READS)
    log.run_commands(40)
    assert {pruning.cause for pruning in log.prunings} == {"room"}
    assert log.budget.used_tokens < log.budget.threshold


def attach_file(log, path, line_count):
    log.create_file(path, line_count)
    lines = log.files[path]
    lines[0] = f"def parse_{path.removesuffix('.py')}(line):"
    return log.add_user_message(f"Review @{path}", attachments=(Attachment(path, "\n".join(lines)),))


def test_an_attachment_stays_whole_until_its_request_is_answered():
    log = ProjectLog()
    request = attach_file(log, "big.py", 1000)
    log.run_commands(60)
    assert log.prunings
    assert log.count_visible_lines("big.py") == 1000
    log.start_next_request()
    log.run_commands(60)
    assert log.get_item_text(request) == f"Review @big.py\n\n[deepctx omitted the attached big.py; recall {request.id}]"
    assert log.count_visible_lines("big.py") == 1  # its definition
    log.add_entry(Restore(target=request.id))
    assert log.count_visible_lines("big.py") == 1000


def test_an_attached_file_that_was_edited_leaves_only_its_current_lines():
    log = ProjectLog()
    attach_file(log, "big.py", 1000)
    old_line = log.files["big.py"][499]
    log.edit_file("big.py", 500, "the new line")
    log.start_next_request()
    log.run_until_pruned()
    assert old_line not in log.text
    assert "the new line" in log.text


def test_attachments_are_pruned_in_a_conversation_without_calls():
    log = ProjectLog()
    request = attach_file(log, "big.py", 3000)
    pinned_request = attach_file(log, "pinned.py", 10)
    log.add_entry(Pin(text="", target=pinned_request.id))
    for _ in range(30):
        log.start_next_request()
        log.prune()
    assert not log.context.history.is_in_view(request.id)
    assert log.context.history.is_in_view(pinned_request.id)
    assert "1: def parse_big(line):" in log.text
    assert [item.message for item in log.rebuild_context().items] == [item.message for item in log.context.items]


def test_messages_and_the_last_replies_stay():
    log = ProjectLog()
    log.run_step(make_text(1000), narration="The lexer looks wrong.")
    log.add_answer("It is the lexer.")
    log.add_user_message("Then fix it.")
    results = []
    while not log.prunings:
        results += log.run_commands(1)
    for text in ("Fix the parser.", "The lexer looks wrong.", "It is the lexer.", "Then fix it."):
        assert text in log.text
    assert [result for result in results if result.text in log.text] == results[-3:]


def test_the_record_gives_each_call_its_id_subject_and_outcome():
    log = ProjectLog()
    log.create_file("a.py", 50)
    results = [log.run_step("hits", "grep", arguments={"pattern": name}, brief="7 matches") for name in "wxyz"]
    read = log.read_file("a.py", 11, 20)
    edit = log.edit_file("a.py", 15, "one", "two")
    command = log.run_step(arguments={"command": "sleep 9"}, failed=True, brief="interrupted")
    log.run_step(arguments={"command": "sleep 9"})
    log.run_until_pruned()
    record = log.context.items[1]
    assert (record.kind, record.calls) == ("record", ())
    for name, result in zip("wxyz", results, strict=True):
        assert f"\n{result.id} grep `{name}`: 7 matches\n" in record.message.text
    assert f"\n{read.id} read a.py:11-30\n{edit.id} edited a.py:15-16\n" in record.message.text
    assert f"\n{command.id} ran `sleep 9`: interrupted\n" in record.message.text


def test_the_record_of_a_check_has_its_exit_status_and_last_line():
    log = ProjectLog()
    result = log.run_step("....\n=== 41 passed in 0.2s ===", arguments={"command": "pytest"})
    log.run_until_pruned()
    assert f"{result.id} ran `pytest`: exit 0, 41 passed in 0.2s\n" in log.text


def test_old_records_merge_and_lose_their_narration_only_in_long_finished_requests():
    log = ProjectLog()
    first = log.run_step(arguments={"command": "ls"}, narration="Looking around.")
    log.run_step(arguments={"command": "cd src && git mv a.py b.py"})
    log.run_commands(300)
    record = log.context.items[1].message.text
    assert f"In {first.id - 1}-" in record
    assert "git mv a.py b.py`" in record
    assert "Looking around." in record
    for index in range(3):
        log.add_answer(f"Answer {index}.")
        log.add_user_message()
        log.run_commands(100)
    assert "Looking around." not in log.text
    assert f"In {first.id - 1}-" in log.text
    assert all(f"Answer {index}." in log.text for index in range(3))


def test_a_step_that_the_user_dropped_leaves_only_its_ids_in_a_record():
    log = ProjectLog()
    result = log.run_step(arguments={"command": "mv " + make_text(100, "private")}, narration="private")
    for item in log.context.items[1:]:
        log.add_entry(plan_drop(log.context.history.get_item(item.id), log.budget))
    log.start_next_request()
    log.run_commands(30, tokens=10)
    log.run_until_pruned()
    assert f"In {result.id - 1}-{result.id} (see recall) you made calls." in log.text
    assert "private" not in log.text


def test_a_replay_of_the_log_gives_the_same_context_and_a_record_can_be_restored():
    log = ProjectLog()
    results = log.run_commands(120)
    assert [item.message for item in log.rebuild_context().items] == [item.message for item in log.context.items]
    log.add_entry(Restore(target=log.context.items[1].id))
    log.run_commands(60)
    assert results[0].text in log.text


def test_pins_skills_images_refusals_denied_tools_and_the_latest_plan_stay():
    log = ProjectLog(contextPruning={"tools": {"deny": ["mcp__docs__*"]}})
    old_plan = log.add_step("old plan", "plan", plan=(PlanItem("a"),))
    protected = [
        log.add_step("pinned"),
        log.add_step("skill", "skill", skill="tidy"),
        log.add_step("docs", "mcp__docs__get"),
        log.add_step("picture", "read", images=(Image("image/png", "AAAA", 1, 1),)),
        log.add_step("The user refused this call. They said: never deploy", "write", failed=True, brief="refused"),
        log.add_step("new plan", "plan", plan=(PlanItem("b"),)),
    ]
    log.add_entry(Pin(text="pinned", target=protected[0].id))
    log.start_next_request()
    log.run_commands(60)
    assert all(log.context.history.is_in_view(result.id) for result in protected)
    assert not log.context.history.is_in_view(old_plan.id)


@pytest.mark.parametrize(("command", "failed"), [("pytest -q", True), ("npm test | tail", False), ("./run", True)])
def test_the_last_failure_stays_until_its_command_passes(command, failed):
    log = ProjectLog()
    failure = log.add_step("FAILED test_lexer - expected 3", arguments={"command": command}, failed=failed)
    log.run_commands(60)
    assert log.context.history.is_in_view(failure.id)
    log.add_step("41 passed", arguments={"command": command})
    log.run_commands(60)
    assert not log.context.history.is_in_view(failure.id)


def test_a_search_that_finds_nothing_does_not_displace_a_failing_test():
    log = ProjectLog()
    failure = log.add_step("1 failed", arguments={"command": "pytest"}, failed=True)
    log.add_step("[exit 1]", arguments={"command": "grep -r lexer src"}, failed=True)
    log.run_commands(60)
    assert log.context.history.is_in_view(failure.id)


def test_a_pruning_that_would_invalidate_the_turns_reasoning_comes_later():
    sizes = []
    for binds_reasoning in (False, True):
        log = ProjectLog(model={"binds_reasoning": binds_reasoning})
        while not log.prunings:
            call = make_tool_call("bash", command="ls")
            log.add_answer("", calls=(call,), stop="calls", replay=ProviderState("test", "signed"))
            log.add_entry(ToolResult(call_id=call.id, name="bash", text=make_text(4000)))
            log.prune()
        sizes.append(log.prunings[0].before)
    assert sizes[1] > sizes[0] * 1.2


def test_the_saving_is_net_of_the_rewrite():
    log = ProjectLog()
    log.add_entry(Pruning(cause="paid-off", before=30_000, after=10_000, recached=8000))
    for _ in range(10):
        log.add_answer(usage=Usage(input=10_000))
    savings = estimate_pruning_savings(log.context.size_samples, log.budget.rates, 800_000)
    assert savings == 10 * 20_000 * 0.1 - 8000 * 1.15


def test_the_saving_counts_a_compaction_that_pruning_avoided_but_not_one_that_it_postponed():
    log = ProjectLog()
    log.add_entry(Pruning(cause="room", before=40_000, after=20_000, recached=0))
    log.add_answer(usage=Usage(input=20_000))
    compaction_cost = 40_000 * 0.1 + 1500 * 5 + 20_000 * 1.15
    assert estimate_pruning_savings(log.context.size_samples, log.budget.rates, 40_000) == compaction_cost
    log.add_entry(Pruning(cause="room", before=40_000, after=30_000, recached=0))
    log.add_answer(usage=Usage(input=30_000))
    checkpoint = SizeSample(id=0, at=0, tokens=20_000, mark="checkpoint", removed_tokens=20_000)
    savings = estimate_pruning_savings([*log.context.size_samples, checkpoint], log.budget.rates, 40_000)
    assert savings == compaction_cost - 10_000 * 0.1
