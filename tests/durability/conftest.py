import pytest

from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from deepctx.util.clock import Clock


@pytest.fixture
def read_entries(project):
    """Read the entries of the project's latest session, which no process may have open."""

    def read_entries(*entry_types):
        session = Session.open(SessionStore().find_latest_session(project), Clock())
        session.close()
        return list(session.iter_entries(*entry_types))

    return read_entries
