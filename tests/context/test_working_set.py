"""Open reads and the working set."""

import pytest

from deepctx.context.pruning.truncation import plan_drop
from deepctx.context.retention.retained import build_retained_content
from deepctx.session.entries import Compaction, Excerpt, FileAccess
from deepctx.util.line_numbers import add_line_numbers
from deepctx.workspace.diff import build_unified_diff
from tests.support.agent import make_text
from tests.support.project_log import ProjectLog


def select_excerpts(log, kept_items=(), max_tokens=20_000):
    return build_retained_content(log.budget, list(kept_items), max_tokens, log.read_lines).working_set


def select_spans(log, **options):
    return {excerpt.path: excerpt.spans for excerpt in select_excerpts(log, **options)}


def read_new_files(log, count, line_count=330):
    paths = [f"file{len(log.files) + index}.py" for index in range(count)]
    for path in paths:
        log.create_file(path, line_count)
        log.read_file(path)
    return paths


def create_log_with_edit(line_count=400, idle_steps=60):
    log = ProjectLog(contextPruning={"mode": "off"})
    log.create_file("a.py", line_count)
    log.read_file("a.py")
    log.edit_file("a.py", line_count // 2, "result = compute('edited', 1)")
    for _ in range(idle_steps):
        log.add_step()
    return log


@pytest.mark.parametrize("command_tokens", [10, 3000])
def test_what_the_open_request_read_stays_whole(command_tokens):
    log = ProjectLog()
    paths = read_new_files(log, 8)
    log.run_commands(40, command_tokens)
    log.now += 10_000
    log.prune()
    assert [log.count_visible_lines(path) for path in paths] == [330] * 8


def test_editing_one_file_does_not_release_the_others():
    log = ProjectLog()
    edited_path, *other_paths = read_new_files(log, 8)
    log.edit_file(edited_path, 100, "changed")
    log.run_commands(40, 3000)
    assert [log.count_visible_lines(path) for path in other_paths] == [330] * 7


def test_reads_start_to_age_at_the_answer():
    log = ProjectLog()
    paths = read_new_files(log, 8)
    log.run_commands(40)
    log.start_next_request("Fix what you found.")
    log.now += 10_000
    log.prune()
    assert [log.count_visible_lines(path) for path in paths] == [330] * 8
    log.run_commands(40)
    assert [log.count_visible_lines(path) for path in paths] == [0] * 8


@pytest.mark.parametrize(("tool", "arguments"), [("fetch", {"url": "a"}), ("bash", {"command": "git diff main"})])
def test_a_page_or_a_diff_is_an_open_read_too(tool, arguments):
    log = ProjectLog()
    result = log.run_step(make_text(3000, "page"), tool, arguments=arguments)
    log.run_until_pruned()
    assert result.text in log.text
    log.start_next_request()
    log.run_commands(30)
    assert result.text not in log.text


def test_beyond_the_capacity_the_oldest_open_reads_go():
    log = ProjectLog(32_768)
    paths = read_new_files(log, 12)
    assert [log.count_visible_lines(path) for path in paths[-3:]] == [330] * 3
    assert log.count_visible_lines(paths[0]) == 0
    assert log.budget.used_tokens < log.budget.threshold


def test_code_from_a_finished_request_does_not_displace_the_open_one():
    log = ProjectLog(65_536)
    [finished_path] = read_new_files(log, 1, line_count=1500)
    for line_number in (100, 700, 1300):
        log.edit_file(finished_path, line_number, f"changed {line_number}")
    log.start_next_request()
    paths = read_new_files(log, 4)
    log.run_until_pruned()
    assert [log.count_visible_lines(path) for path in paths] == [330] * 4
    assert set(select_spans(log, max_tokens=19_000)) >= set(paths)


def test_only_seen_lines_are_shown_each_once_and_in_their_current_state():
    log = ProjectLog()
    log.create_file("a.py", 100)
    log.read_file("a.py", 10, 20)
    log.read_file("a.py", 20, 20)
    log.edit_file("a.py", 15, "one", "two", "three")
    [excerpt] = select_excerpts(log)
    assert excerpt.text.split("\n") == ["## a.py", "@@ 10-41", *add_line_numbers(log.files["a.py"][9:41], 10)]


def test_an_edited_file_shrinks_to_the_edit_and_then_goes():
    assert select_spans(create_log_with_edit(idle_steps=5)) == {"a.py": ((1, 400),)}
    assert select_spans(create_log_with_edit(idle_steps=60)) == {"a.py": ((197, 203),)}
    assert select_spans(create_log_with_edit(idle_steps=500)) == {}


def test_a_file_that_is_changed_again_and_again_stays_whole():
    log = ProjectLog()
    log.create_file("notes.md", 800)
    log.read_file("notes.md")
    for index in range(4):
        log.edit_file("notes.md", 10 + index, f"done {index}")
        log.run_commands(9, tokens=10)
    assert select_spans(log) == {"notes.md": ((1, 800),)}


def test_ranges_follow_lines_that_a_command_moved():
    log = create_log_with_edit()
    log.files["a.py"][:0] = [f"inserted {index}" for index in range(40)]
    assert select_spans(log) == {"a.py": ((237, 243),)}


def test_ranges_follow_lines_that_a_formatter_rewrote():
    log = create_log_with_edit()
    lines = [f"  {line}" for line in log.files["a.py"][10:]]
    lines[189:190] = ["result = compute(", '    "edited",', "    1,", ")"]
    log.files["a.py"] = lines
    assert select_spans(log) == {"a.py": ((187, 196),)}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_replaced_or_deleted_file_shows_nothing(is_deleted):
    log = create_log_with_edit()
    log.files["a.py"] = [] if is_deleted else [f"another branch {index}" for index in range(400)]
    assert select_spans(log) == {}


def test_of_identical_blocks_the_one_nearest_to_the_edit_is_shown():
    log = ProjectLog()
    log.files["a.py"] = ["same"] * 300
    log.edit_file("a.py", 200, "same", "same")
    assert select_spans(log) == {"a.py": ((198, 204),)}


@pytest.mark.parametrize("is_changed_by_edit", [False, True])
def test_after_a_pruning_no_stale_copy_is_left(is_changed_by_edit):
    log = ProjectLog()
    old_lines = log.create_file("a.py", 60)
    log.read_file("a.py")
    for line_number in (10, 20):
        if is_changed_by_edit:
            log.edit_file("a.py", line_number, f"new text {line_number}")
        else:
            log.files["a.py"][line_number - 1] = f"new text {line_number}"
        log.run_until_pruned()
        assert old_lines[line_number - 1] not in log.text
        assert log.text.count(f"new text {line_number}") == 1


def test_lines_that_a_kept_read_shows_are_not_repeated():
    log = ProjectLog()
    first_path, _ = read_new_files(log, 2, line_count=30)
    assert set(select_spans(log, kept_items=log.context.items[-2:])) == {first_path}


def test_an_excerpt_says_when_it_is_ahead_of_an_edit_that_follows_it():
    log = create_log_with_edit(line_count=30, idle_steps=0)
    [excerpt] = select_excerpts(log, kept_items=log.context.items[-2:])
    assert "already made" in excerpt.text.split("\n")[0]


def test_within_a_small_limit_the_edited_lines_come_first():
    assert select_spans(create_log_with_edit(idle_steps=0), max_tokens=150) == {"a.py": ((197, 203),)}


def test_a_read_that_the_user_dropped_does_not_come_back():
    log = ProjectLog()
    log.files["a.py"] = ["def secret_function():", "    pass"]
    result = log.read_file("a.py")
    log.add_entry(plan_drop(log.context.history.get_item(result.id), log.budget))
    log.run_until_pruned()
    assert "secret_function" not in log.text


@pytest.mark.parametrize("answer", ["The bug is in `parse_header`.", "The bug is at a.py:500."])
def test_the_code_that_an_answer_points_to_stays_longer_than_the_rest_of_its_file(answer):
    log = ProjectLog()
    log.create_file("src/a.py", 1000)
    log.files["src/a.py"][499] = "header = parse_header(line)"
    log.read_file("src/a.py")
    log.start_next_request()
    log.run_commands(30, tokens=10)
    log.add_answer(answer)
    assert select_spans(log) == {"src/a.py": ((470, 530),)}


def test_the_code_of_a_handoff_stays_while_its_request_is_open():
    log = ProjectLog()
    lines = log.create_file("a.py", 300)
    excerpts = (Excerpt("a.py", ((1, 300),), "\n".join(["## a.py", *lines])),)
    log.add_entry(Compaction(number=1, title="", summary="", cause="handoff", replaced=(1, 1), working_set=excerpts))
    log.add_user_message()
    log.run_commands(60)
    assert log.prunings
    assert log.count_visible_lines("a.py") == 300


def test_each_file_of_a_patch_keeps_its_own_changed_lines():
    log = ProjectLog()
    diff = ""
    for path, line_number in (("a.py", 20), ("b.py", 50)):
        old_lines = log.create_file(path, 100)
        log.files[path][line_number - 1] = "patched"
        diff += build_unified_diff(path, old_lines, log.files[path]).text
    log.add_step(tool="apply_patch", file=FileAccess("a.py", "edit"), files=(FileAccess("b.py", "edit"),), diff=diff)
    assert select_spans(log) == {"a.py": ((17, 23),), "b.py": ((47, 53),)}


def test_a_file_that_was_edited_from_memory_after_a_long_gap_stays_longer():
    spans = []
    for gap_steps in (0, 100):
        log = create_log_with_edit(idle_steps=gap_steps)
        log.edit_file("a.py", 10, "changed again")
        log.run_commands(40, tokens=1)
        spans.append(select_spans(log)["a.py"])
    assert spans[0] != spans[1] == ((1, 400),)


def test_lines_that_a_command_showed_count_as_seen():
    log = ProjectLog()
    lines = log.create_file("a.py", 400)
    log.run_step("\n".join(lines[179:220]), arguments={"command": "awk 'NR>=180 && NR<=220' a.py"})
    log.edit_file("a.py", 200, "changed")
    assert select_spans(log) == {"a.py": ((180, 220),)}


def test_a_pass_reuses_the_parsed_form_of_unchanged_files_only():
    log = ProjectLog()
    log.create_file("same.py", 5)
    log.create_file("changed.py", 5)
    first_pass = log.context.history.observations.open_files(log.read_lines)
    same_file, changed_file = map(first_pass.get_file, log.files)
    log.files["changed.py"].append("one more line")
    second_pass = log.context.history.observations.open_files(log.read_lines)
    assert second_pass.get_file("same.py") is same_file
    assert second_pass.get_file("changed.py").lines == [*changed_file.lines, "one more line"]
