"""Which of the registered tools a request offers. A call to one that is not offered is still answered."""

import re

from deepctx.session.entries import ToolSpec

_PATCH_TRAINED_MODEL = re.compile(r"(?:^|[/.:])(?:gpt-?(?:4\.1|[5-9]|oss)|o[34]\b)|codex", re.IGNORECASE)


def select_offered_specs(specs: tuple[ToolSpec, ...], model_name: str, *, is_offline: bool) -> tuple[ToolSpec, ...]:
    """Keep either `apply_patch`, for the OpenAI models that are trained on it, or `edit`. Offline, drop `fetch`."""
    has_patch_tool = any(spec.name == "apply_patch" for spec in specs)
    hidden_names = {"edit" if has_patch_tool and _PATCH_TRAINED_MODEL.search(model_name) else "apply_patch"}
    if is_offline:
        hidden_names.add("fetch")
    return tuple(spec for spec in specs if spec.name not in hidden_names)
