import pytest

from deepctx.context.retention.retained import MAX_EVIDENCE_TOKENS
from tests.support.agent import make_text
from tests.support.project_log import ProjectLog

FILLER_LINES = [f"    # step {number} of the usual work" for number in range(300)]


def prune_and_get_evidence(log):
    log.start_next_request()
    log.run_commands(10, tokens=10)
    log.run_until_pruned()
    return log.prunings[-1].evidence


def test_a_file_that_was_only_read_leaves_its_definitions_under_its_path():
    log = ProjectLog()
    log.files["lexer.py"] = ["x = read_token()", "def read_token(source, offset):", *FILLER_LINES, "class Lexer:"]
    log.read_file("lexer.py")
    assert "## lexer.py\n2: def read_token(source, offset):\n303: class Lexer:" in prune_and_get_evidence(log)
    assert FILLER_LINES[0] not in log.text


def test_a_files_evidence_is_current():
    log = ProjectLog()
    log.files["lexer.py"] = [*FILLER_LINES[:5], "def read_token(source):", *FILLER_LINES[5:]]
    log.read_file("lexer.py")
    prune_and_get_evidence(log)
    log.files["lexer.py"][5:6] = ["", "def read_token(source, offset):"]
    assert "7: def read_token(source, offset):" in prune_and_get_evidence(log)
    assert "read_token(source):" not in log.text


def test_ids_and_search_hits_stay_under_the_results_id_however_old():
    log = ProjectLog()
    commit = log.run_step(f"{make_text(500)}\n[main 3fa9c2e] Fix it\n{make_text(500)}")
    hits = log.run_step("src/a.py:12:    retry_count = 3\n" + make_text(500), "grep", arguments={"pattern": "retry"})
    log.run_commands(100)
    evidence = prune_and_get_evidence(log)
    assert f"## part of result {commit.id}\n[main 3fa9c2e] Fix it\n" in evidence
    assert f"## src/a.py (result {hits.id})\n12: retry_count = 3" in evidence


def test_hits_that_a_search_grouped_by_file_stay_under_their_own_file():
    log = ProjectLog()
    hits = log.run_step("a.py\n3:first_name = 1\nb.py\n7-before\n8:second_name = 2", "grep")
    log.run_commands(30, tokens=10)
    expected = f"## a.py (result {hits.id})\n3: first_name = 1\n## b.py (result {hits.id})\n8: second_name = 2"
    assert expected in prune_and_get_evidence(log)


def test_a_search_hit_goes_once_an_edit_has_removed_its_line():
    log = ProjectLog()
    log.files["a.py"] = ["old_name = 1"]
    log.run_step("a.py\n1:old_name = 1", "grep")
    log.edit_file("a.py", 1, "new_name = 1")
    prune_and_get_evidence(log)
    assert "old_name" not in log.text


def test_a_search_hit_in_an_edited_file_has_its_current_line_number():
    log = ProjectLog()
    log.files["a.py"] = [*FILLER_LINES, "class TokenReader:"]
    log.run_step("a.py\n301:class TokenReader:", "grep")
    log.edit_file("a.py", 1, "one", "two")
    assert "## a.py\n302: class TokenReader:" in prune_and_get_evidence(log)


def test_a_searchs_first_hits_are_matches_and_not_their_context():
    log = ProjectLog()
    log.run_step(f"a.py\n1-one\n2-two\n3-three\n4:the match\n5-{make_text(500)}", "grep")
    log.run_until_pruned()
    assert log.prunings[-1].evidence.split("\n")[1:] == ["4: the match"]


@pytest.mark.parametrize("command", ["pytest", "pytest 2>&1 | tail -n 30", "pytest|head -50"])
def test_the_errors_of_a_command_go_once_it_has_run_again(command):
    log = ProjectLog()
    log.run_step("FAILED test_lexer_escapes", arguments={"command": command}, failed=True)
    log.run_step("1 passed", arguments={"command": "pytest"})
    log.run_until_pruned()
    assert "FAILED" not in log.text


def test_short_results_and_error_lines_stay_while_they_are_recent():
    log = ProjectLog()
    log.run_step("listening on port 4817")
    log.run_step(f"{make_text(500)}\nValueError: bad width\n{make_text(500)}")
    log.run_until_pruned()
    assert "listening on port 4817" in log.prunings[-1].evidence
    assert "ValueError: bad width" in log.prunings[-1].evidence
    log.run_commands(100)
    assert "4817" not in log.text


def test_evidence_is_bounded_and_prefers_names_that_the_model_used():
    log = ProjectLog()
    log.run_step("\n".join(f"first_symbol_{index} = {index}" for index in range(400)))
    log.run_step(narration="first_symbol_77 matters.")
    for result_index in range(40):
        log.run_step("\n".join(f"other_symbol_{result_index}_{index} = {index}" for index in range(400)))
    evidence = prune_and_get_evidence(log)
    assert log.budget.count_tokens(evidence) <= MAX_EVIDENCE_TOKENS
    assert "first_symbol_77 = 77" in evidence
    assert "first_symbol_78 = 78" not in evidence


def test_a_recent_report_of_a_subagent_stays_whole():
    log = ProjectLog()
    report = "\n".join(f"Finding {number}: " + "the numeric base would break on strings. " * 8 for number in range(3))
    log.run_step(report, "task", arguments={"prompt": "Audit the types."})
    log.start_next_request()
    log.run_until_pruned()
    assert all(line.strip() in log.prunings[-1].evidence for line in report.split("\n"))
