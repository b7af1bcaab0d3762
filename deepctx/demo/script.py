"""The generator protocol that demo scripts are written in."""

from collections.abc import Generator, Sequence

from msgspec import Struct

from deepctx.session.entries import ToolResult


class ScriptedCall(Struct, frozen=True):
    """A tool call that has no id yet."""

    tool_name: str
    arguments: dict[str, object]


class Step(Struct, frozen=True):
    """One reply of the scripted model. A step without calls ends the turn."""

    text: str
    calls: Sequence[ScriptedCall] = ()
    pause_seconds: float = 0.0  # reading time between the text and the calls


# A script yields a step, and is resumed with the results of that step's calls.
type Script = Generator[Step, list[ToolResult]]
