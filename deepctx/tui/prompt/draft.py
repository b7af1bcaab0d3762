"""Encoding of the draft for the editor's document.

The document holds placeholders for two kinds of text: long pastes, which are folded into a label, and control
characters, which `TextArea` would drop, treat as line breaks or send to the terminal. Placeholders consist of lone
surrogates. Sanitized text never contains those, so no input can forge a placeholder. A placeholder has as many code
points as the text displayed for it, which keeps `TextArea`'s wrapping and cursor columns correct.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from deepctx.util.text import escape_control_characters, format_token_count, pluralize, sanitize_text

MAX_PASTE_CHARS = 10_000_000
MAX_EDITABLE_CHARS = 20_000
MAX_UNFOLDED_PASTE_CHARS = 1000
MAX_UNFOLDED_PASTE_LINES = 10

# A folded paste is one high surrogate, which identifies it, padded to the length of its label.
PASTE_PADDING = "\udfff"
PASTE_PLACEHOLDER = re.compile(f"[\ud800-\udbff]{PASTE_PADDING}*")
_FIRST_PASTE_CODE = 0xD800
_MAX_FOLDED_PASTES = 0x400

# A control character is one low surrogate.
_FIRST_CONTROL_CODE = 0xDC00
_CONTROL_CODES = (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_DECODE_CONTROLS = dict(enumerate(_CONTROL_CODES, _FIRST_CONTROL_CODE))
_ENCODE_CONTROLS = {control: surrogate for surrogate, control in _DECODE_CONTROLS.items()}
_REPLACE_SEPARATORS = str.maketrans("\u2028\u2029", "\ufffd\ufffd")


@dataclass(frozen=True, slots=True)
class FoldedPaste:
    """A paste that the editor displays as `label`."""

    text: str
    token_count: int
    label: str

    @property
    def is_editable(self) -> bool:
        """Whether the text is short enough to be unfolded in the editor."""
        return len(self.text) <= MAX_EDITABLE_CHARS


class DraftCodec:
    """Encodes text for the document and decodes it again. It owns the text of the folded pastes."""

    def __init__(self, estimate_tokens: Callable[[str], int]) -> None:
        self._estimate_tokens = estimate_tokens
        self._pastes: dict[str, FoldedPaste] = {}  # by placeholder

    def clear_pastes(self) -> None:
        """Release the folded pastes. The document and its undo history must no longer refer to them."""
        self._pastes.clear()

    def encode_text(self, text: str) -> str:
        """Encode `text`, folding it only if it exceeds `MAX_EDITABLE_CHARS`."""
        text = sanitize_text(text)
        if len(text) > MAX_EDITABLE_CHARS:
            return self._fold_text(text)
        return text.translate(_ENCODE_CONTROLS)

    def encode_paste(self, text: str) -> str:
        """Encode pasted `text` with normalized line breaks, folding it unless it is short."""
        text = sanitize_text(text).replace("\r\n", "\n").replace("\r", "\n")  # terminals paste a line break as CR
        if len(text) > MAX_UNFOLDED_PASTE_CHARS or text.count("\n") >= MAX_UNFOLDED_PASTE_LINES:
            return self._fold_text(text)
        return text.translate(_ENCODE_CONTROLS)

    def decode_text(self, encoded: str) -> str:
        """Return the text that `encoded` stands for, with every paste unfolded."""
        decoded = encoded.translate(_DECODE_CONTROLS)
        return PASTE_PLACEHOLDER.sub(lambda match: self._pastes[match[0]].text, decoded)

    def format_line(self, encoded: str) -> str:
        """Return a line of the document as it is displayed. The result has the same length as `encoded`."""
        labeled = PASTE_PLACEHOLDER.sub(lambda match: self._pastes[match[0]].label, encoded)
        return escape_control_characters(labeled.translate(_DECODE_CONTROLS)).translate(_REPLACE_SEPARATORS)

    def get_paste(self, placeholder: str) -> FoldedPaste | None:
        """Return the paste that `placeholder` stands for, or None if it is other text."""
        return self._pastes.get(placeholder)

    def count_tokens(self, encoded: str) -> int:
        """Estimate the tokens of the decoded text. Each paste was counted once, when it was folded."""
        pastes = [self._pastes[placeholder] for placeholder in PASTE_PLACEHOLDER.findall(encoded)]
        token_count = sum(paste.token_count for paste in pastes)
        if typed_text := PASTE_PLACEHOLDER.sub("", encoded):
            token_count += self._estimate_tokens(self.decode_text(typed_text))
        return token_count

    def _fold_text(self, text: str) -> str:
        if len(self._pastes) == _MAX_FOLDED_PASTES:
            return text.translate(_ENCODE_CONTROLS)
        token_count = self._estimate_tokens(text)
        line_count = text.rstrip("\n").count("\n") + 1
        size = pluralize(line_count, "line") if line_count > 1 else pluralize(len(text), "character")
        label = f"[Pasted {size} · ~{format_token_count(token_count)} tokens]"
        placeholder = chr(_FIRST_PASTE_CODE + len(self._pastes)).ljust(len(label), PASTE_PADDING)
        self._pastes[placeholder] = FoldedPaste(text, token_count, label)
        return placeholder
