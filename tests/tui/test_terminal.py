"""deepctx as a process in a pseudo-terminal: raw key bytes, and every kind of exit."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.polling import is_running, read_pid
from tests.support.screen import TerminalProcess
from tests.support.server import Reply

F2 = "\x1bOQ"
F3 = "\x1bOR"
ESC = "\x1b"
CTRL_D = "\x04"
CTRL_F = "\x06"
CRASH_ON_CTRL_B_PROGRAM = """
from deepctx.__main__ import main
from deepctx.tui.main_screen import MainScreen
MainScreen.action_toggle_sidebar = lambda self: 1 / 0
main()
"""


def test_a_session_from_launch_to_the_command_that_resumes_it(model):
    model.queue_replies("こんにちは \x1b]0;owned\x07 " + "words " * 3000 + "the end", "Second answer.")
    with TerminalProcess(env={"EDITOR": "sed -i.bak s/Scripted/Edited/"}) as terminal:
        terminal.type_text("日本語で")  # before the prompt exists
        terminal.wait_for_text("Free space", "› 日本語で")
        terminal.type_text("\r")
        terminal.wait_for_text("the end")
        terminal.type_text("more\r")
        terminal.wait_for_text("Second answer.")
        terminal.type_text(F2)
        terminal.wait_for_text("Context inspector", "日本語で")
        terminal.type_text(ESC)
        terminal.wait_for_text("Free space")
        terminal.type_text("/compact\r")
        terminal.wait_for_text("1. Scripted checkpoint")
        terminal.type_text(F3 + "e")
        terminal.wait_for_text("Saved", "1. Edited checkpoint")
        terminal.type_text(ESC)
        terminal.wait_for_text("Free space")
        terminal.type_text(CTRL_D)
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored
    assert "\x1b]0;owned" not in terminal.output
    assert "3 requests" in terminal.output
    with TerminalProcess(
        *re.search(r"deepctx (--resume \w+)", terminal.output)[1].split(), env={"NO_COLOR": "1"}
    ) as terminal:
        terminal.wait_for_text("Second answer.", "┃", "║", "1. Edited checkpoint")
        terminal.type_text(F2)
        terminal.wait_for_text("Context inspector", "❯")
    assert not re.search(r"\x1b\[(\d+;)*([34][0-8]|9[0-7]|10[0-7])(;\d+)*m", terminal.output)


@pytest.mark.parametrize(("ending", "expected_status"), [("sigterm", 143), ("hangup", 129), ("exception", 1)])
def test_every_exit_restores_the_terminal_stops_children_and_keeps_the_session(model, ending, expected_status):
    model.queue_replies(Reply(calls=[("bash", {"command": "echo $$ > pid; exec sleep 600"})]))
    with TerminalProcess("--allow-all", "start the job", program=("-c", CRASH_ON_CTRL_B_PROGRAM)) as terminal:
        terminal.wait_until(lambda: read_pid("pid"))
        terminal.type_text("half a thought")
        terminal.wait_for_text("half a thought")
        if ending == "sigterm":
            terminal.process.send_signal(signal.SIGTERM)
        elif ending == "hangup":
            terminal.hang_up()
        else:
            terminal.type_text("\x02")
        assert terminal.wait_for_exit() == expected_status
        terminal.wait_until(lambda: not is_running(read_pid("pid")))
        if ending != "hangup":
            assert terminal.is_restored
            assert "Traceback" not in terminal.output
            assert re.search(r"Not sent:\s+half a thought.*--resume", terminal.output, re.DOTALL)
            assert ("ZeroDivisionError" in terminal.output) == (ending == "exception")
    resumed = subprocess.run([sys.executable, "-m", "deepctx", "-c", "-p", "go on"], stdin=subprocess.DEVNULL)
    assert resumed.returncode == 0
    assert not model.rejections
    assert "start the job" in model.requests[-1].text


def test_a_pasted_log_with_escape_sequences_and_an_invalid_byte_stays_in_the_prompt(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        os.write(terminal.master, b"\x1b[200~\x1b[31mfailed\x1b[0m\rcaf\xe9\rthe last line of the log\x1b[201~")
        terminal.wait_for_text("␛[31mfailed␛[0m", "caf\ufffd", "the last line of the log")
        assert model.requests == []


def test_ctrl_c_clears_only_what_was_typed_before_it(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("a false start\x03the message that is meant\r")
        terminal.wait_for_text("Done.")
    assert model.requests[-1].messages[-1].text == "the message that is meant"


def test_the_screen_follows_the_terminal_and_not_stale_size_variables(model):
    with TerminalProcess(env={"COLUMNS": "60", "LINES": "12"}, size=(120, 40)) as terminal:
        terminal.wait_for_text("Free space")
        terminal.wait_until(lambda: "F1 help" in terminal.text.splitlines()[-1], "the footer on the last row")


def test_a_short_search_reports_that_it_has_finished(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text(CTRL_F + "absent")
        terminal.wait_for_text("Find  absent", "no match")


def test_emoji_sequences_do_not_shift_the_side_panel(model):
    model.queue_replies("a \u26a0\ufe0f b 👩\u200d💻 c 👍🏽 d 1\ufe0f\u20e3 e ✅\ufe0f the end")
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("go\r")
        terminal.wait_for_text("a ⚠  b 👩 c 👍 d 1  e ✅ the end")


def test_the_screen_is_repainted_when_the_stopped_process_continues(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.process.send_signal(signal.SIGTSTP)
        terminal.wait_until(lambda: os.waitpid(terminal.process.pid, os.WUNTRACED | os.WNOHANG)[0], "the stop")
        while terminal.read_output():
            pass
        terminal.display.reset()
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for_text("Free space", "F1 help")


def test_typed_unicode_spaces_and_joiners_reach_the_model_and_dialog_fields(model):
    text = "日本\u3000語 10\u00a0km می\u200cخواهم 👩\u200d💻"
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text(f"{text}\r")
        terminal.wait_for_text("Done.")
        terminal.type_text("\x10left\u00a0right")
        terminal.wait_for_text("left\u00a0right")
    assert model.requests[-1].messages[-1].text == text


@pytest.mark.parametrize(("term", "has_256_colors"), [("xterm", True), ("screen", True), ("xterm-16color", False)])
def test_a_term_that_names_no_color_count_gets_256_colors(model, term, has_256_colors):
    with TerminalProcess(env={"TERM": term, "COLORTERM": ""}) as terminal:
        terminal.wait_for_text("Free space")
        assert ("38;5;" in terminal.output) == has_256_colors


def test_a_dialog_field_has_a_cursor_without_colors(model):
    with TerminalProcess(env={"NO_COLOR": "1"}) as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("\x10")
        terminal.wait_for_text("Type to search")
        y, line = next((y, line) for y, line in enumerate(terminal.text.splitlines()) if "Type to search" in line)
        terminal.wait_until(lambda: terminal.display.buffer[y][line.index("Type to")].reverse, "the cursor")


def test_the_terminal_is_not_asked_to_report_text_and_modifiers_as_sequences(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        assert re.findall(r"\x1b\[>(\d+)u", terminal.output) == ["5"]


def test_modify_other_keys_is_enabled_until_the_exit(model):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("\x11")
        terminal.wait_for_exit()
        assert re.findall(r"\x1b\[>4;(\d)m", terminal.output) == ["1", "0"]


def test_a_terminal_of_one_cell_does_not_crash_the_app(model):
    with TerminalProcess("go", size=(1, 1)) as terminal:
        terminal.wait_until(lambda: model.requests or terminal.process.poll() is not None, "the request")
        terminal.type_text("\x11")
        assert terminal.wait_for_exit() == 0


@pytest.mark.parametrize("key", ["\x03", "\x1c"], ids=["ctrl+c", "ctrl+backslash"])
def test_a_signal_key_in_the_external_editor_ends_only_the_editor(model, key):
    with TerminalProcess(env={"EDITOR": "ulimit -c 0; sleep 0.5; echo Editing; read line; true"}) as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text("my draft\x07")
        terminal.wait_for_text("Editing")
        terminal.display.reset()
        terminal.type_text(key)
        terminal.wait_for_text("› my draft")


@pytest.mark.parametrize("sequence", ["\x1b[O", "\x1b[<0;300;5m"], ids=["inactive window", "mouse off the screen"])
def test_input_reaches_the_prompt_after_textual_clears_the_focus(model, sequence):
    with TerminalProcess() as terminal:
        terminal.wait_for_text("Free space")
        terminal.type_text(f"{sequence}\x1b[200~dropped\x1b[201~ and typed")
        terminal.wait_for_text("› dropped and typed")
