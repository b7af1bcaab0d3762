"""Which lines are commands, and that the manual lists what the program has."""

import re
from pathlib import Path

import pytest

from deepctx.commands.names import BUILTIN_NAMES
from deepctx.commands.registry import COMMANDS, is_command, run_command
from deepctx.flags import create_parser
from deepctx.util.errors import DeepctxError, UsageError
from deepctx.util.text import escape_control_characters
from tests.support.agent import run_turn

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/scripting.md").read_text()


def read_first_column(heading):
    section = re.search(rf"(?ms)^#+ {heading}$(.*?)(?=^#|\Z)", MANUAL)[1]
    return [cell.replace("\\|", "|") for cell in re.findall(r"(?m)^\| (`.*?) \| ", section)]


def test_the_names_module_lists_every_command_and_alias():
    assert {name for command in COMMANDS for name in (command.name, *command.aliases)} == BUILTIN_NAMES


@pytest.mark.parametrize(
    "line", ["/help", " /CONTEXT", "/clear", "/compact\nthe tests", "/contxt", "/compcat the tests"]
)
async def test_a_name_or_a_near_miss_is_a_command(agent, line):
    assert is_command(line, agent)


@pytest.mark.parametrize("line", ["/usr/bin/env fails", "/login gives a 500", "// a comment", "/* why */", "see /help"])
async def test_a_path_or_a_route_is_a_message(agent, line):
    assert not is_command(line, agent)


async def test_an_argument_that_a_command_does_not_take_is_refused_and_nothing_happens(agent, execute):
    await run_turn(agent, "Hello")
    session = agent.session
    with pytest.raises(UsageError, match="/new takes no arguments"):
        await execute("/new feature: add a login page")
    assert agent.session is session


async def test_help_lists_every_command_or_one(execute):
    assert len((await execute("/help")).split("\n")) == len(COMMANDS)
    assert (await execute("/help /quit")).startswith("/exit")


@pytest.mark.parametrize("argument", ["", "0", "-1", "²", "9" * 5000, "\x1b[2J[/x]", "~nobody/\0", "--yes", "stop 1e3"])
@pytest.mark.parametrize("has_history", [False, True])
async def test_no_command_breaks_on_an_odd_argument(agent, argument, has_history):
    names = [command.name for command in COMMANDS if command.name not in ("new", "model")]
    for name in [*names, "session checkpoints", "session rename", "inspect drop", "session delete", "new"]:
        if has_history and not agent.context.requests:
            await run_turn(agent, "Hello")
        try:
            output = (await run_command(f"/{name} {argument}", agent)).text
            await agent.wait_until_idle()
        except DeepctxError as error:
            output = str(error)
        assert output == escape_control_characters(output)


def test_the_manual_has_every_command_with_its_arguments_and_aliases():
    expected = [
        ", ".join([f"`/{command.name} {command.usage}".strip() + "`", *(f"`/{alias}`" for alias in command.aliases)])
        for command in COMMANDS
    ]
    assert read_first_column("Commands") == expected


def test_the_manual_has_every_flag():
    flags = {flag for action in create_parser()._actions for flag in action.option_strings}
    assert set(re.findall(r"`(--?[\w-]+)", " ".join(read_first_column("Flags")))) == flags


def test_the_manual_has_every_json_event():
    source = "".join(
        path.read_text() for name in ("commands", "headless") for path in (ROOT / "deepctx" / name).glob("*.py")
    )
    event_types = set(re.findall(r'(?:"type": |_fields\()"(\w+)"', source))
    assert {
        cell.strip("`") for cell in read_first_column("Events of a turn") + read_first_column("Events of a command")
    } == event_types
