"""Keeps pruning markers, redaction masks and line numbers from being written as if they were file content."""

from deepctx.session.markers import CLEARED, IMAGE_REMOVED, MEDIA_REMOVED, OMITTED
from deepctx.settings.schema import Settings
from deepctx.util.errors import ToolError
from deepctx.util.line_numbers import find_copied_numbers
from deepctx.util.redaction import find_masks

MIN_CUSTOM_MARKER_CHARS = 8  # a shorter one, such as "...", occurs in ordinary code
_MASK_PREFIX = "[deepctx masked"  # what is left of a mask that was copied incorrectly


def reject_placeholders(settings: Settings, new_text: str, old_text: str = "") -> None:
    """Raise ToolError if `new_text` has a marker. A file whose `old_text` already has that marker stays editable."""
    new_masks = find_masks(new_text) - find_masks(old_text)
    if new_masks:
        raise ToolError(
            f"{min(new_masks)} stands for a secret that you cannot see. It is valid only in an edit of a file that "
            "already has that secret. Refer to the secret by its variable name."
        )
    new_numbers = find_copied_numbers(new_text, old_text)
    if new_numbers:
        raise ToolError(
            f"{min(new_numbers)} at the start of a line is a line number from read, not file content. Leave it out. "
            "If the line really starts with it, write that line with printf."
        )
    markers = [OMITTED, CLEARED, IMAGE_REMOVED, MEDIA_REMOVED, _MASK_PREFIX]
    custom_marker = settings.context_pruning.hard_clear.placeholder
    if len(custom_marker) >= MIN_CUSTOM_MARKER_CHARS:
        markers.append(custom_marker)
    for marker in markers:
        if marker not in new_text:
            continue
        if marker not in old_text or _find_marker_lines(marker, new_text) - _find_marker_lines(marker, old_text):
            raise ToolError(
                f'"{marker}" marks text that was taken out of your context, and must not be written anywhere. '
                "Get the real text with read or recall, and send that."
            )


def _find_marker_lines(marker: str, text: str) -> set[str]:
    """Return the lines that start with `marker`. Those are copied from the context; source code quotes the marker."""
    return {line.strip() for line in text.split("\n") if line.lstrip().startswith(marker)}
