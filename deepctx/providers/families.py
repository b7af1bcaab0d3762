"""Model properties inferred from the name, where neither the server nor the catalog reports them."""

import re

type Version = tuple[int, int]

UNKNOWN_VERSION = (0, 0)


def is_claude(model: str) -> bool:
    """Return whether `model` is a Claude model, under any vendor prefix."""
    return "claude" in model.lower()


def is_deepseek(model: str) -> bool:
    """Return whether `model` is a DeepSeek model, under any vendor prefix."""
    return "deepseek" in model.lower()


def is_kimi(model: str) -> bool:
    """Return whether `model` is one of Moonshot's Kimi models."""
    return "kimi" in model.lower()


def is_mistral(model: str) -> bool:
    """Return whether `model` is one of Mistral's models, such as Devstral, Ministral or Mixtral."""
    return re.search(r"[sx]tral", model.lower()) is not None


def may_emit_think_tags(model: str) -> bool:
    """Return whether `model` may be an open model, whose reasoning arrives in the text unless the server parses it."""
    return not is_claude(model) and get_gpt_version(model) == UNKNOWN_VERSION


def is_text_only(model: str) -> bool:
    """Return whether `model` is known not to accept images."""
    return is_deepseek(model) and "flash" not in model and "vl" not in model.lower()


def is_ollama_cloud_model(model: str) -> bool:
    """Return whether Ollama forwards `model` to its hosted service, where local memory does not limit the window."""
    return model.endswith((":cloud", "-cloud"))


def is_openai_reasoning_model(model: str) -> bool:
    """Return whether `model` is an o-series model, or a GPT-5 or later model other than the chat variants."""
    if re.match(r"o\d", model):
        return True
    return get_gpt_version(model) >= (5, 0) and "-chat" not in model


def uses_thinking_budget(model: str) -> bool:
    """Return whether `model` is a Claude model before 4.6. Those require `budget_tokens`; later ones reject it."""
    return UNKNOWN_VERSION < _parse_version(r"claude-(?:[a-z]+-)?", model) < (4, 6)


def get_gpt_version(model: str) -> Version:
    """Return the major and minor version of a GPT model. Other models compare below every version."""
    return _parse_version("gpt-", model)


def _parse_version(prefix_pattern: str, model: str) -> Version:
    match = re.search(prefix_pattern + r"(\d\d?)(?:[.-](\d\d?))?(?!\d)", model.lower())
    if match is None:
        return UNKNOWN_VERSION
    return int(match[1]), int(match[2] or 0)
