import pytest

from deepctx.workspace.mentions import find_mentions, format_mention


def test_mention_starts_after_whitespace_or_a_parenthesis():
    text = '@a.py me@example.com (@b) @"c d" @ @"unclosed'
    mentions = list(find_mentions(text))
    assert [mention.path for mention in mentions] == ["a.py", "b)", "c d", "", "unclosed"]
    assert [text[mention.start : mention.end] for mention in mentions if mention.is_closed] == ['@"c d"']


@pytest.mark.parametrize("path", ["src/a.py", "My Notes.md", "Screenshot 1.02\u202fPM.png", "a\u00a0b"])
def test_formatted_mention_parses_as_the_same_path(path):
    assert [mention.path for mention in find_mentions(f"see {format_mention(path)} now")] == [path]
