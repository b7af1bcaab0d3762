"""Notes that tell the model about pins and the mode. Changing the system prompt instead would invalidate the cache."""

from collections.abc import Iterable

from deepctx.context.state import Context
from deepctx.session.entries import Note
from deepctx.util.markup import wrap_block, wrap_if_tagged
from deepctx.util.text import truncate_line

MODE_DESCRIPTIONS = {
    "ask": "ask (changes may need approval).",
    "accept-edits": "accept-edits (commands may need approval).",
    "auto": (
        "auto: edits and commands need no approval. Commands run in a sandbox: no network or secrets files, a private "
        "/tmp, and no writes to .git or outside the project. For one that needs more, pass sandbox: false, which asks."
    ),
    "plan": "plan (read-only): explore and propose, but change nothing.",
    "allow-all": "allow-all (nothing needs approval; deny rules still apply).",
}
MAX_UNPINNED_RULE_CHARS = 200
_ANNOUNCED_MODES = frozenset({"auto", "plan"})  # the other modes do not change what the model should do


def format_pins(texts: Iterable[str]) -> str:
    """Return a `<pinned>` block for the text of each pin."""
    return "\n".join(wrap_block("pinned", text) for text in texts)


def build_state_note(context: Context) -> Note | None:
    """Return a note on what has changed since the model was last told, if anything has."""
    lines = []
    if context.mode != context.announced_mode and {context.mode, context.announced_mode} & _ANNOUNCED_MODES:
        lines.append(f"The mode is now {MODE_DESCRIPTIONS[context.mode]}")
    if context.pins is not context.announced_pins:
        lines += _describe_pin_changes(context)
    return Note(text="\n".join(lines), kind="state") if lines else None


def _describe_pin_changes(context: Context) -> list[str]:
    lines = []
    added = [pin for pin in context.pins if pin not in context.announced_pins]
    if out_of_view := [pin.text for pin in added if not context.history.is_in_view(pin.target)]:
        lines.append(f"The user pinned this. It holds for the rest of the session:\n{format_pins(out_of_view)}")
    for pin in context.announced_pins:
        if pin not in context.pins and not pin.target:
            rule = wrap_if_tagged(truncate_line(pin.text, MAX_UNPINNED_RULE_CHARS))
            lines.append(f"The user unpinned this, so it no longer holds: {rule}")
    return lines
