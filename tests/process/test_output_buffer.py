"""Masking and previews, independent of how output is split into chunks."""

from contextlib import closing
from itertools import batched

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from deepctx.process.output_buffer import OutputBuffer
from deepctx.session.session import Session
from deepctx.util.clock import Clock
from deepctx.util.text import strip_ansi

API_KEY = "sk-test-0123456789abcdefghij"
COLORED_KEY = f"{API_KEY[:3]}\x1b[01;31m{API_KEY[3:7]}\x1b[m{API_KEY[7:]}"
FRAGMENTS = st.lists(st.sampled_from([API_KEY, COLORED_KEY, API_KEY[:9], "s", "sk", "é", "\n"]), max_size=8)


@pytest.fixture
def session(project):
    with closing(Session.create(project, Clock())) as created:
        created.redactor.add_values([API_KEY])
        yield created


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(FRAGMENTS, st.integers(1, 40))
def test_live_and_saved_output_are_masked_for_any_chunk_size(session, fragments, chunk_size):
    text = "".join(fragments)
    live_chunks = []
    buffer = OutputBuffer(session, 10_000, on_output=live_chunks.append)
    buffer.spill_to_file()
    for chunk in batched(text.encode(), chunk_size, strict=False):
        buffer.write(bytes(chunk))
    buffer.close()
    expected = strip_ansi(text).replace(API_KEY, session.redactor.get_mask(API_KEY))
    assert b"".join(live_chunks).decode() == expected
    assert buffer.path.read_text() == expected


def test_the_preview_of_running_output_omits_the_start_of_a_key(session):
    buffer = OutputBuffer(session, 10_000)
    buffer.write(f"key: {API_KEY[:-1]}".encode())
    assert buffer.build_preview(1000) == "key: "


def test_a_secret_that_appears_after_the_output_is_masked_in_the_preview_and_the_file(session, project):
    password = "x9Fq2LmZ7pW4rT8v"
    buffer = OutputBuffer(session, 1000)
    buffer.write(f"{password} ".encode() * 100)
    (project / ".env").write_text(f"PASSWORD={password}\n")
    buffer.close()
    assert password[:4] not in buffer.build_preview(1000)
    assert password not in buffer.path.read_text()
