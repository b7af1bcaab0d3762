import random
from contextlib import asynccontextmanager

import pytest
from textual.app import App

from deepctx.tui.prompt.editor import KEY_ACTIONS, PromptEditor
from deepctx.tui.theme import THEMES


class EditorApp(App):
    def __init__(self):
        super().__init__()
        self.register_theme(THEMES[0])
        self.theme = THEMES[0].name

    def compose(self):
        yield PromptEditor(lambda text: len(text) // 4)


@asynccontextmanager
async def open_editor(width=80):
    app = EditorApp()
    async with app.run_test(size=(width, 24)):
        yield app.query_one(PromptEditor)


def set_marked_text(editor, marked_text):
    """The cursor goes where `marked_text` has a "|"."""
    editor.reset_draft()
    editor.set_draft(marked_text.replace("|", ""))
    editor.move_cursor(editor.get_location(marked_text.index("|")))


def get_marked_text(editor):
    before = editor.codec.decode_text(editor.text[: editor.cursor_index])
    after = editor.codec.decode_text(editor.text[editor.cursor_index :])
    return f"{before}|{after}"


def render_text(editor):
    return "\n".join(strip.text for strip in editor.render_lines(editor.outer_size.region))


async def press_keys(editor, keys):
    for key in keys.split():
        await editor.run_action(KEY_ACTIONS[key])


READLINE_CASES = [
    ("one two|", "ctrl+a", "|one two"),
    ("  indented|", "home", "|  indented"),
    ("a\nb|c\nd", "ctrl+e", "a\nbc|\nd"),
    ("|" + "wrapped " * 20, "ctrl+e", "wrapped " * 20 + "|"),
    ("one two.three|", "ctrl+left ctrl+left", "one |two.three"),
    ("|one two", "alt+f", "one| two"),
    ("cat src/a.py |", "ctrl+w", "cat |"),
    ("cat src/a.py|", "alt+backspace", "cat src/a.|"),
    ("one| two three", "alt+d", "one| three"),
    ("a\nbc|d", "ctrl+u", "a\n|d"),
    ("a\n|d", "ctrl+u", "a|d"),
    ("a|b\nc", "ctrl+k ctrl+k", "a|c"),
    ("one two three|", "ctrl+w ctrl+w ctrl+a ctrl+y", "two three|one "),
    ("teh|", "ctrl+t", "the|"),
    ("a|b", "ctrl+d", "a|"),
    ("one two|", "ctrl+u ctrl+z", "one two|"),
    ("cafe\u0301|", "backspace", "caf|"),
    ("a👩‍💻|", "left", "a|👩‍💻"),
    ("|", "left right backspace delete ctrl+t ctrl+k ctrl+w", "|"),
    ("a|", "shift+enter ctrl+j", "a\n\n|"),
    ("one two|", "ctrl+shift+left backspace", "one |"),
]


async def test_readline_keys(subtests):
    async with open_editor() as editor:
        for before, keys, expected in READLINE_CASES:
            with subtests.test(before=before, keys=keys):
                set_marked_text(editor, before)
                await press_keys(editor, keys)
                assert get_marked_text(editor) == expected


async def test_undo_removes_one_word_at_a_time():
    async with open_editor() as editor:
        for character in "one two":
            editor.type_text(character)
        await press_keys(editor, "ctrl+z")
        assert editor.draft == "one "


async def test_folded_paste_is_edited_as_one_character():
    async with open_editor() as editor:
        editor.type_text("see ")
        editor.paste_text("line\r\n" * 40)
        assert editor.draft == "see " + "line\n" * 40
        assert editor.codec.count_tokens(editor.text) == 51
        await press_keys(editor, "ctrl+w ctrl+a ctrl+y")
        assert editor.draft == "line\n" * 40 + "see "
        assert "[Pasted 40 lines · ~50 tokens]see" in render_text(editor)
        await press_keys(editor, "backspace")
        assert editor.draft == "see "


async def test_cursor_cannot_be_placed_inside_a_folded_paste():
    async with open_editor() as editor:
        editor.paste_text("x" * 2000)
        editor.move_cursor((0, 5))
        assert get_marked_text(editor) == "|" + "x" * 2000
        editor.move_cursor((0, 5))
        assert get_marked_text(editor) == "x" * 2000 + "|"


async def test_pasted_text_cannot_forge_a_placeholder():
    async with open_editor() as editor:
        editor.paste_text("x" * 2000)
        placeholder = editor.text
        editor.paste_text(placeholder)
        assert editor.draft == "x" * 2000 + "\ufffd" * len(placeholder)


async def test_control_characters_are_escaped_on_screen_and_kept_in_the_draft():
    text = "a\x1b[2Jb\x07c\x0cd\x85e\u2028f\u202eg\x0b"
    async with open_editor() as editor:
        editor.paste_text(text)
        assert editor.draft == text
        assert "a␛[2Jb␇c␌d\ufffde\ufffdf\ufffdg␋" in render_text(editor)


@pytest.mark.parametrize("width", [12, 40])
async def test_random_edits_keep_the_draft_valid_and_can_all_be_undone(width):
    rng = random.Random(width)
    texts = ["a", "word ", "日本", "\t", "e\u0301", "\u0301", "\x1b[1m", "\x0c", "@x", "y" * 30, "z" * 1001]
    actions = [*sorted(set(KEY_ACTIONS.values())), "cursor_up", "cursor_down"]
    async with open_editor(width) as editor:
        for _ in range(20):
            editor.reset_draft()
            for _ in range(30):
                if rng.random() < 0.4:
                    editor.paste_text(rng.choice(texts))
                else:
                    await editor.run_action(rng.choice(actions))
                get_marked_text(editor).encode()  # raises if a placeholder was split
                assert render_text(editor).replace("\n", "").isprintable()
            while editor.history.undo_stack:
                editor.undo()
            assert editor.draft == ""
