"""Parsing of terminal input, however it is split across reads."""

import pytest
from textual import events

from deepctx.tui.input_parser import InputParser
from deepctx.tui.prompt.draft import MAX_PASTE_CHARS

PASTE_START = b"\x1b[200~"
PASTE_END = b"\x1b[201~"


def parse_reads(*reads):
    """Return the key names, with each paste as a one-item list. None in `reads` stands for a timeout."""
    parser = InputParser()
    messages = [message for data in reads for message in (parser.flush() if data is None else parser.feed(data))]
    return [[message.text] if isinstance(message, events.Paste) else message.key for message in messages]


@pytest.mark.parametrize("size", [1, 2, 3, 5, 7, 1000])
def test_a_paste_with_escape_codes_is_one_paste(size):
    log = "\x1b[31m失败\x1b[0m\r!make clean\r\x1b[20 and \x1b"
    data = b"a" + PASTE_START + log.encode() + PASTE_END + b"\x1b[A" + PASTE_START + b"more" + PASTE_END + b"\r"
    reads = [data[start : start + size] for start in range(0, len(data), size)]
    assert parse_reads(*reads) == ["a", [log], "up", ["more"], "enter"]


def test_a_timeout_ends_the_escape_key_but_not_a_paste():
    assert parse_reads(b"\x1b") == []
    assert parse_reads(b"\x1b", None, b"b") == ["escape", "b"]
    assert parse_reads(PASTE_START + b"one\r\x1b", None, PASTE_END[1:]) == [["one\r"]]


def test_bytes_that_are_not_utf8_are_replaced():
    assert parse_reads(PASTE_START + b"caf\xe9!" + PASTE_END, b"x") == [["caf\ufffd!"], "x"]


def test_an_oversized_paste_is_truncated_just_past_the_limit():
    [text], key = parse_reads(PASTE_START, *[b"x" * MAX_PASTE_CHARS] * 3, PASTE_END, b"y")
    assert (len(text), key) == (MAX_PASTE_CHARS + 1, "y")


@pytest.mark.parametrize(
    ("data", "expected_key"),
    [
        (b"\x1b\r", "alt+enter"),
        (b"\x1b\x7f", "alt+backspace"),
        (b"\x1b\x1b[D", "alt+left"),
        (b"\x1b\x1b[C", "alt+right"),
    ],
)
def test_an_escape_prefix_is_the_alt_modifier(data, expected_key):
    assert parse_reads(data, None) == [expected_key]
    assert parse_reads(b"\x1b", None, b"\r") == ["escape", "enter"]


@pytest.mark.parametrize(
    ("data", "expected_key"),
    [(b"\x1b[1089::99;5u", "ctrl+c"), (b"\x1b[106::99;5u", "ctrl+j"), (b"\x1b[97:65;6u", "ctrl+shift+a")],
    ids=["Cyrillic", "Dvorak", "shifted"],
)
def test_a_shortcut_uses_the_physical_key_only_on_a_non_latin_layout(data, expected_key):
    assert parse_reads(data[:6], data[6:]) == [expected_key]


@pytest.mark.parametrize(
    ("data", "expected_key"),
    [
        (b"\x1b[27;2;13~", "shift+enter"),
        (b"\x1b[27;5;13~", "ctrl+enter"),
        (b"\x1b[27;3;13~", "alt+enter"),
        (b"\x1b[27;3;98~", "alt+b"),
        (b"\x1b[27;2;9~", "shift+tab"),
    ],
)
def test_a_modify_other_keys_sequence_keeps_its_modifiers(data, expected_key):
    assert parse_reads(data) == [expected_key]


@pytest.mark.parametrize("character", [" ", "A", "Ж"])
def test_a_modify_other_keys_sequence_with_only_shift_types_its_character(character):
    [event] = InputParser().feed(f"\x1b[27;2;{ord(character)}~".encode())
    assert event.is_printable
    assert event.character == character


@pytest.mark.parametrize("data", [b"\x1b[1;65R", b"\x1b[1;129R"], ids=["Caps Lock", "Num Lock"])
def test_f3_with_a_lock_modifier_is_not_a_cursor_position_report(data):
    assert parse_reads(data) == ["f3"]
