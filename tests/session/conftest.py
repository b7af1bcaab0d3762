import pytest

from deepctx.session.index import SessionStore
from deepctx.session.session import Session
from tests.support.clock import FakeClock


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def store():
    return SessionStore()


@pytest.fixture
def session(project, clock):
    session = Session.create(project, clock)
    yield session
    session.close()
