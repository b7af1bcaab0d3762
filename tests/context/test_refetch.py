import pytest

from deepctx.session.entries import Refetch
from tests.support.project_log import ProjectLog


def create_log_with_pruned_read():
    log = ProjectLog()
    log.create_file("a.py", 300)
    log.read_file("a.py", 1, 200)
    log.start_next_request()
    log.run_commands(30)
    assert log.count_visible_lines("a.py") == 0
    return log


def test_reading_pruned_lines_again_is_counted_once():
    log = create_log_with_pruned_read()
    result = log.read_file("a.py", 1, 200)
    log.prune()
    log.read_file("a.py", 1, 200)
    [refetch] = log.iter_entries(Refetch)
    assert (refetch.target, refetch.tokens) == (result.id, pytest.approx(len(result.text) / 4, rel=0.05))
    assert log.rebuild_context().usage.refetches.count == 1


@pytest.mark.parametrize(
    ("tool", "template"), [("grep", "a.py:7:{}"), ("recall", "Result 3 of read\nFrom the log\n{}")]
)
def test_a_search_or_a_recall_that_returns_pruned_lines_is_a_refetch(tool, template):
    log = create_log_with_pruned_read()
    log.run_step(template.format(log.files["a.py"][6]), tool)
    assert log.context.usage.refetches.count == 1


def test_new_lines_a_changed_file_and_a_repeated_command_are_not_refetches():
    log = create_log_with_pruned_read()
    log.read_file("a.py", 201, 100)
    log.files["a.py"] = [f"rewritten {index}" for index in range(200)]
    log.read_file("a.py")
    log.run_step(log.read_entry(7).text)
    assert log.context.usage.refetches.count == 0


def test_refetched_content_is_retained_longer():
    log = create_log_with_pruned_read()
    log.create_file("b.py", 200)
    log.read_file("a.py", 1, 200)
    log.read_file("b.py")
    log.start_next_request()
    log.run_commands(12, tokens=1500)
    log.now += 10_000
    assert log.prune()
    assert (log.count_visible_lines("a.py"), log.count_visible_lines("b.py")) == (200, 0)


def test_a_session_with_many_refetches_prunes_less():
    counts = []
    for refetched_tokens in (0, 100_000):
        log = create_log_with_pruned_read()
        log.add_entry(Refetch(target=3, tokens=refetched_tokens))
        log.run_commands(100)
        counts.append(len(log.prunings))
    assert counts[1] < counts[0] * 0.75
