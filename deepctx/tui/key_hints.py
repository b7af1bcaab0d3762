"""Key hints built from the descriptions of Textual bindings, so that a key and its hint are declared once."""

from collections.abc import Mapping
from functools import cache

from textual.binding import Binding
from textual.dom import DOMNode

from deepctx.tui.render.lines import KeyHint

_KEY_NAMES = {"escape": "Esc", "slash": "/"}
# Navigation comes first and cancellation last. All other keys have rank 0 and keep their declared order.
_KEY_RANKS = {"up": -2, "down": -2, "enter": -1, "escape": 1, "ctrl+c": 2}


def build_key_hints(node_class: type[DOMNode], overrides: Mapping[str, str] = frozendict()) -> list[KeyHint]:
    """Return a hint for each binding of `node_class` that has a description.

    `overrides` maps an action, exactly as its binding spells it, to a description that replaces the declared one.
    """
    hints = []
    for binding in _list_bindings(node_class):
        description = overrides.get(binding.action, binding.description)
        if description:
            hints.append((binding.key_display or _format_key(binding.key), description))
    return hints


def list_actions(node_class: type[DOMNode]) -> list[str]:
    """Return the action of each binding of `node_class`."""
    return [binding.action for binding in _list_bindings(node_class)]


@cache
def _list_bindings(node_class: type[DOMNode]) -> list[Binding]:
    """Return the declared bindings in display order, where a subclass replaces its base's binding of a key."""
    bindings: dict[str, Binding] = {}
    for base in reversed(node_class.__mro__):
        if base.__module__.startswith("textual."):
            continue
        bindings |= {binding.key: binding for binding in vars(base).get("BINDINGS", ())}
    return sorted(bindings.values(), key=lambda binding: _KEY_RANKS.get(binding.key, 0))


def _format_key(keys: str) -> str:
    key = keys.partition(",")[0]
    if len(key) == 1:
        return key
    return _KEY_NAMES.get(key, key.title())
