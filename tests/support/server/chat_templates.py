"""Rendering requests through chat templates that demand strict alternation, as a local server does."""

from functools import cache
from pathlib import Path

lazy import jinja2

from tests.support.server.rules import RejectionError

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
TEMPLATE_PROVIDERS = ("llamacpp", "lmstudio", "vllm", "ollama")


def render_chat_templates(request):
    """Raise RejectionError, with llama.cpp's status, if the request's model has a template that rejects it."""
    is_mistral = "stral" in request.model
    if request.provider in TEMPLATE_PROVIDERS or is_mistral:
        render_messages(request.body["messages"], has_fixed_length_ids=is_mistral)


def render_messages(messages, has_fixed_length_ids=False):
    return [
        template.render(messages=messages, has_fixed_length_ids=has_fixed_length_ids) for template in _load_templates()
    ]


@cache
def _load_templates():
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY))
    environment.globals["raise_exception"] = _raise_template_error
    return [environment.get_template(name) for name in environment.list_templates()]


def _raise_template_error(message):
    raise RejectionError(f"Jinja Exception: {message}", status=500)
