"""Listing, finding and deleting stored sessions."""

import shutil
from contextlib import closing

import pytest

from deepctx.session.entries import Rename, UserMessage
from deepctx.session.index import SessionStore
from deepctx.session.session import Session, rename_session
from deepctx.util.errors import DeepctxError, UsageError


@pytest.fixture
def create_session(project, clock):
    def create_session(text="hello", *, cwd=project, name="", store=None):
        clock.advance(1)
        with closing(Session.create(cwd, clock, store)) as session:
            session.append(UserMessage(text=text))
            if name:
                session.append(Rename(name=name))
        return session.id

    return create_session


def test_list_has_the_projects_sessions_most_recent_first(create_session, store, project, tmp_path, clock):
    assert store.list_sessions(None) == []
    assert store.find_latest_session(project) is None
    old_id = create_session("Fix\nthe  bug")
    new_id = create_session(name="Named")
    other_project_id = create_session(cwd=tmp_path)
    rows = [(info.id, info.title) for info in store.list_sessions(project)]
    assert rows == [(new_id, "Named"), (old_id, "Fix the bug")]
    assert [info.id for info in store.list_sessions(None)] == [other_project_id, new_id, old_id]
    rename_session(old_id, "Renamed")
    assert [info.title for info in store.list_sessions(project)] == ["Named", "Renamed"]
    Session.open(old_id, clock).append(UserMessage(text="never closed"))
    assert [(info.id, info.requests) for info in store.list_sessions(project)] == [(old_id, 2), (new_id, 1)]


def test_stores_with_different_roots_are_separate(create_session, store, project, tmp_path, clock):
    other_store = SessionStore(tmp_path / "other-sessions")
    session_id = create_session(store=other_store)
    assert other_store.find_latest_session(project) == session_id
    assert Session.open(session_id, clock, other_store).fork().store == other_store
    assert store.list_sessions(None) == []


def test_list_is_rebuilt_from_the_logs_and_ignores_other_files(create_session, store):
    session_id = create_session(name="Named")
    expected = store.list_sessions(None)
    (store.root / session_id / "card.json").write_bytes(bytes(9))
    (store.root / ".DS_Store").touch()
    (store.root / "empty").mkdir()
    assert store.list_sessions(None) == expected


def test_session_is_found_by_id_prefix_or_name(create_session, store, project, tmp_path):
    local_id = create_session(name="Login Bug")
    other_id = create_session(cwd=tmp_path, name="login bug")
    assert store.find_session(other_id, project) == other_id
    assert store.find_session(other_id[:8], project) == other_id
    assert store.find_session("LOGIN BUG", project) == local_id


def test_ambiguous_or_unknown_name_is_refused(create_session, store, project):
    shutil.copytree(store.root / create_session(name="same"), store.root / "copy")
    with pytest.raises(UsageError, match=r'2 sessions match "same": .*copy'):
        store.find_session("same", project)
    for query in ("nothing", "", "../sessions/copy"):
        with pytest.raises(UsageError, match="No session has"):
            store.find_session(query, project)


def test_only_a_closed_session_can_be_deleted(session, create_session, store):
    session.append(UserMessage(text="go"))
    other_id = create_session()
    for session_id in (session.id, "..", ""):
        with pytest.raises(DeepctxError):
            store.delete_session(session_id)
    session.close()
    store.delete_session(session.id)
    session.close()
    assert [path.name for path in store.root.iterdir()] == [other_id]
