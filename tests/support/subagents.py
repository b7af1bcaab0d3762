"""Scripts for sub-agents, which run in any order and so cannot share one queue of replies."""

from collections import deque

from deepctx.session.entries import UserMessage
from deepctx.session.subagents import open_subagent_session
from tests.support.agent import ScriptedModel, make_tool_call, make_tool_reply


class DelegatingModel(ScriptedModel):
    """Answers the main agent from `replies`, and each sub-agent from the list in `scripts` under its prompt."""

    def __init__(self, *replies, scripts, **options):
        super().__init__(*replies, **options)
        self._scripts = {prompt: deque(script) for prompt, script in scripts.items()}
        self._scripts_by_session = {}

    def _take_reply(self, request):
        if request.purpose != "subagent":
            return super()._take_reply(request)
        if request.session_id not in self._scripts_by_session:
            prompt = next(message.text for message in reversed(request.messages) if isinstance(message, UserMessage))
            self._scripts_by_session[request.session_id] = self._scripts[prompt]
        script = self._scripts_by_session[request.session_id]
        return script.popleft() if script else self.default_reply


def make_task_reply(*prompts, **arguments):
    return make_tool_reply(*(make_tool_call("task", prompt=prompt, **arguments) for prompt in prompts))


def get_subagent_entries(agent, start, entry_type):
    return list(open_subagent_session(agent.session, start).iter_entries(entry_type))


def create_server_script(scripts):
    """Return a `ModelServer.script` that answers each sub-agent from the list in `scripts` under its prompt."""
    queues = {prompt: deque(script) for prompt, script in scripts.items()}

    def reply_to(request):
        if request.purpose != "subagent":
            return None
        user_lines = {
            line for message in request.messages if message.role == "user" for line in message.text.split("\n")
        }
        queue = next(queue for prompt, queue in queues.items() if prompt in user_lines)
        return queue.popleft() if queue else None

    return reply_to
