"""Helpers that the chat's tests share."""

from textual import events

from deepctx.agent.events import ReplyProgress
from tests.support.agent import ScriptedModel, make_agent, make_tool_call, make_tool_reply


def get_chat(screen):
    return screen.app.main_screen.chat


def stream_progress(screen, progress):
    get_chat(screen).handle_agent_event(ReplyProgress(progress))


def make_numbered_lines(first, last):
    return "".join(f"line {number}.\n" for number in range(first, last + 1))


def make_agent_calling(project, tool_name, **arguments):
    """Return an agent whose model makes one tool call and then answers "Done."."""
    return make_agent(project, ScriptedModel(make_tool_reply(make_tool_call(tool_name, **arguments))))


def find_offset(screen, text):
    line = screen.find_line(text)
    return line.index(text), screen.lines.index(line)


async def post_mouse_event(screen, event_type, x, y):
    screen.app.post_message(event_type(None, x, y, 0, 0, 1, False, False, False, x, y))
    await screen.flush_events()


async def click_at(screen, x, y):
    await post_mouse_event(screen, events.MouseDown, x, y)
    await post_mouse_event(screen, events.MouseUp, x, y)
