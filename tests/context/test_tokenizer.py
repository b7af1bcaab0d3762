import os
from pathlib import Path

import pytest
import tiktoken

from deepctx.context.tokenizer import Tokenizer, get_vocabulary_path
from tests.support.vocabulary import install_vocabulary


@pytest.fixture(autouse=True)
def vocabulary_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "vocabulary"))


async def test_without_a_vocabulary_it_estimates_from_bytes_so_that_cjk_is_not_undercounted():
    tokenizer = Tokenizer()
    assert not await tokenizer.load(offline=True)
    assert sum(tokenizer.count_tokens("abcd" * 100)) == 100
    assert sum(tokenizer.count_tokens("日本語の" * 100)) > 350


async def test_a_vocabulary_with_the_wrong_hash_is_not_used():
    get_vocabulary_path().parent.mkdir()
    get_vocabulary_path().write_bytes(b"not a vocabulary")
    assert not await Tokenizer().load(offline=True)


async def test_with_the_vocabulary_it_counts_as_tiktoken_does_and_survives_a_run_of_spaces():
    install_vocabulary(get_vocabulary_path())
    tokenizer = Tokenizer()
    assert await tokenizer.load(offline=True)
    assert round(sum(tokenizer.count_tokens("hello world <|endoftext|>"))) == 8
    assert sum(tokenizer.count_tokens(" " * 1_000_000)) > 0


async def test_it_splits_text_as_tiktoken_does():
    install_vocabulary(get_vocabulary_path())
    tokenizer = Tokenizer()
    await tokenizer.load(offline=True)
    text = Path(__file__).read_text() + "I'LL pay 12345 €\r\n\t  "
    expected_count = len(tiktoken.get_encoding("cl100k_base").encode_ordinary(text))
    assert round(tokenizer.count_tokens(text).total) == expected_count


async def test_loading_sets_no_variable_that_commands_would_inherit(monkeypatch):
    monkeypatch.delenv("TIKTOKEN_CACHE_DIR")
    install_vocabulary(get_vocabulary_path())
    environment = dict(os.environ)
    assert await Tokenizer().load(offline=True)
    assert dict(os.environ) == environment
