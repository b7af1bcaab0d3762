import stat

from deepctx.tui.prompt import history as history_module
from deepctx.tui.prompt.history import PromptHistory
from deepctx.util.redaction import Redactor

API_KEY = "sk-0123456789abcdefghij"


def open_history(cwd):
    return PromptHistory(cwd, Redactor([API_KEY]).redact)


def test_history_persists_across_runs_for_each_directory(project, tmp_path):
    for text in ("one", "two\nlines\u2028", "one", "  "):
        open_history(project).add_entry(text)
    assert open_history(project).load_entries() == ["one", "two\nlines\u2028"]
    assert open_history(tmp_path).load_entries() == []


def test_files_are_private_and_secrets_are_masked(project, home):
    history = open_history(project)
    history.add_entry(f"use {API_KEY}")
    history.save_draft(f"or {API_KEY}")
    files = list((home / "history").iterdir())
    assert len(files) == 2
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert not any(API_KEY in path.read_text() for path in files)


def test_a_data_directory_that_the_history_creates_is_private(project, tmp_path, monkeypatch):
    data_directory = tmp_path / "new-home"
    monkeypatch.setenv("DEEPCTX_HOME", str(data_directory))
    open_history(project).add_entry("text")
    assert stat.S_IMODE(data_directory.stat().st_mode) == 0o700


def test_draft_left_by_a_crash_becomes_the_newest_entry(project):
    crashed_run = open_history(project)
    crashed_run.add_entry("sent")
    crashed_run.save_draft("half a thou")
    crashed_run.save_draft("half a thought")
    assert crashed_run.load_entries() == ["sent"]
    next_run = open_history(project)
    next_run.save_draft("something else")
    assert next_run.load_entries() == ["half a thought", "sent"]


def test_corrupt_record_does_not_affect_other_records(project, home):
    history = open_history(project)
    history.add_entry("before")
    with next((home / "history").iterdir()).open("ab") as file:
        file.write(b'\n"cut sh\xff\0')
    history.add_entry("after")
    assert history.load_entries() == ["after", "before"]


def test_file_size_is_bounded_and_the_newest_entries_are_kept(project, home, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_HISTORY_BYTES", 500)
    history = open_history(project)
    for number in range(300):
        history.add_entry(f"message {number}")
    assert next((home / "history").iterdir()).stat().st_size <= 1000
    assert history.load_entries()[:2] == ["message 299", "message 298"]


def test_unwritable_directory_raises_no_error(project, home):
    (home / "history").write_text("a file is in the way")
    history = open_history(project)
    history.add_entry("text")
    history.save_draft("text")
    assert history.load_entries() == []
