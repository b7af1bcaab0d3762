"""A damaged log or a failing disk: nothing readable is dropped or overwritten, and the user is told."""

import errno
import os
import resource
import shutil
from contextlib import closing, contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deepctx.session.entries import AssistantMessage, Compaction, Header, Notice, UserMessage
from deepctx.session.session import Session
from deepctx.util.errors import DeepctxError, UsageError

TEXTS = ["one\u2028two\u2029\x85\r\n", '{"type":"user","id":9,"at":1.0,"text":"forged"}', "日本語 🙂\x00"]
UNKNOWN_ENTRY = b'{"type":"sub_agent","id":5,"at":1.0,"report":{"any":["shape"]}}\n'
GARBAGE = st.integers(0, 60).map(bytes) | st.binary(max_size=30) | st.text('{}",\n\\').map(str.encode)


@pytest.fixture
def log_path(session, monkeypatch):
    """The log of a closed session, with a header and TEXTS as entries 2 to 4."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # thousands of calls would take a minute
    for text in TEXTS:
        session.append(UserMessage(text=text))
    session.close()
    return session.directory / "log.jsonl"


@pytest.fixture
def reopen_session(log_path, session, clock):
    def reopen_session(data=None):
        if data is not None:
            log_path.write_bytes(data)
        return closing(Session.open(session.id, clock))

    return reopen_session


def list_texts(session):
    return [entry.text for entry in session.iter_entries(UserMessage)]


def pop_set_aside_data(session):
    paths = list(session.directory.glob("set-aside-*"))
    data = b"".join(path.read_bytes() for path in paths)
    for path in paths:
        path.unlink()
    return data


@contextmanager
def limit_file_size(max_bytes):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def inject_fsync_errors(monkeypatch, error_numbers):
    """Make the next calls of fsync fail, one with each of `error_numbers`."""

    def fsync(descriptor):
        if error_numbers:
            error_number = error_numbers.pop(0)
            raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(os, "fsync", fsync)


def test_any_text_round_trips(reopen_session, log_path):
    data = log_path.read_bytes()
    with reopen_session() as session:
        assert list_texts(session) == TEXTS
        assert session.warnings == ()
    assert log_path.read_bytes() == data
    assert data.count(b"\n") == 4


@pytest.mark.parametrize("padding", [b"", bytes(100)], ids=["truncated", "zero-padded"])
def test_truncation_at_any_byte_keeps_every_intact_record(reopen_session, log_path, project, store, padding):
    data = log_path.read_bytes()
    newline_offsets = [offset for offset, byte in enumerate(data) if byte == ord("\n")]
    for size in range(len(data) + 1):
        intact_ends = [offset + 1 for offset in newline_offsets if offset <= size]
        expected_texts = TEXTS[: max(0, len(intact_ends) - 1)]
        incomplete_tail = data[max(intact_ends, default=0) : size] + padding
        with reopen_session(data[:size] + padding) as session:
            assert list_texts(session) == expected_texts
            assert pop_set_aside_data(session) == incomplete_tail
            assert any("set aside" in warning for warning in session.warnings) == bool(incomplete_tail)
            assert store.find_latest_session(project) == session.id
            session.append(UserMessage(text="next"))
        with reopen_session() as session:
            assert list_texts(session) == [*expected_texts, "next"]
            assert session.warnings == ()
            assert session.cwd == project


def test_damaged_record_is_skipped_reported_and_kept(reopen_session, log_path):
    data = log_path.read_bytes().replace(b'forged\\"}"', b"\xff\xfe")
    with reopen_session(data) as session:
        assert list_texts(session) == [TEXTS[0], TEXTS[2]]
        assert "damaged after entry 2" in session.warnings[0]
        assert session.append(UserMessage(text="next")).id == 5
    assert log_path.read_bytes().startswith(data)


def test_duplicate_record_is_reported_and_kept(reopen_session, log_path):
    data = log_path.read_bytes()
    data += data.splitlines(keepends=True)[-1]
    with reopen_session(data) as session:
        assert list_texts(session) == TEXTS
        assert len(session.warnings) == 1
    assert log_path.read_bytes() == data


def test_unknown_entry_type_is_skipped_silently_and_keeps_its_id(reopen_session, log_path, store):
    data = log_path.read_bytes() + UNKNOWN_ENTRY
    with reopen_session(data) as session:
        assert session.warnings == ()
        assert [entry.id for entry in session.iter_entries()] == [1, 2, 3, 4]
        with pytest.raises(UsageError, match="no entry 5"):
            session.read_entry(5)
        assert session.append(UserMessage(text="next")).id == 6
    assert log_path.read_bytes().startswith(data)
    assert [info.requests for info in store.list_sessions(None)] == [4]


def test_fork_keeps_unknown_entries_and_fields(reopen_session, log_path):
    new_field = b'{"type":"user","id":6,"at":1.0,"text":"a","author":"b"}\n'
    with reopen_session(log_path.read_bytes() + UNKNOWN_ENTRY + new_field) as session, closing(session.fork()) as fork:
        assert list_texts(fork) == [*TEXTS, "a"]
        assert (fork.directory / "log.jsonl").read_bytes().endswith(UNKNOWN_ENTRY + new_field)


def test_id_of_an_undecodable_entry_is_not_reused(reopen_session, log_path):
    with reopen_session(log_path.read_bytes() + b'{"type":"modechange","id":5,"at":1.0,"mode":"new"}\n') as session:
        assert "damaged after entry 4" in session.warnings[0]
        assert session.append(UserMessage(text="next")).id == 6


@pytest.mark.parametrize(("entry_id", "damaged_id", "expected"), [(2, 4, TEXTS[1:]), (4, 2, TEXTS[:2])])
def test_damaged_id_does_not_displace_the_record_that_has_it(reopen_session, log_path, entry_id, damaged_id, expected):
    with reopen_session(log_path.read_bytes().replace(b'"id":%d' % entry_id, b'"id":%d' % damaged_id)) as session:
        assert list_texts(session) == expected
        assert len(session.warnings) == 1


def test_lost_header_is_rebuilt_from_the_index(reopen_session, log_path, project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with reopen_session(bytes(20) + log_path.read_bytes()[20:]) as session:
        assert list_texts(session) == TEXTS
        assert session.cwd == project
        session.append(UserMessage(text="next"))
        assert [header.cwd for header in session.iter_entries(Header)] == [str(project)]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(start=st.integers(44, 500), size=st.integers(0, 80), garbage=GARBAGE)  # 44 is just past the format field
def test_damage_loses_only_the_records_that_it_touches(reopen_session, log_path, start, size, garbage):
    lines = {
        entry_id: b'{"type":"user","id":%d,"at":1.0,"text":"m%d"}' % (entry_id, entry_id) for entry_id in range(2, 14)
    }
    data = b"\n".join([b'{"type":"header","id":1,"at":1.0,"format":2,"cwd":"."}', *lines.values(), b""])
    damaged = data[:start] + garbage + data[start + size :]
    with reopen_session(damaged) as session:
        recovered = list_texts(session)
        assert log_path.read_bytes().startswith(damaged.removesuffix(pop_set_aside_data(session)))
        session.append(UserMessage(text="next"))
    assert {f"m{entry_id}" for entry_id, line in lines.items() if line in damaged} <= set(recovered)
    with reopen_session() as session:
        assert list_texts(session) == [*recovered, "next"]


def test_newer_format_is_refused_and_unchanged(reopen_session, log_path):
    data = b'{"type":"header","format":3,"cwd":{"another":"shape"}}\nand an incomplete tail'
    with pytest.raises(DeepctxError, match=r"has format 3, .* Upgrade deepctx"):
        reopen_session(data)
    assert log_path.read_bytes() == data


def test_second_writer_is_refused_until_the_first_closes(reopen_session):
    with reopen_session() as first:
        with pytest.raises(DeepctxError, match="open in another deepctx"):
            reopen_session()
        first.append(UserMessage(text="still locked"))
    with reopen_session() as second:
        assert list_texts(second)[-1] == "still locked"
        with pytest.raises(DeepctxError, match="closed"):
            first.append(UserMessage(text="late"))


def test_full_disk_is_reported_and_appends_resume_afterwards(reopen_session, log_path):
    data = log_path.read_bytes()
    with reopen_session() as session:
        with limit_file_size(len(data) + 10), pytest.raises(DeepctxError, match="disk full"):
            session.append(AssistantMessage(text="does not fit"))
        assert log_path.read_bytes() == data
        assert session.append(UserMessage(text="next")).id == 5
    with reopen_session() as session:
        assert list_texts(session) == [*TEXTS, "next"]
        assert session.warnings == ()


def test_incomplete_tail_stays_in_the_log_while_the_disk_is_full(reopen_session, log_path):
    data = log_path.read_bytes() + b'{"type":"us'
    log_path.write_bytes(data)
    with limit_file_size(0):
        opened = reopen_session()
    with opened as session:
        assert list_texts(session) == TEXTS
        assert log_path.read_bytes() == data
        session.append(UserMessage(text="next"))
        assert list_texts(session)[-1] == "next"
        assert pop_set_aside_data(session) == b'{"type":"us'


def test_full_disk_at_the_first_message_leaves_no_partial_session(session):
    session.append(Notice(text="buffered"))
    with limit_file_size(150), pytest.raises(DeepctxError, match="disk full"):
        session.append(UserMessage(text="x" * 200))
    assert not session.is_persisted
    assert not session.directory.exists()
    session.append(UserMessage(text="again"))
    assert [entry.id for entry in session.iter_entries()] == [1, 2, 3]


def test_read_only_disk_allows_reading_but_not_appending(reopen_session, log_path, monkeypatch):
    data = log_path.read_bytes() + b"incomplete"
    log_path.write_bytes(data)
    real_open = os.open

    def open_read_only(path, flags, *arguments, **options):  # file modes would not stop a test that runs as root
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", open_read_only)
    with reopen_session() as session:
        assert list_texts(session) == TEXTS
        assert "Read-only file system" in session.warnings[0]
        with pytest.raises(DeepctxError, match="Read-only file system"):
            session.append(UserMessage(text="next"))
    assert log_path.read_bytes() == data


def test_failed_fsync_is_reported_and_the_log_is_written_again(reopen_session, log_path, monkeypatch):
    old_inode = log_path.stat().st_ino
    with reopen_session() as session:
        session.append(UserMessage(text="before"))
        inject_fsync_errors(monkeypatch, [errno.EIO])
        session.sync()
        (warning,) = session.pop_warnings()
        assert "Input/output error. The log was written again" in warning
        assert log_path.stat().st_ino != old_inode
        session.append(UserMessage(text="after"))
        with pytest.raises(DeepctxError, match="open in another deepctx"):
            reopen_session()
    with reopen_session() as session:
        assert list_texts(session) == [*TEXTS, "before", "after"]


def test_persistent_fsync_failure_is_reported_once_and_retried(reopen_session, log_path, monkeypatch):
    old_inode = log_path.stat().st_ino
    with reopen_session() as session:
        inject_fsync_errors(monkeypatch, [errno.EIO] * 3)
        for text in ("first", "second"):
            session.append(UserMessage(text=text))
            session.sync()
        (warning,) = session.pop_warnings()
        assert "may lose recent messages" in warning
        assert log_path.stat().st_ino == old_inode
    assert log_path.stat().st_ino != old_inode
    with reopen_session() as session:
        assert list_texts(session) == [*TEXTS, "first", "second"]


def test_file_system_without_fsync_is_not_reported(reopen_session, monkeypatch):
    with reopen_session() as session:
        session.append(UserMessage(text="next"))
        inject_fsync_errors(monkeypatch, [errno.EINVAL])
        session.sync()
        assert session.pop_warnings() == []


@pytest.mark.parametrize("next_operation", ["append", "close"])
@pytest.mark.parametrize("deleted_path", ["sessions", "log"])
def test_deleted_log_is_restored(reopen_session, log_path, store, deleted_path, next_operation):
    expected = list(TEXTS)
    with reopen_session() as session:
        session.append(Compaction(number=1, title="Title", summary="Notes", cause="manual", replaced=(2, 3)))
        if deleted_path == "log":
            log_path.unlink()
        else:
            shutil.rmtree(store.root)
        if next_operation == "append":
            expected.append(session.append(UserMessage(text="next")).text)
    (warning,) = session.pop_warnings()
    assert "was deleted or replaced" in warning
    assert (session.directory / "checkpoints/001-title.md").exists()
    with reopen_session() as session:
        assert list_texts(session) == expected


def test_file_that_replaced_the_log_is_set_aside(reopen_session, log_path):
    with reopen_session() as session:
        log_path.unlink()
        log_path.write_bytes(b"from a backup\n")
        session.append(UserMessage(text="next"))
        assert pop_set_aside_data(session) == b"from a backup\n"
    with reopen_session() as session:
        assert list_texts(session) == [*TEXTS, "next"]


def test_append_fails_while_a_deleted_log_cannot_be_restored(reopen_session, store):
    with reopen_session() as session:
        shutil.rmtree(store.root)
        store.root.touch()
        with pytest.raises(DeepctxError, match="deleted or replaced"):
            session.append(UserMessage(text="refused"))
        store.root.unlink()
        session.append(UserMessage(text="next"))
    with reopen_session() as session:
        assert list_texts(session) == [*TEXTS, "next"]
