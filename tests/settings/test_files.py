"""Reading and updating settings files in the encodings and styles that editors produce."""

import json
import os

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepctx.settings.document import MAX_SETTINGS_BYTES, parse_document, set_field
from deepctx.settings.save import save_user_settings
from deepctx.util.errors import UsageError
from deepctx.util.files import read_text

PLAIN_DOCUMENT = '{\n"model": "né,}",\n"baseUrl": "http://localhost/*v1*/",\n"contextWindow": "128k"\n}\n'
VARIANTS = {
    "BOM": PLAIN_DOCUMENT.encode("utf-8-sig"),
    "CRLF": PLAIN_DOCUMENT.replace("\n", "\r\n").encode(),
    "PowerShell": PLAIN_DOCUMENT.replace("\n", "\r\n").encode("utf-16"),
    "comments": "// it's mine\n" + PLAIN_DOCUMENT.replace(",\n", ', /* "a" */ // b\n'),
    "trailing comma": PLAIN_DOCUMENT.replace('"\n}', '",\n}'),
    "bare keys": PLAIN_DOCUMENT.replace('"model"', "model"),
    "single quotes": PLAIN_DOCUMENT.replace('"', "'"),
}
COMMENTED_DOCUMENT = """\
// My settings
{
    model: 'old', // the cheap one
    /* theme: "light", */
    contextPruning: {mode: "off", model: "children"} // not yet
}
"""


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_reads_like_the_plain_document(load_sources, variant):
    expected = load_sources(PLAIN_DOCUMENT)
    assert (expected.settings.model, expected.settings.context_window) == ("né,}", 131_072)
    assert load_sources(VARIANTS[variant]) == expected


@pytest.mark.parametrize("text", ["", "\n", "// nothing yet"])
def test_empty_file_sets_nothing(load_sources, text):
    assert load_sources() == load_sources(text)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"model": "a"\n"theme": "dark"}', "not valid JSON5: line 3"),
        ("{contextWindow: 128k}", 'line 1 Unexpected "k"'),
        ("{} /* open", "not valid JSON5"),
        ("{,}", "not valid JSON5"),
        ('{"permissions": {"deny": ["a"], "deny": []}}', '"deny" is given twice'),
        ('{"model": "a", "Model": "b"}', "model is given twice"),
        ("[]", "must hold one object"),
        ("[" * 100_000, "nested too deeply"),
        ('{\n"model": "né"}'.encode("cp1252"), "line 2: this is not UTF-8"),
        (" " * (MAX_SETTINGS_BYTES + 1), "over the limit of 131,072 bytes"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_file_is_refused_with_its_cause(load_sources, home, content, cause):
    with pytest.raises(UsageError) as raised:
        load_sources(content)
    assert str(home / "settings.json") in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_reads_the_same_in_every_encoding(tmp_path, encoding):
    (tmp_path / "AGENTS.md").write_bytes("# Règles\r\n日本語\r\n".encode(encoding))
    assert read_text(tmp_path / "AGENTS.md", 100) == "# Règles\n日本語\n"


def test_fifo_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    with pytest.raises(UsageError, match="not a regular file"):
        read_text(tmp_path / "AGENTS.md", 100)


TEXT = st.text("ab'\"\\/*,:{}[] \né", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(TEXT, children, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(TEXT | st.just("model"), VALUES, max_size=4), st.booleans(), st.sampled_from([None, 2]), TEXT)
def test_any_document_is_parsed_and_edited_exactly(document, as_json5, indent, model):
    text = "/* } */" + (json5 if as_json5 else json).dumps(document, indent=indent).replace("\n", " // ',\n")
    assert parse_document(text, "file") == document
    assert parse_document(set_field(text, "model", model), "file") == document | {"model": model}


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_saving_keeps_comments_layout_and_encoding(home, newline, encoding):
    path = home / "settings.json"
    path.write_text(COMMENTED_DOCUMENT, encoding, newline=newline)
    save_user_settings({"model": "new", "theme": "light", "baseUrl": None})
    expected = COMMENTED_DOCUMENT.replace("'old'", '"new"').replace(
        "} // not yet", '}, // not yet\n    "theme": "light"'
    )
    assert path.read_bytes() == expected.replace("\n", newline).encode(encoding)


def test_saving_creates_a_plain_json_file_and_its_directory(home, monkeypatch):
    monkeypatch.setenv("DEEPCTX_HOME", str(home / "new"))
    path = save_user_settings({"provider": "ollama", "model": "qwen", "baseUrl": ""})
    assert path.read_text() == '{\n  "provider": "ollama",\n  "model": "qwen"\n}\n'


def test_saving_follows_a_symlink_and_keeps_the_mode(home, tmp_path):
    target = tmp_path / "dotfile"
    target.write_text("{}")
    target.chmod(0o644)
    (home / "settings.json").symlink_to(target)
    save_user_settings({"theme": "light"})
    assert (json.loads(target.read_text()), target.stat().st_mode & 0o777) == ({"theme": "light"}, 0o644)


def test_saving_a_new_provider_clears_the_model_and_url(load_sources):
    load_sources({"provider": "vllm", "model": "qwen", "baseUrl": "http://localhost:8000/v1"})
    save_user_settings({"provider": "anthropic"})
    settings = load_sources().settings
    assert (settings.provider, settings.model, settings.base_url) == ("anthropic", "", "")


@pytest.mark.parametrize(("content", "fields"), [("{broken", {"theme": "light"}), ("{}", {"baseUrl": "nowhere"})])
def test_invalid_save_changes_nothing(home, content, fields):
    (home / "settings.json").write_text(content)
    with pytest.raises(UsageError):
        save_user_settings(fields)
    assert (home / "settings.json").read_text() == content
