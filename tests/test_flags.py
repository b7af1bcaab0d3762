"""How arguments are divided between flags and the first message."""

import pytest

from deepctx.flags import parse_arguments
from deepctx.util.errors import UsageError


@pytest.mark.parametrize(
    ("arguments", "expected_words"),
    [
        (["fix", "--trust", "the", "-m", "x", "bug"], ["fix", "the", "bug"]),
        (["-cp", "fix it"], ["fix it"]),
        (["-p", "--trust", "fix it"], ["fix it"]),
        (["--prompt=fix it"], ["fix it"]),
        (["-p", "-"], ["-"]),
        (["-p", "review", "-"], ["review", "-"]),
        (["-p", "- add tests"], ["- add tests"]),
        (["-p", "--force fails"], ["--force fails"]),
        (["-p", "-c is broken"], ["-c is broken"]),
        (["-p", "--", "--help", "-c"], ["--help", "-c"]),
        (["-p", "--", "--level=2 fails"], ["--level=2 fails"]),
        (["@main.py", "100%"], ["@main.py", "100%"]),
    ],
)
def test_the_message_is_everything_that_is_not_a_flag(arguments, expected_words):
    assert parse_arguments(arguments).message_words == expected_words


def test_rules_accumulate_within_one_command_line():
    assert parse_arguments(["--deny-tool", "a", "--deny-tool=b"]).deny_tool == ["a", "b"]
    assert parse_arguments([]).deny_tool == []


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--allow-a"], "No such flag: --allow-a (did you mean --allow-all?)"),
        (["fix", "-x", "it"], "No such flag: -x."),
        (["-p", "go", "--deny=shell(git push:*)"], "No such flag: --deny (did you mean --deny-tool?)"),
        (["--deny-tools=shell(git push:*)", "--", "go"], "No such flag: --deny-tools "),
        (["--allow-all=false"], "--allow-all"),
        (["--model"], "--model"),
        (["--max-steps", "1.5"], "--max-steps: expected a whole number above 0, not '1.5'"),
        (["--max-cost", "-1"], "--max-cost: expected a number above 0, not '-1'"),
    ],
)
def test_an_invalid_flag_is_named(arguments, expected_error):
    with pytest.raises(UsageError) as error:
        parse_arguments(arguments)
    assert expected_error in str(error.value)
